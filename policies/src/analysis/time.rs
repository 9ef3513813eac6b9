//! How long recovery takes, and how much of it fits a deadline.

use crate::{Action, Deadline, ErrorKind, Recovery, Rules};
use core::time::Duration;

impl Deadline {
    /// The most that one launch can take: `launch`, or `cycle` if that is less.
    pub fn limit(&self) -> Duration {
        self.cycle.map_or(self.launch, |cycle| cycle.min(self.launch))
    }
}

impl Recovery {
    /// The actions for `kind` that lead to another attempt.
    pub fn retries(&self, kind: ErrorKind) -> &[Action] {
        let count = (0..).take_while(|&earlier| self.action(kind, earlier) != Action::Fail).count();
        self.actions(kind).get(..count).unwrap_or_default()
    }

    /// When each attempt starts, if every one fails with `kind` after `attempt`, with no
    /// deadline, no queue and no waiting for lanes.
    pub fn starts(&self, kind: ErrorKind, attempt: Duration) -> impl Iterator<Item = Duration> {
        let mut start = Duration::ZERO;
        let later = self.retries(kind).iter().zip(0..).map(move |(&action, earlier)| {
            let pause =
                if action == Action::Failover { Duration::ZERO } else { self.pause(earlier) };
            start = start.saturating_add(attempt).saturating_add(pause);
            start
        });
        [Duration::ZERO].into_iter().chain(later)
    }

    /// When the last of those attempts ends.
    pub fn time_to_fail(&self, kind: ErrorKind, attempt: Duration) -> Duration {
        self.starts(kind, attempt).last().unwrap_or_default().saturating_add(attempt)
    }
}

impl Rules {
    /// The earliest start of each attempt within the deadline, while errors of `kind` keep
    /// coming. Only a timeout is known to use up its attempt.
    pub fn starts(&self, kind: ErrorKind) -> impl Iterator<Item = Duration> {
        let each = if kind == ErrorKind::Timeout { self.deadline.attempt } else { Duration::ZERO };
        self.recovery.starts(kind, each).filter(|&start| start < self.deadline.limit())
    }
}
