//! GNU C, for the native backend. [`Target::C`](crate::Target::C) describes the macros through
//! which that backend's loop runs the kernel.

use super::dialect::{
    Dialect, Piece, Syntax, WorkItem, c_library_call, c_number, pieces, struct_identifier,
};
use super::writer::Writer;
use crate::analysis::{Bound, Features, Interior, Program, Ranges, own_item_sizes};
use crate::builtins::{Body, Builtin};
use crate::error::{Feature, Result};
use crate::tree::{ExprId, ExprKind, Module, Spelling};
use std::collections::HashMap;
use tercet_core::Element;

/// A C loop vectorises only with every call inlined. Past this many bytes of inlined source the
/// compile would take too long, so the compiler chooses.
const MOST_INLINED: usize = 512 << 10;

const SYNTAX: Syntax = Syntax {
    types: Spelling {
        number: c_number,
        struct_name: struct_identifier,
        restrict: "restrict ",
        has_address_spaces: false,
    },
    long_suffix: "LL",
    kernel_linkage: "TC_INLINE",
    function_linkage: "TC_INLINE",
    helper_linkage: "static inline __attribute__((always_inline))",
    constant_storage: "static ",
    // C compilers do better without them.
    keeps_unroll_pragmas: false,
    work_item: Some(WorkItem { parameter: "const tc_item *tc_here", argument: "tc_here" }),
};

pub(crate) fn emit(program: &Program<'_>, features: &Features, symbol: &str) -> Result<String> {
    features.refuse_any_of(&[Feature::Barrier, Feature::LocalMemory])?;
    let ranges = Ranges::of(program);
    let dialect = C { module: program.module, interior: Interior::of(program, &ranges) };
    let writer = Writer::new(program.module, &dialect, symbol);
    let functions: Vec<_> = program.functions.iter().map(|it| writer.function(*it)).collect();
    let sizes = own_item_sizes(program, &ranges);
    let sizes: String = sizes.iter().map(|size| format!("{}, ", size.unwrap_or(0))).collect();
    let is_small = inlined_len(program, &functions) <= MOST_INLINED;
    let inlining = if is_small { "__attribute__((always_inline))" } else { "" };
    Ok([
        include_str!("prelude.h"),
        &interior_macros(&dialect.interior),
        &format!("#define TC_OWN_ITEM_SIZES {sizes}\n"),
        &format!("#define TC_INLINE static inline {inlining}\n"),
        &writer.globals(),
        &functions.concat(),
        &call_macros(program, symbol),
        &format!("#define TC_USES_GROUPS {}\n", u8::from(features.uses_group_ids)),
    ]
    .concat())
}

struct C<'a> {
    module: &'a Module,
    interior: Interior,
}

impl Dialect for C<'_> {
    fn syntax(&self) -> &'static Syntax {
        &SYNTAX
    }

    fn builtin_body(&self, builtin: &Builtin, number: Element) -> String {
        match builtin.body {
            Body::Shared(body) | Body::PerTarget(body, ..) => body.into(),
            Body::Library | Body::LibraryRounding | Body::InMaths => {
                format!("__builtin_{}", c_library_call(builtin, number))
            }
        }
    }

    /// Puts the answer for the interior of a row before a border test.
    fn rewrite(&self, id: ExprId, plain: Vec<Piece>) -> Vec<Piece> {
        match self.interior.first_tests.get(&id).and_then(|test| self.shortcut(id, *test)) {
            Some((before, after)) => {
                before.into_iter().chain(plain).chain([after.into()]).collect()
            }
            None => plain,
        }
    }
}

impl C<'_> {
    /// What goes before and after the expression `id`, which makes the test number `test`.
    fn shortcut(&self, id: ExprId, test: usize) -> Option<(Vec<Piece>, &'static str)> {
        let expr = &self.module.expressions[id];
        // In the interior this is 1 or -1 if the test is decided. Otherwise it is 0.
        let order = |test| format!("(tc_here->interior * TC_ORDER{test})");
        let first = order(test);
        if let ExprKind::Binary(_, operator, _) = expr.kind {
            return Some((pieces![format!("({first} ? {first} {operator} 0 : ")], ")"));
        }
        let cast = format!("(({})(", SYNTAX.number(expr.ty.number()?));
        let before = match expr.as_builtin_call()? {
            ("min", &[if_less, if_greater]) | ("max", &[if_greater, if_less]) => pieces![
                format!("{cast}{first} < 0 ? "),
                self.unconverted(if_less),
                format!(" : {first} > 0 ? "),
                self.unconverted(if_greater),
                " : ",
            ],
            ("clamp", &[value, ..]) => {
                let is_inside = format!("{first} > 0 && {} < 0", order(test + 1));
                pieces![format!("{cast}{is_inside} ? "), self.unconverted(value), " : "]
            }
            _ => return None,
        };
        Some((before, "))"))
    }

    /// An argument as the source has it. The shortcut's own cast converts it.
    fn unconverted(&self, arg: ExprId) -> ExprId {
        match self.module.expressions[arg].kind {
            ExprKind::Convert { operand, is_implicit: true } => operand,
            _ => arg,
        }
    }
}

/// The length of the kernel's text with every call inlined. `texts` are those of its functions.
fn inlined_len(program: &Program<'_>, texts: &[String]) -> usize {
    let mut lens = HashMap::new();
    for (function, text) in program.functions.iter().zip(texts) {
        let callees = program.module.callees(*function).filter_map(|callee| lens.get(&callee));
        let len = callees.copied().fold(text.len(), usize::saturating_add);
        lens.insert(function.id, len);
    }
    lens.get(&program.kernel.id).copied().unwrap_or_default()
}

/// Defines each test's `TC_ORDER`, and `TC_BOUND_INTERIOR`.
fn interior_macros(Interior { orders, bounds, .. }: &Interior) -> String {
    let orders = orders.iter().enumerate().map(|(test, order)| {
        format!("#define TC_ORDER{test} ({})\n", order.map_or(0, |order| order as i8))
    });
    let calls = bounds.iter().map(|bound| match *bound {
        Bound::From(id) => format!("TC_FROM({id}) "),
        Bound::Before(id) => format!("TC_BEFORE({id}) "),
        Bound::BeforeValue { argument, offset, reach } => {
            let value = argument.map_or_else(|| "range.global[0]".into(), argument_name);
            format!("TC_BEFORE_VALUE({value}, {offset}, {reach}) ")
        }
        Bound::Margin(margin) => format!("TC_FROM({margin}) TC_BEFORE(__INT_MAX__ - {margin}) "),
    });
    // With nothing decided, an empty interior spares the compiler a second copy of the loop.
    let calls: String = if bounds.is_empty() { "TC_BEFORE(0)".into() } else { calls.collect() };
    orders.chain([format!("#define TC_BOUND_INTERIOR {calls}\n")]).collect()
}

/// Defines `TC_UNPACK` and `TC_CALL`.
fn call_macros(program: &Program<'_>, symbol: &str) -> String {
    let (mut unpack, mut args) = (String::new(), String::new());
    for (at, param) in program.kernel.prototype.params.iter().enumerate() {
        let name = argument_name(at);
        let declaration = SYNTAX.types.declare(&param.decayed(), &name);
        unpack += &format!("{declaration}; __builtin_memcpy(&{name}, args[{at}], sizeof {name}); ");
        args += &format!(", {name}");
    }
    format!("#define TC_UNPACK(args) {unpack}\n#define TC_CALL(item) {symbol}(item{args})\n")
}

fn argument_name(position: usize) -> String {
    format!("tc_arg{position}")
}
