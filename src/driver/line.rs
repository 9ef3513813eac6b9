//! What carries the worker protocol between the driver and one lane.

use std::sync::Arc;
use std::time::Duration;
use tercet_core::Failure;
use tercet_worker::{Incoming, Link, Request, SharedBytes, StagingArea, Wakeup, Wakeups};

/// The calls of a [`Link`], whatever lies beneath. None of them blocks.
pub(crate) trait Line: Send {
    fn send(&mut self, request: &Request);
    fn send_bytes(&mut self, bytes: SharedBytes);
    fn flush(&mut self);
    fn is_stirring(&self) -> bool;
    fn arm(&self, wakeup: Wakeup);
    fn receive(&mut self, sink: &mut [u8]) -> Result<Option<Incoming>, Failure>;

    /// Only a lane that shares memory with this process has one.
    fn staging(&self) -> Option<StagingArea> {
        None
    }
}

impl Line for Link {
    fn send(&mut self, request: &Request) {
        Link::send(self, request);
    }

    fn send_bytes(&mut self, bytes: SharedBytes) {
        Link::send_bytes(self, bytes);
    }

    fn flush(&mut self) {
        Link::flush(self);
    }

    fn is_stirring(&self) -> bool {
        Link::is_stirring(self)
    }

    fn arm(&self, wakeup: Wakeup) {
        Link::arm(self, wakeup);
    }

    fn receive(&mut self, sink: &mut [u8]) -> Result<Option<Incoming>, Failure> {
        Link::receive(self, sink)
    }

    fn staging(&self) -> Option<StagingArea> {
        Link::staging(self)
    }
}

pub(crate) type Lines = Vec<Box<dyn Line>>;

pub(crate) fn boxed(lines: impl IntoIterator<Item = impl Line + 'static>) -> Lines {
    lines.into_iter().map(|line| Box::new(line) as _).collect()
}

/// A process that another host is to start. Ids are that host's own.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub(crate) enum Errand {
    /// The worker whose first lane has this id.
    Worker(String),
    /// A monitor of the device with this id, and the time between its readings.
    Monitor(String, Duration),
}

/// The way to other hosts.
pub(crate) trait Remote: std::fmt::Debug + Send + Sync {
    /// Has `host` start a process, and gives a line to each of its lanes. If it cannot, or once it
    /// has ended, the lines say so. Dropping one ends it.
    fn start(&self, host: &str, errand: Errand, lanes: u32, wakeups: &Arc<Wakeups>) -> Lines;
}
