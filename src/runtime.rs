use crate::driver::{Operation, Owner};
use crate::{
    Buffer, Builder, Cycle, Error, Inventory, Kernel, RawBuffer, Result, Scratch, Sequence, Source,
};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tercet_backends::Number;
use tercet_core::{Call, Element, Unit, Usage};
use tercet_policies::{Advice, Blame, ErrorKind, HealthState, Policy};

/// Runs kernels redundantly. Clones share it, and any thread may use it. Its workers end when it
/// and all its kernels and buffers have been dropped.
#[derive(Clone, Debug)]
pub struct Runtime(pub(crate) Arc<Owner>);

impl Runtime {
    /// A runtime with this policy, on all devices.
    pub fn open(policy: Policy) -> Result<Self> {
        Self::builder().policy(policy).open()
    }

    /// For more choices than the policy.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// The policy in force.
    pub fn policy(&self) -> &Policy {
        &self.0.shared.policy
    }

    /// Places a kernel, starts its workers and builds it, so that no launch pays for that.
    pub fn kernel(&self, source: Source) -> Result<Kernel> {
        let kernel = Kernel::register(self, source)?;
        kernel.loading().wait().map_err(|error| error.with_ranking(kernel.ranking()))?;
        Ok(kernel)
    }

    /// [`kernel`](Self::kernel), for async code.
    pub async fn kernel_async(&self, source: Source) -> Result<Kernel> {
        let kernel = Kernel::register(self, source)?;
        kernel.loading().await.map_err(|error| error.with_ranking(kernel.ranking()))?;
        Ok(kernel)
    }

    /// A buffer that holds a copy of `values`. Each lane checks its own copy against their digest.
    pub fn upload<T: Number>(&self, values: &[T]) -> Result<Buffer<T>> {
        let buffer = Buffer::register(&self.0, values.len())?;
        buffer.write(values).map(|()| buffer)
    }

    /// [`upload`](Self::upload), for async code.
    pub async fn upload_async<T: Number>(&self, values: &[T]) -> Result<Buffer<T>> {
        let buffer = Buffer::register(&self.0, values.len())?;
        buffer.write_async(values).await.map(|()| buffer)
    }

    /// A buffer of `count` zeros.
    pub fn zeros<T: Number>(&self, count: usize) -> Result<Buffer<T>> {
        let buffer = Buffer::register(&self.0, count)?;
        buffer.writing(None, None)?.wait()?;
        Ok(buffer)
    }

    /// [`zeros`](Self::zeros), for async code.
    pub async fn zeros_async<T: Number>(&self, count: usize) -> Result<Buffer<T>> {
        let buffer = Buffer::register(&self.0, count)?;
        buffer.writing(None, None)?.await?;
        Ok(buffer)
    }

    /// A buffer of any element type, from its little-endian bytes.
    pub fn upload_bytes(&self, name: &str, element: Element, bytes: &[u8]) -> Result<RawBuffer> {
        let count = (bytes.len() as u64).checked_div(element.size().into()).unwrap_or(0);
        let buffer = RawBuffer::register(&self.0, Some(name), element, count)?;
        buffer.write_bytes(bytes).map(|()| buffer)
    }

    /// A buffer of the `count` little-endian elements that lie in `file` from `offset` on, and their
    /// digest. Several threads read a large file, straight into the runtime's own copy.
    pub fn upload_file(
        &self,
        name: &str,
        element: Element,
        count: u64,
        file: &std::fs::File,
        offset: u64,
    ) -> Result<(RawBuffer, crate::Digest)> {
        let buffer = RawBuffer::register(&self.0, Some(name), element, count)?;
        buffer.write_from_file(file, offset).map(|digest| (buffer, digest))
    }

    /// A buffer of `count` zeroed elements of any type.
    pub fn zero_bytes(&self, name: &str, element: Element, count: u64) -> Result<RawBuffer> {
        let buffer = RawBuffer::register(&self.0, Some(name), element, count)?;
        buffer.writing(None, None)?.wait()?;
        Ok(buffer)
    }

    /// Working memory of `count` elements, for sequences.
    pub fn scratch(&self, name: &str, element: Element, count: u64) -> Result<Scratch> {
        let buffer = RawBuffer::register(&self.0, Some(name), element, count)?;
        buffer.describe(|about| about.scratch = true);
        Ok(Scratch(buffer))
    }

