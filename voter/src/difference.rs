//! Compares two answers number by number.

use crate::float::{Float, bits_of};
use crate::tolerance::Tolerance;
use serde::{Deserialize, Serialize};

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

// The floats come from finite numbers alone, so none is a NaN.
impl Eq for Difference {}

impl Difference {
    /// Whether the answers count as the same.
    pub fn is_close(&self) -> bool {
        self.beyond == 0 && self.unbridgeable == 0
    }

    /// Takes in two slices of numbers of one type: floats, or with `None` anything exact.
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

    /// Takes in two slices that may differ only in the NaNs that unlike devices make.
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
    fn nans_infinities_and_zeros_are_close_only_to_their_own_kind() {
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
    fn the_extremes_of_f64_are_not_close() {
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
