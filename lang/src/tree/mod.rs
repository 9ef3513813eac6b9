//! The typed tree: a checked source file, the same for every target.
//!
//! Names are resolved, constants are folded, and each conversion that a target's compiler could do
//! in its own way is a node. Functions, variables and expressions lie in [`Arena`]s and refer to
//! each other by [`Id`], so dropping a long chain of expressions needs no recursion.

mod arena;
mod expression;
mod spelling;
mod statement;
mod types;

pub(crate) use arena::{Arena, Id, IdRange};
pub(crate) use expression::{
    BinaryOp, Callee, Expr, ExprId, ExprKind, FloatLiteral, Helper, Step, UnaryOp,
};
pub(crate) use spelling::Spelling;
pub(crate) use statement::{Block, Branch, Statement, StatementKind, Unroll};
pub(crate) use types::{Layout, Qualifiers, Shape, Space, Struct, Type, TypeKind, UniqueName};

use crate::error::Position;
use std::collections::HashSet;
use std::rc::Rc;
use tercet_core::Element;

pub(crate) type FunctionId = Id<Function>;
pub(crate) type VariableId = Id<Variable>;

#[derive(Default)]
pub(crate) struct Module {
    /// In the order of their first declarations.
    pub functions: Arena<Function>,
    pub variables: Arena<Variable>,
    /// Every expression that was read, each after its operands. Some are never evaluated, such as
    /// the operand of `sizeof`. A loop over this arena therefore misses nothing that can run.
    pub expressions: Arena<Expr>,
    /// What must be defined ahead of the functions, each before its first use.
    pub globals: Vec<Global>,
    /// The number types that the source names, or writes a float literal of.
    pub named_numbers: Vec<Element>,
    /// Memory may be read as another type than it was written as.
    pub reinterprets: bool,
    /// A pointer loses its `const`.
    pub discards_const: bool,
    /// The vector types that are used, as elements and widths.
    pub vectors: Vec<(Element, u8)>,
}

impl Module {
    /// `expr` without the parentheses around it.
    pub fn without_parentheses(&self, mut expr: ExprId) -> &Expr {
        while let ExprKind::Parenthesized(inner) = self.expressions[expr].kind {
            expr = inner;
        }
        &self.expressions[expr]
    }

    /// The variable, if `expr` is only its name, perhaps in parentheses.
    pub fn as_variable(&self, expr: ExprId) -> Option<VariableId> {
        match self.without_parentheses(expr).kind {
            ExprKind::Variable(variable) => Some(variable),
            _ => None,
        }
    }

    /// Whether `expr` is a variable's name, perhaps with fields after it.
    pub fn is_variable_or_field(&self, mut expr: ExprId) -> bool {
        while let ExprKind::Field { base, is_through_pointer: false, .. } =
            self.without_parentheses(expr).kind
        {
            expr = base;
        }
        self.as_variable(expr).is_some()
    }

    /// The variable that `expr` names, or a part of which it names without following a pointer.
    pub fn variable_around(&self, mut expr: ExprId) -> Option<VariableId> {
        loop {
            expr = match self.without_parentheses(expr).kind {
                ExprKind::Variable(variable) => return Some(variable),
                ExprKind::Field { base, is_through_pointer: false, .. }
                | ExprKind::Component { base, .. } => base,
                ExprKind::Index { base, .. } if self.expressions[base].ty.is_array() => base,
                _ => return None,
            };
        }
    }

    /// The variables that a pointer may point into: by `&`, or as an array that is not subscripted.
    pub fn addressed_variables(&self) -> HashSet<VariableId> {
        let (mut addressed, mut arrays) = (Vec::new(), HashSet::new());
        for (id, expr) in self.expressions.iter() {
            match expr.kind {
                ExprKind::Unary(UnaryOp::AddressOf, object) => addressed.push(object),
                ExprKind::Index { base, .. } => drop(arrays.remove(&base)),
                _ => {}
            }
            arrays.extend(expr.ty.is_array().then_some(id));
        }
        addressed.into_iter().chain(arrays).filter_map(|id| self.variable_around(id)).collect()
    }

    /// Where a field lies in the struct that `base` is, or points to.
    pub fn field_offset(&self, base: ExprId, name: &str) -> u64 {
        let ty = self.expressions[base].ty.decayed();
        let layout = ty.pointee().unwrap_or(&ty).layout();
        let mut fields = layout.into_iter().flat_map(|it| it.fields.iter().zip(&it.offsets));
        fields.find(|(field, _)| *field.0 == *name).map_or(0, |(_, offset)| *offset)
    }

    /// `root` and every expression within it, each before its operands.
    pub fn within(&self, root: ExprId) -> impl Iterator<Item = (ExprId, &Expr)> {
        let mut pending = vec![root];
        std::iter::from_fn(move || {
            let id = pending.pop()?;
            pending.extend(self.expressions[id].operands());
            Some((id, &self.expressions[id]))
        })
    }

    /// The function, if it has a body.
    pub fn definition(&self, id: FunctionId) -> Option<Definition<'_>> {
        let Function { prototype, body, .. } = &self.functions[id];
        Some(Definition { id, prototype, body: body.as_ref()? })
    }

    /// Every expression in a function's body, each after its operands.
    pub fn expressions_in(
        &self,
        function: Definition<'_>,
    ) -> impl Iterator<Item = (ExprId, &Expr)> + use<'_> {
        self.expressions.range(function.body.expressions)
    }

    /// The functions that `function` calls, once for each call.
    pub fn callees(&self, function: Definition<'_>) -> impl Iterator<Item = FunctionId> + use<'_> {
        self.expressions_in(function).filter_map(|(_, expr)| match expr.kind {
            ExprKind::Call(Callee::Function(callee), _) => Some(callee),
            _ => None,
        })
    }
}

pub(crate) enum Global {
    /// A struct's definition.
    Struct(Rc<Struct>),
    /// A `__constant` variable, which has an initialiser.
    Constant(VariableId),
    /// A use of a function that the language provides. Later uses are listed again.
    Helper(Helper),
}

pub(crate) struct Variable {
    pub name: UniqueName,
    pub ty: Type,
    /// A private variable without an initialiser starts as zeros.
    pub initialiser: Option<ExprId>,
}

pub(crate) struct Function {
    /// `None` for the kernel that is translated, which is named by the caller's symbol.
    pub unique_name: Option<UniqueName>,
    /// From the definition; until there is one, from the first declaration.
    pub prototype: Prototype,
    /// `None` while the function is only declared.
    pub body: Option<Body>,
    /// It may write to private memory through a pointer.
    pub writes_through_pointers: bool,
}

#[derive(Clone)]
pub(crate) struct Prototype {
    pub name: Rc<str>,
    pub position: Position,
    pub is_kernel: bool,
    /// From `reqd_work_group_size`.
    pub required_group: Option<[u32; 3]>,
    pub result: Type,
    pub params: Vec<Type>,
}

pub(crate) struct Body {
    pub params: Vec<VariableId>,
    /// Variables that hold an operand within one expression, which assigns to them first.
    pub temporaries: Vec<VariableId>,
    pub statements: Block,
    /// The function's part of [`Module::expressions`].
    pub expressions: IdRange<Expr>,
}

/// A function that has a body.
#[derive(Clone, Copy)]
pub(crate) struct Definition<'a> {
    pub id: FunctionId,
    pub prototype: &'a Prototype,
    pub body: &'a Body,
}
