//! What carries the worker protocol between the driver and one lane.

use std::sync::Arc;
use std::time::Duration;
use tercet_backends::SharedSlab;
use tercet_core::Failure;
use tercet_worker::{Incoming, Link, Request, SharedBytes, StagingArea, Wakeup, Wakeups};

/// The calls of a [`Link`], whether the lane is here or on another host. None of them blocks.
pub(crate) trait Transport: Send {
    fn send(&mut self, request: &Request);
    fn send_bytes(&mut self, bytes: SharedBytes);
    fn flush(&mut self);
    fn has_work(&self) -> bool;
    fn arm(&self, wakeup: Wakeup);
    fn receive(&mut self, sink: &mut [u8]) -> Result<Option<Incoming>, Failure>;

    /// Only a lane that shares memory with this process has one.
    fn staging(&self) -> Option<StagingArea> {
        None
    }

    /// Only a lane of this host can reach a slab, so no other is given one.
    fn use_slab(&mut self, _slab: SharedSlab<'_>) {}
}

impl Transport for Link {
    fn send(&mut self, request: &Request) {
        Link::send(self, request);
    }

    fn send_bytes(&mut self, bytes: SharedBytes) {
        Link::send_bytes(self, bytes);
    }

    fn flush(&mut self) {
        Link::flush(self);
    }

    fn has_work(&self) -> bool {
        Link::has_work(self)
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

    fn use_slab(&mut self, slab: SharedSlab<'_>) {
        Link::use_slab(self, slab);
    }
}

pub(crate) type Transports = Vec<Box<dyn Transport>>;

pub(crate) fn boxed(transports: impl IntoIterator<Item = impl Transport + 'static>) -> Transports {
    transports.into_iter().map(|it| Box::new(it) as _).collect()
}

/// A process that another host is to start. Ids are that host's own.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub(crate) enum RemoteProcess {
    /// The worker whose first lane has this id.
    Worker(String),
    /// A monitor of the device with this id, and the time between its readings.
    Monitor(String, Duration),
}

/// The way to other hosts.
pub(crate) trait Remote: std::fmt::Debug + Send + Sync {
    /// Has `host` start a process, and gives a transport for each of its links. If it cannot, or
    /// once it has ended, the transports say so. Dropping one ends the process.
    fn start(
        &self,
        host: &str,
        process: RemoteProcess,
        links: u32,
        wakeups: &Arc<Wakeups>,
    ) -> Transports;
}
