//! Each lane's queue of unanswered tasks, and the life cycle of the workers that hold the lanes.

use crate::{
    Failure, KernelId, Lane, LaneId, Padding, Reply, Share, Topology, Unit, ValueId, WorkerId,
};
use alloc::collections::{BTreeMap, VecDeque};
use alloc::vec::Vec;
use core::time::Duration;
use tercet_policies::MAX_LANES;

/// Failed starts in a row after which a worker's lanes count as lost.
const STARTS_BEFORE_LOST: u32 = 5;
const FIRST_RESTART_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_RESTART_PAUSE: Duration = Duration::from_secs(10);

/// A worker that ends sooner than this after its start, and began no run, is in a crash loop.
const SHORT_LIFE: Duration = Duration::from_secs(1);

/// Names a reply that its sender will collect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Claim(u64);

/// What a task is for, as far as bookkeeping needs to know.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Start,
    Build(KernelId),
    Load(ValueId),
    Fetch(ValueId),
    Run,
    Hash(ValueId),
    Compare,
    SelfTest,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Pending {
    pub purpose: Purpose,
    pub claim: Option<Claim>,
    /// Counted from when the task before it was answered.
    pub limit: Duration,
}

#[derive(Debug)]
pub(crate) struct LaneState {
    pub lane: Lane,
    pub queue: VecDeque<Pending>,
    /// When the first task of the queue began.
    since: Duration,
    /// It has started, and takes tasks.
    pub ready: bool,
    /// Why its last load failed.
    pub setback: Option<Failure>,
    /// Read-backs in a row that brought no good copy.
    pub failed_fetches: u32,
    /// What its faults count against: its device, when it last voted as one.
    pub unit: Unit,
    /// The byte around its buffers.
    pub padding: u8,
}

impl LaneState {
    /// Whether it is scrubbing, or has that ahead of it.
    pub fn has_unclaimed_check(&self) -> bool {
        let is_check =
            |task: &Pending| matches!(task.purpose, Purpose::Hash(_) | Purpose::SelfTest);
        self.queue.iter().any(|task| task.claim.is_none() && is_check(task))
    }
}

#[derive(Debug, Default)]
pub(crate) struct Worker {
    pub lanes: Vec<LaneId>,
    pub generation: u32,
    pub running: bool,
    pub failed_starts: u32,
    /// When it was started, until it begins a run. What ends it after that may be the kernel.
    pub untried_since: Option<Duration>,
    pub short_lives: u32,
    /// How long its latest start took.
    pub start_took: Duration,
    /// Several of its lanes were at work when it last ended, so any may have been the cause.
    pub ended_crowded: bool,
    /// Why its lanes count as lost. It is started again now and then all the same.
    pub lost: Option<Failure>,
}

#[derive(Debug, Default)]
pub(crate) struct LaneTable {
    lanes: Vec<LaneState>,
    workers: BTreeMap<WorkerId, Worker>,
    /// The lanes whose queues are not empty, so that a large fleet costs nothing while idle.
    busy: Vec<LaneId>,
    /// Lanes that launches stopped waiting for, and leave out until they have caught up.
    behind: Vec<LaneId>,
    /// Workers that are due to be started again, and when.
    pub restarts: Vec<(WorkerId, Duration)>,
    replies: Vec<(Claim, Reply)>,
    next_claim: u64,
}

impl LaneTable {
    pub fn new(topology: &Topology) -> Self {
        let mut table = Self::default();
        table.grow(topology);
        table
    }

    /// Adds the lanes that it does not have yet.
    pub fn grow(&mut self, topology: &Topology) {
        for &lane in topology.lanes.iter().skip(self.lanes.len()) {
            self.workers.entry(lane.worker).or_default().lanes.push(lane.id);
            self.lanes.push(LaneState {
                lane,
                queue: VecDeque::new(),
                since: Duration::ZERO,
                ready: false,
                setback: None,
                failed_fetches: 0,
                padding: Padding::nth_byte(0),
                unit: if lane.share == Share::Whole {
                    Unit::Device(lane.instance)
                } else {
                    Unit::Lane(lane.id)
                },
            });
        }
    }

