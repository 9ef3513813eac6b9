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

impl Tolerance {
    /// Whether it makes sense: a `rel` of 1 would accept any two numbers of one sign.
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

/// A binary float format, little-endian.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the formats explain themselves")]
pub enum Float {
    F16,
    F32,
    F64,
}

impl Float {
    /// Its size in bytes.
    pub fn size(self) -> usize {
        2 << self as usize
    }

    /// A number's value, and its place in the order of all the format's numbers.
    fn read(self, bytes: &[u8]) -> (f64, i64) {
        let (bits, sign_bit) = (bits_of(bytes), 1 << (8 * self.size() - 1));
        let (magnitude, sign) = (bits & (sign_bit - 1), if bits & sign_bit == 0 { 1 } else { -1 });
        let value = match self {
            Self::F64 => f64::from_bits(magnitude),
            Self::F32 => f32::from_bits(magnitude as u32).into(),
            Self::F16 if magnitude > 0x7c00 => f64::NAN,
            Self::F16 if magnitude == 0x7c00 => f64::INFINITY,
            // Moved into an f32's fields, it is too small by the difference of the two biases.
            Self::F16 => {
                f64::from(f32::from_bits((magnitude as u32) << 13)) * (1u128 << 112) as f64
            }
        };
        (value * sign as f64, magnitude as i64 * sign)
    }

    /// Whether hardware makes this NaN from nothing: Arm's, x86's or NVIDIA's.
    fn is_default_nan(self, bits: u64) -> bool {
        let (quiet, sign) = self.quiet_nan_and_sign();
        [quiet, quiet | sign, sign - 1].contains(&bits)
    }

    /// Whether `dropped` is what NVIDIA's arithmetic makes of a NaN that others hand on as `kept`.
    /// One bit's difference is likelier a fault.
    fn drops_payload(self, kept: u64, dropped: u64) -> bool {
        let (quiet, sign) = self.quiet_nan_and_sign();
        dropped == sign - 1 && kept & quiet == quiet && (kept ^ dropped).count_ones() > 1
    }

    fn quiet_nan_and_sign(self) -> (u64, u64) {
        match self {
            Self::F16 => (0x7e00, 1 << 15),
            Self::F32 => (0x7fc0_0000, 1 << 31),
            Self::F64 => (0x7ff8 << 48, 1 << 63),
        }
    }
}

fn bits_of(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
}

/// How two answers differ.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Difference {
    /// How many finite floats are further apart than the tolerance.
    pub beyond: u64,
    /// How many places no tolerance can bridge: bytes of integers, NaNs and infinities.
    pub unbridgeable: u64,
    /// The largest `|a − b|`.
    pub abs: f64,
    /// The largest `|a − b| / max(|a|, |b|)`.
    pub rel: f64,
    /// The largest finite `|a|` or `|b|`, where they differ or not.
    pub magnitude: f64,
}

// Its floats come from finite numbers alone.
impl Eq for Difference {}

impl Difference {
    /// Whether the answers count as the same.
    pub fn is_close(&self) -> bool {
        self.beyond == 0 && self.unbridgeable == 0
    }

    /// Takes in two runs of numbers of one type: floats, or with `None` anything exact.
    pub fn compare(&mut self, tolerance: Tolerance, float: Option<Float>, a: &[u8], b: &[u8]) {
        self.unbridgeable += a.len().abs_diff(b.len()) as u64;
        let Some(float) = float else {
            self.unbridgeable += a.iter().zip(b).filter(|(a, b)| a != b).count() as u64;
            return;
        };
        for (a, b) in a.chunks(float.size()).zip(b.chunks(float.size())) {
            let ((a, a_place), (b, b_place)) = (float.read(a), float.read(b));
            if !a.is_finite() || !b.is_finite() {
                self.unbridgeable += u64::from(a != b && !(a.is_nan() && b.is_nan()));
                continue;
            }
            let (gap, size) = ((a - b).abs().min(f64::MAX), a.abs().max(b.abs()));
            self.magnitude = self.magnitude.max(size);
            if gap > 0.0 {
                (self.abs, self.rel) = (self.abs.max(gap), self.rel.max(gap / size));
                self.beyond += u64::from(match tolerance {
                    Tolerance::Within { rel, abs } => gap > abs + rel * size,
                    Tolerance::Ulp(count) => a_place.abs_diff(b_place) > count.into(),
                });
            }
        }
    }

    /// Takes in two runs that may differ only in the NaNs that unlike devices make.
    ///
    /// A place where `b` has a payload that `a`'s device dropped counts as `beyond`. So `b` is
    /// close only if no fault can hide in its NaNs, and may win a vote that rests on this.
    pub fn compare_but_for_nans(&mut self, float: Option<Float>, a: &[u8], b: &[u8]) {
        let Some(float) = float else { return self.compare(Tolerance::Ulp(0), None, a, b) };
        self.unbridgeable += a.len().abs_diff(b.len()) as u64;
        // Most of a buffer is equal, and whole blocks compare many times quicker than numbers.
        let blocks = a.chunks(1024).zip(b.chunks(1024)).filter(|(a, b)| a != b);
        for (a, b) in blocks.flat_map(|(a, b)| a.chunks(float.size()).zip(b.chunks(float.size()))) {
            let (a, b) = (bits_of(a), bits_of(b));
            let both_default = float.is_default_nan(a) && float.is_default_nan(b);
            if a != b && !both_default && !float.drops_payload(a, b) {
                match float.drops_payload(b, a) {
                    true => self.beyond += 1,
                    false => self.unbridgeable += 1,
                }
            }
        }
    }

