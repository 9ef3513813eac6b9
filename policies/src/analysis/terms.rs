//! The parts of a launch's worst-case time, and how far each can be trusted.

use crate::{ErrorKind, Policy, Priority, Rules, named_enum};
use alloc::vec::Vec;
use core::time::Duration;

named_enum! {
    /// Where a time comes from.
    pub enum Basis {
        /// A timer ends whatever takes longer.
        Enforced = "enforced",
        /// It was observed on one machine, and is no bound.
        Measured = "measured",
        /// It is neither enforced nor observed.
        Assumed = "assumed",
    }
}

/// One part of a launch's time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Term {
    /// What takes the time.
    pub what: &'static str,
    /// How long it takes.
    pub time: Duration,
    /// Where that figure comes from.
    pub basis: Basis,
}

impl Policy {
    /// The worst-case time of a launch under `rules`, followed by the parts that may fill it.
    pub fn time_terms(&self, rules: &Rules) -> Vec<Term> {
        use Basis::{Assumed, Enforced};
        let (deadline, limit) = (&rules.deadline, rules.deadline.limit());
        let timeouts = rules.recovery.time_to_fail(ErrorKind::Timeout, deadline.attempt);
        let replay = self.checkpoint.enabled.then_some(self.checkpoint.replay_time);
        let is_urgent = |rules: &Rules| rules.schedule.priority == Priority::Urgent;
        let goes_first = self.queue.overlap && is_urgent(rules);
        // The longest that one run of another launch can hold this one up.
        let blocking = |blocks: &dyn Fn(&Rules) -> bool| {
            let others = self.all_rules().filter(|it| blocks(it));
            others.map(|it| it.deadline.attempt).max()
        };
        let (by_any, by_urgent) = (blocking(&|_| true), blocking(&is_urgent));
        let (as_urgent, as_normal) =
            (|time: Option<_>| time.filter(|_| goes_first), by_any.filter(|_| !goes_first));
        let restart = self.workers.start.saturating_add(replay.unwrap_or_default());
        let terms = [
            ("a launch, with queueing and all recovery", Some(limit), Enforced),
            ("a whole cycle", deadline.cycle, Enforced),
            ("one run on one lane, with its hash", Some(deadline.attempt), Enforced),
            ("all timeout attempts, with their pauses", Some(timeouts.min(limit)), Enforced),
            ("blocked by one run of another launch", as_normal, Enforced),
            ("blocked by one run of another urgent launch", as_urgent(by_urgent), Enforced),
            (
                "blocked by a normal launch: on OpenCL, on a shared buffer, or after a crash",
                as_urgent(by_any),
                Enforced,
            ),
            (
                "a hang in other work: its workers start again, and replay the log",
                Some(restart),
                Assumed,
            ),
            ("waiting for a lane before running degraded", Some(limit / 10), Enforced),
            ("waiting for a lane's copy before asking another", Some(limit / 8), Enforced),
            ("starting a worker, in the background", Some(self.workers.start), Enforced),
            ("replaying a full log", replay, Assumed),
            ("loading a kernel, before any launch", Some(deadline.build), Enforced),
        ];
        let term = |(what, time, basis): (_, Option<_>, _)| Some(Term { what, time: time?, basis });
        terms.into_iter().filter_map(term).collect()
    }
}
