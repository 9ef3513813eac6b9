//! The scheduler's public face: calls and events go in, and commands come out.
//!
//! Only [`Engine::advance`] moves calls on, and it gives each machine one turn, in a fixed order.
//! Advancing the engine before it asks changes nothing. `inject` adds what fault injection needs.

#[cfg(feature = "inject")]
mod inject;
#[cfg(test)]
mod tests;

use crate::calls::{Calls, Resource};
use crate::operations::maintenance::checkpoint::Checkpointer;
use crate::operations::maintenance::eviction::Evictor;
use crate::operations::maintenance::probation::ProbationTests;
use crate::operations::maintenance::replay::Replay;
use crate::operations::maintenance::rerun::Rerunner;
use crate::operations::maintenance::retest::Retester;
use crate::operations::maintenance::scrub::Scrubber;
use crate::operations::{SchedulerState, planning, replacement, replies, sanctions, supervision};
use crate::protocol::{
    BufferId, Call, Command, Dims, Element, Error, Event, Failure, KernelId, Lane, LaneId, Limits,
    Record, Sequence, SharedDevice, Signature, Ticket, Topology, Unit, ValueId, WorkerId,
};
use crate::store::{Description, EligibleLanes, HostCopy, Kernel, Numerics};
use alloc::format;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::time::Duration;
use tercet_policies::{Advice, Concern, HealthState, Policy, Priority};
use tercet_voter::Digest;

/// How much the engine is holding on to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Usage {
    /// Versions of buffers that the engine tracks.
    pub values: usize,
    /// Launches in the replay log.
    pub logged_launches: usize,
    /// How long replaying them all would take.
    pub replay_time: Duration,
    /// Bytes of the log, and of the old inputs that only the log keeps.
    pub log_memory: u64,
    /// Replies from lanes that the engine has yet to act on.
    pub replies: usize,
}

/// The scheduler.
///
/// Feed it with [`submit`](Self::submit) and [`handle`](Self::handle), call
/// [`advance`](Self::advance), and carry out what [`poll_command`](Self::poll_command) gives.
/// Advance it again by [`next_wake`](Self::next_wake) at the latest. Times are durations since
/// any fixed moment.
#[derive(Debug)]
pub struct Engine {
    state: SchedulerState,
    calls: Calls,
    replay: Replay,
    retester: Retester,
    probation: ProbationTests,
    checkpointer: Checkpointer,
    evictor: Evictor,
    scrubber: Scrubber,
    rerunner: Rerunner,
}

impl Engine {
    /// An engine with no worker started yet.
    pub fn new(policy: Policy, topology: Topology) -> Self {
        Self {
            state: SchedulerState::new(policy, topology),
            calls: Calls::default(),
            replay: Replay::default(),
            retester: Retester::default(),
            probation: ProbationTests::default(),
            checkpointer: Checkpointer::default(),
            evictor: Evictor::default(),
            scrubber: Scrubber::default(),
            rerunner: Rerunner::default(),
        }
    }

    /// Takes a topology that begins with the lanes and devices of the one before. From now on a
    /// kernel may also use those lanes, from the `first` on, that `suit` it.
    pub fn grow(
        &mut self,
        topology: Topology,
        first: usize,
        suit: impl Fn(KernelId, &Lane) -> bool,
    ) {
        for (id, kernel) in self.state.kernels.iter_mut() {
            kernel.grow(topology.lanes.get(first..).unwrap_or_default(), |lane| suit(id, lane));
        }
        self.state.grow(topology);
        planning::replan_all(&mut self.state);
    }

    /// Cuts short the pause before a worker's next start, since its host is back. The worker may
    /// then try again the kernels that only its host failed to build.
    pub fn restart_soon(&mut self, worker: WorkerId) {
        let SchedulerState { topology, kernels, workers, .. } = &mut self.state;
        for lane in topology.lanes.iter().filter(|lane| lane.worker == worker) {
            kernels.iter_mut().for_each(|(_, kernel)| kernel.lift_host_bar(lane));
        }
        workers.skip_pause(worker);
    }

    /// Gives a lane that is in service a fresh worker, since its worker's settings have changed.
    pub fn replace_worker(&mut self, lane: &Lane) {
        if self.state.health.is_serving(lane) {
            replacement::request(&mut self.state, lane.worker, true);
        }
    }

