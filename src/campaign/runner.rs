//! A runtime on which trials follow one another without affecting each other.

use super::golden_run::unsteady;
use super::runtime::Setup;
use super::trial::Trial;
use super::{Campaign, Golden, Run, Workload};
use crate::inject::{Fault, Victim};
use crate::{Error, Runtime};
use std::time::Duration;

/// A trial's launch gets the time of this many attempts.
const ATTEMPTS_PER_LAUNCH: u32 = 20;
/// What a launch gets, besides its attempts, for starting workers.
const RESTART_TIME: Duration = Duration::from_secs(30);
/// Faults that may be drawn for one trial, until one fires.
const MOST_DRAWS: u64 = 1000;

/// What one arm of a campaign runs on.
pub(super) struct Runner<'a, W> {
    pub campaign: &'a Campaign,
    pub workload: &'a W,
    pub golden: &'a Golden,
    pub protected: bool,
}

impl<'a, W: Workload> Runner<'a, W> {
    pub fn protected(campaign: &'a Campaign, workload: &'a W, golden: &'a Golden) -> Self {
        Self { campaign, workload, golden, protected: true }
    }

    pub fn unprotected(campaign: &'a Campaign, workload: &'a W, golden: &'a Golden) -> Self {
        Self { campaign, workload, golden, protected: false }
    }

    pub fn setup(&self, launch: Duration) -> Setup {
        let attempt = Duration::from_micros(self.golden.attempt_us);
        Setup { protected: self.protected, attempt, launch }
    }

    /// The row and the fault of one draw for a trial. `None` if the control has no such thing.
    pub fn draw(&self, number: u64, draw: u64) -> Result<Option<(usize, Fault)>, Error> {
        let Campaign { mix, seed, .. } = self.campaign;
        if draw >= MOST_DRAWS {
            return Err(Error::invalid(format!(
                "none of {MOST_DRAWS} faults drawn from the mix fired; this workload has nothing \
                 that those faults can affect"
            )));
        }
        Ok(mix.draw([*seed, number, draw], self.golden, self.protected))
    }

    /// Runs the trials that `next` names. One runtime is used until a trial leaves it unfit.
    pub fn run_trials(
        &self,
        mut next: impl FnMut() -> Option<u64>,
        mut done: impl FnMut(Trial) -> Result<(), W::Error>,
    ) -> Result<(), W::Error> {
        if self.campaign.mix.has_upsets() {
            return self.run_upsets(next, done);
        }
        let attempt = Duration::from_micros(self.golden.attempt_us);
        let attempts = attempt.saturating_mul(ATTEMPTS_PER_LAUNCH);
        let setup = self.setup(attempts.saturating_add(RESTART_TIME));
        let mut due = next().map(|number| (number, 0));
        while due.is_some() {
            let runtime = setup.open(self.workload.builder())?;
            let mut run = self.workload.prepare(&runtime)?;
            if run()? != self.golden.bytes {
                return Err(unsteady("another runtime gave different outputs").into());
            }
            let mut is_fit = runtime.reset();
            if !is_fit {
                return Err(unsteady("its lanes did not settle after a run").into());
            }
            while let Some((number, draw)) = due.filter(|_| is_fit) {
                let trial = self.try_once(&runtime, &mut run, number, draw)?;
                is_fit = runtime.reset();
                due = match trial {
                    Some(trial) => done(trial).map(|()| next().map(|number| (number, 0)))?,
                    None => Some((number, draw + 1)),
                };
            }
        }
        Ok(())
    }

    pub fn one(&self, number: u64) -> Result<Trial, W::Error> {
        let (mut numbers, mut found) = ([number].into_iter(), None);
        let keep = |trial| {
            found = Some(trial);
            Ok(())
        };
        self.run_trials(|| numbers.next(), keep)?;
        found.ok_or_else(|| Error::internal("no trial ran").into())
    }

    /// `None` if the fault did not fire.
    fn try_once(
        &self,
        runtime: &Runtime,
        run: &mut Run<'_, W::Error>,
        number: u64,
        draw: u64,
    ) -> Result<Option<Trial>, Error> {
        let Some((row, fault)) = self.draw(number, draw)? else { return Ok(None) };
        runtime.inject(Fault::clone(&fault))?;
        let right = run().map(|bytes| bytes == self.golden.bytes).map_err(|e| e.to_string());
        let ended = runtime.0.shared.now();
        let (evidence, topology) = (runtime.await_rest(), &runtime.0.shared.layout().topology);
        // A model's weights are written once, so a flip in them would last into later trials.
        if matches!(fault.kind.victim(), Victim::Memory | Victim::Transfer) {
            runtime.scrub_lanes();
        }
        let fired = evidence.strikes.count > 0;
        let judge = || Trial::judge((number, row, fault), right, ended, &evidence, topology);
        Ok(fired.then(judge).map(|trial| if self.protected { trial } else { trial.into_control() }))
    }
}
