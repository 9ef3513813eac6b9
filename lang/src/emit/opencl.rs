//! OpenCL C, which has every feature of the language.

use super::dialect::{Dialect, Syntax, arguments, struct_identifier};
use super::local_memory::{WorkGroup, clearing, size_name};
use super::writer::Writer;
use crate::analysis::{Features, LocalMemory, Program, local_memory};
use crate::builtins::{Body, Builtin};
use crate::tree::{Spelling, VariableId};
use tercet_core::Element;

const SYNTAX: Syntax = Syntax {
    types: Spelling { struct_name: struct_identifier, ..Spelling::SOURCE },
    long_suffix: "L",
    kernel_linkage: "__kernel",
    function_linkage: "static inline",
    helper_linkage: "static inline",
    constant_storage: "",
    keeps_unroll_pragmas: true,
    work_item: None,
};

const WORK_GROUP: WorkGroup = WorkGroup {
    id: "(get_local_id(2) * get_local_size(1) + get_local_id(1)) * get_local_size(0) + get_local_id(0)",
    size: "get_local_size(0) * get_local_size(1) * get_local_size(2)",
    space: "__local ",
    barrier: "barrier(CLK_LOCAL_MEM_FENCE)",
};

/// Without the extension a compiler would quietly read `0.1` as a float.
const REQUIRE_DOUBLE: &str = "\
#ifndef cl_khr_fp64
#error this device lacks fp64; a float literal ends in f
#endif
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
";

pub(crate) fn emit(program: &Program<'_>, features: &Features, symbol: &str) -> String {
    let dialect = OpenCl { locals: local_memory(program) };
    let header = if features.uses_double { REQUIRE_DOUBLE } else { "" };
    header.to_owned() + &Writer::new(program.module, &dialect, symbol).program(program)
}

struct OpenCl<'a> {
    locals: Vec<LocalMemory<'a>>,
}

impl Dialect for OpenCl<'_> {
    fn syntax(&self) -> &'static Syntax {
        &SYNTAX
    }

    fn builtin_body(&self, builtin: &Builtin, number: Element) -> String {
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

    /// OpenCL does not tell a kernel the size of a `__local` parameter, so further parameters do.
    fn kernel_parameters(&self, declared: Vec<(VariableId, String)>) -> Vec<String> {
        let sized = self.locals.iter().filter(|local| local.is_parameter());
        let sizes = sized.map(|local| format!("unsigned {}", size_name(local)));
        declared.into_iter().map(|(_, declaration)| declaration).chain(sizes).collect()
    }

    fn kernel_prologue(&self) -> String {
        let variables = self.locals.iter().filter(|local| !local.is_parameter());
        let declarations: String =
            variables.map(|local| SYNTAX.declare(local.variable) + "; ").collect();
        declarations + &clearing(&self.locals, &WORK_GROUP)
    }
}
