//! Workers: the processes that hold lanes, and the link to them.
//!
//! Drivers and kernels can crash or hang, so they run in a worker, which the parent (the user's
//! program) can kill and replace. The parent trusts nothing that a worker sends.
//!
//! | Folder | Job | Runs in |
//! |---|---|---|
//! | `process/` | Starting, watching and reaping a worker; the worker's entry point | both |
//! | `serve/` | Carrying out requests on a lane | the worker |
//! | `inject/` | Fault injection, as wrappers around a lane and its link | both |
//! | `function/` | Loading and calling libraries, models and Rust `fn`s | the worker |
//! | `link/` | The messages, and the shared memory that carries them | both |
//!
//! Each folder imports only those below it.

mod function;
#[cfg(feature = "inject")]
pub mod inject;
mod link;
mod process;
mod serve;

pub use function::{Callable, Loaded, Loader, MOST_PARAMS, PlainFn, plain_function, reported};
#[cfg(fuzzing)]
pub use link::fuzz_frames;
pub use link::{
    Cancelled, CompileRequest, DATA_FRAME_LEN, ExportedMemory, FileIdentity, Incoming,
    KernelSource, Link, LinkedLibrary, Request, Response, SharedBytes, Spinner, StagingArea,
    UrgentService, Wakeup, Wakeups, without_worker_output,
};
pub use process::{
    ForkGuard, Worker, check_worker_program, find_wheels_in, keep_exit_statuses, prebuild, probe,
    secure_settings, serve_as_interpreter, spares_a_core,
};
