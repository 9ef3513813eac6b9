//! A kernel before and after it is compiled.
//!
//! - `code`: the source, with all that a compiler needs.
//! - `include`: reads a source file together with its headers.
//! - `guards`: which of those headers need no second copy.
//! - `portable`: translates portable source for a backend's compiler.
//! - `spaces`: names a no-break space when a build fails.
//! - `image`: the machine code, with its signature.
//! - `checks`: launches a portable kernel with what its bounds checks need.
//! - `members`: prints an image's struct layouts, for tests.

#[cfg(any(feature = "cuda", feature = "native", feature = "opencl"))]
pub(crate) mod checks;
mod code;
mod guards;
mod image;
mod include;
#[cfg(test)]
pub(crate) mod members;
pub(crate) mod portable;
mod spaces;

pub use code::Code;
#[cfg(any(feature = "cuda", feature = "opencl"))]
pub(crate) use code::written_by_another_kernel;
pub use image::Image;
pub use include::{SourceReader, read_source};
