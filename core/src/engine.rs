//! The scheduler's front: calls and events go in, commands come out.

use crate::calls::Calls;
use crate::kernels::{EligibleLanes, Kernel};
use crate::probation::Probation;
use crate::replay::Replay;
use crate::site::Site;
use crate::store::HostCopy;
use crate::upkeep::Upkeep;
use crate::{
    BufferId, Call, Command, Element, Error, Event, KernelId, Lane, Ticket, Topology, Unit, ValueId,
};
use crate::{Evidence, LaneId, Limits, Record};
use alloc::string::String;
use alloc::sync::Arc;
use core::time::Duration;
use tercet_policies::{Advice, Concern, HealthState, Policy};
use tercet_voter::Digest;

/// How much the engine is holding on to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Usage {
    /// Versions of buffers that it tracks.
    pub values: usize,
    /// Launches in the replay log.
    pub logged_launches: usize,
    /// How long replaying them all would take.
    pub replay_time: Duration,
    /// Bytes of the log, and of the old inputs that only it keeps.
    pub log_memory: u64,
    /// Replies from lanes that it has yet to act on.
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
    site: Site,
    calls: Calls,
    replay: Replay,
    upkeep: Upkeep,
    probation: Probation,
    next_kernel: u64,
}

impl Engine {
    /// An engine with no worker started yet.
    pub fn new(policy: Policy, topology: Topology) -> Self {
        Self {
            site: Site::new(policy, topology),
            calls: Calls::default(),
            replay: Replay::default(),
            upkeep: Upkeep::default(),
            probation: Probation::default(),
            next_kernel: 0,
        }
    }

    /// Takes a topology that begins with the lanes and devices of the one before. Launches from now
    /// on may use its lanes from the `first` on, for the kernels that they `suit`.
    pub fn grow(
        &mut self,
        topology: Topology,
        first: usize,
        suit: impl Fn(KernelId, &Lane) -> bool,
    ) {
        let site = &mut self.site;
        site.lanes.grow(&topology);
        for (&id, kernel) in &mut site.kernels {
            kernel.grow(topology.lanes.get(first..).unwrap_or_default(), |lane| suit(id, lane));
        }
        site.topology = topology;
        site.plan_anew();
    }

    /// Cuts short the pause before a worker's next start, since its host is back. It may then build
    /// again what it alone could not.
    pub fn restart_soon(&mut self, worker: crate::WorkerId) {
        self.site.forgive_host(worker);
        let due = self.site.lanes.restarts.iter_mut().filter(|(other, _)| *other == worker);
        due.for_each(|(_, at)| *at = Duration::ZERO);
    }

    /// Gives a lane that is in service a fresh worker, since its worker's settings have changed.
    pub fn replace_worker(&mut self, lane: &Lane) {
        if self.site.health.is_serving(lane) {
            self.site.ask_for_replacement(lane, true);
        }
    }

    /// Registers a kernel. Load it before use.
    pub fn add_kernel(
        &mut self,
        name: Arc<str>,
        digest: Digest,
        eligible: EligibleLanes,
    ) -> KernelId {
        let id = KernelId(self.next_kernel);
        self.next_kernel += 1;
        let kernel = Kernel::new(name, digest, eligible, &self.site.topology.lanes);
        self.site.kernels.insert(id, kernel);
        id
    }

    /// Says how a kernel's floats may differ. Call it before the kernel is loaded.
    pub fn set_numerics(&mut self, kernel: KernelId, numerics: crate::Numerics) {
        self.site.kernels.entry(kernel).and_modify(|kernel| kernel.numerics = numerics);
    }

    /// What a lane allows for a kernel, or why it cannot run it. `None` until it has tried to
    /// build it.
    pub fn limits(&self, kernel: KernelId, lane: LaneId) -> Option<Result<&Limits, &str>> {
        let kernel = self.site.kernels.get(&kernel)?;
        let refusal = self.site.topology.lane(lane).and_then(|lane| kernel.refusal(lane));
        refusal.map(Err).or_else(|| kernel.lane_limits.get(&lane).map(Ok))
    }

    /// The lanes that a vote on these loaded kernels could use now, the best first.
    pub fn candidates(&self, kernels: &[KernelId]) -> Result<alloc::vec::Vec<Lane>, Error> {
        let terms = self.site.terms(kernels)?;
        let usable = |lane: &Lane| self.site.is_usable(lane, kernels);
        let lanes = terms.plan.candidates(terms.rules.redundancy.quorum(), usable);
        if lanes.is_empty() { Err(self.site.shortage(&terms)) } else { Ok(lanes) }
    }

