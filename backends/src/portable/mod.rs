//! The portable kernel language.

mod lines;

pub(crate) use lines::{line_marker, logical_lines};

use crate::Code;
use tercet_core::Failure;

/// The language that a backend's compiler reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    C,
    OpenCl,
    Cuda,
}

/// The source as it was written, after its `#define`s and a `#line`.
pub(crate) fn with_defines(code: &Code) -> String {
    // The empty comment keeps a trailing backslash from joining the next line to the macro.
    let defines = code.defines.iter().map(|(name, text)| format!("#define {name} {text} /**/\n"));
    defines.chain([line_marker(1, &code.origin), code.text.clone(), "\n".into()]).collect()
}

/// A portable kernel as one text for a compiler of `dialect`. Its entry point is `code.entry`.
pub(crate) fn translate(code: &Code, dialect: Dialect) -> Result<String, Failure> {
    let source = with_defines(code);
    match dialect {
        Dialect::C => Err(Failure::unsupported("there is no translation to C")),
        Dialect::OpenCl => Ok(format!("#pragma OPENCL FP_CONTRACT OFF\n{source}")),
        Dialect::Cuda => {
            let words = source.split_inclusive(|c: char| !c.is_alphanumeric() && c != '_');
            let source = words.map(|word| match word.trim_end().trim_start_matches("__") {
                "kernel" => "extern \"C\" __global__ ",
                "global" => "",
                "local" => "__shared__ ",
                _ => word,
            });
            Ok(CUDA.to_owned() + &source.collect::<String>())
        }
    }
}

const CUDA: &str = "typedef unsigned char uchar; typedef unsigned short ushort;
typedef unsigned uint; typedef unsigned long ulong;
#define TC_DIM(v, d) (size_t)((d) == 0 ? v.x : (d) == 1 ? v.y : v.z)
#define get_local_id(d) TC_DIM(threadIdx, d)
#define get_local_size(d) TC_DIM(blockDim, d)
#define get_group_id(d) TC_DIM(blockIdx, d)
#define get_num_groups(d) TC_DIM(gridDim, d)
#define get_global_id(d) (get_group_id(d) * get_local_size(d) + get_local_id(d))
#define get_global_size(d) (get_num_groups(d) * get_local_size(d))
#define barrier(flags) __syncthreads()
";
