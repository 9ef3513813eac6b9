//! Bounds integer expressions, as offsets from a value that is fixed while a work-item runs.
//!
//! # Guarantee
//!
//! If an expression has a [`Range`], every evaluation of it gives a value from `base + low` to
//! `base + high`, provided that the base lies from `reach` to `INT_MAX - reach`. A range from
//! [`Base::Zero`] holds always. An expression that has a range has no side effect.
//!
//! A variable has a range only if it keeps its first value: nothing assigns to it, steps it or
//! takes its address. The one exception is the counter of a plain `for` loop. No jump can skip an
//! initialiser, and the language has no `goto`, so the order of statements does not matter.
//!
//! In any doubt there is no range. The [footprint](super::footprint) rests on this guarantee.

use super::program::Program;
use crate::limits::MOST_NESTING;
use crate::tree::{
    BinaryOp, Callee, Definition, Expr, ExprId, ExprKind, Module, Statement, StatementKind, Step,
    UnaryOp, VariableId,
};
use std::cell::RefCell;
use std::collections::HashMap;
use tercet_core::Element;

/// What a range counts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Base {
    Zero,
    /// `get_global_id(0)`.
    GlobalId,
    /// `get_global_size(0)`.
    GlobalSize,
    /// The kernel's argument at this position.
    Argument(usize),
}

impl Base {
    /// The base that `expr` is, if it is one of the two calls.
    pub(super) fn of_call(module: &Module, expr: &Expr) -> Option<Self> {
        let (builtin, args) = expr.as_builtin_call()?;
        match (builtin, module.expressions[*args.first()?].value?) {
            ("get_global_id", 0) => Some(Self::GlobalId),
            ("get_global_size", 0) => Some(Self::GlobalSize),
            _ => None,
        }
    }
}

/// The values from `base + low` to `base + high`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Range {
    pub base: Base,
    pub low: i128,
    pub high: i128,
    /// No step of the computation is further from the base than this. So none wraps while the base
    /// is at least this far from 0 and from `INT_MAX`.
    pub reach: i128,
}

impl Range {
    fn new(base: Base, low: i128, high: i128, reach: i128) -> Option<Self> {
        let reach = reach.max(low.abs()).max(high.abs());
        (reach <= i32::MAX.into()).then_some(Self { base, low, high, reach })
    }

    pub fn exactly(base: Base) -> Self {
        Self { base, low: 0, high: 0, reach: 0 }
    }

    /// The range after a conversion to `number`, if that changes no value.
    pub fn converted(self, number: Element) -> Option<Self> {
        let (least, greatest) = number.integer_range()?;
        let fits = match self.base {
            Base::Zero => least <= self.low && self.high <= greatest,
            _ => number.size() >= 4,
        };
        fits.then_some(self)
    }

    fn plus(self, other: Self) -> Option<Self> {
        let ((base, Base::Zero) | (Base::Zero, base)) = (self.base, other.base) else {
            return None;
        };
        Self::new(base, self.low + other.low, self.high + other.high, self.reach.max(other.reach))
    }

    fn minus(self, other: Self) -> Option<Self> {
        Self::new(self.base, self.low - other.high, self.high - other.low, self.reach)
            .filter(|_| other.base == Base::Zero)
    }

    fn union(self, other: Self) -> Option<Self> {
        let (low, high) = (self.low.min(other.low), self.high.max(other.high));
        Self::new(self.base, low, high, self.reach.max(other.reach))
            .filter(|_| self.base == other.base)
    }
}

/// Where a variable's first value may come from.
#[derive(Clone, Copy)]
enum Origin {
    /// Its initialiser; or for a parameter, the argument of one call.
    Expression(ExprId),
    KernelArgument(usize),
}

/// What may give a variable a value.
#[derive(Default)]
struct Assignments {
    origins: Vec<Origin>,
    /// How many expressions assign to the variable, step it, or take its address.
    writes: usize,
    /// One of the writes is a loop's `++`, which takes the variable no higher than this.
    counts_up_to: Option<i128>,
}

pub(crate) struct Ranges<'a> {
    module: &'a Module,
    /// For each parameter, and each private variable that has an initialiser.
    assignments: HashMap<VariableId, Assignments>,
    known: RefCell<HashMap<VariableId, Option<Range>>>,
}

