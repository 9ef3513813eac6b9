//! What a campaign is to show, and whether it did.

use super::{Arm, Share};
use crate::Error;
use serde::Serialize;
use std::time::Duration;

/// The most trials that a claim may need.
const MOST_TRIALS: f64 = 1e10;

/// That faults which have an effect are corrected or detected at least so often, and soon enough.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Claim {
    /// The least share of them, above 0 and below 1.
    pub coverage: f64,
    /// How sure that must be, from 0.5 to below 1.
    pub confidence: f64,
    /// The most time from an injection until the workload has its outputs or its error.
    pub time_limit: Option<Duration>,
    /// The least share of them that are corrected, so that the workload gets no error.
    pub availability: Option<f64>,
}

/// A claim, and whether the trials bear it out.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Ruling {
    /// The coverage claimed.
    pub coverage: f64,
    /// The availability claimed.
    pub availability: Option<f64>,
    /// The time limit claimed, in microseconds.
    pub time_limit_us: Option<u64>,
    /// Whether they do.
    pub met: bool,
    /// Why not.
    pub shortfalls: Vec<String>,
}

impl Claim {
    /// The fewest trials with an effect that show the claim, if all of them are corrected.
    pub fn trials(&self) -> Result<u64, Error> {
        let available = self.availability.map(|share| self.trials_for("availability", share));
        Ok(self.trials_for("coverage", self.coverage)?.max(available.transpose()?.unwrap_or(0)))
    }

    fn trials_for(&self, key: &str, share: f64) -> Result<u64, Error> {
        let confidence = self.confidence;
        if !(share > 0.0 && share < 1.0) {
            return Err(Error::invalid(format!(
                "`{key}` must be above 0 and below 1, not {share}"
            )));
        }
        if !(0.5..1.0).contains(&confidence) {
            let message = format!("`confidence` must be from 0.5 to below 1, not {confidence}");
            return Err(Error::invalid(message));
        }
        let trials = ((1.0 - confidence).ln() / share.ln()).ceil();
        if trials > MOST_TRIALS {
            let message =
                format!("the claim needs {trials:e} trials; the limit is {MOST_TRIALS:e}");
            return Err(Error::invalid(message));
        }
        // Rounding may leave the bound a hair short.
        let trials = trials as u64;
        Ok(trials + u64::from(Share::new(trials, trials, confidence).lower < share))
    }

    pub(super) fn rule(&self, Arm { coverage, availability, result, .. }: &Arm) -> Ruling {
        let short = |&Share { count, of, lower, .. }, claimed, were, shows| {
            (lower < claimed).then(|| {
                format!(
                    "{count} of {of} faults with an effect were {were}, which shows {shows} of \
                     {lower:.6} and not {claimed}"
                )
            })
        };
        let uncovered = short(coverage, self.coverage, "caught", "a coverage");
        let unavailable = self
            .availability
            .and_then(|claimed| short(availability, claimed, "corrected", "an availability"));
        let slowest = Duration::from_nanos((result.max_us * 1e3) as u64);
        let late = self.time_limit.filter(|&limit| slowest > limit).map(|limit| {
            format!("trial {} took {slowest:.2?}, and {limit:?} is allowed", result.max_trial)
        });
        let shortfalls: Vec<_> = uncovered.into_iter().chain(unavailable).chain(late).collect();
        Ruling {
            coverage: self.coverage,
            availability: self.availability,
            time_limit_us: self.time_limit.map(|limit| limit.as_micros() as u64),
            met: shortfalls.is_empty(),
            shortfalls,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claim_needs_the_fewest_trials_that_can_show_it() {
        let claim = |coverage, confidence| Claim {
            coverage,
            confidence,
            time_limit: None,
            availability: None,
        };
        let trials = |coverage, confidence| claim(coverage, confidence).trials().ok();
        assert_eq!(Claim { availability: Some(0.99), ..claim(0.9, 0.95) }.trials().ok(), Some(299));
        assert_eq!(trials(0.99, 0.95), Some(299));
        assert_eq!(trials(0.999, 0.99), Some(4603));
        for (coverage, confidence) in [(1.0, 0.9), (99.0, 0.9), (f64::NAN, 0.9), (0.9, 1.0)] {
            assert_eq!(trials(coverage, confidence), None);
        }
        assert_eq!(trials(1.0 - 1e-12, 0.95), None);
    }
}
