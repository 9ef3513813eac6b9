//! Waiting for a worker that sends one response and ends.

use super::ending::lost;
use super::handle::{POLL_INTERVAL, Worker};
use crate::link::{Incoming, Link, Response, Wakeup, Wakeups};
use std::os::fd::AsFd;
use std::time::Instant;
use tercet_core::Failure;

/// The response, or why there will be none. `None` at the deadline.
pub(super) fn await_response(
    worker: &mut Worker,
    links: &mut [Link],
    wakeups: &Wakeups,
    deadline: Instant,
) -> Option<Result<Response, Failure>> {
    let (link, pidfd) = (links.first_mut()?, worker.pidfd());
    loop {
        link.arm(Wakeup::Caller);
        // Checked before the link is, so that the last message of a worker that ended is not
        // missed.
        let ending = worker.ending();
        match link.receive(&mut []) {
            Ok(Some(Incoming::Response(response))) => return Some(Ok(response)),
            Ok(None) if ending.is_none() => link.flush(),
            _ => return Some(Err(ending.unwrap_or_else(|| lost("it sent nonsense".into())))),
        }
        let left = deadline.checked_duration_since(Instant::now())?;
        if !link.has_work() {
            let limit = if pidfd.is_some() { left } else { left.min(POLL_INTERVAL) };
            wakeups.wait_or(Wakeup::Caller, pidfd.as_ref().map(AsFd::as_fd), limit);
        }
    }
}

/// The message for a worker that gave no fitting response: `what` it did, and how it ended.
pub(super) fn crashed(what: &str, response: Result<Response, Failure>) -> String {
    match response {
        // No kernel has run, whatever the signal suggests.
        Err(ending) => format!("{what}: {}", ending.message.replacen("the kernel", "it", 1)),
        Ok(_) => what.into(),
    }
}
