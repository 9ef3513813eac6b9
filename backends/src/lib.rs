//! Tercet's backends, and the workers that host them.
//!
//! A backend detects and classifies; it never decides. All of Tercet's `unsafe` code is here.

mod closure;
mod code;
#[cfg(test)]
mod conformance;
#[cfg(feature = "cuda")]
mod cuda;
mod device;
mod hash_rate;
mod host;
mod include;
mod known_answer;
mod lane;
mod native;
#[cfg(any(feature = "cuda", feature = "opencl"))]
mod offload;
#[cfg(feature = "opencl")]
mod opencl;
mod portable;

pub use closure::{ArgumentError, Closure, Invocation, Number};
pub use code::{Code, Image, Language};
pub use device::{DeviceKind, Division, Offer, WorkerSpec};
pub use hash_rate::{HashRate, hash_rate};
pub use host::available_host_memory;
pub use include::read_source;

use lane::Backend;

/// The backends in this build, the preferred one for a device first.
const BACKENDS: &[&dyn Backend] = &[
    #[cfg(feature = "cuda")]
    &cuda::Cuda,
    &native::Native,
    &closure::Rust,
    #[cfg(feature = "opencl")]
    &opencl::OpenCl,
];
