//! What a campaign is to show, and whether it did.

use super::{Share, Times};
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
}

/// A claim, and whether the trials bear it out.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Ruling {
    /// The coverage claimed.
    pub coverage: f64,
    /// The time limit claimed, in microseconds.
    pub time_limit_us: Option<u64>,
    /// Whether they do.
    pub met: bool,
    /// Why not.
    pub shortfalls: Vec<String>,
}

impl Claim {
    /// The fewest trials with an effect that show the coverage, if none of them is silent.
    pub fn trials(&self) -> Result<u64, Error> {
        let Self { coverage, confidence, .. } = *self;
        if !(coverage > 0.0 && coverage < 1.0) {
            let message = format!("`coverage` must be above 0 and below 1, not {coverage}");
            return Err(Error::invalid(message));
        }
        if !(0.5..1.0).contains(&confidence) {
            let message = format!("`confidence` must be from 0.5 to below 1, not {confidence}");
            return Err(Error::invalid(message));
        }
        let trials = ((1.0 - confidence).ln() / coverage.ln()).ceil();
        if trials > MOST_TRIALS {
            let message =
                format!("the claim needs {trials:e} trials; the limit is {MOST_TRIALS:e}");
            return Err(Error::invalid(message));
        }
        // Rounding may leave the bound a hair short.
        let trials = trials as u64;
        Ok(trials + u64::from(Share::new(trials, trials, confidence).lower < coverage))
    }

    pub(super) fn rule(&self, coverage: &Share, result: &Times) -> Ruling {
        let Share { count, of, lower, .. } = *coverage;
        let uncovered = (lower < self.coverage).then(|| {
            format!(
                "{count} of {of} faults with an effect were caught, which shows a coverage of \
                 {lower:.6} and not {}",
                self.coverage
            )
        });
        let slowest = Duration::from_nanos((result.max_us * 1e3) as u64);
        let late = self.time_limit.filter(|&limit| slowest > limit).map(|limit| {
            format!("trial {} took {slowest:.2?}, and {limit:?} is allowed", result.max_trial)
        });
        let shortfalls: Vec<_> = uncovered.into_iter().chain(late).collect();
        Ruling {
            coverage: self.coverage,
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
        let trials =
            |coverage, confidence| Claim { coverage, confidence, time_limit: None }.trials().ok();
        assert_eq!(trials(0.99, 0.95), Some(299));
        assert_eq!(trials(0.999, 0.99), Some(4603));
        for (coverage, confidence) in [(1.0, 0.9), (99.0, 0.9), (f64::NAN, 0.9), (0.9, 1.0)] {
            assert_eq!(trials(coverage, confidence), None);
        }
        assert_eq!(trials(1.0 - 1e-12, 0.95), None);
    }
}
