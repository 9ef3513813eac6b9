//! Checked expressions, and those of them that take no operator of C's arithmetic: names,
//! constants, subscripts and fields.

use super::scope::Symbol;
use super::swizzle::Swizzle;
use super::{Checker, Initialising};
use crate::error::Result;
use crate::number::wrapped;
use crate::token::Token;
use crate::tree::{Expr, ExprId, ExprKind, Qualifiers, Space, Type, Variable, VariableId};
use std::rc::Rc;
use tercet_core::Element::{self, I32, I64, U64};

/// An expression in the tree, with what the checker needs to know to use it in a larger one.
#[derive(Clone)]
pub(crate) struct Operand {
    pub id: ExprId,
    pub ty: Type,
    /// Known if the expression is an integer constant.
    pub value: Option<i128>,
    /// The expression names an object.
    pub(super) is_lvalue: bool,
    /// The expression is made of literals alone.
    pub(super) is_literal: bool,
    /// The expression calls a function that may change a private variable of the caller.
    pub(super) changes_variables: bool,
    /// Set if the expression names several components of an object, as `v.xy` does.
    pub(super) swizzle: Option<Rc<Swizzle>>,
}

impl Operand {
    pub(super) fn lvalue(self, is_lvalue: bool) -> Self {
        Self { is_lvalue, ..self }
    }

    pub(super) fn non_literal(self) -> Self {
        Self { is_literal: false, ..self }
    }
}

impl Checker {
    /// Adds an expression to the tree. `operands` are those that `kind` refers to.
    pub(super) fn add(&mut self, kind: ExprKind, ty: Type, operands: &[&Operand]) -> Operand {
        self.note_vector(&ty);
        let expressions = &mut self.module.expressions;
        let first = operands.first().map(|first| &expressions[first.id].position);
        let position = first.unwrap_or(&self.position).clone();
        Operand {
            id: expressions.add(Expr { kind, ty: ty.clone(), value: None, position }),
            ty,
            value: None,
            is_lvalue: false,
            is_literal: operands.iter().all(|operand| operand.is_literal),
            changes_variables: operands.iter().any(|operand| operand.changes_variables),
            swizzle: None,
        }
    }

    /// Records the constant value of an expression that was just added.
    pub(super) fn with_value(&mut self, operand: Operand, value: Option<i128>) -> Operand {
        self.module.expressions[operand.id].value = value;
        Operand { value, ..operand }
    }

    /// An integer constant: `value`, converted to `number`.
    pub fn integer(&mut self, value: i128, number: Element) -> Operand {
        let number = if self.in_directive && number == I32 { I64 } else { number };
        let constant = self.add(ExprKind::Integer, number.into(), &[]);
        self.with_value(constant, Some(wrapped(value, number)))
    }

    pub fn named(&mut self, name: &Token) -> Result<Operand> {
        if matches!(&self.initialising, Some(Initialising::Private(own)) if *own == name.text) {
            return self.refuse(format!("`{}` is used in its own initialiser", name.text));
        }
        match self.scopes.lookup(&name.text) {
            Some(&Symbol::Variable(variable)) => {
                Ok(self.known_value(variable).unwrap_or_else(|| self.variable(variable)))
            }
            Some(&Symbol::Enumerator(value)) => Ok(self.integer(value, I32)),
            Some(_) => self.refuse(format!("`{}` is not a value", name.text)),
            None => Self::undeclared(name),
        }
    }

    /// What a `const` number stands for where a constant is needed.
    fn known_value(&mut self, variable: VariableId) -> Option<Operand> {
        /// Each use copies the initialiser, so constants that build on each other could explode.
        const MOST_COPIED: usize = 64;
        let Variable { ty, initialiser, .. } = &self.module.variables[variable];
        let (Qualifiers { is_const, is_volatile, space, .. }, id) =
            (ty.qualifiers, (*initialiser)?);
        let is_wanted = self.open_constants > 0 || self.is_in_constant();
        let number = ty.number().filter(|_| is_wanted && is_const && !is_volatile)?;
        if let Some(value) = self.module.expressions[id].value {
            return Some(self.integer(value, number));
        }
        let is_plain =
            |(_, it): (_, &Expr)| !matches!(it.kind, ExprKind::List(_) | ExprKind::Zeros);
        let parts = self.module.within(id).take(MOST_COPIED).take_while(|it| is_plain(*it)).count();
        (space == Space::Constant && self.module.within(id).nth(parts).is_none())
            .then(|| self.add(ExprKind::Parenthesized(id), number.into(), &[]))
    }

