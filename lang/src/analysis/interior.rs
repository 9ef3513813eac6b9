//! Finds the interior of a row of work-items: the stretch in which no border test can fire.
//!
//! A C compiler vectorises neither `image[clamp(x + 1, 0, width - 1)]` nor loads behind
//! `if (x < 1) return;`. But where one side of a comparison is the first global id plus a bounded
//! offset, and the other is a constant or an argument plus one, their order is fixed for most of
//! the row. The loop runs that interior apart, with each such comparison a constant.
//!
//! # Guarantee
//!
//! For a work-item whose first global id meets every [`Bound`], the two sides of each decided test
//! are in the order that [`Interior::orders`] gives, and neither side has a side effect.

use super::program::Program;
use super::ranges::{Base, Range, Ranges, counter_test};
use crate::number::common;
use crate::tree::{BinaryOp, Expr, ExprId, ExprKind, Module, Step};
use std::cmp::Ordering;
use std::collections::{HashMap, HashSet};
use tercet_core::Element;

/// A constant up to this is taken to mark the start of a row, and a larger one its end. A wrong
/// guess only makes the interior short.
const WIDEST_BORDER: i128 = 32;

/// A condition on the first global id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Bound {
    /// The id is at least this.
    From(i128),
    /// The id is less than this.
    Before(i128),
    /// The id is less than `offset` plus the kernel's `argument`, or else plus the first global
    /// size. That argument or size is at least `reach` from 0 and from `INT_MAX`.
    BeforeValue { argument: Option<usize>, offset: i128, reach: i128 },
    /// The id is at least this far from 0 and from `INT_MAX`, so that no offset from it wraps.
    Margin(i128),
}

/// A test compares two integers: in a comparison, or within `min`, `max` or `clamp`.
#[derive(Default)]
pub(crate) struct Interior {
    /// For each test, how its first side compares with its second; `None` if that is not decided.
    pub orders: Vec<Option<Ordering>>,
    /// The number of the test that an expression makes. `clamp` makes that one and the next.
    pub first_tests: HashMap<ExprId, usize>,
    pub bounds: Vec<Bound>,
}

impl Interior {
    pub fn of(program: &Program<'_>, ranges: &Ranges<'_>) -> Self {
        let module = program.module;
        let mut search = Search { module, ranges, simple: HashSet::new(), found: Self::default() };
        for function in program.all_but_other_kernels() {
            for (id, expr) in module.expressions_in(function) {
                if search.is_simple(expr) {
                    search.simple.insert(id);
                }
                let first_test = search.found.orders.len();
                if search.add_tests(expr).is_some() {
                    search.found.first_tests.insert(id, first_test);
                }
            }
        }
        search.found
    }

    /// Adds the bounds that fix how `id` compares with `other`, and gives that order.
    fn separate(&mut self, id: Range, other: Range) -> Option<Ordering> {
        let offset = other.low - id.high;
        let before_value = |argument| Bound::BeforeValue { argument, offset, reach: other.reach };
        let (order, bound) = match other.base {
            Base::GlobalId => return None,
            Base::Zero if other.high <= WIDEST_BORDER => {
                (Ordering::Greater, Bound::From(other.high - id.low + 1))
            }
            Base::Zero => (Ordering::Less, Bound::Before(offset)),
            Base::GlobalSize => (Ordering::Less, before_value(None)),
            Base::Argument(position) => (Ordering::Less, before_value(Some(position))),
        };
        self.bounds.extend([bound, Bound::Margin(id.reach)]);
        Some(order)
    }
}

struct Search<'a> {
    module: &'a Module,
    ranges: &'a Ranges<'a>,
    /// The expressions so far that may be a side of a test.
    simple: HashSet<ExprId>,
    found: Interior,
}

