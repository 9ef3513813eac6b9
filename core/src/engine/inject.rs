//! What fault injection needs of the engine. A production build leaves this file out.

use super::Engine;
use crate::operations::quarantine;
use crate::protocol::Task;
use alloc::vec::Vec;
use core::time::Duration;
use tercet_policies::Policy;
use tercet_voter::{Digest, Verdict};

impl Engine {
    /// Makes the voter give a wrong verdict, to show that the checker catches it.
    pub fn sabotage_voter(&mut self) {
        self.state.tally = |_, _| Verdict::Majority(&[Digest([0xbd; 32])]);
    }

    /// Forgets all that is held against any lane, and where the last launch ran, so that one trial
    /// of a campaign cannot sway the next. A latch stays.
    pub fn reset_health(&mut self) {
        quarantine::reset_health(&mut self.state);
        self.calls.forget_recent_lanes();
    }

    /// Has every lane hash its copies again, so that a trial's damage does not outlast the trial.
    pub fn scrub_lanes(&mut self) {
        let mut copies = Vec::new();
        for (id, value) in self.state.store.pinned() {
            copies.extend(value.verified_holders().map(|queue| (queue, id)));
        }
        copies.into_iter().for_each(|(queue, id)| self.state.send(queue, Task::Hash(id)));
    }

    /// Whether nothing is under way, not even a late ballot, but the restarts of lost workers.
    pub fn is_at_rest(&self) -> bool {
        let Self { state, calls, replay, .. } = self;
        calls.is_idle() && !replay.is_active(&state.store) && state.is_settled(|_| false)
    }

    /// Whether the engine refuses all work for good.
    pub fn is_latched(&self) -> bool {
        self.state.health.latched().is_some()
    }

    /// The policy that the engine follows.
    pub fn policy(&self) -> &Policy {
        &self.state.policy
    }

    /// The latest time that the engine was given.
    pub fn now(&self) -> Duration {
        self.state.now()
    }
}
