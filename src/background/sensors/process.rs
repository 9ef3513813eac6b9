//! The process that reads one device's sensors, here or on another host. Nothing here waits for it.

use crate::driver::SharedDriver;
use crate::transport::{RemoteProcess, Transports, boxed};
use std::sync::Arc;
use std::time::Duration;
use tercet_backends::{MonitorSpec, Sensed};
use tercet_core::Failure;
use tercet_worker::{Incoming, Response, Wakeup, Wakeups, Worker};

/// What is to be read.
pub(super) enum Target {
    Here(MonitorSpec),
    /// A host, and its own id for the device.
    Remote(String, String),
}

pub(super) struct MonitorProcess {
    /// It dies with the thread that started it.
    process: Option<Worker>,
    transports: Transports,
}

impl MonitorProcess {
    /// Starts one, or says why not. Its readings ring [`Wakeup::Caller`] of `wakeups`.
    pub fn start(
        target: &Target,
        interval: Duration,
        shared: &SharedDriver,
        wakeups: &Arc<Wakeups>,
    ) -> Result<Self, String> {
        let started = match target {
            Target::Here(spec) => Worker::monitor(spec, wakeups)
                .map(|(process, links)| Self { process: Some(process), transports: boxed(links) }),
            Target::Remote(host, device) => shared
                .layout()
                .start_on(host, RemoteProcess::Monitor(device.clone(), interval), 1, wakeups)
                .map(|transports| Self { process: None, transports }),
        };
        started.map_err(|failure| failure.message)
    }

    /// The next reading if one has come, or why there will be no more.
    pub fn receive(&mut self) -> Result<Option<Sensed>, String> {
        // Asked first: a process that has ended has also said all that it will.
        let ending = self.process.as_mut().and_then(Worker::ending);
        let received = self.transports.first_mut().map(|transport| {
            transport.arm(Wakeup::Caller);
            let received = transport.receive(&mut []);
            transport.flush();
            received
        });
        match received {
            Some(Ok(Some(Incoming::Response(Response::Sensed(sensed))))) => Ok(Some(*sensed)),
            Some(Ok(None)) if ending.is_none() => Ok(None),
            Some(Err(failure)) if self.process.is_none() => Err(failure.message),
            _ if let Some(limit) = ending.filter(Failure::is_host_limit) => Err(limit.message),
            _ => Err("its monitor crashed".into()),
        }
    }

    /// Ends it, and gives the process if it is here, which a wedged driver may keep alive.
    pub fn kill(mut self) -> Option<Worker> {
        self.process.iter_mut().for_each(Worker::kill);
        self.process
    }
}
