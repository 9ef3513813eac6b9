//! The strikes, quarantine and probation of one lane or device.
//!
//! ```text
//! in service ─▶ quarantined ─▶ known answers ─▶ replay ─▶ probation runs ─▶ in service
//!                    ▲               │             │            │
//!                    └───────────────┴─ a relapse ─┴────────────┘
//! ```

use super::samples::KeptLaunch;
use crate::protocol::{Lane, ProbationProgress, QuarantineBasis, StrikeReason};
use core::time::Duration;
use tercet_policies::{HealthState, Quarantine, Standing};
use tercet_voter::Digest;

/// Why a lane is to be quarantined.
#[derive(Debug)]
pub(crate) struct Suspicion {
    pub lane: Lane,
    /// See [`QuarantineBasis`].
    pub kernel: Option<Digest>,
    pub refutable: bool,
    /// The lane gave one wrong answer to the failed launch again and again.
    pub repeatable: bool,
    pub failed_launch: Option<KeptLaunch>,
}

/// A step of probation that a lane can fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ProbationStep {
    KnownAnswers,
    Replay,
    Run,
}

/// A unit that is in service has no basis, no probation lane and no failed launch.
#[derive(Debug, Default)]
pub(crate) struct HealthRecord {
    standing: Standing<StrikeReason>,
    basis: QuarantineBasis,
    /// The rules that the probation follows.
    rules: Quarantine,
    /// The lane that serves the probation. `None` also if an operator or a sensor has taken over.
    probation_lane: Option<Lane>,
    failed_launch: Option<KeptLaunch>,
    /// Another runtime imposed the quarantine, so the launch that the unit failed is gone.
    inherited: bool,
}

impl HealthRecord {
    pub fn is_serving(&self) -> bool {
        self.standing.is_serving()
    }

    pub fn state(&self, now: Duration) -> HealthState {
        self.standing.state(now)
    }

    pub fn strikes(&self, now: Duration) -> usize {
        self.standing.strikes(now)
    }

    /// Whether the unit has a strike for a fault that a fresh worker did not cure.
    pub fn has_repeatable_fault(&self, now: Duration) -> bool {
        self.standing.has_strike(|reason| reason.repeatable, now)
    }

    pub fn strike(&mut self, reason: StrikeReason, expires: Duration) {
        self.standing.strike(reason, expires);
    }

    /// Withdraws the strikes for a kernel that has proved to be at fault. Gives their number, and
    /// whether that leaves the quarantine with no basis.
    pub fn take_back_strikes(&mut self, kernel: Digest, now: Duration) -> (usize, bool) {
        let counted = self.standing.has_strike(|reason| reason.kernel == Some(kernel), now);
        let taken = self.standing.take_back(|reason| reason.kernel == Some(kernel));
        let is_refuted = self.basis.refutable
            && (counted || self.basis.kernel == Some(kernel))
            && self.strikes(now) < self.rules.strikes;
        (taken, is_refuted)
    }

    /// Quarantines a unit that is in service.
    pub fn quarantine(
        &mut self,
        suspicion: Suspicion,
        rules: Quarantine,
        now: Duration,
    ) -> QuarantineBasis {
        let Suspicion { lane, kernel, refutable, repeatable, failed_launch } = suspicion;
        // Without the data that the lane fails on, probation runs would show nothing.
        let needs_its_data = refutable && self.has_repeatable_fault(now);
        let wait = rules.probation_after;
        self.standing.quarantine(wait.filter(|_| repeatable || !needs_its_data), now);
        let probation = wait.filter(|_| !needs_its_data).map(|_| self.no_progress());
        self.basis = QuarantineBasis { kernel, refutable, probation };
        (self.rules, self.inherited) = (rules, false);
        (self.probation_lane, self.failed_launch) = (Some(lane), failed_launch);
        self.basis
    }

    /// Quarantines the unit with no probation. False if it already was so.
    pub fn quarantine_for_good(&mut self, now: Duration) -> bool {
        let (basis, lane) = (core::mem::take(&mut self.basis), self.probation_lane.take());
        let is_new = self.is_serving() || lane.is_some() || basis != QuarantineBasis::default();
        if is_new {
            self.standing.quarantine(None, now);
        }
        is_new
    }

