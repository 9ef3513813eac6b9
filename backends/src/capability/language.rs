//! The languages that a device may compile.

use tercet_policies::named_enum;

named_enum! {
    /// The forms in which a kernel can be given. A lane takes the first that it can build.
    pub enum Language {
        /// CUDA C++, unedited.
        Cuda = "cuda",
        /// OpenCL C, unedited.
        OpenCl = "opencl",
        /// The subset of OpenCL C that every backend builds to the same results.
        Portable = "portable",
        /// A Rust closure.
        Rust = "rust",
    }
}
