//! Chooses the task queue that a launch or a build runs on. It has the same index on every lane.
//!
//! A call stays where its data and its code are if it can, so a program that makes one call at a
//! time uses only the first queue. It moves once it has waited for as long as moving would take.

use super::uses::Uses;
use crate::operations::transfer::LARGEST_COPY;
use crate::operations::{SchedulerState, builds};
use crate::protocol::{Lane, QueueId, Record, ValueId};
use crate::store::{Kernel, LaunchPolicy, LaunchSpec, Value};
use crate::timer::time_for;
use crate::workers::LaneList;
use core::time::Duration;
use tercet_policies::Priority;

/// A launch that a lane ran within this time is quick: others may queue up behind it.
const QUICK: Duration = Duration::from_micros(500);
/// A launch that has been in flight for this long is not quick after all.
const OVERDUE: Duration = Duration::from_millis(5);
/// The most launches in flight on one queue.
pub(super) const PIPELINE_DEPTH: usize = 32;
/// About how many bytes a second a queue copies and checks.
const COPY_RATE: u64 = 2_000_000_000;
/// Loading a kernel on one more queue counts as copying this many bytes.
const BUILD_COST: u64 = 1 << 20;
/// Launches that each write more than `SMALL_OUTPUT` bytes overlap only while together they take
/// less than 1 / `MEMORY_DIVISOR` of a device's memory on each lane.
const SMALL_OUTPUT: u64 = 8 << 20;
const MEMORY_DIVISOR: u64 = 16;

/// The work on the queues with one index. The bits are those of `Plan::backends`.
#[derive(Clone, Copy, Debug, Default)]
struct QueueLoad {
    launches: usize,
    /// The backends that have any work, and those that have work which is not known to be quick.
    busy: u32,
    slow: u32,
}

/// What the calls that have begun are doing on the lanes.
#[derive(Debug, Default)]
pub(super) struct Occupancy {
    loads: [QueueLoad; QueueId::PER_LANE as usize],
    /// The bytes that the launches with large outputs write.
    large_outputs: u64,
    /// When the first launch that counts as quick no longer will.
    next_overdue: Option<Duration>,
}

impl Occupancy {
    fn load(&self, index: u8) -> QueueLoad {
        self.loads.get(usize::from(index)).copied().unwrap_or_default()
    }

    pub fn next_overdue(&self) -> Option<Duration> {
        self.next_overdue
    }

    /// Adds a build, or a launch that goes on though it has failed.
    pub fn add_slow_work(&mut self, index: u8, backends: u32) {
        self.add(index, backends, backends);
    }

    fn add(&mut self, index: u8, backends: u32, slow: u32) {
        if let Some(load) = self.loads.get_mut(usize::from(index)) {
            *load = QueueLoad {
                launches: load.launches + 1,
                busy: load.busy | backends,
                slow: load.slow | slow,
            };
        }
    }

    pub fn add_launch(
        &mut self,
        state: &mut SchedulerState,
        spec: &LaunchSpec,
        fingerprint: u64,
        began: Duration,
    ) {
        let is_quick =
            state.kernels.each(spec.kernels()).take(1).any(|it| it.was_quick(fingerprint))
                && state.timer.since(began) < OVERDUE;
        if is_quick {
            let overdue = began.saturating_add(OVERDUE);
            self.next_overdue = Some(self.next_overdue.map_or(overdue, |it| it.min(overdue)));
        }
        let backends = spec.plan().backends();
        self.add(spec.queue, backends, if is_quick { 0 } else { backends });
        let written = spec.work.outputs().map(|(_, it)| it.len).fold(0, u64::saturating_add);
        if written > SMALL_OUTPUT {
            self.large_outputs = self.large_outputs.saturating_add(written);
        }
    }

    /// Whether a call on these backends must not queue up there.
    fn is_full(&self, index: u8, backends: u32) -> bool {
        let load = self.load(index);
        load.slow & backends != 0 || (load.launches >= PIPELINE_DEPTH && load.busy & backends != 0)
    }
}

/// Remembers whether a launch that has committed was quick.
pub(super) fn note_speed(
    state: &mut SchedulerState,
    spec: &LaunchSpec,
    record: &Record,
    fingerprint: u64,
) {
    let is_quick = record.winning_answers().any(|answer| answer.elapsed <= QUICK);
    if let Some(kernel) = spec.kernels().first().and_then(|&id| state.kernels.get_mut(id)) {
        kernel.note_speed(fingerprint, is_quick);
    }
}

/// A call that is ready to begin.
pub(super) struct Demand<'a> {
    pub policy: &'a LaunchPolicy,
    pub uses: &'a Uses,
    pub is_urgent: bool,
    pub has_inherited_urgency: bool,
    pub ready_since: Duration,
    /// See `Writes::large_uploads`.
    pub uploads: &'a [(ValueId, u8)],
}

