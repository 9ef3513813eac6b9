//! What a worker does: it opens its lanes, and carries out the parent's requests on each.
//!
//! - `lanes`: opens the lanes, and gives each of their queues a thread.
//! - `server`: one queue's loop, which passes each request to one of these:
//!   - `kernels` builds a kernel, and `image` chooses the form to build it from;
//!   - `functions` loads and calls a function in its place;
//!   - `transfer` loads, copies and fetches values;
//!   - `run` runs a sequence of kernels, with `operand`, `variables` and `local_memory`;
//!   - `compare` compares two values under a tolerance;
//!   - `salvage` takes over the buffers of the lane's previous worker.
//! - `values`: the values that a queue holds, and its spare buffers.
//! - `libraries`: gives a CPU lane its own copy of the libraries that its kernels run.
//! - `printing`: shows what one lane's kernels print.
//! - `digest`: hashes one buffer.
//! - `settings`: the worker's cores, priority and locked memory.
//! - `priority`: puts a CPU lane's urgent queue before its others.
//! - `prebuild`: compiles a kernel for later use, with no lane.

mod compare;
mod digest;
#[cfg(test)]
mod file_lane;
mod functions;
mod image;
mod kernels;
mod lanes;
mod libraries;
mod local_memory;
mod operand;
mod prebuild;
pub(crate) mod printing;
mod priority;
mod run;
mod salvage;
mod server;
pub(crate) mod settings;
mod transfer;
mod values;
mod variables;

pub(crate) use lanes::{exit, serve_lanes};
pub(crate) use prebuild::compile;
