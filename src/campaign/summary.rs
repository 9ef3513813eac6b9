//! What a campaign found.

use super::times::TimeTally;
use super::{Campaign, Claim, Flaw, Golden, Outcome, Ruling, Share, Subject, Times, Trial};
use crate::inject::Fault;
use serde::Serialize;
use std::collections::BTreeMap;
use std::time::Duration;

/// The most trials that are kept in full.
const MOST_LISTED: usize = 100;

/// Trials by their [`Outcome`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[expect(missing_docs, reason = "the fields are the outcomes, and their sum")]
pub struct Counts {
    pub trials: u64,
    pub benign: u64,
    pub corrected: u64,
    pub detected: u64,
    pub crashed: u64,
    pub hung: u64,
    pub silent: u64,
}

impl Counts {
    /// How many ended so.
    pub fn of(mut self, outcome: Outcome) -> u64 {
        *self.slot(outcome)
    }

    fn slot(&mut self, outcome: Outcome) -> &mut u64 {
        match outcome {
            Outcome::Benign => &mut self.benign,
            Outcome::Corrected => &mut self.corrected,
            Outcome::Detected => &mut self.detected,
            Outcome::Crashed => &mut self.crashed,
            Outcome::Hung => &mut self.hung,
            Outcome::Silent => &mut self.silent,
        }
    }

    fn add(&mut self, outcome: Outcome) {
        self.trials += 1;
        *self.slot(outcome) += 1;
    }
}

/// The trials under the policy, or those of the control.
#[derive(Clone, Debug, Serialize)]
pub struct Arm {
    /// How they ended.
    #[serde(flatten)]
    pub counts: Counts,
    /// Those that were corrected, or that the caller or a watchdog would notice, out of all but the
    /// benign.
    pub coverage: Share,
    /// The corrected, out of all but the benign.
    pub availability: Share,
    /// From the injection until the runtime first reported anything.
    pub detection: Times,
    /// From the injection until the workload had its outputs or its error.
    pub result: Times,
    /// How long they took in all, with opening the runtimes.
    pub seconds: f64,
}

/// One fault of the mix.
#[derive(Clone, Debug, Serialize)]
pub struct Row {
    /// The fault, with what each trial fills in left open.
    pub fault: Fault,
    /// Its weight.
    pub weight: u32,
    /// Its trials under the policy.
    pub protected: Counts,
    /// How many of those had the blame wrong.
    pub wrong_blame: u64,
    /// Its trials in the control.
    pub unprotected: Counts,
}

/// What a campaign found.
#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    /// When it ran, where, and on what.
    pub subject: Subject,
    /// The seed that its trials replay from.
    pub seed: u64,
    /// The confidence of every bound.
    pub confidence: f64,
    /// Whether the claim was met, if there was one.
    pub claim: Option<Ruling>,
    /// The run without faults.
    pub golden: Golden,
    /// The trials under the policy.
    pub protected: Arm,
    /// The control.
    pub unprotected: Arm,
    /// How often blame was right, where there was something to blame or something was blamed.
    pub blame: Share,
    /// How many trials under the policy had each flaw.
    pub flaws: BTreeMap<Flaw, u64>,
    /// Up to 100 of those trials: the worst, and among equals the first.
    pub flawed: Vec<Trial>,
    /// The results by fault.
    pub mix: Vec<Row>,
}

/// The sum of one arm's trials so far. Their order does not matter to it.
#[derive(Debug, Default)]
pub(super) struct Tally {
    pub counts: Counts,
    pub time: Duration,
    /// With how many had the blame wrong.
    rows: BTreeMap<usize, (Counts, u64)>,
    judged: u64,
    flaws: BTreeMap<Flaw, u64>,
    flawed: BTreeMap<(Flaw, u64), Trial>,
    detection: TimeTally,
    result: TimeTally,
}

impl Tally {
    /// Gives the number of trials so far.
    pub fn add(&mut self, trial: Trial) -> u64 {
        self.counts.add(trial.outcome);
        let (counts, wrong_blame) = self.rows.entry(trial.row).or_default();
        counts.add(trial.outcome);
        *wrong_blame += u64::from(trial.blame_right == Some(false));
        self.judged += u64::from(trial.blame_right.is_some());
        trial.detection_us.into_iter().for_each(|us| self.detection.add(us, trial.trial));
        self.result.add(trial.result_us, trial.trial);
        trial.flaws.iter().for_each(|&flaw| *self.flaws.entry(flaw).or_default() += 1);
        if let Some(&worst) = trial.flaws.first() {
            self.flawed.insert((worst, trial.trial), trial);
            if self.flawed.len() > MOST_LISTED {
                self.flawed.pop_last();
            }
        }
        self.counts.trials
    }

    fn arm(&self, confidence: f64) -> Arm {
        let Counts { trials, benign, corrected, silent, .. } = self.counts;
        let unnoticed = silent + self.flaws.get(&Flaw::UnnoticedHang).unwrap_or(&0);
        Arm {
            counts: self.counts,
            coverage: Share::new(trials - benign - unnoticed, trials - benign, confidence),
            availability: Share::new(corrected, trials - benign, confidence),
            detection: self.detection.times(),
            result: self.result.times(),
            seconds: self.time.as_secs_f64(),
        }
    }
}

impl Summary {
    /// The outcomes that its trials could have. Only upsets crash or hang a workload.
    pub fn outcomes(&self) -> Vec<Outcome> {
        let has_upsets = self.mix.iter().any(|row| row.fault.kind.is_upset());
        let is_possible =
            |it: &Outcome| has_upsets || !matches!(it, Outcome::Crashed | Outcome::Hung);
        Outcome::ALL.iter().copied().filter(is_possible).collect()
    }

    pub(super) fn new(
        campaign: &Campaign,
        golden: Golden,
        [tally, control]: [Tally; 2],
        confidence: f64,
        claim: Option<Claim>,
    ) -> Self {
        let row = |(at, (fault, weight)): (usize, (Fault, u32))| {
            let of = |tally: &Tally| tally.rows.get(&at).copied().unwrap_or_default();
            let ((protected, wrong_blame), (unprotected, _)) = (of(&tally), of(&control));
            Row { fault, weight, protected, wrong_blame, unprotected }
        };
        let count = |flaw| tally.flaws.get(&flaw).copied().unwrap_or(0);
        let protected = tally.arm(confidence);
        Self {
            subject: golden.subject.clone(),
            seed: campaign.seed,
            confidence,
            claim: claim.map(|claim| claim.rule(&protected)),
            golden,
            protected,
            unprotected: control.arm(confidence),
            blame: Share::new(tally.judged - count(Flaw::WrongBlame), tally.judged, confidence),
            flaws: Flaw::ALL.iter().map(|&flaw| (flaw, count(flaw))).collect(),
            mix: campaign.mix.faults().iter().cloned().enumerate().map(row).collect(),
            flawed: tally.flawed.into_values().collect(),
        }
    }
}
