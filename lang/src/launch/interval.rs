//! Arithmetic on intervals of whole numbers.
//!
//! # Guarantee
//!
//! The result of an [`Operation`] holds its result for every pair of numbers from the operands.

use serde::{Deserialize, Serialize};
use tercet_core::Element;

/// The numbers from `low` to `high`, of which there is at least one. Where none is possible, as in
/// code that cannot be reached, there is no interval.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Interval {
    pub low: i128,
    pub high: i128,
}

/// Arithmetic here never wraps. The limits of an `i128` stand for all numbers beyond them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Operation {
    Add,
    Subtract,
    Multiply,
    /// A divisor of 0 counts as 1, as it does in an OpenCL kernel that goes on after its fault.
    Divide,
    Remainder,
    BitAnd,
    /// Also serves for exclusive or.
    BitOr,
    ShiftLeft,
    ShiftRight,
    Min,
    Max,
    /// The first operand, where it is known to be at most the second.
    AtMost,
    AtLeast,
    Equal,
    Unequal,
    /// Either operand.
    Union,
}

impl Interval {
    pub const ALL: Self = Self { low: i128::MIN, high: i128::MAX };

    pub fn new(low: i128, high: i128) -> Option<Self> {
        (low <= high).then_some(Self { low, high })
    }

    pub fn point(value: i128) -> Self {
        Self { low: value, high: value }
    }

    /// Every value of an integer type.
    pub fn of(number: Element) -> Self {
        number.integer_range().map_or(Self::ALL, |(low, high)| Self { low, high })
    }

    pub fn contains(self, other: Self) -> bool {
        self.low <= other.low && other.high <= self.high
    }

    /// After a conversion to `number`.
    pub fn wrapped(self, number: Element) -> Self {
        if Self::of(number).contains(self) { self } else { Self::of(number) }
    }

    pub fn union(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.max(other.high) }
    }

    /// For an operation that is monotonic in each operand.
    fn corners(self, other: Self, operation: impl Fn(i128, i128) -> i128) -> Self {
        let side =
            |a| Self::point(operation(a, other.low)).union(Self::point(operation(a, other.high)));
        side(self.low).union(side(self.high))
    }

    fn largest_size(self) -> i128 {
        self.low.saturating_abs().max(self.high.saturating_abs())
    }
}

impl Operation {
    pub fn apply(self, a: Option<Interval>, b: Option<Interval>) -> Option<Interval> {
        let Some((a, b)) = a.zip(b) else { return a.or(b).filter(|_| self == Self::Union) };
        let shift = |count: i128| count.clamp(0, 63);
        Some(match self {
            Self::Add => a.corners(b, i128::saturating_add),
            Self::Subtract => a.corners(b, i128::saturating_sub),
            Self::Multiply => a.corners(b, i128::saturating_mul),
            Self::Divide if b.low >= 0 => a.corners(b, |a, b| a / b.max(1)),
            Self::Divide => Interval::new(-a.largest_size(), a.largest_size())?,
            Self::Remainder => {
                let most = b.largest_size().max(1) - 1;
                Interval::new(a.low.clamp(-most, 0), a.high.clamp(0, most))?
            }
            Self::BitAnd => match [a, b].iter().filter(|it| it.low >= 0).map(|it| it.high).min() {
                Some(high) => Interval::new(0, high)?,
                None => Interval::ALL,
            },
            Self::BitOr if a.low >= 0 && b.low >= 0 => {
                let ones = i128::MAX >> ((a.high | b.high).leading_zeros() - 1);
                Interval::new(0, ones.min(a.high.saturating_add(b.high)))?
            }
            Self::BitOr => Interval::ALL,
            Self::ShiftLeft => a.corners(b, |a, b| a.saturating_mul(1 << shift(b))),
            Self::ShiftRight => a.corners(b, |a, b| a >> shift(b)),
            Self::Min => a.corners(b, i128::min),
            Self::Max => a.corners(b, i128::max),
            Self::AtMost => Interval::new(a.low, a.high.min(b.high))?,
            Self::AtLeast => Interval::new(a.low.max(b.low), a.high)?,
            Self::Equal => Interval::new(a.low.max(b.low), a.high.min(b.high))?,
            Self::Unequal => {
                let is_ruled_out = |end| i128::from(b == Interval::point(end));
                Interval::new(
                    a.low.saturating_add(is_ruled_out(a.low)),
                    a.high.saturating_sub(is_ruled_out(a.high)),
                )?
            }
            Self::Union => a.union(b),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Operation::*;
    use super::*;

    /// What an operation gives for two numbers.
    fn results(operation: Operation, a: i128, b: i128) -> Vec<i128> {
        let (divisor, only_if) =
            (if b == 0 { 1 } else { b }, |holds: bool| Vec::from_iter(holds.then_some(a)));
        match operation {
            Add => vec![a + b],
            Subtract => vec![a - b],
            Multiply => vec![a * b],
            Divide => vec![a / divisor],
            Remainder => vec![a % divisor],
            BitAnd => vec![a & b],
            BitOr => vec![a | b, a ^ b],
            ShiftLeft => vec![a << b.max(0)],
            ShiftRight => vec![a >> b.max(0)],
            Min => vec![a.min(b)],
            Max => vec![a.max(b)],
            AtMost => only_if(a <= b),
            AtLeast => only_if(a >= b),
            Equal => only_if(a == b),
            Unequal => only_if(a != b),
            Union => vec![a, b],
        }
    }

    const OPERATIONS: [Operation; 16] = [
        Add, Subtract, Multiply, Divide, Remainder, BitAnd, BitOr, ShiftLeft, ShiftRight, Min, Max,
        AtMost, AtLeast, Equal, Unequal, Union,
    ];

    fn pairs(ends: &[i128]) -> Vec<(Interval, Interval)> {
        let all =
            ends.iter().flat_map(|low| ends.iter().filter_map(|high| Interval::new(*low, *high)));
        all.clone().flat_map(|a| all.clone().map(move |b| (a, b))).collect()
    }

    #[test]
    fn every_result_lies_in_the_interval() {
        for (a, b) in pairs(&[-5, -2, -1, 0, 1, 2, 3, 6]) {
            for operation in OPERATIONS {
                let bound = operation.apply(Some(a), Some(b));
                let of = |x| (b.low..=b.high).flat_map(move |y| results(operation, x, y));
                for result in (a.low..=a.high).flat_map(of) {
                    let is_held = bound.is_some_and(|it| it.contains(Interval::point(result)));
                    assert!(is_held, "{operation:?} of {a:?} and {b:?} can be {result}");
                }
            }
        }
    }

    #[test]
    fn the_largest_numbers_do_not_overflow() {
        for (a, b) in pairs(&[i128::MIN, -1, 0, 1, i128::MAX]) {
            for bound in OPERATIONS.iter().filter_map(|it| it.apply(Some(a), Some(b))) {
                assert!(bound.low <= bound.high);
            }
        }
    }
}
