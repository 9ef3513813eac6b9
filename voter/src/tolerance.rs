//! When two answers that differ count as the same.
//!
//! A vote with a tolerance never averages. One lane's whole answer is put forward, each other lane
//! compares it with its own, and those that find it close cast their ballots for it. The exact
//! voter and its checker then count those ballots.

use core::fmt;
use serde::{Deserialize, Serialize};

/// How far floats may differ. Integers never may.
///
/// A NaN is close to any NaN and to nothing else, an infinity only to itself, and the two zeros to
/// each other.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tolerance {
    /// `|a − b| ≤ abs + rel · max(|a|, |b|)`.
    Within {
        /// The part that grows with the numbers, from 0 to below 1.
        rel: f64,
        /// The part that holds near zero.
        abs: f64,
    },
    /// At most this many representable numbers apart.
    Ulp(u32),
}

// A tolerance with a NaN in it is refused before use.
impl Eq for Tolerance {}

impl core::hash::Hash for Tolerance {
    fn hash<H: core::hash::Hasher>(&self, hasher: &mut H) {
        match *self {
            // Adding zero makes the two zeros, which are equal, one.
            Self::Within { rel, abs } => [rel, abs].map(|it| (it + 0.0).to_bits()).hash(hasher),
            Self::Ulp(count) => count.hash(hasher),
        }
    }
}

impl Tolerance {
    /// Whether the tolerance makes sense: a `rel` of 1 would accept any two numbers of one sign.
    pub fn is_valid(&self) -> bool {
        match *self {
            Self::Within { rel, abs } => {
                (0.0..1.0).contains(&rel) && (0.0..=f64::MAX).contains(&abs)
            }
            Self::Ulp(_) => true,
        }
    }
}

/// As a job file writes it.
impl fmt::Display for Tolerance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Within { rel, abs: 0.0 } => write!(f, "{{ rel = {rel:.0e} }}"),
            Self::Within { rel: 0.0, abs } => write!(f, "{{ abs = {abs:.0e} }}"),
            Self::Within { rel, abs } => write!(f, "{{ rel = {rel:.0e}, abs = {abs:.0e} }}"),
            Self::Ulp(count) => write!(f, "{{ ulp = {count} }}"),
        }
    }
}
