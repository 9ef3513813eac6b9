//! Finds the stretch of a row of work-items in which no border test can fire.
//!
//! A C compiler vectorises neither `image[clamp(x + 1, 0, width - 1)]` nor loads behind
//! `if (x < 1) return;`. But where one side of a comparison is the first global id plus a bounded
//! offset, and the other is a constant or an argument plus one, their order is fixed for most of
//! the row. The loop runs that interior apart, with each such comparison a constant.

use super::MOST_NESTING;
use std::collections::HashMap;
use tercet_core::Element;

/// A constant up to this is taken to mark the start of a row, and a larger one its end. A wrong
/// guess only makes the interior short.
const WIDEST_BORDER: i128 = 32;

/// An integer expression without side effects, as its place in [`Interior::nodes`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Form(usize);

/// What an offset counts from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Base {
    Zero,
    /// `get_global_id(0)`.
    Id,
    /// `get_global_size(0)`.
    Size,
    /// The kernel's argument at this position.
    Argument(usize),
}

pub(crate) enum Node {
    Known(Base, i128),
    Sum(Form, Form),
    Difference(Form, Form),
    /// The value as this type.
    Typed(Form, Element),
    /// It holds one of `sources`, or counts up from there to `limit`, unless something writes it.
    Variable {
        sources: Vec<Option<Form>>,
        writes: usize,
        limit: Option<i128>,
    },
    /// `variable <= limit`, as a loop's condition may be.
    AtMost(Form, i128),
    /// `variable++`, as a loop's step may be.
    Increment(Form),
}

/// A value from `base + low` to `base + high`.
#[derive(Clone, Copy)]
struct Span {
    base: Base,
    low: i128,
    high: i128,
    /// Nothing on the way to it wraps while the base is at least this far from 0 and `INT_MAX`.
    reach: i128,
}

impl Span {
    fn new(base: Base, low: i128, high: i128, reach: i128) -> Option<Self> {
        let reach = reach.max(low.abs()).max(high.abs());
        (reach <= i32::MAX.into()).then_some(Self { base, low, high, reach })
    }
}

#[derive(Default)]
pub(crate) struct Interior {
    nodes: Vec<Node>,
    /// Variables by their names in the translation, and parameters by function and position.
    named: HashMap<String, Form>,
    comparisons: Vec<[Form; 2]>,
    /// The code being read cannot be a part of the C kernel, so nothing in it is recorded.
    pub is_off: bool,
}

impl Interior {
    pub fn add(&mut self, node: Node) -> Form {
        self.nodes.push(node);
        Form(self.nodes.len() - 1)
    }

    pub fn variable(&self, name: &str) -> Option<Form> {
        self.named.get(name).copied().filter(|_| !self.is_off)
    }

    /// The variable `name`, which is made if it is new.
    pub fn declare(&mut self, name: &str) -> Form {
        self.named.get(name).copied().unwrap_or_else(|| {
            let form = self.add(Node::Variable { sources: Vec::new(), writes: 0, limit: None });
            self.named.insert(name.into(), form);
            form
        })
    }

    /// Records that `name` may start as `source`.
    pub fn feed(&mut self, name: &str, source: Option<Form>) {
        let variable = self.declare(name);
        if let (false, Some(Node::Variable { sources, .. })) =
            (self.is_off, self.nodes.get_mut(variable.0))
        {
            sources.push(source);
        }
    }

    /// Records that something may change `target`.
    pub fn write(&mut self, target: Option<Form>) {
        if let Some(Node::Variable { writes, .. }) = target.and_then(|at| self.nodes.get_mut(at.0))
        {
            *writes += 1;
        }
    }

    /// Marks where the variables of a `for` begin.
    pub fn mark(&self) -> Form {
        Form(self.nodes.len())
    }

    /// Bounds the counter of a loop that declares it after `mark`, tests it and steps it by one.
    pub fn count(&mut self, mark: Form, condition: Option<Form>, step: Option<Form>) {
        let [condition, step] = [condition, step].map(|form| self.nodes.get(form?.0));
        if let (Some(&Node::AtMost(counter, last)), Some(&Node::Increment(stepped))) =
            (condition, step)
            && counter == stepped
            && counter.0 >= mark.0
            && let Some(Node::Variable { writes, limit, .. }) = self.nodes.get_mut(counter.0)
        {
            *writes -= 1;
            *limit = Some(last + 1);
        }
    }

