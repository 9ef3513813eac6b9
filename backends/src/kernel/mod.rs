//! A kernel before and after it is compiled.
//!
//! - `code`: the source, with all that a compiler needs.
//! - `image`: the machine code, with its signature.

mod code;
mod image;

pub use code::Code;
#[cfg(any(feature = "cuda", feature = "opencl"))]
pub(crate) use code::written_by_another_kernel;
pub use image::Image;
