//! Finds where a program waits for its work-group: at `barrier`, or in a call that reaches one.

use super::program::Program;
use crate::error::Result;
use crate::tree::{
    BinaryOp, Callee, Definition, Expr, ExprId, ExprKind, FunctionId, Module, Statement,
    StatementKind,
};
use std::collections::{HashMap, HashSet};

/// The C target writes each function that waits into its callers, which these keep small.
const MOST_BARRIERS: usize = 256;
const MOST_CALL_DEPTH: usize = 8;

pub(crate) struct Barriers<'a> {
    module: &'a Module,
    waiting: HashSet<FunctionId>,
}

impl<'a> Barriers<'a> {
    pub fn of(program: &Program<'a>) -> Self {
        let mut found = Self { module: program.module, waiting: HashSet::new() };
        for function in &program.functions {
            if function.body.statements.iter().any(|statement| found.in_statement(statement)) {
                found.waiting.insert(function.id);
            }
        }
        found
    }

    pub fn in_function(&self, function: FunctionId) -> bool {
        self.waiting.contains(&function)
    }

    /// Whether this statement waits, or one within it.
    pub fn in_statement(&self, statement: &Statement) -> bool {
        !self.calls_of(statement).is_empty() || statement.children().any(|it| self.in_statement(it))
    }

    /// The calls that wait in a statement's own expressions, each after those in its arguments.
    pub fn calls_of(&self, statement: &Statement) -> Vec<ExprId> {
        let all = statement.subexpressions(self.module);
        let mut calls: Vec<_> =
            all.filter(|(_, expr)| self.waits(expr)).map(|(id, _)| id).collect();
        calls.sort();
        calls
    }

    /// Whether this is a call of `barrier`, or of a function that reaches one.
    pub fn waits(&self, expr: &Expr) -> bool {
        self.callee(expr).is_some() || matches!(expr.as_builtin_call(), Some(("barrier", _)))
    }

    /// The function, if this is a call of one that reaches a barrier.
    pub fn callee(&self, expr: &Expr) -> Option<Definition<'a>> {
        match expr.kind {
            ExprKind::Call(Callee::Function(id), _) if self.in_function(id) => {
                self.module.definition(id)
            }
            _ => None,
        }
    }

    /// The kernel and the functions that wait, each before those that it calls.
    pub fn functions(&self, program: &Program<'a>) -> Vec<Definition<'a>> {
        let is_wanted = |it: &Definition<'_>| it.id == program.kernel.id || self.in_function(it.id);
        program.functions.iter().copied().filter(is_wanted).rev().collect()
    }

    /// Refuses a program unless each call that waits can be made just before its statement, and be
    /// written out there.
    pub fn check_inlining(&self, program: &Program<'a>) -> Result<()> {
        let mut sizes = HashMap::<_, (usize, usize)>::new();
        for function in self.functions(program).into_iter().rev() {
            let (mut statements, mut barriers, mut depth) = (Vec::new(), 0, 0);
            function.body.statements.iter().for_each(|it| it.walk(&mut |it| statements.push(it)));
            for statement in statements {
                self.check_order(statement)?;
                for call in
                    self.calls_of(statement).into_iter().map(|id| &self.module.expressions[id])
                {
                    let inner = self.callee(call).and_then(|callee| sizes.get(&callee.id));
                    let (more, below) = inner.copied().unwrap_or((1, 0));
                    (barriers, depth) = (barriers + more, depth.max(below + 1));
                    if barriers > MOST_BARRIERS || depth > MOST_CALL_DEPTH {
                        return call.position.lacks(
                            "more than 256 barriers, or one that is more than 8 calls deep",
                        );
                    }
                }
            }
            sizes.insert(function.id, (barriers, depth));
        }
        Ok(())
    }

    /// Refuses a wait in a part of a statement that is evaluated later, again, or not at all.
    fn check_order(&self, statement: &Statement) -> Result<()> {
        let own = statement.expressions(self.module);
        let first = match statement.kind {
            StatementKind::If { .. } => 1,
            _ if statement.is_loop() => 0,
            _ => own.len(),
        };
        let mut pending: Vec<_> = (0..).zip(own).map(|(at, id)| (id, at >= first)).collect();
        while let Some((id, is_late)) = pending.pop() {
            let expr = &self.module.expressions[id];
            if is_late && self.waits(expr) {
                return expr.position.lacks(
                    "a barrier within a loop's test or step, an `else if`'s test, or what follows \
                     `&&`, `||`, `?` or a comma",
                );
            }
            let is_ordered = matches!(
                expr.kind,
                ExprKind::Select { .. }
                    | ExprKind::Binary(_, BinaryOp::And | BinaryOp::Or | BinaryOp::Comma, _)
            );
            pending.extend(
                (0..).zip(expr.operands()).map(|(at, id)| (id, is_late || is_ordered && at > 0)),
            );
        }
        Ok(())
    }
}
