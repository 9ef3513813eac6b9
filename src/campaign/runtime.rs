//! A runtime as trials need it: how it is opened, and how it is brought to rest between them.

use super::blame::Evidence;
use crate::driver::faults::Observations;
use crate::{Builder, Error, ErrorKind, Runtime};
use serde::{Deserialize, Serialize};
use std::time::Duration;
use tercet_policies::{Actions, Redundancy, Scrub};

/// Lets nothing happen by the clock, so that a trial depends on its seed alone.
pub(super) fn without_timers(builder: Builder) -> Builder {
    let mut builder = builder.stateless();
    (builder.policy, builder.systemd) = (builder.policy.without_reporting(), false);
    let policy = &mut builder.policy;
    policy.health.interval = None;
    policy.scrub = Scrub { buffers: None, hasher: None };
    builder
}

/// How one arm of a campaign changes the policy.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Setup {
    /// False for the control.
    pub protected: bool,
    /// The longest deadlines.
    pub attempt: Duration,
    pub launch: Duration,
}

impl Setup {
    pub fn open(self, builder: Builder) -> Result<Runtime, Error> {
        let mut builder = without_timers(builder);
        let policy = &mut builder.policy;
        for rules in [&mut policy.rules].into_iter().chain(policy.kernels.values_mut()) {
            rules.deadline.attempt = rules.deadline.attempt.min(self.attempt);
            rules.deadline.launch = rules.deadline.launch.min(self.launch);
            if !self.protected {
                let (replicas, max_replicas) = (1, Some(1));
                rules.redundancy = Redundancy { replicas, max_replicas, ..Default::default() };
                ErrorKind::ALL.iter().for_each(|&kind| rules.recovery.set(kind, Actions::new()));
            }
        }
        let runtime = builder.open()?;
        runtime.0.shared.with(|driver, _| driver.observer().injector().unchecked = !self.protected);
        Ok(runtime)
    }
}

impl Runtime {
    /// Waits until nothing is under way, late ballots and examinations included, and gives all
    /// that was seen since [`reset`](Self::reset).
    pub(super) fn await_rest(&self) -> Evidence {
        let deadlines = self.policy().all_rules().map(|rules| rules.deadline);
        let limit = deadlines.map(|deadline| deadline.launch.max(deadline.build)).max();
        self.await_rest_for(limit.unwrap_or_default())
    }

    pub(super) fn await_rest_for(&self, limit: Duration) -> Evidence {
        let shared = &self.0.shared;
        let until = shared.now().saturating_add(limit);
        shared.block_on(until, |driver, now, _| {
            // A latched runtime does no more, so there is nothing to wait for.
            let stopped = driver.refusal().is_some() || driver.engine().is_latched();
            let at_rest = stopped || driver.is_at_rest();
            (at_rest || now >= until).then(|| {
                let observed = driver.observer().observe(Observations::default());
                let strikes = driver.observer().injector().strikes().next().cloned();
                Evidence { observed, strikes: strikes.unwrap_or_default(), at_rest, stopped }
            })
        })
    }

    /// Has the lanes hash all that they hold, and mend what is damaged.
    pub(super) fn scrub_lanes(&self) {
        self.0.shared.with(|driver, _| {
            driver.reset();
            driver.engine_mut().scrub_lanes();
        });
        self.await_rest();
    }

    /// Undoes what a trial did. False if the runtime is unfit for another.
    pub(super) fn reset(&self) -> bool {
        // A worker that was starting while its device was away fails once more.
        (0..3).any(|_| {
            self.0.shared.with(|driver, _| driver.reset());
            let Evidence { observed, at_rest, stopped, .. } = self.await_rest();
            at_rest && !stopped && observed.alarmed.is_none()
        })
    }
}
