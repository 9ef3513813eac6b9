//! The connection between the parent and one lane: two byte rings in shared memory.
//!
//! A launch crosses it with no system call while both sides are awake. From the top down:
//!
//! - `messages/`: what the two sides say.
//! - `parent_end`, `lane_end`: each side's way to send and receive messages and values.
//! - `frame`: how those are laid out in a byte stream.
//! - `stream`: when each side sleeps, and how the other wakes it. `model` checks that with `loom`.
//! - `ring`: one byte ring, generic over the memory that it lies in.
//! - `region`: that memory in production.
//! - `wakeups`, `spinner`: how the parent sleeps, and how long each side spins first.
//! - `urgent`: whether a process serves urgent work, which changes how its threads wait.
//!
//! Beside the rings:
//!
//! - `staging`: the shared memory that large values cross in.
//! - `exported_memory`: device memory that passes from a dead worker to the next.
//! - `output`: the pipe that a worker prints into.
//! - `descriptors`: passing file descriptors over a socket.

pub(crate) mod descriptors;
pub(crate) mod exported_memory;
mod frame;
mod lane_end;
pub(crate) mod messages;
#[cfg(test)]
mod model;
mod output;
mod parent_end;
mod region;
mod ring;
mod spinner;
mod staging;
mod stream;
mod urgent;
mod wakeups;

pub use exported_memory::ExportedMemory;
pub(crate) use exported_memory::LaneExports;
pub use frame::DATA_FRAME_LEN;
pub(crate) use lane_end::{LaneEnd, LaneWaker, LinkedLane};
pub(crate) use messages::WorkerMode;
pub use messages::{CompileRequest, FileIdentity, KernelSource, LinkedLibrary, Request, Response};
pub(crate) use output::Output;
pub use output::without_worker_output;
#[cfg(fuzzing)]
pub use parent_end::fuzz_frames;
pub use parent_end::{Incoming, Link, SharedBytes};
pub(crate) use region::Region;
#[cfg(feature = "inject")]
pub use region::live_link_bytes;
pub use spinner::Spinner;
pub use staging::{Cancelled, StagingArea};
pub(crate) use stream::Disconnected;
pub(crate) use urgent::CpuTask;
pub use urgent::UrgentService;
pub use wakeups::{Wakeup, Wakeups};
