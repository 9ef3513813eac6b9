//! The two backends that run on the host's processor, and the lane that they share.
//!
//! | File | Job |
//! |---|---|
//! | `native/` | The `native` backend: portable kernels, built by the system's C compiler |
//! | `closure/` | The `rust` backend: closures, run in the caller's process |
//! | `kernel` | The trait that the kernels of both backends implement |
//! | `lane` | The [`Lane`](crate::lane::Lane) that runs such kernels |
//! | `fused` | Resets, runs and hashes a large launch in one pass over memory |
//! | `cores` | A lane's threads, and parallel copies and hashes |
//! | `buffer_table`, `buffer` | A lane's buffers, and one buffer with its padding |
//! | `mapping`, `mapping_permit` | The memory under a buffer |
//! | `floats` | The floating-point environment in which kernels run |
//! | `segfault` | Tells the parent which buffer a crashing kernel overran |
//! | `test_kernel` | The known-answer test's kernel, run on each core |
//! | `processor` | Describes the processor as a device |
//! | `misuse` | The failure for a call that breaks the lane's contract |
//!
//! OpenCL lanes that hash on the host also use the buffers, cores and test kernel.

mod buffer;
mod buffer_table;
pub(crate) mod closure;
mod cores;
mod floats;
mod fused;
mod kernel;
mod lane;
mod mapping;
mod mapping_permit;
mod misuse;
#[cfg(feature = "native")]
pub(crate) mod native;
pub(crate) mod processor;
pub mod segfault;
pub(crate) mod test_kernel;
#[cfg(test)]
pub(crate) mod tests;

#[cfg(feature = "opencl")]
pub(crate) use buffer::Buffer;
#[cfg(feature = "opencl")]
pub(crate) use cores::Cores;
pub use floats::with_strict_floats;
