//! A kernel whose work-items share nothing runs as rows.h's loop over rows of work-items.

use super::simd::Simd;
use super::{SYNTAX, argument_name};
use crate::analysis::{Bound, Interior};
use crate::emit::dialect::Dialect;
use crate::emit::piece::{Piece, pieces};
use crate::tree::{ExprId, ExprKind, Module};

pub(super) struct Rows<'a> {
    pub module: &'a Module,
    pub interior: &'a Interior,
    pub simd: &'a Simd<'a>,
}

impl Dialect for Rows<'_> {
    /// Puts the answer for the interior of a row before a border test.
    fn rewrite(&self, id: ExprId, plain: Vec<Piece>) -> Vec<Piece> {
        match self.interior.first_tests.get(&id).and_then(|test| self.shortcut(id, *test)) {
            Some((before, after)) => {
                before.into_iter().chain(plain).chain([after.into()]).collect()
            }
            None => self.simd.rewrite(id, plain),
        }
    }
}

impl Rows<'_> {
    /// What goes before and after the expression `id`, which makes the test number `test`.
    fn shortcut(&self, id: ExprId, test: usize) -> Option<(Vec<Piece>, &'static str)> {
        let expr = &self.module.expressions[id];
        // In the interior this is 1 or -1 if the test is decided. Otherwise it is 0.
        let order = |test| format!("(tc_here->interior * TC_ORDER{test})");
        let first = order(test);
        if let ExprKind::Binary(_, operator, _) = expr.kind {
            return Some((pieces![format!("({first} ? {first} {operator} 0 : ")], ")"));
        }
        let cast = format!("(({})(", SYNTAX.number(expr.ty.number()?));
        let before = match expr.as_builtin_call()? {
            ("min", &[if_less, if_greater]) | ("max", &[if_greater, if_less]) => pieces![
                format!("{cast}{first} < 0 ? "),
                self.unconverted(if_less),
                format!(" : {first} > 0 ? "),
                self.unconverted(if_greater),
                " : ",
            ],
            ("clamp", &[value, ..]) => {
                let is_inside = format!("{first} > 0 && {} < 0", order(test + 1));
                pieces![format!("{cast}{is_inside} ? "), self.unconverted(value), " : "]
            }
            _ => return None,
        };
        Some((before, "))"))
    }

    /// An argument as the source has it. The shortcut's own cast converts it.
    fn unconverted(&self, arg: ExprId) -> ExprId {
        match self.module.expressions[arg].kind {
            ExprKind::Convert { operand, is_implicit: true } => operand,
            _ => arg,
        }
    }
}

/// Defines each test's `TC_ORDER`, and `TC_BOUND_INTERIOR`.
pub(super) fn interior_macros(Interior { orders, bounds, .. }: &Interior) -> String {
    let orders = orders.iter().enumerate().map(|(test, order)| {
        format!("#define TC_ORDER{test} ({})\n", order.map_or(0, |order| order as i8))
    });
    let calls = bounds.iter().map(|bound| match *bound {
        Bound::From(id) => format!("TC_FROM({id}) "),
        Bound::Before(id) => format!("TC_BEFORE({id}) "),
        Bound::BeforeValue { argument, offset, reach } => {
            let value = argument.map_or_else(|| "range.global[0]".into(), argument_name);
            format!("TC_BEFORE_VALUE({value}, {offset}, {reach}) ")
        }
        Bound::Margin(margin) => format!("TC_FROM({margin}) TC_BEFORE(__INT_MAX__ - {margin}) "),
    });
    // With nothing decided, an empty interior spares the compiler a second copy of the loop.
    let calls: String = if bounds.is_empty() { "TC_BEFORE(0)".into() } else { calls.collect() };
    orders
        .chain([format!("#undef TC_BOUND_INTERIOR\n#define TC_BOUND_INTERIOR {calls}\n")])
        .collect()
}