    /// Each distinct signature that a kernel's compilers have reported.
    pub fn signatures(&self, kernel: KernelId) -> &[crate::Signature] {
        self.site.kernels.get(&kernel).map_or(&[], |kernel| &kernel.signatures)
    }

    /// The caller is done with a kernel. It stays while the log may need it.
    pub fn drop_kernel(&mut self, kernel: KernelId) {
        self.site.release_kernels(&[kernel]);
    }

    /// Registers a buffer. Write it before use.
    pub fn add_buffer(&mut self, name: Option<Arc<str>>, element: Element, len: u64) -> BufferId {
        self.calls.buffers.create(name, element, len)
    }

    /// Changes how a buffer is named and treated.
    pub fn describe_buffer(
        &mut self,
        buffer: BufferId,
        change: impl FnOnce(&mut crate::Description),
    ) {
        self.calls.buffers.describe(buffer, change);
    }

    /// The caller is done with a buffer.
    pub fn drop_buffer(&mut self, buffer: BufferId) {
        self.calls.buffers.remove(&mut self.site, buffer);
    }

    /// Names bytes that the host holds, for one [`Call::Write`], which must follow.
    pub fn add_value(&mut self, len: u64, digest: Digest) -> ValueId {
        let id = self.site.store.create(len);
        self.site
            .store
            .update(id, |value| (value.digest, value.host) = (Some(digest), HostCopy::Present));
        id
    }

    /// Refuses a sequence as its launch would be refused, and runs nothing.
    pub fn check(&mut self, mut sequence: crate::Sequence) -> Result<(), Error> {
        crate::launch::check_sequence(&mut self.site, &self.calls.buffers, &mut sequence).map(drop)
    }

    /// Whether the queue is below the policy's depth.
    pub fn has_room(&self) -> bool {
        self.calls.len() < self.site.policy.queue.depth
    }

    /// Queues a call that was made at `called`. It ends, with [`Command::Finish`], by `deadline`.
    pub fn submit(&mut self, call: Call, called: Duration, deadline: Duration) -> Ticket {
        self.replay.resume(&mut self.site);
        if matches!(call, Call::Launch(_) | Call::Read(_)) {
            let queued = if self.calls.len() > 0 { self.site.time_allowed } else { Duration::MAX };
            self.site.time_allowed = queued.min(deadline.saturating_sub(called));
            self.site.last_call = called;
        }
        self.calls.submit(call, called, deadline)
    }

    /// Withdraws a call. One that has already taken effect stays done.
    pub fn cancel(&mut self, ticket: Ticket) {
        let error = Error::cancelled("the call was cancelled");
        self.calls.abort(&mut self.site, |other| other == ticket, &error);
    }

    /// Fails every call, and closes every record as it stands.
    pub fn abandon(&mut self, error: &Error) {
        self.calls.abort(&mut self.site, |_| true, error);
        self.calls.close_records(&mut self.site);
    }

    /// Refuses all work from now on.
    pub fn latch(&mut self, why: String) {
        self.site.latch(why);
    }

    /// Takes in an event that was seen at `now`.
    pub fn handle(&mut self, event: Event, now: Duration) {
        let site = &mut self.site;
        site.now = site.now.max(now);
        match event {
            Event::Replied { lane, generation, reply } => {
                site.handle_reply(lane, generation, reply)
            }
            Event::WorkerEnded { worker, generation, failure } => {
                if site.lanes.worker(worker).is_some_and(|worker| worker.generation == generation) {
                    site.end_worker(worker, failure);
                }
            }
            Event::HostHashed { value, from, intact } => site.host_hashed(value, from, intact),
            Event::Reviewed { ticket, verdict } => self.calls.reviewed(ticket, verdict),
            Event::Inherited { evidence, age } => {
                let expires = site.after(site.policy.rules.quarantine.window.saturating_sub(age));
                match evidence {
                    Evidence::Strike(unit, offence) => site.inherit_strike(unit, offence, expires),
                    Evidence::Quarantine(unit, _, grounds) => {
                        site.inherit_quarantine(unit, grounds, age);
                    }
                    Evidence::Release(unit) => _ = site.reinstate(unit),
                    Evidence::FlawedKernel(kernel, unit) if expires > site.now => {
                        site.note_flaw(kernel, unit, expires);
                    }
                    Evidence::FlawedKernel(..)
                    | Evidence::TakeBack(_)
                    | Evidence::Probation(..) => {}
                }
            }
            Event::Assessed { device, assessment } => site.follow_advice(device, assessment),
        }
    }

