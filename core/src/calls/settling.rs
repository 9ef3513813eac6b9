//! The launches whose callers have their result, and how long the next launch waits for them.

use super::dispatch::PIPELINE_DEPTH;
use crate::launch::Settlement;
use crate::operations::SchedulerState;
use crate::protocol::{Lane, Outbox, QueueId};
use crate::timer::LEAST_LATE;
use crate::workers::{BusyQueues, QueueList};
use alloc::vec::Vec;
use core::time::Duration;
use tercet_policies::Finding;

/// Launches that wrote more than this settle before the next begins, so that no lane holds three
/// versions of a large buffer.
const LARGEST_OVERLAP: u64 = 8 << 20;
/// A launch spends at most 1 / `PATIENCE_DIVISOR` of its time waiting for lanes that are busy.
const PATIENCE_DIVISOR: u32 = 10;

/// See `Execution::poll_unless_busy` for what a queue is sent while it is busy with one of these.
#[derive(Debug, Default)]
pub(super) struct SettlingLaunches {
    /// The oldest first.
    launches: Vec<Settlement>,
}

impl SettlingLaunches {
    pub fn push(&mut self, launch: Settlement) {
        self.launches.push(launch);
    }

    pub fn iter(&self) -> impl Iterator<Item = &Settlement> {
        self.launches.iter()
    }

    /// Moves each launch on, and gives the queues that are still busy with one, or with a retest.
    pub fn advance(&mut self, state: &mut SchedulerState) -> BusyQueues {
        let mut busy = BusyQueues::default();
        state.retests.iter().for_each(|retest| busy.examined.extend(retest.lane.all_queues()));
        let mut at = 0;
        while let Some(launch) = self.launches.get_mut(at) {
            if launch.advance(state, &busy) {
                self.launches.remove(at).unpin(state);
            } else {
                for queue in launch.running_queues() {
                    busy.running.extend((!busy.running.contains(&queue)).then_some(queue));
                }
                busy.examined.extend(launch.examined_queues());
                at += 1;
            }
        }
        state.lanes.catch_up(&busy, &state.queues);
        busy
    }

    /// Whether a launch for the queues with this index has waited enough for lanes that are
    /// catching up, which it does for a part of its `time_allowed`, from `since` on. A lane that is
    /// not waited for at all would fall further behind with every launch.
    pub fn has_waited(
        &self,
        state: &mut SchedulerState,
        (index, overlaps): (u8, bool),
        since: &mut Option<Duration>,
        time_allowed: Duration,
    ) -> bool {
        let SchedulerState { lanes, retests, timer, .. } = state;
        let (mut stragglers, mut late_at) = (QueueList::new(), Duration::ZERO);
        let mut wait_for = |queue: QueueId, until: Duration| {
            if !lanes.is_behind(queue) {
                stragglers.push(queue);
                late_at = late_at.max(until);
            }
        };
        let (window, mut bytes) = (if overlaps { PIPELINE_DEPTH } else { 1 }, 0_u64);
        let own = self.launches.iter().rev().filter(|launch| launch.spec().queue == index);
        let older = own.enumerate().skip_while(|(at, launch)| {
            bytes = bytes.saturating_add(launch.bytes_written());
            *at < window && bytes <= LARGEST_OVERLAP
        });
        for (_, launch) in older {
            launch.busy_queues().for_each(|queue| wait_for(queue, launch.late_at()));
        }
        for retest in retests.iter() {
            wait_for(retest.lane.queue(index), retest.asked_at.saturating_add(LEAST_LATE));
        }
        if !stragglers.is_empty() {
            let since = *since.get_or_insert(timer.now());
            if !timer.reached(late_at.min(since.saturating_add(time_allowed / PATIENCE_DIVISOR))) {
                return false;
            }
            stragglers.into_iter().for_each(|queue| lanes.leave_behind(queue));
            // Other launches may be waiting for the same lanes.
            timer.wake_now();
        }
        true
    }

    /// Puts a finding from outside any vote into the newest open record that has its lane.
    pub fn add_incident(&mut self, lane: Lane, finding: Finding) {
        _ = self.launches.iter_mut().rev().any(|launch| launch.add_incident(lane, finding));
    }

    pub fn close_records(&mut self, out: &mut Outbox) {
        self.launches.iter_mut().for_each(|launch| launch.close(out));
    }
}
