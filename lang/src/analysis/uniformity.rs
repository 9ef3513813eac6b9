//! Finds what is the same for all work-items of a group.
//!
//! # Guarantee
//!
//! Unless the work-items [may diverge](Uniformity::may_diverge), they all wait at the same barriers
//! in the same order. Among those that wait at one barrier, a uniform variable that is still to be
//! read has one value.

use super::barriers::Barriers;
use super::program::Program;
use crate::tree::{
    Callee, Expr, ExprId, ExprKind, FunctionId, Module, Space, Statement, StatementKind, UnaryOp,
    VariableId,
};
use std::collections::HashSet;

/// If the search has not settled by then, nothing is taken to be uniform.
const MOST_PASSES: usize = 16;

pub(crate) struct Uniformity {
    /// The variables that may differ between work-items. `None` if any variable may.
    varying: Option<HashSet<VariableId>>,
    /// Some work-items may return, or wait at another barrier, while others wait at one.
    pub may_diverge: bool,
}

impl Uniformity {
    pub fn of<'a>(program: &Program<'a>, barriers: &Barriers<'a>) -> Self {
        let mut search = Search {
            module: program.module,
            barriers,
            varying: program.module.addressed_variables(),
            varying_calls: HashSet::new(),
            is_kernel: false,
            has_jumped: false,
            has_returned: false,
            returns_early: false,
            waits_apart: false,
        };
        let is_settled = (0..MOST_PASSES).any(|_| {
            let before = search.varying.len();
            for function in barriers.functions(program) {
                (search.is_kernel, search.has_returned) = (function.prototype.is_kernel, false);
                let in_branch = search.varying_calls.contains(&function.id);
                function.body.statements.iter().for_each(|it| search.statement(it, in_branch));
            }
            search.varying.len() == before
        });
        // Work-items that wait apart can meet at one barrier in different turns of a loop.
        let is_known = is_settled && !search.waits_apart;
        Self {
            varying: is_known.then_some(search.varying),
            may_diverge: !is_known || search.returns_early,
        }
    }

    pub fn is_uniform(&self, variable: VariableId) -> bool {
        self.varying.as_ref().is_some_and(|varying| !varying.contains(&variable))
    }
}

/// "In a branch" means in code that only some work-items may run.
struct Search<'a, 'b> {
    module: &'a Module,
    barriers: &'b Barriers<'a>,
    varying: HashSet<VariableId>,
    /// The functions that are called in a branch.
    varying_calls: HashSet<FunctionId>,
    is_kernel: bool,
    /// The innermost loop or switch has a `break` or a `continue` in a branch.
    has_jumped: bool,
    /// This function has had a `return` in a branch.
    has_returned: bool,
    returns_early: bool,
    waits_apart: bool,
}

impl Search<'_, '_> {
    fn statement(&mut self, statement: &Statement, in_branch: bool) {
        if let StatementKind::For { start, .. } = &statement.kind {
            start.iter().for_each(|it| self.statement(it, in_branch));
        }
        let is_left_by_jumps =
            statement.is_loop() || matches!(statement.kind, StatementKind::Switch { .. });
        if !is_left_by_jumps {
            return self.parts(statement, in_branch);
        }
        let own = statement.expressions(self.module);
        let in_branch = in_branch || own.into_iter().any(|id| self.varies(id));
        let outer = std::mem::take(&mut self.has_jumped);
        self.parts(statement, in_branch);
        if self.has_jumped && !in_branch {
            self.parts(statement, true);
        }
        // A `continue` in a switch belongs to the loop around that.
        self.has_jumped = outer || self.has_jumped && !statement.is_loop();
        if statement.is_loop() && self.barriers.in_statement(statement) {
            self.wait(false);
        }
    }

    fn parts(&mut self, statement: &Statement, in_branch: bool) {
        let own = statement.expressions(self.module);
        let varies = own.iter().any(|id| self.varies(*id));
        for (_, expr) in own.into_iter().flat_map(|id| self.module.within(id)) {
            let written = expr.target().and_then(|target| self.module.variable_around(target));
            self.varying.extend(written.filter(|_| in_branch || varies));
            if let Some(callee) = self.barriers.callee(expr) {
                for (param, arg) in callee.body.params.iter().zip(expr.operands()) {
                    self.varying.extend((in_branch || self.varies(arg)).then_some(*param));
                }
                self.varying_calls.extend(in_branch.then_some(callee.id));
            }
            if self.barriers.waits(expr) {
                self.wait(in_branch);
            }
        }
        match &statement.kind {
            StatementKind::Declare(id) => self.varying.extend((in_branch || varies).then_some(*id)),
            StatementKind::Break | StatementKind::Continue => self.has_jumped |= in_branch,
            StatementKind::Return(_) => self.has_returned |= in_branch,
            StatementKind::For { body, .. } => {
                body.iter().for_each(|it| self.statement(it, in_branch))
            }
            _ => statement.children().for_each(|it| self.statement(it, in_branch || varies)),
        }
    }

    fn wait(&mut self, in_branch: bool) {
        self.returns_early |= self.has_returned;
        self.waits_apart |= in_branch || self.has_returned && !self.is_kernel;
    }

    /// Whether anything in an expression may differ between work-items. Memory may.
    fn varies(&self, root: ExprId) -> bool {
        self.module.within(root).any(|(_, expr): (_, &Expr)| match expr.kind {
            ExprKind::Variable(id) => {
                self.varying.contains(&id)
                    || expr.ty.qualifiers.space == Space::Local && !expr.ty.is_array()
            }
            ExprKind::Index { .. }
            | ExprKind::Unary(UnaryOp::Dereference, _)
            | ExprKind::Field { is_through_pointer: true, .. }
            | ExprKind::Call(Callee::Function(_), _) => true,
            _ => expr.as_builtin_call().is_some_and(|(name, _)| {
                matches!(name, "get_global_id" | "get_local_id") || name.starts_with("atomic_")
            }),
        })
    }
}
