//! Replaces a worker that still runs, to rule out damage to its own code or heap.

use super::state::SchedulerState;
use super::{supervision, transfer};
use crate::protocol::{Command, Lane, Notice, ValueId, WorkerId};
use crate::store::{HostCopy, Value};
use crate::timer::time_for;
use crate::workers::Replacement;
use alloc::vec::Vec;
use core::time::Duration;

/// A replacement holds launches up for at most 1 / `SHARE_OF_DEADLINE` of their time.
const SHARE_OF_DEADLINE: u32 = 4;
/// About how long a spare worker takes to have its lanes at work.
const SPARE_START: Duration = Duration::from_millis(25);
/// About how many bytes a second go to the host and back.
const SAVING_RATE: u64 = 1_000_000_000;

/// Gets one lane a fresh worker, or else at least fresh code.
#[derive(Debug)]
pub(crate) struct FreshWorker {
    lane: Lane,
    /// An operator asked, so the worker is replaced even if launches then miss their deadline.
    at_any_cost: bool,
    /// The generation that is to go, once its replacement was requested.
    old: Option<u32>,
}

impl FreshWorker {
    pub fn new(lane: Lane, at_any_cost: bool) -> Self {
        Self { lane, at_any_cost, old: None }
    }

    /// Gives `Some` once tasks that are sent to the lane will not reach the old code.
    pub fn poll(&mut self, state: &mut SchedulerState) -> Option<()> {
        let Lane { id, worker, .. } = self.lane;
        if self.old.is_none() && state.lanes.is_ready(id) {
            self.old = Some(state.workers.generation(worker));
            state.out.push(Command::ForgetCode(id));
            request(state, worker, self.at_any_cost);
        }
        if state.replacements.contains(worker) {
            return None;
        }
        if self.old == Some(state.workers.generation(worker)) {
            state.kernels.reload_on(id);
            // A load that waits for this lane must ask for its kernel again.
            state.timer.wake_now();
        }
        Some(())
    }
}

/// Has a worker replaced, unless launches would have to wait too long for that.
pub(crate) fn request(state: &mut SchedulerState, worker: WorkerId, at_any_cost: bool) {
    let SchedulerState { policy, workers, budget, .. } = &*state;
    let start = if policy.workers.spare { SPARE_START } else { workers.start_took(worker) };
    let unsaved = values_at_risk(state, worker).map(|(_, value)| value.len());
    let pause = start.saturating_add(time_for(unsaved.fold(0, u64::saturating_add), SAVING_RATE));
    let has_time = at_any_cost || budget.is_idle(state.now());
    let is_shared = workers.is_shared(worker);
    let allowed = match (has_time, is_shared) {
        (true, _) => policy.rules.deadline.build,
        (false, true) => budget.allowed(),
        // The other lanes go on meanwhile, so a call's short deadline is no reason to give up.
        (false, false) => budget.allowed().max(policy.rules.deadline.limit()),
    };
    let room = allowed / SHARE_OF_DEADLINE;
    let (generation, given_up_at) = (workers.generation(worker), state.timer.after(room));
    if (!is_shared || at_any_cost || pause <= room)
        && state.replacements.add(Replacement { worker, generation, is_shared, given_up_at })
    {
        state.timer.wake_now();
    }
}

/// The pinned values that this worker holds, and of which its end would leave one copy or none.
fn values_at_risk(
    state: &SchedulerState,
    worker: WorkerId,
) -> impl Iterator<Item = (ValueId, &Value)> {
    let is_own = move |lane| state.topology.lane(lane).is_some_and(|lane| lane.worker == worker);
    state.store.pinned().filter(move |(_, value)| {
        let lanes = || value.verified_holders().map(|queue| queue.lane);
        let mut others = lanes().filter(|&lane| !is_own(lane));
        value.host() == HostCopy::Absent
            && lanes().any(is_own)
            && others.next().is_none_or(|first| others.all(|lane| lane == first))
    })
}

/// Carries out the replacements whose moment has come.
pub(crate) fn advance(state: &mut SchedulerState) {
    let mut at = 0;
    while let Some(replacement) = state.replacements.nth(at) {
        if try_to_replace(state, replacement) {
            state.replacements.remove(replacement.worker);
            state.timer.wake_now();
        } else {
            at += 1;
        }
    }
}

/// True once the replacement is done or given up. A replay may never give a racy kernel's answer
/// again, so the values that depend on this worker go to the host first.
fn try_to_replace(state: &mut SchedulerState, replacement: Replacement) -> bool {
    let Replacement { worker, generation, is_shared, given_up_at } = replacement;
    if !state.workers.is_current(worker, generation) {
        return true;
    }
    let unsaved: Vec<_> = values_at_risk(state, worker).map(|(id, _)| id).collect();
    let is_busy = is_shared && state.queues.busy().any(|(lane, _)| lane.worker == worker);
    if unsaved.is_empty() && !is_busy {
        supervision::stop_worker(state, worker, None, None);
        state.out.notify(Notice::WorkerReplaced(worker));
        return true;
    }
    state.timer.reached(given_up_at)
        || unsaved.into_iter().any(|id| transfer::bring_to_host(state, id).is_err())
}
