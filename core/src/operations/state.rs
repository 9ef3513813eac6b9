//! The parts of the scheduler's state, side by side.

use crate::health::{Health, KernelFlaws, RetestQueue, Samples};
use crate::protocol::{
    Command, Error, Failure, KernelId, Lane, Outbox, QueueId, Task, Topology, Unit,
};
use crate::store::{Buffers, Kernels, LaunchSpec, PinnedSpec, Store};
use crate::timer::{TimeBudget, Timer, time_for};
use crate::workers::{
    LaneTable, Pending, Purpose, Replacements, ReplyKey, Suspects, TaskQueues, WorkerTable,
};
use alloc::format;
use core::time::Duration;
use tercet_policies::{Blame, ErrorKind, Policy};
use tercet_voter::{Ballot, Checksummed, Verdict, Vote};

/// Tasks other than runs get at least this long, however short the policy's attempts are.
pub(crate) const LEAST_TASK_TIME: Duration = Duration::from_secs(1);
/// A lane that moves or hashes fewer bytes a second than this counts as hung.
const SLOWEST_RATE: u64 = 20_000_000;

/// Finds a vote's verdict, which the checker then confirms.
type Tally = for<'a> fn(&Vote<'_>, &[Ballot<'a>]) -> Verdict<'a>;

/// The fields are open so that several parts can be borrowed at once. Each part guards its own
/// contents.
#[derive(Debug)]
pub(crate) struct SchedulerState {
    pub policy: Checksummed<Policy>,
    pub topology: Checksummed<Topology>,
    pub tally: Tally,

    pub timer: Timer,
    pub budget: TimeBudget,
    pub out: Outbox,

    pub workers: WorkerTable,
    pub lanes: LaneTable,
    pub queues: TaskQueues,
    pub replacements: Replacements,
    pub suspects: Suspects,

    pub buffers: Buffers,
    pub store: Store,
    pub kernels: Kernels,

    pub health: Health,
    pub flaws: KernelFlaws,
    pub retests: RetestQueue,
    pub samples: Samples,
}

impl SchedulerState {
    pub fn new(policy: Policy, topology: Topology) -> Self {
        let mut state = Self {
            budget: TimeBudget::new(policy.rules.deadline.limit()),
            policy: Checksummed::new(policy),
            topology: Checksummed::new(Topology::default()),
            tally: tercet_voter::tally,
            timer: Timer::new(),
            out: Outbox::default(),
            workers: WorkerTable::default(),
            lanes: LaneTable::default(),
            queues: TaskQueues::default(),
            replacements: Replacements::default(),
            suspects: Suspects::default(),
            buffers: Buffers::default(),
            store: Store::default(),
            kernels: Kernels::default(),
            health: Health::default(),
            flaws: KernelFlaws::default(),
            retests: RetestQueue::default(),
            samples: Samples::default(),
        };
        state.grow(topology);
        state
    }

    /// Takes a topology that begins with the lanes and devices of the one before.
    pub fn grow(&mut self, topology: Topology) {
        self.workers.grow(&topology);
        self.lanes.grow(&topology);
        self.queues.grow(&topology);
        self.topology = Checksummed::new(topology);
    }

    /// Stops for good, since something in this process's memory has changed.
    pub fn latch_damaged(&mut self, what: &str) -> Error {
        let error = Error::damaged(what);
        self.health.latch(error.message.clone(), &mut self.out);
        self.timer.wake_now();
        error
    }

    pub fn now(&self) -> Duration {
        self.timer.now()
    }

    pub fn lane_name(&self, lane: &Lane) -> &str {
        self.topology.name(Unit::Lane(lane.id))
    }

    /// The failure of a worker whose lane sent `what`, which no sound lane would.
    pub fn invalid_reply(&self, lane: &Lane, what: &str) -> Failure {
        let message = format!("{} sent {what}", self.lane_name(lane));
        Failure::fatal(ErrorKind::WorkerLost, Blame::Unknown, message)
    }

    /// Whether a lane may vote on these kernels now.
    pub fn is_usable(&self, lane: &Lane, kernels: &[KernelId]) -> bool {
        self.health.is_serving(lane)
            && self.workers.lost(lane.worker).is_none()
            && self.kernels.all_run_on(kernels, lane)
    }

    /// Whether every queue is idle and no lane is in a test, but for the lost lanes and the queues
    /// that are `excused`.
    pub fn is_settled(&self, excused: impl Fn(QueueId) -> bool) -> bool {
        let is_excused =
            |(lane, queue): (&Lane, _)| excused(queue) || self.workers.lost(lane.worker).is_some();
        self.retests.len() == 0
            && self.replacements.is_empty()
            && !self.workers.awaits_restart()
            && self.queues.busy().all(is_excused)
    }

    pub fn pin(&mut self, spec: LaunchSpec) -> PinnedSpec {
        PinnedSpec::new(spec, &mut self.store, &mut self.kernels)
    }

    pub fn unpin(&mut self, pin: PinnedSpec) -> LaunchSpec {
        pin.unpin(&mut self.store, &mut self.kernels, &self.lanes, &mut self.out)
    }

    /// Sends a task, and expects its reply within `pending.limit`.
    pub fn send_pending(&mut self, queue: QueueId, task: Task, pending: Pending) {
        self.queues.push(queue, pending, self.now());
        self.out.push(Command::Send(queue, task));
    }

    /// Sends a transfer, a hash, a comparison or a test, whose reply nobody collects.
    pub fn send(&mut self, queue: QueueId, task: Task) {
        self.send_with_key(queue, task, None);
    }

    /// As `send`, but the caller must collect the reply.
    pub fn ask(&mut self, queue: QueueId, task: Task) -> ReplyKey {
        let key = self.queues.new_key();
        self.send_with_key(queue, task, Some(key));
        key
    }

    fn send_with_key(&mut self, queue: QueueId, task: Task, key: Option<ReplyKey>) {
        let (purpose, value) = match task {
            Task::Load(version, _) => (Purpose::Load(version.value), Some(version.value)),
            Task::Fetch(version, _) => (Purpose::Fetch(version.value), Some(version.value)),
            Task::CopyFrom(version, ..) => (Purpose::Copy(version.value), Some(version.value)),
            Task::Hash(value) => (Purpose::Hash(value), Some(value)),
            Task::Compare(value, ..) => (Purpose::Compare, Some(value)),
            _ => (Purpose::SelfTest, None),
        };
        let bytes = value.map_or(0, |value| self.store.len_of(value));
        self.send_pending(queue, task, self.pending(purpose, key, bytes));
    }

    /// What is expected of a task that is no run or build, and works on this many bytes.
    pub fn pending(&self, purpose: Purpose, key: Option<ReplyKey>, bytes: u64) -> Pending {
        let base = self.policy.rules.deadline.attempt.max(LEAST_TASK_TIME);
        Pending { purpose, key, limit: base.saturating_add(time_for(bytes, SLOWEST_RATE)) }
    }
}