    /// A C expression: in the interior 1 if `a > b` and -1 if `a < b`; 0 where that is not known.
    pub fn order(&mut self, a: Form, b: Form) -> String {
        self.comparisons.push([a, b]);
        format!("(tc_here->interior * TC_ORDER{})", self.comparisons.len() - 1)
    }

    /// Defines the macros that [`Self::order`] used, and `TC_BOUND_INTERIOR`.
    pub fn macros(&self) -> String {
        let (mut spans, mut orders, mut bounds) = (HashMap::new(), String::new(), String::new());
        for (at, sides) in self.comparisons.iter().enumerate() {
            let order = match sides.map(|side| self.span(side, &mut spans, 0)) {
                [Some(a), Some(b)] if a.base == Base::Id => bound(a, b, &mut bounds),
                [Some(a), Some(b)] if b.base == Base::Id => -bound(b, a, &mut bounds),
                _ => 0,
            };
            orders += &format!("#define TC_ORDER{at} ({order})\n");
        }
        let bounds = if bounds.is_empty() { "TC_BEFORE(0)" } else { &bounds };
        format!("{orders}#define TC_BOUND_INTERIOR {bounds}\n")
    }

    /// Whether each is the first global id itself, for every id up to `INT_MAX`.
    pub fn are_the_id(&self, forms: &[Option<Form>]) -> bool {
        let mut spans = HashMap::new();
        let is_id = |span: Span| span.base == Base::Id && span.reach == 0;
        forms
            .iter()
            .all(|form| form.and_then(|form| self.span(form, &mut spans, 0)).is_some_and(is_id))
    }

    fn span(
        &self,
        form: Form,
        known: &mut HashMap<Form, Option<Span>>,
        depth: usize,
    ) -> Option<Span> {
        if let Some(span) = known.get(&form) {
            return *span;
        }
        // Whatever depends on itself, or on too much, stays unknown.
        known.insert(form, None);
        let mut span_of = |form| self.span(form, known, depth + 1);
        let span = match *self.nodes.get(form.0).filter(|_| depth < MOST_NESTING)? {
            Node::Known(base, offset) => Span::new(base, offset, offset, 0)?,
            Node::Sum(a, b) => {
                let (a, b) = (span_of(a)?, span_of(b)?);
                let base = match (a.base, b.base) {
                    (base, Base::Zero) | (Base::Zero, base) => base,
                    _ => return None,
                };
                Span::new(base, a.low + b.low, a.high + b.high, a.reach.max(b.reach))?
            }
            Node::Difference(a, b) => {
                let (a, b) = (span_of(a)?, span_of(b).filter(|b| b.base == Base::Zero)?);
                Span::new(a.base, a.low - b.high, a.high - b.low, a.reach)?
            }
            Node::Typed(value, number) => {
                let (least, greatest) = number.integer_range()?;
                span_of(value).filter(|span| match span.base {
                    Base::Zero => least <= span.low && span.high <= greatest,
                    _ => number.size() >= 4,
                })?
            }
            Node::Variable { ref sources, writes: 0, limit } => {
                let mut spans = sources.iter().map(|source| span_of((*source)?));
                let first = spans.next()??;
                let all = spans.try_fold(first, |a, b| {
                    let b = b.filter(|b| b.base == a.base)?;
                    Span::new(a.base, a.low.min(b.low), a.high.max(b.high), a.reach.max(b.reach))
                })?;
                match limit {
                    Some(_) if all.base != Base::Zero => return None,
                    Some(limit) => Span::new(all.base, all.low, all.high.max(limit), 0)?,
                    None => all,
                }
            }
            _ => return None,
        };
        known.insert(form, Some(span));
        Some(span)
    }
}

/// Adds to `bounds` what fixes the order of `id` and `other`, and gives that order.
fn bound(id: Span, other: Span, bounds: &mut String) -> i8 {
    let gap = other.low - id.high;
    let (order, border) = match other.base {
        Base::Id => return 0,
        Base::Zero if other.high <= WIDEST_BORDER => {
            (1, format!("TC_FROM({})", other.high - id.low + 1))
        }
        Base::Zero => (-1, format!("TC_BEFORE({gap})")),
        Base::Size => (-1, format!("TC_BEFORE_VALUE(range.global[0], {gap}, {})", other.reach)),
        Base::Argument(at) => (-1, format!("TC_BEFORE_VALUE(tc_arg{at}, {gap}, {})", other.reach)),
    };
    *bounds += &format!("{border} TC_FROM({0}) TC_BEFORE(__INT_MAX__ - {0}) ", id.reach);
    order
}