impl<'a> Ranges<'a> {
    pub fn of(program: &Program<'a>) -> Self {
        let (module, functions) = (program.module, program.all_but_other_kernels());
        let mut ranges = Self { module, assignments: HashMap::new(), known: RefCell::default() };
        // A call may come before the definition that declares its parameters.
        functions.iter().for_each(|function| ranges.note_declarations(*function));
        functions.iter().for_each(|function| ranges.note_writes_and_calls(*function));
        ranges
    }

    /// The range of an expression of the program.
    pub fn of_expression(&self, id: ExprId) -> Option<Range> {
        self.expression_range(id, 0)
    }

    /// Whether the variable is a parameter, or is private and has an initialiser.
    pub fn follows(&self, variable: VariableId) -> bool {
        self.assignments.contains_key(&variable)
    }

    fn note_declarations(&mut self, function: Definition<'_>) {
        for (position, &param) in function.body.params.iter().enumerate() {
            let origin = function.prototype.is_kernel.then_some(Origin::KernelArgument(position));
            self.assignments.entry(param).or_default().origins.extend(origin);
        }
        let mut note = |statement: &Statement| {
            if let StatementKind::Declare(variable) = statement.kind
                && let Some(value) = self.module.variables[variable].initialiser
            {
                self.assignments
                    .entry(variable)
                    .or_default()
                    .origins
                    .push(Origin::Expression(value));
            } else if let Some((counter, end)) = loop_counter(self.module, statement) {
                self.assignments.entry(counter).or_default().counts_up_to = Some(end);
            }
        };
        function.body.statements.iter().for_each(|statement| statement.walk(&mut note));
    }

    fn note_writes_and_calls(&mut self, function: Definition<'_>) {
        let module = self.module;
        for (_, expr) in module.expressions_in(function) {
            match expr.kind {
                ExprKind::Assign { target, .. }
                | ExprKind::Step { operand: target, .. }
                | ExprKind::Unary(UnaryOp::AddressOf, target) => {
                    let variable = module.as_variable(target);
                    if let Some(written) = variable.and_then(|id| self.assignments.get_mut(&id)) {
                        written.writes += 1;
                    }
                }
                ExprKind::Call(Callee::Function(callee), ref args) => {
                    let params =
                        module.definition(callee).into_iter().flat_map(|it| &it.body.params);
                    for (&param, &arg) in params.zip(args) {
                        self.assignments
                            .entry(param)
                            .or_default()
                            .origins
                            .push(Origin::Expression(arg));
                    }
                }
                _ => {}
            }
        }
    }

    /// `depth` bounds the recursion: what depends on too long a chain has no range.
    fn expression_range(&self, id: ExprId, depth: usize) -> Option<Range> {
        let expr = &self.module.expressions[id];
        let number = expr.ty.integer().filter(|_| depth < MOST_NESTING)?;
        let range_of = |operand| self.expression_range(operand, depth + 1);
        let exact = match expr.kind {
            _ if let Some(value) = expr.value => Range::new(Base::Zero, value, value, 0)?,
            ExprKind::Variable(variable) => self.variable_range(variable, depth)?,
            ExprKind::Parenthesized(operand) | ExprKind::Convert { operand, .. } => {
                range_of(operand)?
            }
            // C converts the operands first. That cannot change a result that wraps to that type.
            ExprKind::Binary(a, BinaryOp::Add, b) => range_of(a)?.plus(range_of(b)?)?,
            ExprKind::Binary(a, BinaryOp::Subtract, b) => range_of(a)?.minus(range_of(b)?)?,
            _ => Range::exactly(Base::of_call(self.module, expr)?),
        };
        exact.converted(number)
    }

    fn variable_range(&self, variable: VariableId, depth: usize) -> Option<Range> {
        if let Some(known) = self.known.borrow().get(&variable) {
            return *known;
        }
        // A parameter that depends on itself finds this, and so has no range.
        self.known.borrow_mut().insert(variable, None);
        let Assignments { origins, writes, counts_up_to } = self.assignments.get(&variable)?;
        if *writes > usize::from(counts_up_to.is_some()) {
            return None;
        }
        let mut starts = origins.iter().map(|origin| match *origin {
            Origin::Expression(value) => self.expression_range(value, depth + 1),
            Origin::KernelArgument(position) => Some(Range::exactly(Base::Argument(position))),
        });
        let first = starts.next()??;
        let start = starts.try_fold(first, |all, next| all.union(next?))?;
        let range = match *counts_up_to {
            Some(end) => start.union(Range::new(Base::Zero, start.low, end.max(start.low), 0)?),
            None => Some(start),
        };
        self.known.borrow_mut().insert(variable, range);
        range
    }
}

