//! Compiling a kernel for later use, in a process of its own like all foreign code.

use super::handle::Worker;
use super::one_shot::{await_response, crashed};
use crate::link::{CompileRequest, Response, Wakeups, WorkerMode};
use std::time::{Duration, Instant};
use tercet_backends::Prebuilt;
use tercet_core::Failure;
use tercet_policies::{Blame, ErrorKind};

/// Compiles, and waits at most `limit` for that.
pub fn prebuild(request: CompileRequest, limit: Duration) -> Result<Prebuilt, Failure> {
    let wakeups = Wakeups::new().map_err(|cause| Failure::resources(cause.to_string()))?;
    let (mut worker, mut links) =
        Worker::start_process(&WorkerMode::Prebuild(Box::new(request)), &wakeups)?;
    let response = await_response(&mut worker, &mut links, &wakeups, Instant::now() + limit);
    worker.reap();
    match response {
        Some(Ok(Response::Prebuilt(built))) => *built,
        Some(Err(failure)) if failure.is_host_limit() => Err(failure),
        Some(other) => {
            let message = crashed("the compiler crashed", other);
            Err(Failure::new(ErrorKind::WorkerLost, Blame::Unknown, message))
        }
        None => {
            let message = format!("the compiler took more than {limit:?}");
            Err(Failure::new(ErrorKind::Timeout, Blame::Unknown, message))
        }
    }
}
