//! Tercet's backends, and the workers that host them.
//!
//! A backend detects and classifies; it never decides. All of Tercet's `unsafe` code is here.

// What backends share is checked for dead code with `native` and `rust`, which between them use it.
#![cfg_attr(not(all(feature = "native", feature = "rust")), allow(dead_code, unused_imports))]

mod cache;
mod capability;
mod closure;
mod code;
mod compiles;
#[cfg(test)]
mod conformance;
#[cfg(feature = "cuda")]
mod cuda;
mod device;
mod forms;
#[cfg(fuzzing)]
pub mod fuzzing;
mod hash_rate;
mod health;
mod host;
mod host_limit;
mod identity;
mod include;
#[cfg(feature = "inject")]
pub mod inject;
mod known_answer;
mod lack;
mod lane;
mod lineage;
mod link;
mod members;
#[cfg(feature = "native")]
mod native;
#[cfg(any(feature = "cuda", feature = "opencl"))]
mod offload;
#[cfg(feature = "opencl")]
mod opencl;
mod portable;
mod prebuilt;
mod test_kernel;
#[cfg(any(feature = "cuda", feature = "opencl"))]
mod tokens;
mod tool;
mod wire;
mod worker;

pub use cache::Cache;
pub use capability::{
    Capabilities, Feature, Need, Progress, ProgressGuarantee, Scope, Standard, Version,
};
pub use closure::{ArgumentError, Closure, Invocation, Number};
pub use code::{Code, Image, Language};
pub use device::{DeviceKind, Division, NativeIds, Offer, WorkerSpec};
pub use forms::Form;
pub use hash_rate::{HashRate, hash_rate};
pub use health::{MonitorSpec, Sensed, Sensors, survive_broken_pipes};
pub use host::{available_host_memory, prefer_huge_pages, total_host_memory};
pub use host_limit::HostLimit;
pub use identity::{Identity, Slot};
pub use include::read_source;
pub use lineage::Lineage;
pub use link::{Bell, Bells, Dock, GivenUp, Incoming, Link, PIECE, SharedBytes, Spinner};
pub use portable::without_false_continuations;
pub use prebuilt::{Format, Prebuilt};
pub use test_kernel::arithmetic;
pub use wire::{Request, Response};
pub use worker::{
    Commission, Footing, Vault, Worker, check_worker_program, find_wheels_in, keep_exit_statuses,
    probe, without_worker_output,
};

use lane::Backend;
use tercet_core::Failure;

/// The backends in this build, the preferred one for a device first.
const BACKENDS: &[&dyn Backend] = &[
    #[cfg(feature = "cuda")]
    &cuda::Cuda,
    #[cfg(feature = "native")]
    &native::Native,
    #[cfg(feature = "rust")]
    &closure::Rust,
    #[cfg(feature = "opencl")]
    &opencl::OpenCl,
];

/// The names of the backends in this build.
pub fn backend_names() -> impl Iterator<Item = &'static str> {
    BACKENDS.iter().map(|backend| backend.name())
}

fn backend(name: &str) -> Result<&'static dyn Backend, Failure> {
    let found = BACKENDS.iter().find(|backend| backend.name() == name).copied();
    found.ok_or_else(|| Failure::unsupported(format!("this build has no `{name}` backend")))
}
