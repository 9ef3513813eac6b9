//! Hashes every stored copy again from time to time, and tests each lane's hasher.

use crate::operations::state::SchedulerState;
use crate::operations::transfer;
use crate::protocol::{Lane, QueueId, Task, ValueId};
use crate::workers::{Pending, Purpose};
use alloc::vec::Vec;
use core::time::Duration;

/// The pause between two checks, so that a launch never queues behind more than one.
const PAUSE: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, Debug)]
enum Check {
    HostCopy(ValueId),
    LaneCopy(QueueId, ValueId),
    Hasher(QueueId),
}

/// At most one lane is held up by a check at any time, so a quorum never is.
#[derive(Debug, Default)]
pub(crate) struct Scrubber {
    buffers_scrubbed: Duration,
    hashers_tested: Duration,
    /// What is left of the present round.
    checks: Vec<Check>,
    not_before: Duration,
    /// The queue that was given the last check.
    occupied: Option<QueueId>,
}

impl Scrubber {
    pub fn advance(&mut self, state: &mut SchedulerState) {
        if !state.timer.reached(self.not_before) {
            return;
        }
        self.plan_round(state);
        if self.checks.is_empty() || self.must_wait(state) {
            return;
        }
        self.occupied = None;
        match self.checks.pop() {
            Some(Check::HostCopy(id)) => {
                transfer::check_host_copy(&mut state.store, &mut state.out, id);
            }
            Some(Check::LaneCopy(queue, id)) if state.store.is_verified_on(id, queue) => {
                state.send(queue, Task::Hash(id));
                self.occupied = Some(queue);
            }
            Some(Check::Hasher(queue)) if state.lanes.is_ready(queue) => {
                state.send(queue, Task::SelfTest);
                self.occupied = Some(queue);
            }
            _ => {}
        }
        self.not_before = state.timer.after(PAUSE);
        state.timer.wake_at(self.not_before);
    }

    fn plan_round(&mut self, state: &mut SchedulerState) {
        let SchedulerState { policy, topology, store, lanes, timer, .. } = state;
        let mut begins = |last: &mut Duration, every: Option<Duration>| {
            let is_due = every.is_some_and(|every| timer.reached(last.saturating_add(every)));
            if is_due {
                *last = timer.now();
                timer.wake_now();
            }
            is_due
        };
        if self.checks.is_empty() && begins(&mut self.buffers_scrubbed, policy.scrub.buffers) {
            for (id, value) in store.pinned() {
                self.checks
                    .extend(value.verified_holders().map(|queue| Check::LaneCopy(queue, id)));
            }
            self.checks.extend(store.on_host().map(Check::HostCopy));
        }
        if self.checks.is_empty() && begins(&mut self.hashers_tested, policy.scrub.hasher) {
            let queues = topology.lanes.iter().flat_map(Lane::all_queues);
            self.checks.extend(queues.filter(|&queue| lanes.is_ready(queue)).map(Check::Hasher));
        }
    }

    /// While launches do without one lane, a check on another would hold up their quorum.
    fn must_wait(&self, SchedulerState { queues, lanes, .. }: &SchedulerState) -> bool {
        let is_check = |task: &Pending| {
            task.key.is_none() && matches!(task.purpose, Purpose::Hash(_) | Purpose::SelfTest)
        };
        self.occupied.is_some_and(|queue| queues.has_task(queue, is_check))
            || queues.busy().any(|(_, queue)| lanes.is_ready(queue) && lanes.is_behind(queue))
    }
}
