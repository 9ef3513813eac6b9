//! The safety manual's assumptions of use that a policy leaves open.

use crate::validate::keys::{LAUNCH, REPLICAS, dotted, path_of};
use crate::{Deadline, Policy};
use alloc::string::String;
use alloc::vec::Vec;
use serde::Serialize;

/// One way in which a policy leaves an assumption open.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct OpenAssumption {
    /// Its id in the safety manual, such as `A3`.
    pub id: &'static str,
    /// What the policy lacks.
    pub reason: &'static str,
    /// The dotted key that closes it, as far as a policy can.
    pub key: String,
}

impl Policy {
    /// What the general rules leave open, or those that this kernel runs under.
    pub fn open_assumptions(&self, kernel: Option<&str>) -> Vec<OpenAssumption> {
        let rules = kernel.map_or(&self.rules, |name| self.rules_for(name));
        let own = |key| path_of(kernel, key);
        let checks = [
            (
                self.heartbeat.path.is_none() && !self.heartbeat.systemd,
                "A3",
                "there is no heartbeat for a watchdog to watch",
                path_of(None, ("heartbeat", "path")),
            ),
            (
                rules.deadline.limit() >= Deadline::default().limit(),
                "A4",
                "the launch deadline is no shorter than the default",
                own(LAUNCH),
            ),
            (
                rules.redundancy.replicas < 2,
                "A5",
                "one replica has nothing to be compared with",
                own(REPLICAS),
            ),
            (
                rules.redundancy.separation.is_none(),
                "A5",
                "`best` separation may fall back to `shared`",
                own(("redundancy", "separation")),
            ),
        ];
        let open = checks.into_iter().filter(|(is_open, ..)| *is_open);
        open.map(|(_, id, reason, path)| OpenAssumption { id, reason, key: dotted(&path) })
            .collect()
    }
}
