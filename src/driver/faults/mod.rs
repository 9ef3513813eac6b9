//! Fault injection on the driver's side: an observer that wraps each lane's port.
//!
//! The [`Injector`] decides which request a fault strikes. The wrapper sends that decision ahead of
//! the request, and a wrapper around the lane, in the worker, does the damage.

mod port;
mod recorder;

pub(crate) use recorder::Observations;

use super::observer::{Observe, SensorReport};
use super::port::TransportPort;
use super::scheduler::Scheduler;
use crate::devices::LaneLayout;
use crate::telemetry::Event;
use port::{FaultyPort, SharedInjector};
use std::sync::{Arc, MutexGuard};
use std::time::Duration;
use tercet_core::{Command, Engine, Lane, Record, Unit};
use tercet_policies::Baseline;
use tercet_worker::inject::{Fault, Injector};

#[derive(Default)]
pub(crate) struct FaultObserver {
    injector: SharedInjector,
    /// Spares each pump a look at the injector until then.
    has_injected: bool,
    /// Kept only during a campaign's trial.
    observations: Option<Observations>,
}

impl FaultObserver {
    pub fn inject(&mut self, fault: Fault) {
        self.injector().add(fault);
        self.has_injected = true;
    }

    pub fn injector(&self) -> MutexGuard<'_, Injector> {
        self.injector.lock()
    }

    /// Adds what happens from now on to `fresh`, and gives what was seen before.
    pub fn observe(&mut self, fresh: Observations) -> Observations {
        self.observations.replace(fresh).unwrap_or_default()
    }
}

impl Observe for FaultObserver {
    type Port = FaultyPort;

    fn wrap(&self, port: TransportPort, lane: Lane, layout: &Arc<LaneLayout>) -> FaultyPort {
        FaultyPort { port, lane, layout: Arc::clone(layout), injector: self.injector.clone() }
    }

    fn command(&mut self, command: &Command, scheduler: &mut Scheduler, now: Duration) {
        if let Command::Placed(launch, lanes) = command
            && self.injector().placed(*launch, lanes, now)
        {
            scheduler.engine_mut().sabotage_voter();
        }
        self.observations.iter_mut().for_each(|it| it.command(command, now));
    }

    fn record(&mut self, record: &Record, engine: &Engine) {
        self.observations.iter_mut().for_each(|it| it.record(record, engine.now()));
    }

    fn event(&mut self, event: &Event, engine: &Engine) {
        self.observations.iter_mut().for_each(|it| it.event(event, engine.now()));
    }

    fn take_report(&mut self, engine: &Engine, now: Duration) -> Option<SensorReport> {
        let (device, reading) = self.has_injected.then(|| self.injector().take_reading())??;
        let (assessment, _) = engine.policy().health.assess(&reading, Baseline::default(), now);
        let id = || engine.topology().name(Unit::Device(device)).to_owned();
        let xids = reading.xids.into_iter().flatten().map(|xid| Event::Xid { id: id(), xid });
        let advised = assessment.concern.map(|concern| Event::Advised {
            id: id(),
            advice: assessment.advice,
            reason: Some(format!("{concern} (injected)")),
        });
        Some(SensorReport { device, assessment, events: xids.chain(advised).collect() })
    }
}
