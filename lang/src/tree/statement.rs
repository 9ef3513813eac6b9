//! Statements. Blocks nest at most [`MOST_NESTING`](crate::limits::MOST_NESTING) deep, so a pass
//! may recurse over them.

use super::{ExprId, VariableId};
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
    /// Visits this statement and then those within it, in the source's order.
    pub fn walk(&self, visit: &mut impl FnMut(&Self)) {
        use StatementKind::*;
        visit(self);
        let blocks = match &self.kind {
            Block(body) | While { body, .. } | DoWhile { body, .. } | Switch { body, .. } => {
                vec![body]
            }
            For { start, body, .. } => vec![start, body],
            If { branches, otherwise } => {
                branches.iter().map(|branch| &branch.body).chain(otherwise).collect()
            }
            Empty | Expression(_) | Declare(_) | Case(_) | Break | Continue | Return(_) => return,
        };
        blocks.into_iter().flatten().for_each(|statement| statement.walk(visit));
    }
}
