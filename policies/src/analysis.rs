//! What follows from a policy: the faults that it survives, and the time that it may take.

use crate::{Action, Deadline, ErrorKind, Recovery};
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

    /// How long a launch takes if every attempt fails with `kind` after `attempt`, with no
    /// deadline, no queue and no waiting for lanes.
    pub fn time_to_fail(&self, kind: ErrorKind, attempt: Duration) -> Duration {
        let retries = self.retries(kind);
        let pauses = retries.iter().filter(|&&action| action == Action::Retry).zip(0..);
        let pauses = pauses.map(|(_, earlier)| self.pause(earlier));
        retries.iter().map(|_| attempt).chain(pauses).fold(attempt, Duration::saturating_add)
    }
}
