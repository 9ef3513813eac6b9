//! The geometry of the report's plots. Lengths are percentages of the plot.

use super::text::time;
use tercet::campaign::{Bucket, Counts, Outcome, Times};

/// A bucket with one trial is this high, so that the rare slow ones show.
const MIN_HEIGHT: f64 = 4.0;

/// One outcome's part of a stacked bar.
pub struct Segment {
    pub outcome: Outcome,
    pub count: u64,
    pub x: f64,
    pub width: f64,
}

pub fn stacked(counts: &Counts) -> Vec<Segment> {
    let mut end = 0.0;
    let seen = Outcome::ALL.iter().filter(|&&outcome| counts.of(outcome) > 0);
    let segment = |&outcome| {
        let count = counts.of(outcome);
        let width = 100.0 * count as f64 / counts.trials as f64;
        end += width;
        Segment { outcome, count, x: end - width, width }
    };
    seen.map(segment).collect()
}

/// One bucket of a histogram.
pub struct Column {
    pub x: f64,
    pub height: f64,
    pub label: String,
}

/// A histogram of times. Both axes are logarithmic.
pub struct Histogram {
    pub columns: Vec<Column>,
    pub width: f64,
    /// Where each power of ten of the time stands, and its label.
    pub times: Vec<(f64, String)>,
    /// How high each power of ten of the count stands, and that count.
    pub counts: Vec<(f64, u64)>,
}

impl Histogram {
    pub fn of(times: &Times) -> Self {
        let buckets = &times.histogram;
        let edge = |bucket: Option<&Bucket>| bucket.map_or(1.0, |bucket| bucket.up_to_us.log10());
        let (first, last) = ((edge(buckets.first()) - 0.1).floor(), edge(buckets.last()).ceil());
        let across = |exponent: f64| 100.0 * (exponent - first) / (last - first);
        let most = buckets.iter().map(|bucket| bucket.trials).max().unwrap_or(1);
        let decades = (most as f64).log10().ceil().max(1.0);
        let up = |count: u64| MIN_HEIGHT + (100.0 - MIN_HEIGHT) * (count as f64).log10() / decades;
        let column = |bucket: &Bucket| Column {
            x: across(bucket.up_to_us.log10() - 0.1),
            height: up(bucket.trials),
            label: format!("{} up to {}", bucket.trials, time(bucket.up_to_us)),
        };
        let tick = |exponent: i32| {
            let label = time(10f64.powi(exponent)).replace(".00 ", " ").replace(".0 ", " ");
            (across(exponent.into()), label)
        };
        Self {
            columns: buckets.iter().map(column).collect(),
            width: 9.0 / (last - first),
            times: (first.max(0.0) as i32..=last as i32).map(tick).collect(),
            counts: (0..=decades as u32).map(|e| (up(10u64.pow(e)), 10u64.pow(e))).collect(),
        }
    }
}
