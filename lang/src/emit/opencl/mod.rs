//! OpenCL C, which has every feature of the language.

use super::dialect::{Dialect, Syntax, arguments, component_array, struct_identifier};
use super::local_memory::{WorkGroup, clearing, size_name};
use super::piece::{Piece, pieces};
use super::variants::with_variants;
use super::writer::Writer;
use crate::analysis::{Barriers, Features, LocalMemory, Program, counter_test, local_memory};
use crate::builtins::{Body, Builtin};
use crate::launch::LaunchInfo;
use crate::number::{common, name_of};
use crate::tree::{
    BinaryOp, ExprId, ExprKind, Module, Space, Spelling, Statement, StatementKind, VariableId,
};
use tercet_core::Element;

const SYNTAX: Syntax = Syntax {
    types: Spelling { struct_name: struct_identifier, vector_prefix: "tc_", ..Spelling::SOURCE },
    builtin_body,
    float_bits_fence: "",
    components: component_array,
    long_order: "TC_LONG_ORDER",
    printf: "printf",
    long_suffix: "L",
    kernel_linkage: "__kernel",
    function_linkage: "static inline",
    helper_linkage: "static inline",
    constant_storage: "",
    keeps_unroll_pragmas: true,
    work_item: None,
};

/// For a kernel that reads memory as another type. OpenCL has no option that allows that.
const ALIASING: Syntax =
    Syntax { types: Spelling { number: aliasing_number, ..SYNTAX.types }, ..SYNTAX };

fn aliasing_number(number: Element) -> &'static str {
    match number {
        Element::I16 => "tc_any_short",
        Element::U16 => "tc_any_ushort",
        Element::I32 => "tc_any_int",
        Element::U32 => "tc_any_uint",
        Element::I64 => "tc_any_long",
        Element::U64 => "tc_any_ulong",
        Element::F32 => "tc_any_float",
        Element::F64 => "tc_any_double",
        _ => name_of(number),
    }
}

fn aliasing_types(features: &Features) -> String {
    use Element::*;
    let numbers =
        [I16, U16, I32, U32, I64, U64, F32].into_iter().chain(features.uses_double.then_some(F64));
    let define = |it| {
        format!("typedef {} __attribute__((may_alias)) {};\n", name_of(it), aliasing_number(it))
    };
    numbers.map(define).collect()
}

const WORK_GROUP: WorkGroup = WorkGroup {
    id: "(get_local_id(2) * get_local_size(1) + get_local_id(1)) * get_local_size(0) + get_local_id(0)",
    size: "get_local_size(0) * get_local_size(1) * get_local_size(2)",
    space: "__local ",
    barrier: "barrier(CLK_LOCAL_MEM_FENCE)",
};

/// rusticl 22.3 orders a `long` wrongly against a constant, but not a `ulong`. A compiler that
/// optimises turns this back into the plain comparison.
const LONG_ORDER: &str = "#define TC_LONG_ORDER(side) ((ulong)(side) ^ 1UL << 63)\n";

/// Without the extension a compiler would quietly read `0.1` as a float.
const REQUIRE_DOUBLE: &str = "\
#ifndef cl_khr_fp64
#error this device lacks fp64; a float literal ends in f
#endif
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
";

pub(crate) fn emit(
    program: &Program<'_>,
    features: &Features,
    symbol: &str,
) -> (String, LaunchInfo) {
    let (module, locals, barriers) =
        (program.module, &local_memory(program), &Barriers::of(program));
    let (syntax, types) = match module.reinterprets {
        true => (&ALIASING, aliasing_types(features)),
        false => (&SYNTAX, String::new()),
    };
    let (text, info) = with_variants(program, syntax, include_str!("fault.h"), |variant| {
        let dialect = OpenCl { module, locals, barriers, has_checks: variant.has.checks };
        let writer = Writer::new(module, syntax, &dialect, variant, symbol);
        program.functions.iter().map(|function| writer.function(*function)).collect()
    });
    let header = if features.uses_double { REQUIRE_DOUBLE } else { "" };
    ([header, &types, LONG_ORDER, &text].concat(), info)
}

fn builtin_body(builtin: &Builtin, number: Element, _: Space) -> String {
    let name = builtin.name;
    match builtin.body {
        Body::Shared(body) | Body::PerTarget(_, body, _) => body.into(),
        Body::Library | Body::InMaths => format!("{name}({})", arguments(builtin)),
        Body::LibraryRounding => {
            let fraction_bits = if number == Element::F32 { 23 } else { 52 };
            format!("fabs(a) < 0x1p{fraction_bits}f ? {name}(a) : a")
        }
    }
}

struct OpenCl<'a> {
    module: &'a Module,
    locals: &'a [LocalMemory<'a>],
    barriers: &'a Barriers<'a>,
    has_checks: bool,
}

impl Dialect for OpenCl<'_> {
    /// OpenCL does not tell a kernel the size of a `__local` parameter, so further parameters do.
    fn kernel_parameters(&self, declared: Vec<(VariableId, String)>) -> Vec<String> {
        let sized = self.locals.iter().filter(|local| local.is_parameter());
        let sizes = sized.map(|local| format!("unsigned {}", size_name(local)));
        declared.into_iter().map(|(_, declaration)| declaration).chain(sizes).collect()
    }

    fn kernel_prologue(&self, writer: &Writer<'_>) -> String {
        let variables = self.locals.iter().filter(|local| !local.is_parameter());
        let declarations: String = variables.map(|local| writer.declare(local.id) + "; ").collect();
        declarations + &clearing(self.locals, &WORK_GROUP) + writer.checker()
    }

    fn rewrite(&self, id: ExprId, plain: Vec<Piece>) -> Vec<Piece> {
        use BinaryOp::{Greater, GreaterOrEqual, Less, LessOrEqual};
        let of = |id: ExprId| &self.module.expressions[id];
        match of(id).kind {
            ExprKind::Binary(a, operator @ (Less | Greater | LessOrEqual | GreaterOrEqual), b)
                if of(a).ty.integer().zip(of(b).ty.integer()).map(|(a, b)| common(a, b))
                    == Some(Element::I64) =>
            {
                let order = SYNTAX.long_order;
                pieces![order, "((", a, format!(")) {operator} {order}(("), b, "))"]
            }
            _ => plain,
        }
    }

    /// After a fault, a loop that waits for a value from memory might never end. A loop that counts
    /// to a constant ends anyway, and one with a barrier must be run by the whole group.
    fn loop_guard(&self, whole: &Statement) -> &'static str {
        let counts = match whole.kind {
            StatementKind::For { condition: Some(test), .. } => {
                let test = counter_test(self.module, self.module.without_parentheses(test));
                test.is_some_and(|(counter, _)| self.module.as_variable(counter).is_some())
            }
            _ => false,
        };
        let is_guarded = self.has_checks && !counts && !self.barriers.in_statement(whole);
        if is_guarded { "!tc_check->has_faulted" } else { "" }
    }
}