    /// Begins a sequence: many launches, one vote, one commit or rollback.
    pub fn sequence(&self) -> Sequence<'_> {
        Sequence::new(&self.0)
    }

    /// Begins a cycle, which must be over within the policy's `[deadline] cycle` if it has one.
    pub fn cycle(&self) -> Cycle {
        Cycle {
            deadline: self
                .policy()
                .rules
                .deadline
                .cycle
                .and_then(|time| Instant::now().checked_add(time)),
        }
    }

    fn call(&self, call: Call, allowed: Duration) -> Result<()> {
        Operation::new(&self.0.shared, call.into(), self.0.shared.now(), allowed, None)
            .wait()
            .map(drop)
    }

    /// Waits for what goes on behind the calls: late ballots, repairs, restarts, uploads, and the
    /// ledger's writes.
    pub fn settle(&self) -> Result<()> {
        let deadline = self.policy().rules.deadline;
        self.call(Call::Settle, deadline.launch.max(deadline.build))?;
        self.flush_ledger()
    }

    /// Waits until the ledger holds all that this runtime has decided. After an error that stays
    /// in force here, and the runtime keeps trying to write it.
    pub fn flush_ledger(&self) -> Result<()> {
        self.0.flush_ledger()
    }

    /// The devices that passed the filter, and how each stands. Just after opening, it waits for
    /// the first readings, for at most `[health] timeout`.
    pub fn inventory(&self) -> Inventory {
        let Owner { shared, sensors, .. } = &*self.0;
        let sensors = sensors.as_ref().filter(|_| !shared.has_forked());
        sensors.iter().for_each(|sensors| sensors.await_first(|_| true));
        let mut inventory = shared.with(|driver, _| Inventory {
            ledger_error: driver.ledger.failure.clone(),
            ..Inventory::new(&shared.layout(), &driver.engine)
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
        let (families, sound) = self
            .0
            .shared
            .with(|driver, now| (driver.metrics.families.clone(), driver.is_sound(now)));
        families.encode(&self.inventory(), sound)
    }

    pub(crate) fn unit(&self, id: &str) -> Result<Unit> {
        let topology = &self.0.shared.layout().topology;
        topology.unit(id).ok_or_else(|| {
            let devices: Vec<_> =
                topology.devices.iter().map(|device| device.name.as_str()).collect();
            let message = format!(
                "there is no device or lane `{id}`; the devices are {}",
                devices.join(", ")
            );
            Error::of(ErrorKind::NoDevice, Blame::Caller, message)
        })
    }

    /// How the device or lane with this id stands.
    pub fn health(&self, id: &str) -> Result<HealthState> {
        let unit = self.unit(id)?;
        Ok(self.0.shared.with(|driver, _| driver.engine.health(unit)))
    }

    /// The ids that this runtime has quarantined, and not released since.
    pub fn quarantined_now(&self) -> Vec<String> {
        self.0.shared.with(|driver, _| driver.quarantined.clone())
    }

    /// Ends a device's or a lane's quarantine, in the ledger too, if it passes its known-answer
    /// test in a fresh worker and its sensors do not call for its removal.
    pub fn release(&self, id: &str) -> Result<()> {
        let mut devices = self.inventory().devices.into_iter();
        if let Some(device) = devices.find(|d| d.id == id && d.health.advice == Advice::Remove) {
            let message = format!("{id} is unfit: {}", device.health.reason.unwrap_or_default());
            return Err(Error::of(ErrorKind::DeviceLost, Blame::Hardware, message));
        }
        let (shared, named) = (&self.0.shared, self.unit(id));
        let units = shared.with(|driver, _| driver.units_to_release(id, named))?;
        self.call(Call::Release(units.clone()), self.policy().rules.deadline.build)?;
        shared.with(|driver, now| driver.remove_from_ledger(id, &units, now));
        self.flush_ledger()
    }

    /// The CPU cores that the lane with this id has to itself, and that its quarantine would name.
    /// None if it shares them with the other lanes of its votes, or is no lane of this processor.
    pub fn cores(&self, id: &str) -> Result<Vec<usize>> {
        Ok(self.0.shared.layout().own_place(self.unit(id)?).cores)
    }

    /// The size of the replay log, and what else the scheduler holds.
    pub fn usage(&self) -> Usage {
        self.0.shared.with(|driver, _| driver.engine.usage())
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

#[cfg(feature = "inject")]
impl Runtime {
    /// Injects a fault, which fires in the next launch unless it says otherwise. From then on,
    /// only a ledger that was named is written to.
    pub fn inject(&self, fault: crate::inject::Fault) -> Result<()> {
        use crate::inject::Target;
        let most = self.policy().all_rules().map(|rules| rules.redundancy.max_replicas()).max();
        match &fault.target {
            Some(Target::Device(id)) if !matches!(self.unit(id), Ok(Unit::Device(_))) => {
                return Err(Error::invalid(format!(
                    "the fault names `{id}`, which is no device here"
                )));
            }
            Some(Target::Lanes(positions)) if positions.iter().max().copied() >= most => {
                let at = positions.iter().max().unwrap_or(&0);
                return Err(Error::invalid(format!(
                    "the fault names lane {at}, and the policy places no such lane; they count from 0"
                )));
            }
            _ => {}
        }
        self.0.shared.with(|driver, _| driver.injector.add(fault));
        Ok(())
    }

    /// How often each injected fault has fired.
    pub fn faults_fired(&self) -> Vec<u64> {
        self.0.shared.with(|driver, _| driver.injector.strikes().map(|s| s.count).collect())
    }

    /// Removes every injected fault.
    pub fn clear_faults(&self) {
        self.0.shared.with(|driver, _| driver.injector.clear());
    }
}