/// The counter of `for (T i = start; i < end; i++)`, and the value at which the loop ends.
fn loop_counter(module: &Module, statement: &Statement) -> Option<(VariableId, i128)> {
    let StatementKind::For { start, condition, step, .. } = &statement.kind else { return None };
    let (counter, end) = counter_test(module, module.without_parentheses((*condition)?))?;
    let counter = module.as_variable(counter)?;
    let ExprKind::Step { step: Step::Increment, operand, .. } =
        module.without_parentheses((*step)?).kind
    else {
        return None;
    };
    let declares_counter = |statement: &Statement| matches!(statement.kind, StatementKind::Declare(id) if id == counter);
    let is_plain = module.as_variable(operand) == Some(counter)
        && module.variables[counter].initialiser.is_some()
        && start.iter().any(declares_counter);
    is_plain.then_some((counter, end))
}

/// For `counter < constant` or `counter <= constant`: the counter, and the least value that fails
/// the test. The counter's type must hold that value, or the counter would wrap first.
pub(crate) fn counter_test(module: &Module, test: &Expr) -> Option<(ExprId, i128)> {
    let ExprKind::Binary(counter, operator @ (BinaryOp::Less | BinaryOp::LessOrEqual), limit) =
        test.kind
    else {
        return None;
    };
    let (_, greatest) = module.expressions[counter].ty.integer()?.integer_range()?;
    let limit = module.expressions[limit].value.filter(|limit| (0..greatest).contains(limit))?;
    Some((counter, limit + i128::from(operator == BinaryOp::LessOrEqual)))
}

#[cfg(test)]
mod tests {
    use super::Base::*;
    use super::*;
    use crate::testing::with_program;

    /// The base and the offsets of the index in the last subscript of `body`, or of `put`.
    fn index(body: &str) -> Option<(Base, i128, i128)> {
        let text = format!(
            "void put(global int* a, int at) {{ a[at] = 0; }}
            kernel void k(global int* a, int n) {{ int i = get_global_id(0); {body} }}"
        );
        with_program(&text, |program| {
            let indices =
                program.module.expressions.iter().filter_map(|(_, expr)| match expr.kind {
                    ExprKind::Index { index, .. } => Some(index),
                    _ => None,
                });
            let range = Ranges::of(program).of_expression(indices.last().unwrap())?;
            Some((range.base, range.low, range.high))
        })
    }

    #[test]
    fn offsets_are_followed_through_variables_loops_and_calls() {
        for (body, range) in [
            ("long j = (i) - 2; a[j + 5];", (GlobalId, 3, 3)),
            ("a[n - 1];", (Argument(1), -1, -1)),
            ("a[get_global_size(0)];", (GlobalSize, 0, 0)),
            ("for (int d = -1; d <= 1; ++d) a[i - d];", (GlobalId, -2, 1)),
            ("for (uchar d = 9; d < 3; d++) a[d];", (Zero, 9, 9)),
            ("put(a, i - 1); put(a, i + 4);", (GlobalId, -1, 4)),
        ] {
            assert_eq!(index(body), Some(range), "{body}");
        }
    }

    #[test]
    fn whatever_may_change_or_wrap_has_no_range() {
        for body in [
            "a[i]; (i) += 1;",
            "i--; a[i];",
            "int* p = &i; a[i];",
            "int j; a[j];",
            "a[i + n];",
            "a[1 - i];",
            "a[(short)i];",
            "a[(int)(float)i];",
            "uchar c = 255; a[(uchar)(c + 1)];",
            "a[get_global_id(n)];",
            "put(a, i); put(a, n);",
            "for (int d = 0; d < 3; d++) { d++; a[d]; }",
            "for (int d = i; d < 3; d++) a[d];",
            "for (uchar d = 0; d <= 255; d++) a[d];",
            "int d = 0; for (; d < 3; d++) {} a[d];",
        ] {
            assert_eq!(index(body), None, "{body}");
        }
    }
}
