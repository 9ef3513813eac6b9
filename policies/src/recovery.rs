//! What a launch does after a failed attempt, and how long that takes.

use crate::{ErrorKind, named_enum};
use core::time::Duration;

named_enum! {
    /// One step of recovery after a failed attempt.
    pub enum Action {
        /// Back off, then try again on the same lanes.
        Retry = "retry",
        /// Try again, with other lanes in place of those that failed, where there are any.
        Failover = "failover",
        /// Quarantine the lanes that failed, unless all did, then try again.
        Quarantine = "quarantine",
        /// Wait until enough lanes are back, at most until the deadline, then try again.
        Wait = "wait",
        /// Return the error.
        Fail = "fail",
    }
}

/// The most actions that one error kind can list.
pub const MAX_ACTIONS: usize = 16;

/// The actions for one error kind, in order.
pub type Actions = heapless::Vec<Action, MAX_ACTIONS>;

/// The `[recovery]` table: a launch's first failure of a kind takes that kind's first action,
/// its second the second, and so on. When the list runs out, the launch fails.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Recovery {
    actions: [Actions; ErrorKind::ALL.len()],
    /// The pause before the first retry. It doubles with each further one.
    pub backoff: Duration,
    /// The longest pause before a retry.
    pub max_backoff: Duration,
}

impl Recovery {
    /// Whether trying again can cure errors of this kind. The others always fail the launch.
    pub fn is_recoverable(kind: ErrorKind) -> bool {
        use ErrorKind::{Build, Cancelled, Internal, InvalidInput};
        !matches!(kind, InvalidInput | Build | Cancelled | Internal)
    }

    /// The actions listed for `kind`.
    pub fn actions(&self, kind: ErrorKind) -> &[Action] {
        self.actions.get(kind as usize).map_or(&[], |actions| actions)
    }

    /// Replaces the actions for `kind`.
    pub fn set(&mut self, kind: ErrorKind, actions: Actions) {
        if let Some(slot) = self.actions.get_mut(kind as usize) {
            *slot = actions;
        }
    }

    /// What to do about a failure of `kind` after `earlier` ones in the same launch.
    pub fn action(&self, kind: ErrorKind, earlier: usize) -> Action {
        let listed = self.actions(kind).get(earlier).filter(|_| Self::is_recoverable(kind));
        listed.copied().unwrap_or(Action::Fail)
    }

    /// The pause before a retry that follows `earlier` ones in the same launch.
    pub fn pause(&self, earlier: u32) -> Duration {
        self.backoff.saturating_mul(2u32.saturating_pow(earlier)).min(self.max_backoff)
    }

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

    /// When the last attempt of [`starts`](Self::starts) ends.
    pub fn time_to_fail(&self, kind: ErrorKind, attempt: Duration) -> Duration {
        self.starts(kind, attempt).last().unwrap_or_default().saturating_add(attempt)
    }
}

impl Default for Recovery {
    fn default() -> Self {
        use Action::{Failover, Retry};
        let defaults = |kind| match kind {
            Some(ErrorKind::Mismatch) => Actions::from_array([Retry, Failover]),
            Some(ErrorKind::KernelFault | ErrorKind::Timeout) => Actions::from_array([Retry]),
            Some(ErrorKind::WorkerLost) => Actions::from_array([Retry, Retry, Failover, Retry]),
            Some(ErrorKind::DeviceLost) => Actions::from_array([Failover, Failover]),
            Some(ErrorKind::Resources | ErrorKind::Unsupported) => Actions::from_array([Failover]),
            _ => Actions::new(),
        };
        Self {
            actions: core::array::from_fn(|at| defaults(ErrorKind::ALL.get(at).copied())),
            backoff: Duration::from_micros(100),
            max_backoff: Duration::from_secs(1),
        }
    }
}
