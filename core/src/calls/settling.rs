//! The launches whose callers have their result, and how long the next launch waits for them.

use crate::launch::Settlement;
use crate::operations::SchedulerState;
use crate::protocol::{Lane, Outbox};
use crate::timer::LEAST_LATE;
use crate::workers::BusyLanes;
use alloc::vec::Vec;
use core::time::Duration;
use tercet_policies::Finding;

/// A launch that wrote more than this settles before the next begins, so that no lane holds three
/// versions of a large buffer.
const LARGEST_OVERLAP: u64 = 8 << 20;
/// A launch spends at most 1 / `PATIENCE_DIVISOR` of its time waiting for lanes that are busy.
const PATIENCE_DIVISOR: u32 = 10;

/// A lane gets no run of a launch while it is busy with an earlier one.
#[derive(Debug, Default)]
pub(super) struct SettlingLaunches {
    /// The oldest first.
    launches: Vec<Settlement>,
    /// Since when the next launch has waited for busy lanes.
    waiting_since: Option<Duration>,
}

impl SettlingLaunches {
    pub fn push(&mut self, launch: Settlement) {
        self.launches.push(launch);
    }

    pub fn iter(&self) -> impl Iterator<Item = &Settlement> {
        self.launches.iter()
    }

    /// Moves each launch on, and gives the lanes that are still busy with one, or with a retest.
    pub fn advance(&mut self, state: &mut SchedulerState) -> BusyLanes {
        let mut busy: BusyLanes = state.retests.iter().map(|retest| retest.lane.id).collect();
        let mut at = 0;
        while let Some(launch) = self.launches.get_mut(at) {
            if launch.advance(state, &busy) {
                self.launches.remove(at).unpin(state);
            } else {
                busy.extend(launch.busy_lanes());
                at += 1;
            }
        }
        state.lanes.catch_up(&busy, &state.queues);
        busy
    }

    /// Whether the next launch has waited enough for lanes that are catching up. A lane that is
    /// not waited for at all would fall further behind with every launch.
    pub fn has_waited(&mut self, state: &mut SchedulerState, time_allowed: Duration) -> bool {
        let SchedulerState { lanes, retests, timer, .. } = state;
        let overlaps = self.launches.last().is_some_and(|it| it.bytes_written() <= LARGEST_OVERLAP);
        let (mut stragglers, mut late_at) = (BusyLanes::new(), Duration::ZERO);
        let mut wait_for = |lane, until: Duration| {
            if !lanes.is_behind(lane) {
                stragglers.push(lane);
                late_at = late_at.max(until);
            }
        };
        for launch in self.launches.iter().take(self.launches.len() - usize::from(overlaps)) {
            launch.busy_lanes().for_each(|lane| wait_for(lane, launch.late_at()));
        }
        retests.iter().for_each(|it| wait_for(it.lane.id, it.asked_at.saturating_add(LEAST_LATE)));
        if !stragglers.is_empty() {
            let since = *self.waiting_since.get_or_insert(timer.now());
            if !timer.reached(late_at.min(since.saturating_add(time_allowed / PATIENCE_DIVISOR))) {
                return false;
            }
            stragglers.into_iter().for_each(|lane| lanes.leave_behind(lane));
        }
        self.waiting_since = None;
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