    pub(super) fn variable(&mut self, variable: VariableId) -> Operand {
        let ty = self.module.variables[variable].ty.clone();
        self.add(ExprKind::Variable(variable), ty, &[]).lvalue(true).non_literal()
    }

    pub fn parenthesized(&mut self, inner: Operand) -> Operand {
        // These are written with brackets of their own.
        if let ExprKind::Vector { .. } | ExprKind::List(_) | ExprKind::Sequence(_) =
            self.module.expressions[inner.id].kind
        {
            return inner;
        }
        let whole = self.add(ExprKind::Parenthesized(inner.id), inner.ty.clone(), &[&inner]);
        self.with_value(whole, inner.value).lvalue(inner.is_lvalue)
    }

    pub fn size_of(&mut self, measured: &Type) -> Result<Operand> {
        if measured.size() == 0 || measured.has_pointer() {
            return self.refuse(format!("{measured} has no size that all devices share"));
        }
        Ok(self.integer(measured.size().into(), U64))
    }

    pub fn subscript(&mut self, base: Operand, index: Operand) -> Result<Operand> {
        if index.ty.integer().is_none() {
            return self.refuse(format!("an index must be an integer, not {}", index.ty));
        }
        self.check_order([&base, &index])?;
        if base.ty.vector().is_some() {
            return self.component_at(&base, &index);
        }
        let item = self.pointee_of(&base)?;
        let kind = ExprKind::Index { base: base.id, index: index.id };
        Ok(self.add(kind, item, &[&base, &index]).lvalue(true))
    }

    pub fn field(
        &mut self,
        base: Operand,
        name: Token,
        is_through_pointer: bool,
    ) -> Result<Operand> {
        let whole = if is_through_pointer { self.pointee_of(&base)? } else { base.ty.clone() };
        if whole.vector().is_some() {
            return self.swizzle(base, &name.text, is_through_pointer);
        }
        let fields = whole.layout().map(|layout| layout.fields.as_slice()).unwrap_or_default();
        let Some((_, field)) = fields.iter().find(|field| field.0 == name.text) else {
            return self.refuse(format!("{whole} has no field `{}`", name.text));
        };
        // An array needs an address, which a struct that is only a value lacks.
        let needs_address = field.is_array() && !base.is_lvalue && !is_through_pointer;
        if needs_address {
            let stored = self.stored(base)?;
            return self.field(stored, name, true);
        }
        let kind = ExprKind::Field { base: base.id, name: name.text, is_through_pointer };
        let field = self.add(kind, field.qualified(whole.qualifiers), &[&base]);
        Ok(field.lvalue(base.is_lvalue || is_through_pointer))
    }

    /// The type of what a pointer or an array gives when it is followed.
    pub(super) fn pointee_of(&self, pointer: &Operand) -> Result<Type> {
        match pointer.ty.decayed().pointee() {
            Some(pointee) if !pointee.is_void() => Ok(pointee.clone()),
            _ => self.refuse(format!("expected a pointer to data, but got {}", pointer.ty)),
        }
    }

    /// Compilers differ in the order in which they evaluate operands.
    pub(super) fn check_order<'a>(
        &self,
        operands: impl IntoIterator<Item = &'a Operand>,
    ) -> Result<()> {
        if operands.into_iter().filter(|operand| operand.changes_variables).count() > 1 {
            return self.refuse(
                "two calls here may change the caller's variables, and compilers differ in which \
                 runs first; make them separate statements",
            );
        }
        Ok(())
    }
}
