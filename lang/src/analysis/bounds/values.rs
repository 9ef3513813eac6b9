//! Symbols for a kernel's integers, and what its branches tell about them.
//!
//! Two expressions that compute the same from the same symbols get one symbol. A symbol's bound is
//! worked out where it is needed, so a test also narrows what was computed before the test.

use crate::launch::interval::{Interval, Operation};
use crate::launch::proof::{Term, TermId};
use crate::tree::{Arena, BinaryOp, Id};
use std::collections::HashMap;
use tercet_core::Element;

/// How far a symbol's definition is followed, forwards for its bound and backwards from a test.
const DEEPEST_BOUND: usize = 24;
const DEEPEST_TEST: usize = 4;

pub(super) type Symbol = Id<Definition>;

/// What the tests so far have shown: a bound for each of some symbols.
pub(super) type Facts = HashMap<Symbol, TermId>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Definition {
    /// Some number within a term. Two with one `identity` are the same number.
    Within {
        term: TermId,
        identity: usize,
    },
    /// The exact result, which no type limits.
    Binary(Operation, Symbol, Symbol),
    /// `a ^ b`, whose bound is that of `a | b`.
    ExclusiveOr(Symbol, Symbol),
    Wrapped(Element, Symbol),
    /// A comparison, `&&` or `||`.
    Test(BinaryOp, Symbol, Symbol),
}

#[derive(Default)]
pub(super) struct Values {
    definitions: Arena<Definition>,
    symbols: HashMap<Definition, Symbol>,
    pub terms: Vec<Term>,
    term_ids: HashMap<Term, TermId>,
    /// A measure of the time spent so far.
    pub work: usize,
}

impl Values {
    pub fn term(&mut self, term: Term) -> TermId {
        self.work += 1;
        let known = |id: TermId| match self.terms.get(id) {
            Some(&Term::Constant(interval)) => Some(interval),
            _ => None,
        };
        let folded = match term {
            Term::Binary(Operation::Union | Operation::Equal, a, b) if a == b => return a,
            Term::Binary(operation, a, b) => {
                known(a).zip(known(b)).and_then(|(a, b)| operation.apply(Some(a), Some(b)))
            }
            Term::Wrapped(number, a) => known(a).map(|a| a.wrapped(number)),
            _ => None,
        };
        let term = folded.map_or(term, Term::Constant);
        *self.term_ids.entry(term).or_insert_with(|| {
            self.terms.push(term);
            self.terms.len() - 1
        })
    }

    pub fn binary_term(&mut self, operation: Operation, a: TermId, b: TermId) -> TermId {
        self.term(Term::Binary(operation, a, b))
    }

    pub fn point(&mut self, value: i128) -> TermId {
        self.term(Term::Constant(Interval::point(value)))
    }

    pub fn define(&mut self, definition: Definition) -> Symbol {
        *self.symbols.entry(definition).or_insert_with(|| self.definitions.add(definition))
    }

    /// The one number that `term` has in a launch.
    pub fn exactly(&mut self, term: TermId) -> Symbol {
        self.define(Definition::Within { term, identity: 0 })
    }

    pub fn constant(&mut self, value: i128) -> Symbol {
        let term = self.point(value);
        self.exactly(term)
    }

    /// A new symbol, of which only its bound is known.
    pub fn within(&mut self, term: TermId) -> Symbol {
        self.define(Definition::Within { term, identity: self.definitions.len() + 1 })
    }

    pub fn any(&mut self, number: Element) -> Symbol {
        let term = self.term(Term::Constant(Interval::of(number)));
        self.within(term)
    }

    pub fn binary(&mut self, operation: Operation, a: Symbol, b: Symbol) -> Symbol {
        self.define(Definition::Binary(operation, a, b))
    }

    /// `value`, converted to `number`.
    pub fn converted(&mut self, value: Symbol, number: Element) -> Symbol {
        let whole = match self.definitions[value] {
            Definition::Within { term, .. } => match self.terms.get(term) {
                Some(&Term::Constant(interval)) => interval,
                _ => Interval::ALL,
            },
            Definition::Wrapped(own, _) => Interval::of(own),
            Definition::Test(..) => Interval::of(Element::Bool),
            Definition::Binary(..) | Definition::ExclusiveOr(..) => Interval::ALL,
        };
        if Interval::of(number).contains(whole) {
            return value;
        }
        let zero = self.constant(0);
        self.define(match number {
            Element::Bool => Definition::Test(BinaryOp::NotEqual, value, zero),
            _ => Definition::Wrapped(number, value),
        })
    }

    /// A term that holds `value` wherever `facts` hold.
    pub fn bound(&mut self, value: Symbol, facts: &Facts) -> TermId {
        self.bound_within(value, facts, &mut Facts::new(), DEEPEST_BOUND)
    }

