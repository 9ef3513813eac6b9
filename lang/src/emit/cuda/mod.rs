//! CUDA C++. A launch has one block of shared memory whose size it may choose, and the `__local`
//! parameters lie in that one after another.

use super::checks::size_parameter;
use super::dialect::{
    Dialect, Syntax, c_library_call, c_number, component_array, identifier, struct_identifier,
};
use super::local_memory::{WorkGroup, clearing, size_name};
use super::piece::Piece;
use super::variants::with_variants;
use super::writer::Writer;
use crate::analysis::{LocalMemory, Program, local_memory};
use crate::builtins::{Body, Builtin};
use crate::launch::{LOCAL_ALIGNMENT, LaunchInfo};
use crate::tree::{Callee, ExprId, ExprKind, Module, Space, Spelling, VariableId};
use tercet_core::Element;

const SYNTAX: Syntax = Syntax {
    types: Spelling {
        number: c_number,
        vector_prefix: "tc_",
        struct_name: struct_identifier,
        restrict: "__restrict__ ",
        has_address_spaces: false,
        has_bounds: false,
    },
    builtin_body,
    // NVIDIA's assembler (13.0 and 13.5) can give 1 as the bits of a comparison that became 1.0f.
    // A byte shuffle that changes nothing prevents that.
    float_bits_fence: r#"asm("prmt.b32 %0, %0, 0, 0x3210;" : "+r"(bits.to));"#,
    components: component_array,
    long_order: "",
    printf: "printf",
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

/// The same fence, for a float whose bits a kernel may read through a union or a pointer.
const FENCED: &str = r#"static __device__ inline float tc_fenced(float value) {
    unsigned bits = __float_as_uint(value);
    asm("prmt.b32 %0, %0, 0, 0x3210;" : "+r"(bits));
    return __uint_as_float(bits);
}
"#;

pub(crate) fn emit(program: &Program<'_>, symbol: &str) -> (String, LaunchInfo) {
    let (module, params) = (program.module, &program.kernel.body.params);
    let dialect = Cuda { module, locals: local_memory(program), params };
    let (text, info) = with_variants(program, &SYNTAX, include_str!("fault.h"), |variant| {
        let writer = Writer::new(module, &SYNTAX, &dialect, variant, symbol);
        program.functions.iter().map(|function| writer.function(*function)).collect()
    });
    (FENCED.to_owned() + &text, info)
}

fn builtin_body(builtin: &Builtin, number: Element, _: Space) -> String {
    match builtin.body {
        Body::Shared(body) | Body::PerTarget(.., body) => body.into(),
        Body::Library | Body::LibraryRounding | Body::InMaths => c_library_call(builtin, number),
    }
}

struct Cuda<'a> {
    module: &'a Module,
    locals: Vec<LocalMemory<'a>>,
    params: &'a [VariableId],
}

impl Dialect for Cuda<'_> {
    /// The prologue declares the `__local` parameters instead.
    fn kernel_parameters(&self, declared: Vec<(VariableId, String)>) -> Vec<String> {
        let passed =
            declared.into_iter().filter(|(id, _)| self.locals.iter().all(|it| it.id != *id));
        passed.map(|(_, declaration)| declaration).collect()
    }

    /// Fences each float that may come from a comparison.
    fn rewrite(&self, id: ExprId, plain: Vec<Piece>) -> Vec<Piece> {
        use ExprKind::{Call, Convert, Select};
        let expr = &self.module.expressions[id];
        let is_fenced = self.module.reinterprets
            && expr.ty.number() == Some(Element::F32)
            && matches!(expr.kind, Convert { .. } | Select { .. } | Call(Callee::Helper(_), _));
        if !is_fenced {
            return plain;
        }
        ["tc_fenced(".into()].into_iter().chain(plain).chain([")".into()]).collect()
    }

    fn kernel_prologue(&self, writer: &Writer<'_>) -> String {
        let mut text = String::new();
        if self.locals.iter().any(LocalMemory::is_parameter) {
            text += &format!(
                "extern __shared__ __align__({LOCAL_ALIGNMENT}) char tc_shared[]; \
                 unsigned tc_shared_used = 0; "
            );
        }
        text.extend(self.locals.iter().map(|local| self.declare_local(writer, local)));
        text + &clearing(&self.locals, &WORK_GROUP) + writer.checker()
    }
}

impl Cuda<'_> {
    fn declare_local(&self, writer: &Writer<'_>, local: &LocalMemory<'_>) -> String {
        let Some(position) = self.params.iter().position(|param| *param == local.id) else {
            return format!("__shared__ {}; ", writer.declare(local.id));
        };
        let ty = &local.variable.ty;
        let declaration = SYNTAX.types.declare(ty, &identifier(&local.variable.name));
        let (cast, bytes) = (SYNTAX.types.declare(&ty.decayed(), ""), size_name(local));
        // A kernel with no checks is told no sizes, and then it never follows the pointer.
        let size = if writer.variant.takes_sizes { size_parameter(position) } else { "0".into() };
        format!(
            "{declaration} = ({cast})(tc_shared + tc_shared_used); unsigned {bytes} = {size}; \
             tc_shared_used += ({bytes} + {LOCAL_ALIGNMENT} - 1) & -{LOCAL_ALIGNMENT}; "
        )
    }
}
