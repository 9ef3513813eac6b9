//! The spread of a time over many trials, in bounded memory.

use serde::Serialize;
use std::collections::BTreeMap;

const BUCKETS_PER_DECADE: f64 = 10.0;

/// The trials whose time was above the bucket before, and at most `up_to_us`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Bucket {
    /// Its upper edge, in microseconds.
    pub up_to_us: f64,
    /// How many.
    pub trials: u64,
}

/// Times in microseconds. The quantiles are rounded up, by at most 26%; the maximum is exact.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Times {
    /// How many trials had such a time.
    pub trials: u64,
    /// Half took at most this.
    pub median_us: f64,
    /// 99% took at most this.
    pub p99_us: f64,
    /// The longest.
    pub max_us: f64,
    /// The trial that took it.
    pub max_trial: u64,
    /// Ten buckets to a factor of ten, without the empty ones.
    pub histogram: Vec<Bucket>,
}

#[derive(Debug, Default)]
pub(super) struct TimeTally {
    buckets: BTreeMap<u8, u64>,
    longest: (f64, u64),
}

impl TimeTally {
    pub fn add(&mut self, us: f64, trial: u64) {
        let bucket = (us.max(1.0).log10() * BUCKETS_PER_DECADE).ceil() as u8;
        *self.buckets.entry(bucket).or_default() += 1;
        if us >= self.longest.0 {
            self.longest = (us, trial);
        }
    }

    pub fn times(&self) -> Times {
        let bucket = |(&at, &trials)| Bucket {
            up_to_us: 10f64.powf(f64::from(at) / BUCKETS_PER_DECADE),
            trials,
        };
        let histogram: Vec<_> = self.buckets.iter().map(bucket).collect();
        let (trials, (max_us, max_trial)) = (self.buckets.values().sum(), self.longest);
        let quantile = |share: f64| {
            let mut seen = 0;
            let reached = histogram.iter().find(|bucket| {
                seen += bucket.trials;
                seen as f64 >= share * trials as f64
            });
            reached.map_or(0.0, |bucket| bucket.up_to_us.min(max_us))
        };
        let (median_us, p99_us) = (quantile(0.5), quantile(0.99));
        Times { trials, median_us, p99_us, max_us, max_trial, histogram }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_round_up_and_the_maximum_is_exact() {
        let mut tally = TimeTally::default();
        (1..=1000).for_each(|trial| tally.add(trial as f64 * 3.0, trial));
        let Times { trials, median_us, p99_us, max_us, max_trial, .. } = tally.times();
        assert_eq!((trials, max_us, max_trial), (1000, 3000.0, 1000));
        assert!((1500.0..1890.0).contains(&median_us) && (2970.0..=3000.0).contains(&p99_us));
    }
}
