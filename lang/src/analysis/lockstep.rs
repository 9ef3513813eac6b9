//! Finds work-items that pass values through `volatile __local` memory with no barrier.
//!
//! That is a race, which gives the intended result where a GPU runs 32 work-items in step. Where they
//! take turns it gives another, and the same one on every lane.

use super::{Barriers, Program};
use crate::error::Result;
use crate::tree::{ExprId, ExprKind, Module, Space, Statement, UnaryOp, VariableId};
use std::collections::{HashMap, HashSet};

/// Refuses a read of such an array, if the last write to it had another index and no barrier after.
pub(crate) fn refuse_lockstep<'a>(program: &Program<'a>, barriers: &Barriers<'a>) -> Result<()> {
    for function in &program.functions {
        let mut search = Search { module: program.module, barriers, written: HashMap::new() };
        function.body.statements.iter().try_for_each(|it| search.statement(it, true))?;
    }
    Ok(())
}

struct Search<'a, 'b> {
    module: &'a Module,
    barriers: &'b Barriers<'a>,
    /// Each array's last write since a barrier.
    written: HashMap<VariableId, ExprId>,
}

impl Search<'_, '_> {
    /// A loop is followed for a second turn if it `may_repeat`. Loops within that turn are not.
    fn statement(&mut self, statement: &Statement, may_repeat: bool) -> Result<()> {
        statement.expressions(self.module).into_iter().try_for_each(|id| self.expression(id))?;
        statement.children().try_for_each(|child| self.statement(child, may_repeat))?;
        if may_repeat && statement.is_loop() && !self.written.is_empty() {
            self.statement(statement, false)?;
        }
        Ok(())
    }

    fn expression(&mut self, root: ExprId) -> Result<()> {
        let (mut writes, mut unread) = (Vec::new(), HashSet::new());
        for (id, expr) in self.module.within(root) {
            match expr.kind {
                _ if self.barriers.waits(expr) => self.written.clear(),
                ExprKind::Unary(UnaryOp::AddressOf, place)
                | ExprKind::Assign { target: place, operator: None, .. } => {
                    _ = unread.insert(place)
                }
                _ => {}
            }
            writes.extend(expr.target().and_then(|target| Some((self.array_of(target)?, target))));
            let write = self.array_of(id).and_then(|array| self.written.get(&array));
            if write.is_some_and(|write| !unread.contains(&id) && !self.are_alike(*write, id)) {
                return expr.position.lacks(
                    "work-items in lockstep, which this code relies on: add a `barrier` between \
                     one work-item's write to `volatile __local` memory and another's read",
                );
            }
        }
        self.written.extend(writes);
        Ok(())
    }

    /// The variable, if the expression is an item of `volatile __local` memory.
    fn array_of(&self, mut id: ExprId) -> Option<VariableId> {
        let expr = &self.module.expressions[id];
        let is_shared = expr.ty.qualifiers.is_volatile && expr.ty.qualifiers.space == Space::Local;
        (is_shared && matches!(expr.kind, ExprKind::Index { .. }) && !expr.ty.is_array())
            .then_some(())?;
        while let ExprKind::Index { base, .. } = self.module.without_parentheses(id).kind {
            id = base;
        }
        self.module.as_variable(id)
    }

    fn are_alike(&self, a: ExprId, b: ExprId) -> bool {
        let parts = |root| {
            self.module.within(root).map(|(id, expr)| {
                let operator =
                    if let ExprKind::Binary(_, it, _) = expr.kind { Some(it) } else { None };
                (
                    std::mem::discriminant(&expr.kind),
                    operator,
                    expr.value,
                    self.module.as_variable(id),
                )
            })
        };
        parts(a).eq(parts(b))
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::source;
    use crate::{Target, translate};

    #[test]
    fn only_a_read_of_another_index_with_no_barrier_is_refused() {
        for (body, is_refused) in [
            ("if (i < 32) { s[i] += s[i + 32]; s[i] += s[i + 16]; }", true),
            ("for (int n = 16; n; n /= 2) if (i < n) s[i] += s[i + n];", true),
            ("s[i] = 1; *y = s[i - 1];", true),
            ("for (int n = 16; n; n /= 2) { if (i < n) s[i] += s[i + n]; barrier(0); }", false),
            ("s[2 * i] = 1; s[2 * i]++; s[2 * i + 1] = 2; atomic_inc(&s[0]);", false),
        ] {
            let text = format!(
                "kernel void k(global int* y, volatile local int* s) {{ int i = get_local_id(0); {body} }}"
            );
            let refusal = translate(&source(&text), Target::C, "k").err().map(|it| it.to_string());
            assert_eq!(refusal.is_some_and(|it| it.contains("lockstep")), is_refused, "{body}");
            translate(&source(&text), Target::Cuda, "k").unwrap();
        }
    }
}