    pub fn get(&self, lane: LaneId) -> Option<&LaneState> {
        self.lanes.get(lane.0 as usize)
    }

    pub fn get_mut(&mut self, lane: LaneId) -> Option<&mut LaneState> {
        self.lanes.get_mut(lane.0 as usize)
    }

    pub fn worker(&self, worker: WorkerId) -> Option<&Worker> {
        self.workers.get(&worker)
    }

    pub fn worker_mut(&mut self, worker: WorkerId) -> Option<&mut Worker> {
        self.workers.get_mut(&worker)
    }

    pub fn generation(&self, lane: &Lane) -> u32 {
        self.worker(lane.worker).map_or(0, |worker| worker.generation)
    }

    pub fn lost(&self, lane: &Lane) -> Option<&Failure> {
        self.worker(lane.worker)?.lost.as_ref()
    }

    pub fn padding(&self, lane: LaneId) -> u8 {
        self.get(lane).map_or(0, |state| state.padding)
    }

    /// Gives `lane` a padding that is none of `others`. It keeps its own if it can, since a
    /// change costs a pass over the surroundings of each buffer.
    pub fn pad_apart(
        &mut self,
        lane: LaneId,
        others: impl Iterator<Item = u8> + Clone,
        is_first_launch: bool,
    ) -> u8 {
        let is_free = |byte: &u8| others.clone().all(|other| other != *byte);
        let thirds = [Padding::LATER_THIRD, Padding::nth_byte(2)];
        let third = if is_first_launch { Padding::nth_byte(2) } else { Padding::LATER_THIRD };
        let all = (0..=MAX_LANES as u8).map(Padding::nth_byte);
        let bytes = core::iter::once(self.padding(lane)).chain(all);
        let free =
            bytes.map(|byte| if thirds.contains(&byte) { third } else { byte }).find(is_free);
        if let Some((state, byte)) = self.get_mut(lane).zip(free) {
            state.padding = byte;
        }
        self.padding(lane)
    }

    pub fn is_ready(&self, lane: LaneId) -> bool {
        self.get(lane).is_some_and(|state| state.ready)
    }

    pub fn has_ready_sibling(&self, lane: &Lane) -> bool {
        self.worker(lane.worker)
            .is_some_and(|worker| worker.lanes.iter().any(|&l| self.is_ready(l)))
    }

    pub fn is_behind(&self, lane: LaneId) -> bool {
        self.behind.contains(&lane)
    }

    pub fn leave_behind(&mut self, lane: LaneId) {
        self.behind.extend((!self.is_behind(lane)).then_some(lane));
    }

    pub fn queue_len(&self, lane: LaneId) -> usize {
        self.get(lane).map_or(0, |state| state.queue.len())
    }

    /// How far its read-backs have kept failing. One failure is let pass.
    pub fn fetch_record(&self, lane: LaneId) -> u32 {
        self.get(lane).map_or(0, |state| state.failed_fetches.saturating_sub(1))
    }

    /// What the lane is doing.
    pub fn current(&self, lane: LaneId) -> Option<Purpose> {
        Some(self.get(lane)?.queue.front()?.purpose)
    }

    pub fn note_start(&mut self, lane: &Lane, now: Duration) {
        self.get_mut(lane.id).into_iter().for_each(|state| state.ready = true);
        if let Some(worker) = self.workers.get_mut(&lane.worker) {
            worker.start_took =
                worker.untried_since.map_or(worker.start_took, |at| now.saturating_sub(at));
        }
    }

    pub fn note_run(&mut self, worker: WorkerId) {
        self.workers.entry(worker).and_modify(|worker| worker.untried_since = None);
    }

    pub fn busy(&self) -> impl Iterator<Item = &LaneState> {
        self.busy.iter().filter_map(|&lane| self.get(lane))
    }

    /// Whether any lane is doing something other than a run.
    pub fn has_chores(&self) -> bool {
        self.busy().any(|state| state.queue.iter().any(|task| task.purpose != Purpose::Run))
    }

