//! The driver's one hook. A build with fault injection fills it, and any other leaves it empty.

use super::port::{Port, TransportPort};
use super::scheduler::Scheduler;
use crate::devices::LaneLayout;
use crate::telemetry::Event;
use std::sync::Arc;
use std::time::Duration;
use tercet_core::{Command, DeviceId, Engine, Lane, Record};
use tercet_policies::Assessment;

/// What a device's sensors call for, and the events that go with that.
pub(crate) struct SensorReport {
    pub device: DeviceId,
    pub assessment: Assessment,
    pub events: Vec<Event>,
}

pub(crate) trait Observe: Default {
    type Port: Port;

    /// Takes the port to a lane whose worker has just started.
    fn wrap(&self, port: TransportPort, lane: Lane, layout: &Arc<LaneLayout>) -> Self::Port;

    /// Sees each command before the driver carries it out.
    fn command(&mut self, _: &Command, _: &mut Scheduler, _now: Duration) {}

    fn record(&mut self, _: &Record, _: &Engine) {}

    fn event(&mut self, _: &Event, _: &Engine) {}

    /// The next reading that a fault has made up.
    fn take_report(&mut self, _: &Engine, _now: Duration) -> Option<SensorReport> {
        None
    }
}

#[derive(Default)]
#[cfg_attr(feature = "inject", expect(dead_code))]
pub(crate) struct NoObserver;

impl Observe for NoObserver {
    type Port = TransportPort;

    fn wrap(&self, port: TransportPort, _: Lane, _: &Arc<LaneLayout>) -> TransportPort {
        port
    }
}
