//! Workers: the processes that hold lanes, and the link to them.

#[cfg(feature = "inject")]
pub use tercet_backends::inject;
pub use tercet_backends::{
    ExportedMemory, ForkGuard, GivenUp, Incoming, KernelSource, Link, PIECE, Request, Response,
    SharedBytes, Spinner, StagingArea, Wakeup, Wakeups, Worker, check_worker_program,
    find_wheels_in, keep_exit_statuses, probe, without_worker_output,
};
