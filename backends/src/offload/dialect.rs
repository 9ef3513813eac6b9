//! What comes before the source of each of Tercet's own device kernels.

/// Work-items in each work-group of such a kernel.
pub(crate) const GROUP: u32 = 128;

/// The macros with which one source serves CUDA and OpenCL.
pub(crate) fn dialect() -> String {
    format!("#define GROUP {GROUP}u\n") + include_str!("dialect.cl")
}
