//! Measures how well a workload and its policy survive faults: a run without any, then many trials
//! with one fault each, and as many with no protection.

mod blame;
mod bounds;
mod claim;
mod golden;
mod golden_run;
mod mix;
mod parallel;
mod runner;
mod runtime;
mod settings;
mod subject;
mod summary;
mod times;
mod trial;
mod upsets;
mod workload;

pub use bounds::Share;
pub use claim::{Claim, Ruling};
pub use golden::Golden;
pub use mix::Mix;
pub use settings::{Campaign, Size};
pub use subject::{KernelDigests, Subject};
pub use summary::{Arm, Counts, Row, Summary};
pub use times::{Bucket, Times};
pub use trial::{Flaw, Outcome, Trial};
pub use upsets::serve;
pub use workload::{Run, Workload};

use crate::Error;
use parallel::Trials;
use runner::Runner;

/// The confidence of the bounds, unless a claim gives its own.
const USUAL_CONFIDENCE: f64 = 0.95;
/// A claim's trials stop at this many times the number needed, however many were benign.
const MOST_TOP_UP: u64 = 20;

impl Campaign {
    /// Runs the trials, and then those of the control.
    pub fn run<W: Workload>(&self, workload: &W) -> Result<Summary, W::Error> {
        let (wanted, claim) = match self.size {
            Size::Trials(trials) => (trials, None),
            Size::Claim(claim) => (claim.trials()?, Some(claim)),
        };
        let golden = self.golden(workload)?;
        let protected = Trials::new(Runner::protected(self, workload, &golden));
        let (mut run, mut planned) = (0, wanted);
        while run < planned {
            protected.run(
                run..planned,
                0,
                planned.saturating_add(self.control.unwrap_or(planned)),
            )?;
            let benign = claim.map_or(0, |_| protected.counts().benign);
            (run, planned) = (planned, wanted.saturating_add(benign));
            planned = planned.min(wanted.saturating_mul(MOST_TOP_UP));
        }
        let control = Trials::new(Runner::unprotected(self, workload, &golden));
        if self.mix.strikes_unprotected() {
            let trials = self.control.unwrap_or(run);
            control.run(0..trials, run, run.saturating_add(trials))?;
        }
        let confidence = claim.map_or(USUAL_CONFIDENCE, |claim| claim.confidence);
        let tallies = [protected.finish(), control.finish()];
        Ok(Summary::new(self, golden, tallies, confidence, claim))
    }

    /// Runs the trial with this number again: under the policy, and then, if the control would
    /// have had one, with no protection.
    pub fn replay<W: Workload>(
        &self,
        workload: &W,
        number: u64,
    ) -> Result<(Trial, Option<Trial>), W::Error> {
        let golden = self.golden(workload)?;
        let control = || Runner::unprotected(self, workload, &golden).one(number);
        let protected = Runner::protected(self, workload, &golden).one(number)?;
        Ok((protected, self.mix.strikes_unprotected().then(control).transpose()?))
    }

    fn golden<W: Workload>(&self, workload: &W) -> Result<Golden, W::Error> {
        if self.mix.has_upsets() && workload.child().is_none() {
            return Err(upsets::no_child().into());
        }
        let mut found = parallel::side_by_side(1, self.jobs, || Golden::find(self, workload))?;
        found.pop().ok_or_else(|| Error::internal("no golden run").into())
    }
}