    /// Does all that can be done at `now`.
    pub fn advance(&mut self, now: Duration) {
        let site = &mut self.site;
        (site.now, site.wake) = (site.now.max(now), Duration::MAX);
        if site.latched.is_none() {
            site.supervise();
            self.replay.advance(site);
            self.calls.advance(site, self.replay.is_active(site));
            site.advance_retests(|lane| self.calls.may_examine(lane));
            self.probation.advance(site);
            self.upkeep.advance(site);
            site.replace_workers();
            // Those steps may have sent tasks, ended workers, or lost or proven copies.
            let restarts = site.lanes.restarts.iter().map(|(_, at)| *at);
            let timers = restarts.chain(site.lanes.next_expiry().map(|(at, ..)| at));
            let news = self.replay.has_news(site);
            site.wake = timers.chain(news.then_some(site.now)).fold(site.wake, Duration::min);
        }
        if let Some(why) = &site.latched {
            let error = Error::internal(alloc::format!("the runtime has stopped for good: {why}"));
            self.abandon(&error);
        }
    }

    /// The next thing for the driver to do.
    pub fn poll_command(&mut self) -> Option<Command> {
        self.site.out.pop_front()
    }

    /// The record that goes with a [`Command::Close`]. Call it once for each.
    pub fn take_record(&mut self) -> Option<Record> {
        self.site.records.pop_front()
    }

    /// The record of a committed launch as it stands, while it is still open.
    pub fn open_record(&self, ticket: Ticket) -> Option<&Record> {
        self.calls.open_record(ticket)
    }

    /// When to advance again if nothing happens before. [`Duration::MAX`] means never.
    pub fn next_wake(&self) -> Duration {
        self.site.wake
    }

    /// Whether something other than a late ballot is under way, so that replies are urgent even
    /// with no caller waiting.
    pub fn is_recovering(&self) -> bool {
        self.replay.is_active(&self.site) || self.site.lanes.has_chores()
    }

    /// Whether it takes launches: it has not latched, and no common cause has stopped them.
    pub fn is_sound(&self, now: Duration) -> bool {
        self.site.latched.is_none() && !self.site.health.breaker.is_open(now)
    }

    /// The lanes and devices.
    pub fn topology(&self) -> &Topology {
        &self.site.topology
    }

    /// How a device or lane stands. A device is as bad as its worst lane, but counts as
    /// quarantined only as a whole, and as lost only if none of its lanes is up. One whose sensors
    /// cannot be read is never healthy.
    pub fn health(&self, unit: Unit) -> HealthState {
        let Site { topology, lanes, health, now, .. } = &self.site;
        let covered = || topology.lanes.iter().filter(|lane| unit.covers(lane));
        let up = covered().any(|lane| lanes.is_ready(lane.id));
        let state = |lane: &Lane| health.state(lane, *now);
        let (best, worst) = (covered().map(state).min(), covered().map(state).max());
        let sensors = covered().next().and_then(|lane| health.assessments.get(&lane.device));
        match (best, worst) {
            _ if sensors.is_some_and(|s| s.concern == Some(Concern::Lost)) => HealthState::Lost,
            _ if !up && covered().any(|lane| lanes.lost(lane).is_some()) => HealthState::Lost,
            (Some(best), _) if best > HealthState::Suspect => best,
            (_, Some(worst)) if worst > HealthState::Healthy => HealthState::Suspect,
            _ if sensors.is_some_and(|s| s.advice != Advice::Use) => HealthState::Suspect,
            _ if sensors.map_or(up, |s| s.telling) => HealthState::Healthy,
            _ => HealthState::Unknown,
        }
    }

    /// How much it is holding on to.
    pub fn usage(&self) -> Usage {
        let (logged_launches, replay_time, log_memory) = self.site.store.log_size();
        let (values, replies) = (self.site.store.value_count(), self.site.lanes.uncollected());
        Usage { values, logged_launches, replay_time, log_memory, replies }
    }
}

#[cfg(feature = "inject")]
impl Engine {
    /// Makes the voter give a wrong verdict, to show that the checker catches it.
    pub fn sabotage_voter(&mut self) {
        self.site.voter_sabotaged = true;
    }

    /// Forgets all that it holds against any lane, and where the last launch ran. A latch stays.
    pub fn reset_health(&mut self) {
        self.site.forgive();
        self.calls.recent_lanes.clear();
    }

    /// Whether nothing is under way, a late ballot included, but the restarts of lost workers.
    pub fn is_at_rest(&self) -> bool {
        let Self { site, calls, replay, .. } = self;
        calls.is_idle() && !replay.is_active(site) && site.is_settled(&[])
    }

    /// Whether it refuses all work for good.
    pub fn is_latched(&self) -> bool {
        self.site.latched.is_some()
    }

    /// The policy that it follows.
    pub fn policy(&self) -> &Policy {
        &self.site.policy
    }

    /// The latest time that it was given.
    pub fn now(&self) -> Duration {
        self.site.now
    }
}
