//! Starts a kernel's work-group memory as zeros. What an earlier kernel left there is the same on
//! every lane, so a vote could not tell it from an answer.

use super::Target;
use super::types::Type;

/// A variable or a parameter in work-group memory.
pub(crate) struct Local {
    /// What makes it known at the start of the kernel.
    declaration: String,
    address: String,
    bytes: String,
    is_word_aligned: bool,
}

impl Local {
    pub fn variable(name: &str, of: &Type, dialect: Target) -> Self {
        let storage = if dialect == Target::Cuda { "__shared__ " } else { "" };
        Self {
            declaration: format!("{storage}{}; ", of.declare(name, dialect)),
            address: format!("&{name}"),
            bytes: format!("{}u", of.size()),
            is_word_aligned: of.align() >= 4,
        }
    }

    /// An OpenCL kernel learns its size from a parameter that follows the user's own.
    pub fn parameter(name: &str, of: &Type, dialect: Target) -> Self {
        let bytes = format!("{name}_bytes");
        // CUDA has one block of memory that is sized at launch, and no parameter for it.
        let declaration = match dialect {
            Target::Cuda => format!(
                "extern __shared__ double tc_shared[]; {} = ({})tc_shared; unsigned {bytes}; \
                 asm(\"mov.u32 %0, %%dynamic_smem_size;\" : \"=r\"({bytes})); ",
                of.declare(name, dialect),
                of.decayed().declare("", dialect)
            ),
            _ => String::new(),
        };
        let is_word_aligned = of.pointee().is_some_and(|to| to.align() >= 4);
        Self { declaration, address: name.into(), bytes, is_word_aligned }
    }

    pub fn size_parameter(&self) -> String {
        format!("unsigned {}", self.bytes)
    }
}

/// What a kernel begins with. Every work-item reaches it, as its barrier needs.
pub(crate) fn opening(locals: &[Local], dialect: Target) -> String {
    let (id, size, space, barrier) = match dialect {
        _ if locals.is_empty() => return String::new(),
        Target::C => return String::new(),
        Target::OpenCl => (
            "(get_local_id(2) * get_local_size(1) + get_local_id(1)) * get_local_size(0) + get_local_id(0)",
            "get_local_size(0) * get_local_size(1) * get_local_size(2)",
            "__local ",
            "barrier(CLK_LOCAL_MEM_FENCE)",
        ),
        Target::Cuda => (
            "(threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x",
            "blockDim.x * blockDim.y * blockDim.z",
            "",
            "__syncthreads()",
        ),
    };
    let mut text: String = locals.iter().map(|local| &*local.declaration).collect();
    text += &format!("{{ const unsigned tc_id = {id}, tc_size = {size}; ");
    for Local { address, bytes, is_word_aligned, .. } in locals {
        let words = if *is_word_aligned { format!("{bytes} / 4") } else { "0".into() };
        for (unit, first, end) in
            [("unsigned", "0", &words), ("char", &format!("{words} * 4"), bytes)]
        {
            text += &format!(
                "for (unsigned tc_at = {first} + tc_id; tc_at < {end}; tc_at += tc_size) \
                 (({space}{unit} *){address})[tc_at] = 0; "
            );
        }
    }
    text + barrier + "; } "
}