impl Search<'_> {
    /// Whether `expr` is an integer made of constants, ids, variables and loop counting alone. This
    /// only picks what counts as a test. [`Ranges`] decides the tests.
    fn is_simple(&self, expr: &Expr) -> bool {
        let is_simple = |operand| self.simple.contains(&operand);
        expr.ty.integer().is_some()
            && match expr.kind {
                _ if expr.value.is_some() => true,
                ExprKind::Variable(variable) => self.ranges.follows(variable),
                ExprKind::Parenthesized(operand)
                | ExprKind::Convert { operand, .. }
                | ExprKind::Step { step: Step::Increment, operand, .. } => is_simple(operand),
                ExprKind::Binary(a, BinaryOp::Add | BinaryOp::Subtract, b) => {
                    is_simple(a) && is_simple(b)
                }
                _ if let Some((counter, _)) = counter_test(self.module, expr) => is_simple(counter),
                _ => Base::of_call(self.module, expr).is_some(),
            }
    }

    /// Adds the tests that `expr` makes; `None` if it is no comparison of simple sides.
    fn add_tests(&mut self, expr: &Expr) -> Option<()> {
        let number_of = |operand: ExprId| self.module.expressions[operand].ty.integer();
        match (&expr.kind, expr.as_builtin_call()) {
            (&ExprKind::Binary(a, operator, b), _) if operator.is_comparison() => {
                self.add_test([a, b], common(number_of(a)?, number_of(b)?))
            }
            (_, Some(("min" | "max", &[a, b]))) => self.add_test([a, b], expr.ty.integer()?),
            (_, Some(("clamp", &[a, low, high]))) => {
                self.add_test([a, low], expr.ty.integer()?)?;
                self.add_test([a, high], expr.ty.integer()?)
            }
            _ => None,
        }
    }

    /// Adds a test whose sides are compared as the type `number`, if both are simple.
    fn add_test(&mut self, sides: [ExprId; 2], number: Element) -> Option<()> {
        if !sides.iter().all(|side| self.simple.contains(side)) {
            return None;
        }
        let order = match sides.map(|side| self.ranges.of_expression(side)?.converted(number)) {
            [Some(a), Some(b)] if a.base == Base::GlobalId => self.found.separate(a, b),
            [Some(a), Some(b)] if b.base == Base::GlobalId => {
                self.found.separate(b, a).map(Ordering::reverse)
            }
            _ => None,
        };
        self.found.orders.push(order);
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::Bound::*;
    use super::*;
    use crate::testing::with_program;
    use Ordering::{Greater, Less};

    fn interior(body: &str) -> (Vec<Option<Ordering>>, Vec<Bound>) {
        let text = format!("kernel void k(int n) {{ int i = get_global_id(0); {body} }}");
        let found = with_program(&text, |program| Interior::of(program, &Ranges::of(program)));
        (found.orders, found.bounds)
    }

    #[test]
    fn a_test_of_the_id_is_decided_within_bounds() {
        let before = |argument, offset, reach| BeforeValue { argument, offset, reach };
        for (body, order, bound, margin) in [
            ("i - 2 < 0;", Greater, From(3), 2),
            ("1 >= i;", Less, From(2), 0),
            ("min(i + 1, 640);", Less, Before(639), 1),
            ("n - 3 > i + 1;", Greater, before(Some(0), -4, 3), 1),
            ("i == get_global_size(0) - 1;", Less, before(None, -1, 1), 0),
        ] {
            assert_eq!(interior(body), (vec![Some(order)], vec![bound, Margin(margin)]), "{body}");
        }
        assert_eq!(interior("clamp(i, 0, n);").0, [Some(Greater), Some(Less)]);
    }

    #[test]
    fn other_tests_are_left_undecided() {
        for body in ["i < i + 1;", "n < 3;", "i++ < n;", "i < -1 + 0u;", "i < n; n = 1;"] {
            assert_eq!(interior(body), (vec![None], vec![]), "{body}");
        }
        assert_eq!(interior("i * 2 < n; i < 1.5f;"), (vec![], vec![]));
    }
}
