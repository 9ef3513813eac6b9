//! Exact (Clopper-Pearson) confidence bounds on a proportion.

use serde::Serialize;

/// So many trials out of so many, and what that says of the chance behind them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Share {
    /// The trials that count.
    pub count: u64,
    /// Out of how many.
    pub of: u64,
    /// The chance is at least this, at the confidence given.
    pub lower: f64,
    /// The chance is at most this, at the same confidence. Each bound is one-sided.
    pub upper: f64,
}

impl Share {
    /// `confidence` is at least a half, and below 1.
    pub fn new(count: u64, of: u64, confidence: f64) -> Self {
        let count = count.min(of);
        let most = |count| upper_bound(count, of, 1.0 - confidence);
        Self { count, of, lower: 1.0 - most(of - count), upper: most(count) }
    }

    /// The plain ratio, if there was a trial.
    pub fn estimate(&self) -> Option<f64> {
        (self.of > 0).then(|| self.count as f64 / self.of as f64)
    }
}

/// The chance at which `k` or fewer out of `n` would be seen with probability `risk`.
fn upper_bound(k: u64, n: u64, risk: f64) -> f64 {
    if k >= n {
        return 1.0;
    }
    let ways: f64 = (1..=k.min(n - k)).map(|i| ((n - i + 1) as f64 / i as f64).ln()).sum();
    let tail = |p: f64| {
        // Above k / n the terms only shrink from the k-th downwards, so the sum can stop early.
        let mut term = (ways + k as f64 * p.ln() + (n - k) as f64 * (-p).ln_1p()).exp();
        let mut sum = term;
        for i in (1..=k).rev() {
            term *= i as f64 / (n - i + 1) as f64 * (1.0 - p) / p;
            sum += term;
            if term <= sum * f64::EPSILON {
                break;
            }
        }
        sum
    };
    let (mut low, mut high) = (k as f64 / n as f64, 1.0);
    for _ in 0..100 {
        let middle = low.midpoint(high);
        if tail(middle) > risk { low = middle } else { high = middle }
    }
    high
}

#[cfg(test)]
mod tests {
    use super::*;

    /// From `scipy.stats.beta.ppf(1 - c, k, n - k + 1)` and `beta.ppf(c, k + 1, n - k)`.
    #[test]
    fn the_bounds_are_scipys() {
        for (count, of, confidence, lower, upper) in [
            (0, 0, 0.95, 0.0, 1.0),
            (0, 10, 0.95, 0.0, 0.258865550893),
            (299, 299, 0.95, 0.990030853207, 1.0),
            (3, 20, 0.975, 0.032070937185, 0.378926826545),
            (999_990, 1_000_000, 0.99, 0.999979855422, 0.999995869791),
            (500_000, 1_000_000, 0.95, 0.499177073949, 0.500822926051),
        ] {
            let share = Share::new(count, of, confidence);
            assert!((share.lower - lower).abs() < 1e-10, "{share:?}");
            assert!((share.upper - upper).abs() < 1e-10, "{share:?}");
        }
    }
}
