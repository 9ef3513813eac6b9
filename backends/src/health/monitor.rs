//! The parent's hold on a monitor. Nothing here waits for it.

use super::{MonitorSpec, Sensed};
use crate::wire::{Mission, Response};
use crate::{Bell, Bells, Incoming, Link, Worker};

/// A process that reads one device. It dies with the thread that started it.
pub struct Monitor {
    process: Worker,
    links: Vec<Link>,
}

impl Monitor {
    /// Starts one, or says why not. Its readings ring [`Bell::Caller`] of `bells`.
    pub fn start(spec: &MonitorSpec, bells: &Bells) -> Result<Self, String> {
        let started = Worker::start_errand(&Mission::Monitor(Box::new(spec.clone())), bells);
        started.map(|(process, links)| Self { process, links }).map_err(|failure| failure.message)
    }

    /// The next reading if one has come, or why there will be no more.
    pub fn receive(&mut self) -> Result<Option<Sensed>, String> {
        // Asked first: a process that has ended has also said all that it will.
        let running = self.process.ending().is_none();
        let received = self.links.first_mut().map(|link| {
            link.arm(Bell::Caller);
            let received = link.receive(&mut []);
            link.flush();
            received
        });
        match received {
            Some(Ok(Some(Incoming::Response(Response::Sensed(sensed))))) => Ok(Some(*sensed)),
            Some(Ok(None)) if running => Ok(None),
            _ => Err("its monitor crashed".into()),
        }
    }

    /// Kills it, and gives the process, which a wedged driver may keep alive.
    pub fn kill(mut self) -> Worker {
        self.process.kill();
        self.process
    }
}
