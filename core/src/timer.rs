//! Time as the scheduler sees it. Moments are durations since any fixed start.

use core::time::Duration;

/// A lane is late after this many times what the quorum took, and at least `LEAST_LATE`.
const LATE_FACTOR: u32 = 10;
pub(crate) const LEAST_LATE: Duration = Duration::from_secs(1);
/// With no call for this long, no loop is running whose deadline could be missed.
const IDLE_AFTER: Duration = Duration::from_secs(10);

/// The present moment, and the next one at which the engine must be advanced.
///
/// Time never goes back. Each pass starts with no wake-up, and whatever still waits asks again, so
/// no timer ever has to be cancelled.
#[derive(Debug)]
pub(crate) struct Timer {
    now: Duration,
    wake: Duration,
}

impl Timer {
    pub fn new() -> Self {
        Self { now: Duration::ZERO, wake: Duration::MAX }
    }

    pub fn now(&self) -> Duration {
        self.now
    }

    pub fn after(&self, delay: Duration) -> Duration {
        self.now.saturating_add(delay)
    }

    pub fn since(&self, moment: Duration) -> Duration {
        self.now.saturating_sub(moment)
    }

    pub fn move_to(&mut self, now: Duration) {
        self.now = self.now.max(now);
    }

    pub fn begin_pass(&mut self, now: Duration) {
        self.move_to(now);
        self.wake = Duration::MAX;
    }

    /// Whether `moment` has come. If not, the engine will be woken then.
    pub fn reached(&mut self, moment: Duration) -> bool {
        if self.now < moment {
            self.wake_at(moment);
        }
        self.now >= moment
    }

    pub fn wake_at(&mut self, moment: Duration) {
        self.wake = self.wake.min(moment);
    }

    /// Asks for another pass, for a machine that has already had its turn in this one.
    pub fn wake_now(&mut self) {
        self.wake_at(self.now);
    }

    pub fn next_wake(&self) -> Duration {
        self.wake
    }
}

/// How much time callers are allowing. A wait for one slow lane takes only a part of that.
#[derive(Debug)]
pub(crate) struct TimeBudget {
    /// The least time that the last launch or read was allowed, or any other that is not over.
    allowed: Duration,
    last_allowed: Duration,
    last_call: Duration,
}

impl TimeBudget {
    pub fn new(allowed: Duration) -> Self {
        Self { allowed, last_allowed: allowed, last_call: Duration::ZERO }
    }

    pub fn note_call(&mut self, called: Duration, deadline: Duration) {
        self.last_allowed = deadline.saturating_sub(called);
        (self.allowed, self.last_call) = (self.allowed.min(self.last_allowed), called);
    }

    /// Forgets the calls that are over. `pending` gives the time allowed to each call that is not.
    pub fn forget_ended(&mut self, pending: impl Iterator<Item = Duration>) {
        if self.allowed < self.last_allowed {
            self.allowed = pending.fold(self.last_allowed, Duration::min).max(self.allowed);
        }
    }

    pub fn allowed(&self) -> Duration {
        self.allowed
    }

    pub fn last_call(&self) -> Duration {
        self.last_call
    }

    pub fn is_idle(&self, now: Duration) -> bool {
        now.saturating_sub(self.last_call) >= IDLE_AFTER
    }
}

/// How long a lane may take over what a quorum did in `took`, before the lane counts as late.
pub(crate) fn late_after(took: Duration) -> Duration {
    took.saturating_mul(LATE_FACTOR).max(LEAST_LATE)
}

/// How long `bytes` take at `rate` bytes a second.
pub(crate) fn time_for(bytes: u64, rate: u64) -> Duration {
    Duration::from_micros(bytes / (rate / 1_000_000).max(1))
}