    /// Follows a quarantine that an operator or another runtime imposed `age` ago, unless the
    /// unit's own is at least as strict.
    pub fn inherit_quarantine(
        &mut self,
        basis: QuarantineBasis,
        rules: Quarantine,
        age: Duration,
        now: Duration,
    ) {
        let is_stricter = basis.probation.is_none_or(|it| it.relapses > self.standing.relapses());
        if self.is_serving() || is_stricter {
            let wait = basis.probation.and(rules.probation_after);
            self.standing.resume(wait, basis.probation.unwrap_or_default().relapses, age, now);
            (self.basis, self.rules) = (basis, rules);
            (self.probation_lane, self.inherited) = (None, true);
        }
    }

    /// Puts the unit back in service, and hands over the launch that it failed.
    #[must_use = "the launch's pin must be released"]
    pub fn reinstate(&mut self) -> Option<KeptLaunch> {
        self.standing.release();
        (self.probation_lane, self.basis) = Default::default();
        self.failed_launch.take()
    }

    pub fn failed_launch(&self) -> Option<&KeptLaunch> {
        self.failed_launch.as_ref()
    }

    pub fn probation_lane(&self) -> Option<Lane> {
        self.probation_lane
    }

    pub fn probation_at(&self) -> Option<Duration> {
        self.standing.probation_at()
    }

    /// When the probation's tests are due, and on which lane.
    pub fn probation_due(&self) -> Option<(Duration, Lane)> {
        self.standing.probation_at().zip(self.probation_lane)
    }

    /// Whether the unit has inherited a probation, and has no lane to serve it yet.
    pub fn needs_probation_lane(&self) -> bool {
        self.probation_lane.is_none() && self.standing.probation_at().is_some()
    }

    pub fn offer_probation_lane(&mut self, lane: &Lane) {
        if self.needs_probation_lane() {
            self.probation_lane = Some(*lane);
        }
    }

    /// Whether a probation run of this kernel tells anything about the unit.
    pub fn is_tested_by(&self, kernel: Digest) -> bool {
        !self.inherited || self.is_what_it_failed(kernel)
    }

    fn is_what_it_failed(&self, kernel: Digest) -> bool {
        self.basis.kernel.is_none_or(|failed| failed == kernel)
    }

    pub fn begin_probation_runs(&mut self) {
        let agreed = self.basis.probation.unwrap_or_default().agreed;
        // No replay has shown that an inherited unit now gets its kernel right.
        let least = u32::from(self.inherited && self.basis.kernel.is_some());
        self.standing.begin_shadowing(self.rules.shadow_runs.saturating_sub(agreed).max(least));
    }

    /// Counts a probation run that agreed. Gives the new basis if later runtimes may count it too.
    pub fn probation_run_agreed(&mut self, kernel: Digest) -> Option<QuarantineBasis> {
        self.standing.shadow_agreed();
        let lasts = self.is_what_it_failed(kernel);
        let progress = self.basis.probation.as_mut().filter(|_| lasts)?;
        progress.agreed = progress.agreed.saturating_add(1);
        Some(self.basis)
    }

    pub fn has_served_probation(&self) -> bool {
        self.standing.has_served_probation()
    }

    /// Sends the unit back to quarantine, for twice as long.
    pub fn relapse(&mut self, failed: ProbationStep, now: Duration) -> QuarantineBasis {
        self.standing.quarantine(self.rules.probation_after, now);
        self.basis.probation = self.basis.probation.map(|_| self.no_progress());
        // Known answers test the hardware directly, so no kernel can explain a failure there.
        self.basis.refutable &= failed != ProbationStep::KnownAnswers;
        self.basis
    }

    /// Has the unit wait again, with no relapse.
    pub fn postpone_probation(&mut self, now: Duration) {
        let relapses = self.standing.relapses();
        self.standing.resume(self.rules.probation_after, relapses, Duration::ZERO, now);
    }

    fn no_progress(&self) -> ProbationProgress {
        ProbationProgress { relapses: self.standing.relapses(), agreed: 0 }
    }
}