    /// Registers a kernel. Load it before use.
    pub fn add_kernel(
        &mut self,
        name: Arc<str>,
        digest: Digest,
        eligible: EligibleLanes,
    ) -> KernelId {
        self.state.kernels.add(Kernel::new(name, digest, eligible, &self.state.topology.lanes))
    }

    /// Says how a kernel's floats may differ. Call it before the kernel is loaded.
    pub fn set_numerics(&mut self, kernel: KernelId, numerics: Numerics) {
        self.state.kernels.update_each(&[kernel], |kernel| kernel.set_numerics(numerics));
    }

    /// Says that a kernel is host code, which has no range. Call it before the kernel is loaded.
    pub fn set_function(&mut self, kernel: KernelId) {
        self.state.kernels.update_each(&[kernel], Kernel::set_function);
    }

    /// Says that every lane builds a kernel from source, and so sees any atomics that it has.
    pub fn set_all_source(&mut self, kernel: KernelId) {
        self.state.kernels.update_each(&[kernel], Kernel::set_all_source);
    }

    /// What a lane allows for a kernel, or why it cannot run it. `None` until the lane has
    /// tried to build the kernel.
    pub fn limits(&self, kernel: KernelId, lane: LaneId) -> Option<Result<&Limits, &str>> {
        let kernel = self.state.kernels.get(kernel)?;
        let refusal = self.state.topology.lane(lane).and_then(|lane| kernel.refusal(lane));
        refusal.map(Err).or_else(|| kernel.lane_limits(lane).map(Ok))
    }

    /// Why a lane is lost, if it is.
    pub fn loss(&self, lane: &Lane) -> Option<&Failure> {
        self.state.workers.lost(lane.worker)
    }

    /// The lanes that a vote on these loaded kernels could use now, the best first.
    pub fn candidates(&self, kernels: &[KernelId]) -> Result<Vec<Lane>, Error> {
        let policy = planning::policy_for(&self.state, kernels)?;
        let usable = |lane: &Lane| self.state.is_usable(lane, kernels);
        let lanes = policy.plan.candidates(policy.rules.redundancy.quorum(), usable);
        if lanes.is_empty() { Err(planning::shortage(&self.state, &policy)) } else { Ok(lanes) }
    }

    /// Each distinct signature that a kernel's compilers have reported.
    pub fn signatures(&self, kernel: KernelId) -> &[Signature] {
        self.state.kernels.get(kernel).map_or(&[], Kernel::signatures)
    }

    /// The caller is done with a kernel. The kernel stays while a call or the log may need it.
    pub fn drop_kernel(&mut self, kernel: KernelId) {
        self.calls.drop_resource(&mut self.state, Resource::Kernel(kernel));
    }

    /// Registers a buffer. Write it before use.
    pub fn add_buffer(&mut self, name: Option<Arc<str>>, element: Element, len: u64) -> BufferId {
        let id = self.state.buffers.create(name, element, len);
        self.calls.checker.add_buffer(id, element, len);
        id
    }

    /// Changes how a buffer is named and treated.
    pub fn describe_buffer(&mut self, buffer: BufferId, change: impl Fn(&mut Description)) {
        self.calls.checker.describe_buffer(buffer, &change);
        self.state.buffers.describe(buffer, change);
    }

    /// Whether a call that is not over uses the buffer.
    pub fn is_in_use(&self, buffer: BufferId) -> bool {
        self.calls.uses(Resource::Buffer(buffer))
    }

    /// A buffer's present length in bytes, and its shape.
    pub fn buffer_size(&mut self, buffer: BufferId) -> Option<(u64, Dims)> {
        let size = self.state.buffers.get(buffer).ok().map(|buffer| (buffer.len, buffer.shape()));
        if size != self.calls.checker.size(buffer) {
            self.state.latch_damaged("a buffer's size has changed");
        }
        size
    }

    /// The present shape of a buffer, if it is resizable and has been written.
    pub fn resized_shape(&self, buffer: BufferId) -> Option<&[u64]> {
        let about = &self.state.buffers.get(buffer).ok()?.about;
        about.shape.as_deref().filter(|_| about.resizable)
    }

    /// The caller is done with a buffer. The buffer stays until the calls that use it are over.
    pub fn drop_buffer(&mut self, buffer: BufferId) {
        self.calls.drop_resource(&mut self.state, Resource::Buffer(buffer));
    }

