//! Decides, from a launch's sizes and arguments alone, that its accesses stay within bounds.

use super::interval::{Interval, Operation};
use serde::{Deserialize, Serialize};
use tercet_core::Element;

/// A proof whose loops have not settled by then fails.
const MOST_PASSES: usize = 32;

/// A counter that grows is first tried up to this, where a small multiple of it does not yet wrap.
const MODERATE: i128 = 1 << 20;

/// A number that a launch fixes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Input {
    /// The argument at this position, as its parameter's type reads it.
    Argument(usize, Element),
    /// The size in bytes of what the parameter at this position points to.
    Size(usize),
    /// `get_global_size` of this dimension.
    GlobalSize(usize),
    /// `get_local_size` of this dimension.
    LocalSize(usize),
}

/// The place of a [`Term`] in its list.
pub(crate) type TermId = usize;

/// An interval that depends on the launch. A term refers only to earlier ones, except for `next`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Term {
    Constant(Interval),
    Input(Input),
    Binary(Operation, TermId, TermId),
    /// After a conversion to this type.
    Wrapped(Element, TermId),
    /// A value within `whole`, which lies within `wrapped` after a conversion to `number`.
    Unwrapped {
        number: Element,
        whole: TermId,
        wrapped: TermId,
    },
    /// A variable at the top of a loop: `first` on entry, and `next` after each turn.
    Loop {
        number: Element,
        first: TermId,
        next: TermId,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Condition {
    /// The value lies from 0 to `last`.
    Within {
        value: TermId,
        last: TermId,
    },
    NonZero(TermId),
}

/// The conditions under which a kernel's proved variant may run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Proof {
    pub(crate) terms: Vec<Term>,
    pub(crate) conditions: Vec<Condition>,
}

/// The intervals of a list of terms.
#[derive(Default)]
pub(crate) struct Solution(Vec<Option<Interval>>);

impl Term {
    pub fn operands_mut(&mut self) -> Vec<&mut TermId> {
        match self {
            Self::Constant(_) | Self::Input(_) => Vec::new(),
            Self::Wrapped(_, a) => vec![a],
            Self::Binary(_, a, b)
            | Self::Unwrapped { whole: a, wrapped: b, .. }
            | Self::Loop { first: a, next: b, .. } => vec![a, b],
        }
    }
}

impl Condition {
    pub fn operands_mut(&mut self) -> Vec<&mut TermId> {
        match self {
            Self::Within { value, last } => vec![value, last],
            Self::NonZero(value) => vec![value],
        }
    }
}

impl Solution {
    /// Computes every term, and widens each loop's variables until one more turn adds nothing.
    /// Says whether that ended.
    pub fn solve(&mut self, terms: &[Term], input: impl Fn(Input) -> Interval) -> bool {
        self.0.clear();
        self.0.resize(terms.len(), None);
        (0..MOST_PASSES).any(|_| {
            for (at, term) in terms.iter().enumerate() {
                self.set(at, self.compute(at, *term, &input));
            }
            !terms.iter().enumerate().fold(false, |grew, (at, term)| self.widen(at, *term) | grew)
        })
    }

    /// `None` if the code that the condition guards cannot be reached.
    pub fn holds(&self, condition: Condition) -> Option<bool> {
        Some(match condition {
            Condition::Within { value, last } => {
                let value = self.get(value)?;
                value.low >= 0 && value.high <= self.get(last)?.low
            }
            Condition::NonZero(value) => !self.get(value)?.contains(Interval::point(0)),
        })
    }

    fn get(&self, term: TermId) -> Option<Interval> {
        self.0.get(term).copied().unwrap_or(Some(Interval::ALL))
    }

    fn set(&mut self, term: TermId, to: Option<Interval>) {
        self.0.get_mut(term).into_iter().for_each(|interval| *interval = to);
    }

    fn compute(
        &self,
        at: TermId,
        term: Term,
        input: impl Fn(Input) -> Interval,
    ) -> Option<Interval> {
        match term {
            Term::Constant(interval) => Some(interval),
            Term::Input(which) => Some(input(which)),
            Term::Binary(operation, a, b) => operation.apply(self.get(a), self.get(b)),
            Term::Wrapped(number, value) => Some(self.get(value)?.wrapped(number)),
            Term::Unwrapped { number, whole, wrapped } => match self.get(whole)? {
                whole if Interval::of(number).contains(whole) => self.get(wrapped),
                whole => Some(whole),
            },
            Term::Loop { first, .. } => Operation::Union.apply(self.get(at), self.get(first)),
        }
    }

    /// Makes a loop's variable hold its next value, and says whether it had to grow.
    fn widen(&mut self, at: TermId, term: Term) -> bool {
        let Term::Loop { number, next, .. } = term else { return false };
        let Some(next) = self.get(next) else { return false };
        let (now, all) = (self.get(at), Interval::of(number).union(next));
        let widened = now.map_or(next, |now| Interval {
            low: if next.low >= now.low {
                now.low
            } else if next.low >= 0 {
                0
            } else {
                all.low
            },
            high: [now.high, MODERATE.min(all.high)]
                .into_iter()
                .find(|high| *high >= next.high.max(now.high))
                .unwrap_or(all.high),
        });
        self.set(at, Some(widened));
        now != Some(widened)
    }
}

/// Tries a proof on launch after launch. It allocates nothing after the first.
pub struct Prover {
    proof: Proof,
    /// Each with its value in the last launch.
    inputs: Vec<(Input, i128)>,
    last_answer: Option<bool>,
    solution: Solution,
}

impl Prover {
    /// A prover that has tried no launch yet.
    pub fn new(proof: Proof) -> Self {
        let input =
            |term: &Term| if let Term::Input(input) = *term { Some((input, 0)) } else { None };
        let inputs = proof.terms.iter().filter_map(input).collect();
        Self { proof, inputs, last_answer: None, solution: Solution::default() }
    }

    /// Whether the proof holds for the launch that gives each input this `value`.
    pub fn holds(&mut self, value: impl Fn(Input) -> Option<i128>) -> bool {
        for (input, last) in &mut self.inputs {
            let Some(value) = value(*input) else { return false };
            if std::mem::replace(last, value) != value {
                self.last_answer = None;
            }
        }
        let (Proof { terms, conditions }, solution) = (&self.proof, &mut self.solution);
        *self.last_answer.get_or_insert_with(|| {
            solution.solve(terms, |input| value(input).map_or(Interval::ALL, Interval::point))
                && conditions.iter().all(|condition| solution.holds(*condition) != Some(false))
        })
    }
}