    /// Whether every lane is idle, but for the lost ones and those that are `late`.
    pub fn is_settled(&self, late: &[LaneId]) -> bool {
        let is_lost = |id| self.worker(id).is_some_and(|worker| worker.lost.is_some());
        self.restarts.iter().all(|&(worker, _)| is_lost(worker))
            && self.busy().all(|state| late.contains(&state.lane.id) || is_lost(state.lane.worker))
    }

    pub fn new_claim(&mut self) -> Claim {
        self.next_claim += 1;
        Claim(self.next_claim)
    }

    pub fn push(&mut self, lane: LaneId, task: Pending, now: Duration) {
        let Some(state) = self.lanes.get_mut(lane.0 as usize) else { return };
        if state.queue.is_empty() {
            state.since = now;
            self.busy.push(lane);
        }
        state.queue.push_back(task);
    }

    pub fn pop(&mut self, lane: LaneId, now: Duration) -> Option<Pending> {
        let state = self.lanes.get_mut(lane.0 as usize)?;
        let task = state.queue.pop_front()?;
        state.since = now;
        if state.queue.is_empty() {
            self.busy.retain(|&other| other != lane);
        }
        Some(task)
    }

    pub fn deliver(&mut self, claim: Claim, reply: Reply) {
        self.replies.push((claim, reply));
    }

    /// Every task ends, by a reply or by its worker's end, so every claim is met in bounded time.
    pub fn collect(&mut self, claim: Claim) -> Option<Reply> {
        let at = self.replies.iter().position(|(other, _)| *other == claim)?;
        Some(self.replies.swap_remove(at).1)
    }

    pub fn uncollected(&self) -> usize {
        self.replies.len()
    }

    /// Lets the lanes that are up, idle and no longer owe anything take part again.
    pub fn catch_up(&mut self, still_owing: &[LaneId]) {
        let is_held_up = |state: &LaneState| !state.ready || !state.queue.is_empty();
        let Self { behind, lanes, .. } = self;
        behind.retain(|id| {
            still_owing.contains(id) || lanes.get(id.0 as usize).is_some_and(is_held_up)
        });
    }

    /// Shortens the time that the lane has for the build that it is doing.
    pub fn limit_build(&mut self, lane: LaneId, limit: Duration) {
        let task = self.get_mut(lane).and_then(|state| state.queue.front_mut());
        if let Some(task) = task.filter(|task| matches!(task.purpose, Purpose::Build(_))) {
            task.limit = task.limit.min(limit);
        }
    }

    /// The running task whose time runs out first, and when.
    pub fn next_expiry(&self) -> Option<(Duration, Lane, Pending)> {
        let expiry = |state: &LaneState| {
            let task = state.queue.front()?;
            Some((state.since.saturating_add(task.limit), state.lane, *task))
        };
        self.busy().filter_map(expiry).min_by_key(|(at, ..)| *at)
    }

    /// Notes a worker's end and schedules its next start, later each time that a start fails
    /// or does not last.
    pub fn schedule_restart(
        &mut self,
        id: WorkerId,
        failure: Option<&Failure>,
        never_ready: bool,
        now: Duration,
    ) {
        let Some(worker) = self.workers.get_mut(&id) else { return };
        worker.running = false;
        let Some(failure) = failure else { return self.restarts.push((id, now)) };
        worker.failed_starts = if never_ready { worker.failed_starts.saturating_add(1) } else { 0 };
        if worker.failed_starts >= STARTS_BEFORE_LOST {
            worker.lost.get_or_insert_with(|| failure.clone());
        }
        let was_short = worker.untried_since.is_some_and(|at| now.saturating_sub(at) < SHORT_LIFE);
        worker.short_lives = if was_short { worker.short_lives.saturating_add(1) } else { 0 };
        let doublings = worker.failed_starts.max(worker.short_lives.saturating_sub(2).min(8));
        let pause = FIRST_RESTART_PAUSE * ((1 << doublings.min(16)) - 1);
        self.restarts.push((id, now.saturating_add(pause.min(LONGEST_RESTART_PAUSE))));
    }
}