    /// The digest of what a buffer holds now.
    pub fn buffer_digest(&self, buffer: BufferId) -> Option<Digest> {
        Some(self.state.buffers.get(buffer).ok()?.version(&self.state.store)?.digest)
    }

    /// Registers bytes that the host holds as a new value. One write of that value must follow.
    /// If the bytes lie in the caller's memory on a device, `on` gives that device and the time of
    /// the call.
    pub fn add_value(
        &mut self,
        len: u64,
        digest: Digest,
        on: Option<(SharedDevice, Duration)>,
    ) -> ValueId {
        let copy = on.map_or(HostCopy::Present, |(device, _)| HostCopy::OnDevice(device));
        let pin = self.state.store.create_on_host(len, digest, copy);
        let id = pin.id();
        on.into_iter().for_each(|(_, called)| self.evictor.add(id, called));
        self.calls.hold_for_write(pin);
        id
    }

    /// Refuses a sequence as its launch would be refused, and runs nothing.
    pub fn check(&mut self, sequence: Sequence) -> Result<(), Error> {
        self.calls.check(&self.state, sequence)
    }

    /// Takes a call that was made at `called`. It ends, with [`Command::Finish`], by `deadline`.
    /// With no `priority`, a launch has that of its kernels.
    #[inline]
    pub fn submit(
        &mut self,
        call: Call,
        priority: Option<Priority>,
        called: Duration,
        deadline: Duration,
    ) -> Ticket {
        self.replay.resume(&mut self.state.store);
        if matches!(call, Call::Launch(_) | Call::Read(_) | Call::Share(..)) {
            self.state.budget.note_call(called, deadline);
        }
        self.calls.submit(&mut self.state, call, priority, called, deadline)
    }

    /// Whether any call is not over.
    pub fn has_calls(&self) -> bool {
        !self.calls.is_empty()
    }

    /// Whether the call is waiting for room in the queue. [`Command::Admitted`] ends that wait.
    pub fn waits_for_room(&self, ticket: Ticket) -> bool {
        self.calls.waits_for_room(ticket)
    }

    /// Withdraws a call. One that has already taken effect stays done.
    pub fn cancel(&mut self, ticket: Ticket) {
        let error = Error::cancelled("the call was cancelled");
        self.calls.abort(&mut self.state, |other| other == ticket, &error);
    }

    /// Fails every call, and closes every record as it stands.
    pub fn abandon(&mut self, error: &Error) {
        self.calls.abort(&mut self.state, |_| true, error);
        self.calls.close_records(&mut self.state.out);
    }

    /// Refuses all work from now on.
    pub fn latch(&mut self, why: String) {
        self.state.health.latch(why, &mut self.state.out);
    }

    /// Latches if the policy, the topology or a kernel's plan has changed. A launch checks what it
    /// uses; call this now and then for the rest.
    pub fn check_settings(&mut self) {
        let SchedulerState { policy, topology, kernels, .. } = &self.state;
        let is_intact = policy.is_intact()
            && topology.is_intact()
            && kernels.iter().all(|(_, kernel)| kernel.is_intact());
        if !is_intact {
            self.state.latch_damaged("the policy, a lane or a kernel's settings have changed");
        }
    }

    /// Takes in an event that was seen at `now`.
    pub fn handle(&mut self, event: Event, now: Duration) {
        let state = &mut self.state;
        state.timer.move_to(now);
        match event {
            Event::Replied { queue, generation, reply } => {
                supervision::handle_reply(state, queue, generation, reply)
            }
            Event::WorkerEnded { worker, generation, failure } => {
                if state.workers.is_current(worker, generation) {
                    supervision::end_worker(state, worker, failure);
                }
            }
            Event::HostHashed { value, from, intact } => {
                replies::host_hashed(state, value, from, intact)
            }
            Event::Reviewed { ticket, verdict } => self.calls.reviewed(ticket, verdict),
            Event::Inherited { evidence, age } => sanctions::inherit(state, evidence, age),
            Event::Assessed { device, assessment } => {
                supervision::follow_advice(state, device, assessment)
            }
        }
    }

