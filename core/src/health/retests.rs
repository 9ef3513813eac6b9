//! The lanes in service that get no launch until they have been tested in a fresh worker.

use crate::protocol::Lane;
use crate::timer::Timer;
use alloc::vec::Vec;
use core::time::Duration;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Retest {
    pub lane: Lane,
    pub asked_at: Duration,
    /// The lane failed a known-answer test or a function's rerun in its old worker.
    pub failed_before: bool,
}

/// Holds at most one retest for each lane.
#[derive(Debug, Default)]
pub(crate) struct RetestQueue(Vec<Retest>);

impl RetestQueue {
    /// Does nothing if the lane is already being retested.
    pub fn request(&mut self, lane: &Lane, failed_before: bool, timer: &mut Timer) {
        if !self.contains(lane) {
            self.0.push(Retest { lane: *lane, asked_at: timer.now(), failed_before });
            timer.wake_now();
        }
    }

    pub fn contains(&self, lane: &Lane) -> bool {
        self.iter().any(|retest| retest.lane.id == lane.id)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Retest> {
        self.0.iter()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Takes out the retest at this place, and leaves the earlier ones where they are.
    pub fn take(&mut self, at: usize) -> Option<Retest> {
        (at < self.len()).then(|| self.0.swap_remove(at))
    }

    /// Returns a retest that is not over.
    pub fn put_back(&mut self, retest: Retest) {
        self.0.push(retest);
    }
}
