//! Reads initialisers. How a list in braces is read depends on the type that it initialises.

use super::Parser;
use crate::check::Operand;
use crate::error::{Result, outside_subset};
use crate::tree::{ExprId, Type, TypeKind};

/// The type of the value at `index` in a list for `ty`, if the list may be so long.
fn member_type(ty: &Type, index: usize) -> Option<Type> {
    match &ty.kind {
        TypeKind::Array(item, len) => (*len == 0 || *len > index as u64).then(|| Type::clone(item)),
        TypeKind::Struct(_) if index > 0 && ty.layout()?.shape.is_union => None,
        TypeKind::Struct(_) => Some(ty.layout()?.fields.get(index)?.1.clone()),
        _ => (index == 0).then(|| ty.clone()),
    }
}

impl Parser {
    /// Reads a value for `ty`, and gives an array of open length its length.
    pub(super) fn initialiser(&mut self, ty: &mut Type) -> Result<ExprId> {
        if ty.vector().is_some() && self.peek().is("{") {
            let vector = self.nested(|parser| parser.vector_in_braces(ty))?;
            return self.checker.initial_value(vector, ty);
        }
        if !self.eat("{") {
            if ty.is_array() {
                return self.unexpected("`{`");
            }
            let value = self.assignment()?;
            return self.checker.initial_value(value, ty);
        }
        if ty.size() > 0 && self.peek_second().is("}") && self.eat("0") {
            self.take();
            return Ok(self.checker.initial_zeros(ty));
        }
        let list = self.nested(|parser| parser.members(ty))?;
        self.eat(",");
        if !self.eat("}") {
            return self.checker.refuse(format!("expected `}}` after all the values of {ty}"));
        }
        Ok(list)
    }

    /// `{a, b, ...}` for a vector type.
    pub(super) fn vector_in_braces(&mut self, ty: &Type) -> Result<Operand> {
        self.expect("{")?;
        let mut parts = Vec::new();
        while !self.eat("}") {
            parts.push(self.assignment()?);
            if !self.peek().is("}") {
                self.expect(",")?;
            }
        }
        self.checker.vector_literal(ty, parts, true)
    }

    /// Reads as many values of a list as `ty` takes.
    fn members(&mut self, ty: &mut Type) -> Result<ExprId> {
        let mut values = Vec::new();
        while let Some(mut member) = member_type(ty, values.len())
            && (values.is_empty() || (!self.peek_second().is("}") && self.eat(",")))
        {
            if self.peek().is(".") || self.peek().is("[") {
                return self.peek().position.refuse(outside_subset("a designated initialiser"));
            }
            // The braces around an inner array may be left out.
            values.push(match member.is_array() && !self.peek().is("{") {
                true => self.nested(|parser| parser.members(&mut member))?,
                false => self.initialiser(&mut member)?,
            });
        }
        self.checker.initial_list(values, ty)
    }
}
