//! Timing several contenders in interleaved rounds.

use crate::error::Result;
use std::time::{Duration, Instant};

/// Long enough for the last contender's threads to stop spinning.
const BETWEEN_ROUNDS: Duration = Duration::from_millis(10);
const WARM_UP: Duration = Duration::from_millis(30);

/// Operations run back to back. All times are in seconds.
pub struct Round {
    /// Each operation, until it returned.
    pub times: Vec<f64>,
    /// The wait afterwards for background work that the operations left.
    pub tail: f64,
}

/// Something that is timed: a workload on Tercet or in a peer.
pub trait Contender {
    /// Runs at least one operation, and more until `length` has passed.
    fn round(&mut self, length: Duration) -> Result<Round>;

    /// Checks the result of all operations so far.
    fn finish(&mut self) -> Result<()>;
}

#[derive(Clone, Copy, Debug, serde::Deserialize, serde::Serialize)]
pub struct Figure {
    pub median: f64,
    pub p99: Option<f64>,
}

pub fn timed<T>(action: impl FnOnce() -> Result<T>) -> Result<f64> {
    let start = Instant::now();
    action().map(|_| start.elapsed().as_secs_f64())
}

pub fn quantile(values: &mut [f64], share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    let rank = (values.len() as f64 * share).ceil() as usize;
    values.get(rank.saturating_sub(1)).copied().unwrap_or(f64::NAN)
}

impl Round {
    /// Calls `operate`, which gives the seconds that count.
    pub fn of(length: Duration, mut operate: impl FnMut() -> Result<f64>) -> Result<Self> {
        let (start, mut times) = (Instant::now(), Vec::new());
        while times.is_empty() || start.elapsed() < length {
            times.push(operate()?);
        }
        Ok(Self { times, tail: 0.0 })
    }

    pub fn mean(&self) -> f64 {
        (self.times.iter().sum::<f64>() + self.tail) / self.times.len() as f64
    }
}

impl Figure {
    pub fn of(mut values: Vec<f64>) -> Self {
        Self { median: quantile(&mut values, 0.5), p99: Some(quantile(&mut values, 0.99)) }
    }

    /// The median of the rounds' means, and the 99th percentile of single operations.
    pub fn of_rounds(rounds: Vec<Round>) -> Self {
        let median = Self::of(rounds.iter().map(Round::mean).collect()).median;
        Self { median, ..Self::of(rounds.into_iter().flat_map(|round| round.times).collect()) }
    }
}

impl From<f64> for Figure {
    fn from(median: f64) -> Self {
        Self { median, p99: None }
    }
}

/// Gives each contender in turn a round of its length, `rounds` times, and checks their results.
pub fn interleave(
    contenders: &mut [(Box<dyn Contender>, Duration)],
    rounds: usize,
) -> Result<Vec<Figure>> {
    let mut records: Vec<Vec<Round>> = contenders.iter().map(|_| Vec::new()).collect();
    for (contender, _) in &mut *contenders {
        contender.round(WARM_UP)?;
    }
    for _ in 0..rounds {
        for ((contender, length), record) in contenders.iter_mut().zip(&mut records) {
            std::thread::sleep(BETWEEN_ROUNDS);
            record.push(contender.round(*length)?);
        }
    }
    contenders.iter_mut().try_for_each(|(contender, _)| contender.finish())?;
    Ok(records.into_iter().map(Figure::of_rounds).collect())
}
