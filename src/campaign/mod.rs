//! Measures how well a workload and its policy survive faults: a run without any, then many trials
//! with one fault each, and as many with no protection.

mod blame;
mod bounds;
mod claim;
mod mix;
mod parallel;
mod runner;
mod summary;
mod times;
mod trial;

pub use bounds::Share;
pub use claim::{Claim, Ruling};
pub use mix::Mix;
pub use runner::Golden;
pub use summary::{Arm, Counts, Row, Summary};
pub use times::{Bucket, Times};
pub use trial::{Flaw, Outcome, Trial};

use crate::{Builder, Error, Runtime};
use parallel::Trials;
use runner::Runner;
use std::num::NonZeroUsize;
use std::time::Duration;

/// The confidence of the bounds, unless a claim gives its own.
const USUAL_CONFIDENCE: f64 = 0.95;
/// A claim's trials stop at this many times the number needed, however many were benign.
const MOST_TOP_UP: u64 = 20;

/// Writes every buffer's starting contents, runs the launches, and gives the bytes of the outputs.
pub type Run<'a, E> = Box<dyn FnMut() -> Result<Vec<u8>, E> + 'a>;

/// What a campaign tests.
pub trait Workload: Sync {
    /// Any error of a [`Run`] counts as a detected fault.
    type Error: From<Error> + std::fmt::Display + Send;

    /// The policy and the devices. A campaign opens several runtimes, none with a ledger.
    fn builder(&self) -> Builder;

    /// Builds the kernels and makes the buffers, once for many trials.
    fn prepare<'a>(&'a self, runtime: &'a Runtime) -> Result<Run<'a, Self::Error>, Self::Error>;

    /// Called after each trial, from any thread. An error ends the campaign.
    fn progress(&self, _done: u64, _planned: u64) -> Result<(), Self::Error> {
        Ok(())
    }
}

/// What decides the number of trials.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Size {
    /// This many.
    Trials(u64),
    /// As many as could show this, not counting the benign ones.
    Claim(Claim),
}

/// The choices that go into a campaign.
#[derive(Clone, Debug, PartialEq)]
pub struct Campaign {
    /// How many trials run under the policy.
    pub size: Size,
    /// How many run with no protection. `None` is as many.
    pub control: Option<u64>,
    /// What each trial's fault is drawn from.
    pub mix: Mix,
    /// With a trial's number, it decides that trial's fault.
    pub seed: u64,
    /// Runtimes that work side by side, each on its own share of the cores.
    pub jobs: NonZeroUsize,
    /// How long a hang is waited out, unless the policy says less. `None` takes it from the golden
    /// run.
    pub attempt: Option<Duration>,
}

impl Campaign {
    /// So many trials of the single-fault mix, one at a time.
    pub fn new(trials: u64) -> Self {
        Self {
            size: Size::Trials(trials),
            control: None,
            mix: Mix::default(),
            seed: 0,
            jobs: NonZeroUsize::MIN,
            attempt: None,
        }
    }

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
        let mut found = parallel::side_by_side(1, self.jobs, || Golden::find(self, workload))?;
        found.pop().ok_or_else(|| Error::from(tercet_core::Error::internal("no golden run")).into())
    }
}
