//! Statements. Blocks nest at most [`MOST_NESTING`](crate::limits::MOST_NESTING) deep, so a pass
//! may recurse over them.

use super::{Expr, ExprId, Module, VariableId};
use crate::error::Position;

pub(crate) type Block = Vec<Statement>;

pub(crate) struct Statement {
    pub kind: StatementKind,
    pub position: Position,
}

/// Each condition has an integer type.
pub(crate) enum StatementKind {
    Empty,
    Expression(ExprId),
    /// A private variable; or in a kernel's outermost block, a `__local` one.
    Declare(VariableId),
    Block(Block),
    /// `if`, with each `else if` as a further branch.
    If {
        branches: Vec<Branch>,
        otherwise: Option<Block>,
    },
    For {
        unroll: Option<Unroll>,
        start: Block,
        condition: Option<ExprId>,
        step: Option<ExprId>,
        body: Block,
    },
    While {
        unroll: Option<Unroll>,
        condition: ExprId,
        body: Block,
    },
    DoWhile {
        unroll: Option<Unroll>,
        body: Block,
        condition: ExprId,
    },
    Switch {
        subject: ExprId,
        body: Block,
    },
    /// A label with an integer constant of the subject's type, or `default`. It stands directly in
    /// the body of a switch, and no declaration does, so no jump skips an initialiser.
    Case(Option<ExprId>),
    Break,
    Continue,
    Return(Option<ExprId>),
}

pub(crate) struct Branch {
    pub position: Position,
    pub condition: ExprId,
    pub body: Block,
}

/// A `#pragma unroll`.
#[derive(Clone, Copy)]
pub(crate) struct Unroll {
    pub count: Option<i128>,
}

impl Statement {
    /// The statement's own expressions, and not those of the statements within it.
    pub fn expressions(&self, module: &Module) -> Vec<ExprId> {
        use StatementKind::*;
        match self.kind {
            Expression(id) | Switch { subject: id, .. } => vec![id],
            While { condition, .. } | DoWhile { condition, .. } => vec![condition],
            Declare(variable) => Vec::from_iter(module.variables[variable].initialiser),
            If { ref branches, .. } => branches.iter().map(|branch| branch.condition).collect(),
            For { condition, step, .. } => condition.into_iter().chain(step).collect(),
            Return(value) => Vec::from_iter(value),
            Empty | Block(_) | Case(_) | Break | Continue => Vec::new(),
        }
    }

    /// The statement's own [expressions](Self::expressions), and every expression within those.
    pub fn subexpressions<'a>(
        &self,
        module: &'a Module,
    ) -> impl Iterator<Item = (ExprId, &'a Expr)> + use<'a> {
        self.expressions(module).into_iter().flat_map(|id| module.within(id))
    }

    /// The statements directly within this one, in the source's order.
    pub fn children(&self) -> impl Iterator<Item = &Self> {
        use StatementKind::*;
        let blocks = match &self.kind {
            Block(body) | While { body, .. } | DoWhile { body, .. } | Switch { body, .. } => {
                vec![body]
            }
            For { start, body, .. } => vec![start, body],
            If { branches, otherwise } => {
                branches.iter().map(|branch| &branch.body).chain(otherwise).collect()
            }
            Empty | Expression(_) | Declare(_) | Case(_) | Break | Continue | Return(_) => {
                Vec::new()
            }
        };
        blocks.into_iter().flatten()
    }

    pub fn is_loop(&self) -> bool {
        use StatementKind::{DoWhile, For, While};
        matches!(self.kind, For { .. } | While { .. } | DoWhile { .. })
    }

    /// Visits this statement and then those within it, in the source's order.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Self)) {
        visit(self);
        self.children().for_each(|statement| statement.walk(visit));
    }
}
