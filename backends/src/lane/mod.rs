//! The interface that every backend implements.
//!
//! - `backend`: [`Backend`] finds devices, and opens lanes on them.
//! - `traits`: [`Lane`] holds buffers and runs kernels, and [`Programs`] compiles and loads them.
//! - `arguments`: what is passed to a lane's methods.
//! - `directory`: where the buffers of a lane's queues lie, for copies between them.
//! - `guard`: the padding by which a write outside a buffer is seen.
//! - `sharing`: the memory that a worker lets a lane share with other processes.

mod arguments;
mod backend;
mod directory;
mod guard;
mod sharing;
mod traits;

pub use arguments::{
    Binding, CopyDirection, Hashing, Inspection, Memory, Program, TestKernel, VariableCopy,
};
pub use backend::Backend;
pub(crate) use directory::Directory;
pub use guard::{FIRST_PADDING, GUARD_LEN, is_intact};
pub use sharing::{BufferExports, ExportHandle, MappedMemory, SharedSlab, Slab, StagingMemory};
#[cfg(feature = "cuda")]
pub(crate) use traits::no_half;
pub use traits::{Lane, Programs, QueueOpener, URGENT_QUEUE};
#[cfg(any(feature = "cuda", feature = "opencl"))]
pub(crate) use traits::{no_functions, no_sharing};
