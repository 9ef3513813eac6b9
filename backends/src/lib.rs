//! Tercet's backends, and the workers that host them.
//!
//! A backend detects and classifies; it never decides. All of Tercet's `unsafe` code is here.

// What backends share is checked for dead code with `native` and `rust`, which between them use it.
#![cfg_attr(not(all(feature = "native", feature = "rust")), allow(dead_code, unused_imports))]

mod cache;
mod capability;
mod code;
mod compiles;
#[cfg(test)]
mod conformance;
mod cpu;
#[cfg(feature = "cuda")]
mod cuda;
mod device;
mod fork_guard;
mod forms;
#[cfg(fuzzing)]
pub mod fuzzing;
mod hash_rate;
mod host_limit;
mod identity;
mod include;
#[cfg(feature = "inject")]
pub mod inject;
mod known_answer;
mod lack;
mod lane;
mod link;
#[cfg(test)]
mod members;
#[cfg(any(feature = "cuda", feature = "opencl"))]
mod offload;
#[cfg(feature = "opencl")]
mod opencl;
mod portable;
mod prebuilt;
mod sensors;
mod test_kernel;
mod tool;
mod user_folder;
mod wire;
mod worker;

pub use cache::Cache;
pub use capability::{
    Capabilities, Feature, Format, Need, Progress, ProgressGuarantee, Scope, Standard, Version,
};
pub use code::{Code, Image, Language};
pub use cpu::closure::{ArgumentError, Closure, Invocation, Number};
pub use cpu::{available_host_memory, prefer_huge_pages, total_host_memory};
pub use device::{DeviceKind, Division, NativeIds, Offer, WorkerSpec};
pub use fork_guard::ForkGuard;
pub use forms::Form;
pub use hash_rate::{HashRate, hash_rate};
pub use host_limit::HostLimit;
pub use identity::{Identity, Slot};
pub use include::read_source;
pub use link::{
    GivenUp, Incoming, Link, PIECE, SharedBytes, Spinner, StagingArea, Wakeup, Wakeups,
};
pub use prebuilt::Prebuilt;
pub use sensors::{MonitorSpec, Sensed, Sensors, survive_broken_pipes};
pub use tercet_lang::lex::without_false_continuations;
pub use test_kernel::arithmetic;
pub use user_folder::user_folder;
pub use wire::{KernelSource, Request, Response};
pub use worker::{
    CompileRequest, ExportedMemory, ProcessSettings, Worker, check_worker_program, find_wheels_in,
    keep_exit_statuses, probe, without_worker_output,
};

use lane::Backend;
use tercet_core::Failure;

/// The backends in this build, the preferred one for a device first.
const BACKENDS: &[&dyn Backend] = &[
    #[cfg(feature = "cuda")]
    &cuda::Cuda,
    #[cfg(feature = "native")]
    &cpu::native::Native,
    #[cfg(feature = "rust")]
    &cpu::closure::Rust,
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