    fn bound_within(
        &mut self,
        value: Symbol,
        facts: &Facts,
        found: &mut Facts,
        depth: usize,
    ) -> TermId {
        if let Some(term) = found.get(&value) {
            return *term;
        }
        let definition = self.definitions[value];
        let mut of = |operand| self.bound_within(operand, facts, found, depth - 1);
        let term = match definition {
            Definition::Within { term, .. } => Err(term),
            Definition::Test(..) => Ok(Term::Constant(Interval::of(Element::Bool))),
            Definition::Wrapped(number, _) if depth == 0 => {
                Ok(Term::Constant(Interval::of(number)))
            }
            _ if depth == 0 => Ok(Term::Constant(Interval::ALL)),
            Definition::Wrapped(number, a) => Ok(Term::Wrapped(number, of(a))),
            Definition::Binary(operation, a, b) => Ok(Term::Binary(operation, of(a), of(b))),
            Definition::ExclusiveOr(a, b) => Ok(Term::Binary(Operation::BitOr, of(a), of(b))),
        };
        let mut term = term.map_or_else(|known| known, |new| self.term(new));
        if let Some(fact) = facts.get(&value) {
            term = self.binary_term(Operation::Equal, term, *fact);
        }
        found.insert(value, term);
        term
    }

    /// Adds to `facts` that `value` is true, or that it is false.
    pub fn assume(&mut self, value: Symbol, holds: bool, facts: &mut Facts) {
        let (zero, mut pending) = (self.constant(0), vec![(value, holds)]);
        for _ in 0..DEEPEST_BOUND * DEEPEST_TEST {
            let Some((value, holds)) = pending.pop() else { return };
            let (operator, a, b) = match self.definitions[value] {
                Definition::Test(operator, a, b) => (operator, a, b),
                _ => (BinaryOp::NotEqual, value, zero),
            };
            let is_test = matches!(self.definitions[a], Definition::Test(..));
            use BinaryOp::*;
            match (operator, holds) {
                (And, true) | (Or, false) => pending.extend([(b, holds), (a, holds)]),
                (Equal | NotEqual, _) if is_test && b == zero => {
                    pending.push((a, holds == (operator == NotEqual)));
                }
                (Less, true) | (GreaterOrEqual, false) => self.order(a, b, 1, facts),
                (LessOrEqual, true) | (Greater, false) => self.order(a, b, 0, facts),
                (Greater, true) | (LessOrEqual, false) => self.order(b, a, 1, facts),
                (GreaterOrEqual, true) | (Less, false) => self.order(b, a, 0, facts),
                (Equal | NotEqual, _) => {
                    let are_equal = holds == (operator == Equal);
                    let operation = if are_equal { Operation::Equal } else { Operation::Unequal };
                    let (of_a, of_b) = (self.bound(a, facts), self.bound(b, facts));
                    self.narrow(a, operation, of_b, facts, DEEPEST_TEST);
                    self.narrow(b, operation, of_a, facts, DEEPEST_TEST);
                }
                _ => {}
            }
        }
    }

    /// Adds that `low + gap <= high`.
    fn order(&mut self, low: Symbol, high: Symbol, gap: i128, facts: &mut Facts) {
        let (of_low, of_high, gap) =
            (self.bound(low, facts), self.bound(high, facts), self.point(gap));
        let most = self.binary_term(Operation::Subtract, of_high, gap);
        let least = self.binary_term(Operation::Add, of_low, gap);
        self.narrow(low, Operation::AtMost, most, facts, DEEPEST_TEST);
        self.narrow(high, Operation::AtLeast, least, facts, DEEPEST_TEST);
        // Intervals alone would not show that `if (i >= step) x[i - step]` is safe.
        let difference = self.binary(Operation::Subtract, high, low);
        self.narrow(difference, Operation::AtLeast, gap, facts, 0);
    }

    /// Narrows `value` by `limit`, and with it what `value` was computed from.
    fn narrow(
        &mut self,
        value: Symbol,
        how: Operation,
        limit: TermId,
        facts: &mut Facts,
        depth: usize,
    ) {
        let definition = self.definitions[value];
        let before = self.bound(value, facts);
        if matches!(self.terms.get(before), Some(Term::Constant(known)) if known.low == known.high)
        {
            return;
        }
        let narrowed = self.binary_term(how, before, limit);
        facts.insert(value, narrowed);
        let Some(depth) = depth.checked_sub(1) else { return };
        let (operand, limit) = match definition {
            Definition::Wrapped(number, a) => {
                (a, Term::Unwrapped { number, whole: self.bound(a, facts), wrapped: narrowed })
            }
            Definition::Binary(Operation::Add, a, b) => {
                (a, Term::Binary(Operation::Subtract, narrowed, self.bound(b, facts)))
            }
            Definition::Binary(Operation::Subtract, a, b) => {
                (a, Term::Binary(Operation::Add, narrowed, self.bound(b, facts)))
            }
            Definition::Binary(Operation::Multiply, a, b) => {
                let factor = self.bound(b, facts);
                if !matches!(self.terms.get(factor), Some(Term::Constant(it)) if it.low > 0) {
                    return;
                }
                (a, Term::Binary(Operation::Divide, narrowed, factor))
            }
            _ => return,
        };
        let limit = self.term(limit);
        self.narrow(operand, Operation::Equal, limit, facts, depth);
    }
}
