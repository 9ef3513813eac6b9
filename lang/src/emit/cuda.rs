//! CUDA C++. A launch has one block of shared memory whose size it may choose, so a kernel may have
//! one `__local` parameter.

use super::dialect::{Dialect, Syntax, c_library_call, c_number, struct_identifier};
use super::local_memory::{WorkGroup, clearing, size_name};
use super::writer::Writer;
use crate::analysis::{Features, LocalMemory, Program, local_memory};
use crate::builtins::{Body, Builtin};
use crate::error::{Feature, Result};
use crate::tree::{Spelling, VariableId};
use tercet_core::Element::{self, F32, I32, U32};

const SYNTAX: Syntax = Syntax {
    types: Spelling {
        number: c_number,
        struct_name: struct_identifier,
        restrict: "__restrict__ ",
        has_address_spaces: false,
    },
    long_suffix: "LL",
    kernel_linkage: "extern \"C\" __global__",
    function_linkage: "static __device__ inline",
    helper_linkage: "static __device__ inline",
    constant_storage: "static __device__ ",
    keeps_unroll_pragmas: true,
    work_item: None,
};

const WORK_GROUP: WorkGroup = WorkGroup {
    id: "(threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x",
    size: "blockDim.x * blockDim.y * blockDim.z",
    space: "",
    barrier: "__syncthreads()",
};

pub(crate) fn emit(program: &Program<'_>, features: &Features, symbol: &str) -> Result<String> {
    features.refuse_any_of(&[Feature::SecondLocalParameter])?;
    let dialect = Cuda { locals: local_memory(program) };
    Ok(Writer::new(program.module, &dialect, symbol).program(program))
}

struct Cuda<'a> {
    locals: Vec<LocalMemory<'a>>,
}

impl Dialect for Cuda<'_> {
    fn syntax(&self) -> &'static Syntax {
        &SYNTAX
    }

    fn builtin_body(&self, builtin: &Builtin, number: Element) -> String {
        match builtin.body {
            Body::Shared(body) | Body::PerTarget(.., body) => body.into(),
            Body::Library | Body::LibraryRounding | Body::InMaths => {
                c_library_call(builtin, number)
            }
        }
    }

    /// The prologue declares the `__local` parameter instead.
    fn kernel_parameters(&self, declared: Vec<(VariableId, String)>) -> Vec<String> {
        let local = self.locals.iter().find(|local| local.is_parameter()).map(|local| local.id);
        let passed = declared.into_iter().filter(|(id, _)| Some(*id) != local);
        passed.map(|(_, declaration)| declaration).collect()
    }

    fn kernel_prologue(&self) -> String {
        self.locals.iter().map(declare_local).collect::<String>()
            + &clearing(&self.locals, &WORK_GROUP)
    }

    /// NVIDIA's assembler (13.0 and 13.5) can give 1 as the bits of a comparison that became 1.0f.
    /// A byte shuffle that changes nothing prevents that.
    fn reinterpret_fence(&self, from: Element, to: Element) -> &'static str {
        match (from, to) {
            (F32, I32 | U32) => r#"asm("prmt.b32 %0, %0, 0, 0x3210;" : "+r"(bits.to));"#,
            _ => "",
        }
    }
}

fn declare_local(local: &LocalMemory<'_>) -> String {
    let declaration = SYNTAX.declare(local.variable);
    if !local.is_parameter() {
        return format!("__shared__ {declaration}; ");
    }
    let (cast, bytes) = (SYNTAX.types.declare(&local.variable.ty.decayed(), ""), size_name(local));
    format!(
        "extern __shared__ double tc_shared[]; {declaration} = ({cast})tc_shared; unsigned {bytes}; \
         asm(\"mov.u32 %0, %%dynamic_smem_size;\" : \"=r\"({bytes})); "
    )
}
