//! Writes an operation on a vector as a short loop over its components.
//!
//! gcc seldom finds vector instructions for the components written out one by one. It does for such
//! a loop, even through branches and the maths functions. A swizzle becomes one shuffle.

use super::SYNTAX;
use crate::analysis::check_of;
use crate::emit::dialect::Dialect;
use crate::emit::piece::{Piece, pieces};
use crate::tree::{Expr, ExprId, ExprKind, Module, Type};
use std::collections::{HashMap, HashSet};

pub(super) struct Simd<'a> {
    module: &'a Module,
    /// Each vector that becomes a loop, and its first component, which becomes the loop's body.
    loops: HashMap<ExprId, ExprId>,
    /// What those bodies read of their vector operands.
    reads: HashSet<ExprId>,
}

impl<'a> Simd<'a> {
    pub fn of(module: &'a Module) -> Self {
        let (mut loops, mut reads) = (HashMap::new(), HashSet::new());
        for (id, expr) in module.expressions.iter() {
            let ExprKind::Vector { ref components, is_elementwise: true } = expr.kind else {
                continue;
            };
            let Some(&first) = components.first().filter(|_| expr.ty.width() > 2) else { continue };
            let is_read = |it: &(_, &Expr)| matches!(it.1.kind, ExprKind::Component { .. });
            let own: Vec<_> = module.within(first).filter(is_read).map(|it| it.0).collect();
            // gcc does not widen a few bytes in a loop, and one component may need a check that
            // another does not.
            let is_wide =
                own.iter().map(|read| module.expressions[*read].ty.size()).min() >= Some(4);
            if is_wide && module.within(first).all(|(_, it)| check_of(module, it).is_none()) {
                loops.insert(id, first);
                reads.extend(own);
            }
        }
        Self { module, loops, reads }
    }

    /// A shuffle for a vector of four words, all of which come from one or two such variables.
    fn shuffle(&self, Expr { kind, ty, .. }: &Expr) -> Option<Vec<Piece>> {
        let ExprKind::Vector { components, .. } = kind else { return None };
        let has_four_words = |ty: &Type| ty.width() > 2 && ty.width() <= 4 && ty.size() == 16;
        let (mut sources, mut picks) = (Vec::new(), String::new());
        for &component in components {
            let ExprKind::Component { base, index } = self.module.expressions[component].kind
            else {
                return None;
            };
            let variable = self.module.as_variable(base)?;
            (has_four_words(ty) && has_four_words(&self.module.expressions[base].ty))
                .then_some(())?;
            if sources.iter().all(|(known, _)| *known != variable) {
                sources.push((variable, base));
            }
            let source = sources.iter().position(|(known, _)| *known == variable)? as i128;
            picks += &format!(", {}", 4 * source + self.module.expressions[index].value?);
        }
        let name = SYNTAX.types.declare(&ty.decayed(), "");
        let (first, second) = match (&*sources, ty.width()) {
            // The padding is zero.
            (&[(_, only)], 3) => (only, Piece::from(format!("({name}){{0}}"))),
            (&[(_, first), .., (_, last)], 4) if sources.len() == 2 => (first, last.into()),
            (&[(_, only)], 4) => (only, only.into()),
            _ => return None,
        };
        let end = if ty.width() == 3 { ", 7)" } else { ")" };
        Some(pieces![format!("TC_SHUFFLE({name}, "), first, ", ", second, picks, end])
    }
}

impl Dialect for Simd<'_> {
    fn rewrite(&self, id: ExprId, plain: Vec<Piece>) -> Vec<Piece> {
        let expr = &self.module.expressions[id];
        if let ExprKind::Component { base, .. } = expr.kind
            && self.reads.contains(&id)
        {
            return pieces![base, ".s[tc_lane]"];
        }
        let Some(&body) = self.loops.get(&id) else { return self.shuffle(expr).unwrap_or(plain) };
        let start =
            format!("TC_LANES({}, {}, (", SYNTAX.types.declare(&expr.ty, ""), expr.ty.width());
        pieces![start, body, "))"]
    }
}