    /// Does all that can be done at `now`.
    pub fn advance(&mut self, now: Duration) {
        let state = &mut self.state;
        state.timer.begin_pass(now);
        if state.health.latched().is_none() {
            supervision::supervise(state);
            self.replay.advance(state);
            self.calls.advance(state, self.replay.is_active(&state.store));
            self.retester.advance(state, |lane| self.calls.may_examine(lane));
            self.probation.advance(state);
            self.checkpointer.advance(state);
            self.evictor.advance(state);
            self.scrubber.advance(state);
            self.rerunner.advance(state);
            replacement::advance(state);
            // Those steps may have sent tasks, ended workers, or lost or proven copies.
            supervision::set_wake_ups(&state.workers, &state.queues, &mut state.timer);
            if self.replay.has_work(&state.store) {
                state.timer.wake_now();
            }
        }
        if let Some(why) = state.health.latched() {
            let error = Error::internal(format!("the runtime has stopped for good: {why}"));
            self.abandon(&error);
        }
    }

    /// The next thing for the driver to do.
    pub fn poll_command(&mut self) -> Option<Command> {
        let mut command = self.state.out.pop_command();
        if let Some(Command::Finish(ticket, result @ Ok(_))) = &mut command
            && !self.calls.checker.has_passed(*ticket)
        {
            *result = Err(self.state.latch_damaged("a call succeeded that was not checked").into());
        }
        command
    }

    /// The record that goes with a [`Command::Close`]. Call it once for each.
    pub fn take_record(&mut self) -> Option<Record> {
        self.state.out.pop_record()
    }

    /// The record of a committed launch as it stands, while it is still open.
    pub fn open_record(&self, ticket: Ticket) -> Option<&Record> {
        self.calls.open_record(ticket)
    }

    /// When to advance again if nothing happens before. [`Duration::MAX`] means never.
    pub fn next_wake(&self) -> Duration {
        self.state.timer.next_wake()
    }

    /// Whether something other than a late ballot is under way, so that replies are urgent even
    /// with no caller waiting.
    pub fn is_recovering(&self) -> bool {
        self.replay.is_active(&self.state.store) || self.state.queues.has_tasks_besides_runs()
    }

    /// Whether the engine takes launches: it has not latched, and no common cause has stopped them.
    pub fn is_sound(&self, now: Duration) -> bool {
        self.state.health.latched().is_none() && !self.state.health.has_common_cause(now)
    }

    /// The lanes and devices.
    pub fn topology(&self) -> &Topology {
        &self.state.topology
    }

    /// How a device or lane stands. A device is as bad as its worst lane, but counts as
    /// quarantined only as a whole, and as lost only if none of its lanes is up. One whose sensors
    /// cannot be read is never healthy.
    pub fn health(&self, unit: Unit) -> HealthState {
        let SchedulerState { topology, workers, lanes, health, timer, .. } = &self.state;
        let covered = || topology.lanes.iter().filter(|lane| unit.covers(lane));
        let up = covered().any(|lane| lanes.is_ready(lane.id));
        let state = |lane: &Lane| health.state(lane, timer.now());
        let (best, worst) = (covered().map(state).min(), covered().map(state).max());
        let sensors = covered().next().and_then(|lane| health.assessment(lane.device));
        match (best, worst) {
            _ if sensors.is_some_and(|s| s.concern == Some(Concern::Lost)) => HealthState::Lost,
            _ if !up && covered().any(|lane| workers.lost(lane.worker).is_some()) => {
                HealthState::Lost
            }
            (Some(best), _) if best > HealthState::Suspect => best,
            (_, Some(worst)) if worst > HealthState::Healthy => HealthState::Suspect,
            _ if sensors.is_some_and(|s| s.advice != Advice::Use) => HealthState::Suspect,
            _ if sensors.map_or(up, |s| s.telling) => HealthState::Healthy,
            _ => HealthState::Unknown,
        }
    }

    /// Whether a unit that is out of service is `Quarantined` or on `Probation`, and how long it is
    /// until its probation is due, if that is to come. `None` for one that is in service.
    pub fn outage(&self, unit: Unit) -> Option<(HealthState, Option<Duration>)> {
        let record = self.state.health.record(unit).filter(|record| !record.is_serving())?;
        let now = self.state.now();
        Some((record.state(now), record.probation_at().map(|due| due.saturating_sub(now))))
    }

    /// How much the engine is holding on to.
    pub fn usage(&self) -> Usage {
        let (logged_launches, replay_time, log_memory) = self.state.store.log_size();
        let (values, replies) = (self.state.store.value_count(), self.state.queues.uncollected());
        Usage { values, logged_launches, replay_time, log_memory, replies }
    }
}
