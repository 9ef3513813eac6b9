//! Arrays that the calling process has on a GPU.
//!
//! This is the only code that uses a driver in the calling process, which has loaded it already.
//!
//! - `device`: such an array, and what a backend does with it.
//! - `slabs`: the memory in which it reaches the lanes of its GPU.

pub(crate) mod device;
mod slabs;

pub use device::DeviceArray;
pub use slabs::{CallerGpu, CallerSlab, SlabPool};