impl Demand<'_> {
    /// The index of the queue that the call is to use. `None` while it must wait.
    pub fn choose(&self, state: &mut SchedulerState, occupancy: &Occupancy) -> Option<u8> {
        let kernels = &self.policy.kernels;
        // A function may be large, and may not expect two threads to call it at once. So it stays
        // on one queue, whatever the priority of a call or of the kernels beside it.
        let function = state.kernels.each(kernels).find(|kernel| kernel.is_function());
        let has_function = function.is_some();
        let is_urgent = match function {
            Some(it) => state.policy.rules_for(it.name()).schedule.priority == Priority::Urgent,
            // Its caller has not allowed for a second copy of large buffers.
            None if self.has_inherited_urgency => self.cost(state, QueueId::URGENT) <= LARGEST_COPY,
            None => self.is_urgent,
        };
        if is_urgent && !self.is_refused(state, QueueId::URGENT) {
            return (occupancy.load(QueueId::URGENT).launches < PIPELINE_DEPTH)
                .then_some(QueueId::URGENT);
        }
        if !self.has_memory(state, occupancy) {
            return None;
        }
        let backends = self.policy.plan.backends();
        if has_function || self.policy.plan.lanes().take(1).all(|lane| lane.queues == 1) {
            return (self.is_urgent || !occupancy.is_full(0, backends)).then_some(0);
        }
        let costs = [0, 1, 2].map(|index| (self.cost(state, index), index));
        let least = costs.iter().map(|&(cost, _)| cost).min()?;
        let mut free = costs.map(|(cost, index)| {
            let is_free = !occupancy.is_full(index, backends)
                && !self.is_behind_upload(state, index)
                && cost - least <= LARGEST_COPY;
            is_free.then(|| (cost - least, occupancy.load(index).launches, index))
        });
        free.sort_unstable();
        let mut free = free.into_iter().flatten();
        let Some((extra, _, index)) = free.find(|&(.., index)| !self.is_refused(state, index))
        else {
            // With no way around an upload, the call may as well queue up behind it.
            let home = costs.iter().find(|&&(cost, _)| cost == least)?.1;
            return (!occupancy.is_full(home, backends) && !self.is_refused(state, home))
                .then_some(home);
        };
        let may_move =
            state.timer.reached(self.ready_since.saturating_add(time_for(extra, COPY_RATE)));
        (may_move && self.open(state, index)).then_some(index)
    }

    fn has_memory(&self, state: &SchedulerState, occupancy: &Occupancy) -> bool {
        if occupancy.large_outputs == 0 {
            return true;
        }
        let written = self.uses.buffers().filter(|&(_, writes)| writes);
        let lens = written.filter_map(|(id, _)| Some(state.buffers.get(id).ok()?.len));
        let own = lens.fold(0, u64::saturating_add);
        let device = |lane: &Lane| state.topology.devices.get(lane.device.0 as usize);
        let memory = self.policy.plan.lanes().next().and_then(device).map_or(0, |it| it.memory);
        own <= SMALL_OUTPUT
            || occupancy.large_outputs.saturating_add(own) <= memory / MEMORY_DIVISOR
    }

    fn values(&self, state: &SchedulerState) -> impl Iterator<Item = ValueId> {
        self.uses.buffers().filter_map(|(id, _)| state.buffers.get(id).ok()?.value())
    }

    /// The bytes that queues with this index lack for the call.
    fn cost(&self, state: &SchedulerState, index: u8) -> u64 {
        let is_missing = |value: &&Value| value.usable_holders().all(|it| it.index != index);
        let missing = self.values(state).filter_map(|id| state.store.get(id)).filter(is_missing);
        let is_unbuilt = |kernel: &Kernel| kernel.queues().all(|queue| queue.index != index);
        let build =
            u64::from(state.kernels.each(&self.policy.kernels).any(is_unbuilt)) * BUILD_COST;
        missing.map(Value::len).fold(build, u64::saturating_add)
    }

    /// Whether those queues are taking a large value that the call does not need.
    fn is_behind_upload(&self, state: &SchedulerState, index: u8) -> bool {
        let is_needed = |upload| self.values(state).any(|value| value == upload);
        self.uploads.iter().any(|&(upload, on)| on == index && !is_needed(upload))
    }

    fn is_refused(&self, state: &SchedulerState, index: u8) -> bool {
        state.lanes.is_refused(&self.policy.plan, index)
    }

    /// Works towards the queue being open on the lanes that are up. True once it is on a quorum,
    /// so that a host with no room for more queues costs no launch an attempt.
    fn open(&self, state: &mut SchedulerState, index: u8) -> bool {
        if index == 0 {
            return true;
        }
        let is_up = |lane: &&Lane| state.lanes.is_ready(lane.id) && state.health.is_serving(lane);
        let up: LaneList = self.policy.plan.lanes().filter(is_up).copied().collect();
        let is_open = |lane: &&Lane| builds::bring_up(state, lane, lane.queue(index)) == Ok(true);
        up.iter().filter(is_open).count() >= self.policy.rules.redundancy.quorum().min(up.len())
    }
}
