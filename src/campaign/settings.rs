//! The choices that go into a campaign.

use super::claim::Claim;
use super::mix::Mix;
use std::num::NonZeroUsize;
use std::time::Duration;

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
}
