//! The runtime, and what it says about itself and its devices.

use super::inner::RuntimeInner;
use super::operation::{CallOptions, Operation};
use crate::devices::Outage;
use crate::devices::inventory::Inventory;
use crate::error::{Error, Result};
use std::sync::Arc;
use std::time::Duration;
use tercet_core::{Call, Unit, Usage};
use tercet_policies::{Advice, Blame, ErrorKind, HealthState, Policy};

/// Runs kernels redundantly. Clones share it, and any thread may use it. Its workers end when it
/// and all its kernels and buffers have been dropped.
#[derive(Clone, Debug)]
pub struct Runtime(pub(crate) Arc<RuntimeInner>);

impl Runtime {
    /// The policy in force.
    pub fn policy(&self) -> &Policy {
        self.0.shared.policy()
    }

    fn call(&self, call: Call, allowed: Duration) -> Result<()> {
        Operation::new(
            &self.0.shared,
            call.into(),
            self.0.shared.now(),
            allowed,
            CallOptions::default(),
        )
        .wait()
        .map(drop)
    }

    /// Waits for what goes on behind the calls: late ballots, repairs, restarts, uploads, and the
    /// ledger's writes. It then gives any [unclaimed error](Self::take_unclaimed_error).
    pub fn settle(&self) -> Result<()> {
        let settled = self.await_background().and_then(|()| self.flush_ledger());
        self.flush_events();
        settled?;
        self.take_unclaimed_error().map_or(Ok(()), Err)
    }

    /// Waits until the listener and the log have had the events so far, for at most 250 ms.
    pub fn flush_events(&self) {
        self.0.flush_events();
    }

    /// The first error of a launch whose [`Pending`](crate::Pending) was dropped, since this or
    /// `settle` last gave one. It does not wait.
    pub fn take_unclaimed_error(&self) -> Option<Error> {
        let mut error = self.0.shared.with(|driver, _| driver.take_unclaimed_error())?;
        error.message.insert_str(0, "a launch that nobody waited for has failed: ");
        Some(error.into())
    }

    pub(super) fn await_background(&self) -> Result<()> {
        let deadline = self.policy().rules.deadline;
        self.call(Call::Settle, deadline.launch.max(deadline.build))
    }

    /// Waits until the ledger holds all that this runtime has decided. After an error that stays
    /// in force here, and the runtime keeps trying to write it.
    pub fn flush_ledger(&self) -> Result<()> {
        self.0.flush_ledger()
    }

    /// The devices that passed the filter, and how each stands. Just after opening, it waits for
    /// the first readings, for at most `[health] timeout`.
    pub fn inventory(&self) -> Inventory {
        let (shared, sensors) = (&self.0.shared, self.0.sensors());
        sensors.iter().for_each(|sensors| sensors.await_first(|_| true));
        let mut inventory = shared.with(|driver, _| Inventory {
            ledger_error: driver.ledger().failure().map(String::from),
            journal_error: driver.telemetry().journal_failure.clone(),
            out_of_service: driver.outages(),
            ..Inventory::new(&shared.layout(), driver.engine())
        });
        for device in &mut inventory.devices {
            if let (Some(sensors), Ok(Unit::Device(id))) = (sensors, self.unit(&device.id)) {
                sensors.describe(id, &mut device.health, shared.now());
            }
        }
        inventory
    }

    /// Votes, latencies, recoveries and health, in the OpenMetrics text that Prometheus reads.
    pub fn metrics(&self) -> String {
        self.encode_metrics(None)
    }

    /// The same for a file of this name that node_exporter's textfile collector reads. Each series
    /// has the name as its label `file`, so that two programs' files do not clash.
    pub fn metrics_for_file(&self, name: &str) -> String {
        self.encode_metrics(Some(name))
    }

    fn encode_metrics(&self, file: Option<&str>) -> String {
        let (families, sound) =
            self.0.shared.with(|driver, now| (driver.telemetry().families(), driver.is_sound(now)));
        families.encode(&self.inventory(), sound, file)
    }

    pub(crate) fn unit(&self, id: &str) -> Result<Unit> {
        Ok(self.find_unit(id)?)
    }

    fn find_unit(&self, id: &str) -> Result<Unit, tercet_core::Error> {
        let layout = self.0.shared.layout();
        layout.unit(id).ok_or_else(|| {
            let devices: Vec<_> =
                layout.topology.devices.iter().map(|device| device.name.as_str()).collect();
            let message = format!(
                "there is no device or lane `{id}`; the devices are {}",
                devices.join(", ")
            );
            tercet_core::Error::new(ErrorKind::NoDevice, Blame::Caller, message)
        })
    }

    /// How the device or lane with this id stands.
    pub fn health(&self, id: &str) -> Result<HealthState> {
        let unit = self.unit(id)?;
        Ok(self.0.shared.with(|driver, _| driver.engine().health(unit)))
    }

    /// The lanes and devices that cast no votes: since when, why, and what happens next. Those that
    /// earlier programs or an operator took out are among them.
    pub fn out_of_service(&self) -> Vec<Outage> {
        self.0.shared.with(|driver, _| driver.outages())
    }

    /// The ids of all that is [out of service](Self::out_of_service).
    pub fn quarantined_now(&self) -> Vec<String> {
        self.out_of_service().into_iter().map(|outage| outage.id).collect()
    }

    /// Ends a device's or a lane's quarantine, in the ledger too, if it passes its known-answer
    /// test in a fresh worker and its sensors do not call for its removal.
    pub fn release(&self, id: &str) -> Result<()> {
        let mut devices = self.inventory().devices.into_iter();
        if let Some(device) = devices.find(|d| d.id == id && d.health.advice == Advice::Remove) {
            let message = format!("{id} is unfit: {}", device.health.reason.unwrap_or_default());
            return Err(Error::of(ErrorKind::DeviceLost, Blame::Hardware, message));
        }
        let (shared, named) = (&self.0.shared, self.find_unit(id));
        let units = shared.with(|driver, _| driver.ledger().units_to_release(id, named))?;
        self.call(Call::Release(units.clone()), self.policy().rules.deadline.build)?;
        shared.with(|driver, now| {
            let (ledger, scheduler) = driver.ledger_mut();
            ledger.remove(id, &units, scheduler, now);
        });
        self.flush_ledger()
    }

    /// The CPU cores that the lane with this id has to itself, and that its quarantine would name.
    /// None if it shares them with the other lanes of its votes, or is no lane of this processor.
    pub fn cores(&self, id: &str) -> Result<Vec<usize>> {
        Ok(self.0.shared.layout().ledger_name(self.unit(id)?).cores)
    }

    /// The size of the replay log, and what else the scheduler holds.
    pub fn usage(&self) -> Usage {
        self.0.shared.with(|driver, _| driver.engine().usage())
    }

    /// The ids of the worker processes that hold lanes now.
    pub fn worker_pids(&self) -> Vec<u32> {
        self.0.shared.with(|driver, _| driver.worker_pids())
    }

    /// Ends the workers now. Every call under way, and every later one, fails with `cancelled`.
    pub fn shutdown(&self) {
        self.0.shut_down();
    }
}
