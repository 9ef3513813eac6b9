//! GNU C, for the native backend. [`Target::C`](crate::Target::C) describes its entry points.
//!
//! A variant's kernel is an inline function, which `rows` or `groups` calls from a loop.

mod groups;
mod rows;
mod simd;

use super::checks::size_parameter;
use super::dialect::{Syntax, WorkItem, c_library_call, c_number, struct_identifier};
use super::variants::{Variant, with_variants};
use super::writer::Writer;
use crate::analysis::{Features, Interior, Program, Ranges, own_item_sizes};
use crate::builtins::{Body, Builtin};
use crate::error::Result;
use crate::launch::{LaunchInfo, OWN_ITEMS};
use crate::tree::{Space, Spelling, Type};
use groups::Groups;
use rows::{Rows, interior_macros};
use simd::Simd;
use std::collections::HashMap;
use tercet_core::Element;

/// A C loop vectorises only with every call inlined. Past this many bytes of inlined source the
/// compile would take too long, so the compiler chooses.
const MOST_INLINED: usize = 512 << 10;

/// The kernel's inline function, without the variant's suffix.
const KERNEL: &str = "tc0_kernel";

const SYNTAX: Syntax = Syntax {
    types: Spelling {
        number: c_number,
        vector_prefix: "tc_",
        struct_name: struct_identifier,
        restrict: "restrict ",
        has_address_spaces: false,
        has_bounds: false,
    },
    builtin_body,
    float_bits_fence: "",
    components: |number, _, size| format!("{number} s __attribute__((vector_size({size})))"),
    long_order: "",
    printf: "__builtin_printf",
    long_suffix: "LL",
    kernel_linkage: "TC_INLINE",
    function_linkage: "TC_INLINE",
    helper_linkage: "static inline __attribute__((always_inline))",
    constant_storage: "static ",
    // C compilers do better without them.
    keeps_unroll_pragmas: false,
    work_item: Some(WorkItem { parameter: "const tc_item *tc_here", argument: "tc_here" }),
};

pub(crate) fn emit(
    program: &Program<'_>,
    features: &Features,
    symbol: &str,
) -> Result<(String, LaunchInfo)> {
    let (ranges, simd) = (Ranges::of(program), &Simd::of(program.module));
    let groups = Groups::of(program, simd)?;
    let (interior, no_interior) = (Interior::of(program, &ranges), Interior::default());
    let (text, info) = with_variants(program, &SYNTAX, include_str!("fault.h"), |variant| {
        let (functions, runner) = match &groups {
            Some(groups) => groups.write(variant),
            None => {
                // A loop that has every check does not vectorise, with or without border tests.
                let interior = if variant.is_fastest() { &interior } else { &no_interior };
                let dialect = Rows { module: program.module, interior, simd };
                let writer = Writer::new(program.module, &SYNTAX, &dialect, variant, KERNEL);
                let texts: Vec<_> =
                    program.functions.iter().map(|it| writer.function(*it)).collect();
                let functions =
                    [inlining(program, &texts, 1), interior_macros(interior), texts.concat()];
                (functions.concat(), include_str!("rows.h").into())
            }
        };
        [functions, call_macros(program, variant), runner, entry_point(program, variant, symbol)]
            .concat()
    });
    let sizes = if groups.is_some() { Vec::new() } else { own_item_sizes(program, &ranges) };
    let sizes: String = sizes.iter().map(|size| format!("{}, ", size.unwrap_or(0))).collect();
    let own_items = format!(
        "tc_size {OWN_ITEMS}{symbol}(tc_size position) {{\n\
         static const unsigned char sizes[] = {{{sizes}0}};\n\
         return position < sizeof sizes ? sizes[position] : 0;\n}}\n"
    );
    let uses_groups = format!("#define TC_USES_GROUPS {}\n", u8::from(features.uses_group_ids));
    let text = [include_str!("prelude.h"), &uses_groups, &text, &own_items].concat();
    Ok((text, LaunchInfo { group_limits: groups.map(|groups| groups.limits), ..info }))
}

