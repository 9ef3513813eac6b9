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
#[derive(Clone, Debug, PartialEq, Eq)]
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