    /// Takes in another comparison.
    pub fn merge(&mut self, other: &Self) {
        self.beyond = self.beyond.saturating_add(other.beyond);
        self.unbridgeable = self.unbridgeable.saturating_add(other.unbridgeable);
        self.abs = self.abs.max(other.abs);
        self.rel = self.rel.max(other.rel);
        self.magnitude = self.magnitude.max(other.magnitude);
    }

    /// A tolerance that covers these differences four times over. `None` if they are more than
    /// rounding explains: a hundredth of the largest number, or anything unbridgeable.
    pub fn suggested_tolerance(&self) -> Option<Tolerance> {
        if self.unbridgeable > 0 || self.abs > self.magnitude / 100.0 {
            return None;
        }
        Some(match self.rel {
            ..=1e-4 => Tolerance::Within { rel: power_of_ten_above(4.0 * self.rel), abs: 0.0 },
            // Results near zero, where cancellation leaves no digit in common.
            _ => Tolerance::Within { rel: 0.0, abs: power_of_ten_above(4.0 * self.abs) },
        })
    }
}

fn power_of_ten_above(least: f64) -> f64 {
    let mut power = 1e-30;
    while power < least && power < 1e300 {
        power *= 10.0;
    }
    power
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOOSE: Tolerance = Tolerance::Within { rel: 1e-3, abs: 1e-6 };

    fn difference(tolerance: Tolerance, a: f32, b: f32) -> Difference {
        let mut difference = Difference::default();
        difference.compare(tolerance, Some(Float::F32), &a.to_le_bytes(), &b.to_le_bytes());
        difference
    }

    #[test]
    fn special_values() {
        let (nan, inf) = (f32::NAN, f32::INFINITY);
        for tolerance in [LOOSE, Tolerance::Ulp(0), Tolerance::Ulp(u32::MAX)] {
            let close = |a, b| difference(tolerance, a, b).is_close();
            assert!(close(nan, -nan) && close(inf, inf) && close(0.0, -0.0));
            assert!(
                !close(nan, 1.0) && !close(1.0, nan) && !close(inf, -inf) && !close(inf, f32::MAX)
            );
        }
    }

    #[test]
    fn bounds_hold_on_both_sides() {
        let close = |tolerance, a, b| difference(tolerance, a, b).is_close();
        assert!(close(LOOSE, 1000.0, 1001.0) && !close(LOOSE, 1000.0, 1001.01));
        assert!(close(LOOSE, 0.0, 9e-7) && !close(LOOSE, -6e-7, 6e-7));
        let least = f32::from_bits(1);
        assert!(
            close(Tolerance::Ulp(2), least, -least) && !close(Tolerance::Ulp(1), least, -least)
        );
        assert!(
            close(Tolerance::Ulp(1), 1.0, 1f32.next_down())
                && !close(Tolerance::Ulp(0), 1.0, 1f32.next_up())
        );
    }

    #[test]
    fn every_width_is_read() {
        let half = |bits: u16| Float::F16.read(&bits.to_le_bytes()).0;
        assert_eq!(
            [half(0x3c00), half(0xc000), half(0x7bff), half(1)],
            [1.0, -2.0, 65504.0, 1.0 / 16777216.0]
        );
        assert!(half(0x7e00).is_nan() && half(0xfc00) == f64::NEG_INFINITY);
        let mut widest = Difference::default();
        widest.compare(LOOSE, Some(Float::F64), &f64::MAX.to_le_bytes(), &f64::MIN.to_le_bytes());
        assert!(!widest.is_close());
    }

    #[test]
    fn only_the_nans_that_devices_make_are_let_pass() {
        let found = |a: u32, b: u32| {
            let mut it = Difference::default();
            it.compare_but_for_nans(Some(Float::F32), &a.to_le_bytes(), &b.to_le_bytes());
            (it.beyond, it.unbridgeable)
        };
        let made = [0x7fc0_0000, 0xffc0_0000, 0x7fff_ffff];
        for (a, b) in made.into_iter().flat_map(|a| made.map(|b| (a, b))) {
            assert_eq!(found(a, b), (0, 0));
        }
        let (marker, nvidias) = (0x7fc0_0123, 0x7fff_ffff);
        assert_eq!([found(marker, nvidias), found(nvidias, marker)], [(0, 0), (1, 0)]);
        for (a, b) in [(marker, 0x7fc0_0000), (0x7f80_0123, nvidias), (0, 1 << 31), (1, nvidias)] {
            assert_eq!([found(a, b), found(b, a)], [(0, 1); 2], "{a:x} {b:x}");
        }
        for nan in [marker, nvidias, 0xffff_0000, u32::MAX] {
            assert!((0..32).all(|bit| found(nan ^ 1 << bit, nan) == (0, 1)), "{nan:x}");
        }
        for (float, a, b) in
            [(Float::F16, 0xfe00, 0x7fff), (Float::F64, 0xfff8 << 48, 0x7ff8 << 48)]
        {
            let ([a, b], mut it) = ([a, b].map(u64::to_le_bytes), Difference::default());
            it.compare_but_for_nans(Some(float), &a[..float.size()], &b[..float.size()]);
            assert!(it.is_close());
        }
    }

    #[test]
    fn integers_stay_exact() {
        let mut difference = Difference::default();
        difference.compare(Tolerance::Ulp(99), None, &[1, 2], &[1, 3]);
        assert_eq!((difference.is_close(), difference.suggested_tolerance()), (false, None));
    }

    #[test]
    fn the_suggestion_covers_rounding_and_not_races() {
        let suggested = difference(LOOSE, 1.0, 1f32.next_up()).suggested_tolerance().unwrap();
        assert!(difference(suggested, 1.0, 1.0 + 4.0 * f32::EPSILON).is_close());
        assert!(!difference(suggested, 1.0, 1.00001).is_close());
        assert_eq!(difference(LOOSE, 1.0, 1.5).suggested_tolerance(), None);
    }
}