fn builtin_body(builtin: &Builtin, number: Element, space: Space) -> String {
    match builtin.body {
        // One thread runs the whole group, so its memory needs no atomics.
        Body::PerTarget(body, ..) if space == Space::Local => {
            format!("TC_ALONE_{}", body.trim_start_matches('_'))
        }
        Body::Shared(body) | Body::PerTarget(body, ..) => body.into(),
        Body::Library | Body::LibraryRounding | Body::InMaths => {
            format!("__builtin_{}", c_library_call(builtin, number))
        }
    }
}

/// Defines `TC_INLINE`. `texts` are those of the program's functions, and the kernel is inlined
/// into this many loops.
fn inlining(program: &Program<'_>, texts: &[String], loops: usize) -> String {
    let mut lens = HashMap::new();
    for (function, text) in program.functions.iter().zip(texts) {
        let callees = program.module.callees(*function).filter_map(|callee| lens.get(&callee));
        let len = callees.copied().fold(text.len(), usize::saturating_add);
        lens.insert(function.id, len);
    }
    let is_small = lens.get(&program.kernel.id).is_none_or(|len| *len <= MOST_INLINED / loops);
    let attribute = if is_small { "__attribute__((always_inline))" } else { "" };
    format!("#undef TC_INLINE\n#define TC_INLINE static inline {attribute}\n")
}

/// Each argument that the kernel's function takes, by its name and its type. The memory of a
/// `__local` parameter is not passed in, so that argument is its size.
fn arguments(program: &Program<'_>, variant: &Variant<'_>) -> Vec<(String, Type)> {
    let params = program.kernel.prototype.params.iter().enumerate();
    let own = params.clone().map(|(position, ty)| match ty.pointee() {
        Some(to) if to.qualifiers.space == Space::Local => {
            (argument_name(position), Element::U32.into())
        }
        _ => (argument_name(position), ty.decayed()),
    });
    let pointers = params.filter(|(_, ty)| variant.takes_sizes && ty.pointee().is_some());
    own.chain(pointers.map(|(position, _)| (size_parameter(position), Element::U64.into())))
        .collect()
}

/// Defines what a variant's loop needs: `TC_OWN(name)` gives a name the variant's suffix,
/// `TC_UNPACK(args)` declares the arguments, and `TC_CALL(item)` runs a work-item.
fn call_macros(program: &Program<'_>, variant: &Variant<'_>) -> String {
    let (mut unpack, mut args) = (String::new(), String::new());
    for (at, (name, ty)) in arguments(program, variant).iter().enumerate() {
        let declaration = SYNTAX.types.declare(ty, name);
        unpack += &format!("{declaration}; __builtin_memcpy(&{name}, args[{at}], sizeof {name}); ");
        args += &format!(", {name}");
    }
    let (suffix, check) = (variant.suffix(), if variant.has.checks { ", tc_check" } else { "" });
    format!(
        "#undef TC_OWN\n#undef TC_UNPACK\n#undef TC_CALL\n#define TC_OWN(name) name##_of{suffix}\n\
         #define TC_UNPACK(args) {unpack}\n#define TC_CALL(item) {KERNEL}{suffix}(item{check}{args})\n"
    )
}

/// The function that a backend calls. It hands over to the variant's `tc_run`.
fn entry_point(program: &Program<'_>, variant: &Variant<'_>, symbol: &str) -> String {
    let (suffix, launch) = (variant.suffix(), arguments(program, variant).len());
    let body = match variant.has.checks {
        false => "TC_OWN(tc_run)(args, range, next, last, 0);".into(),
        true => format!(
            "tc_checker check;\n\
             __builtin_memcpy(&check.launch, args[{launch}], sizeof check.launch);\n\
             __builtin_memcpy(&check.record, args[{launch} + 1], sizeof check.record);\n\
             if (!_setjmp(check.exit)) TC_OWN(tc_run)(args, range, next, last, &check);"
        ),
    };
    format!(
        "void {symbol}{suffix}(const void *const *args, const tc_range *range, tc_size next, \
         tc_size last) {{\n{body}\n}}\n"
    )
}

fn argument_name(position: usize) -> String {
    format!("tc_arg{position}")
}
