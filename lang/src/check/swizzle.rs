//! Selects a vector's components: `v.x`, `v.zyx`, `v.s03`, `v.lo` and `v[i]`.

use super::sequence::Sequence;
use super::{Checker, Operand};
use crate::error::Result;
use crate::number::vector_width;
use crate::tree::{ExprKind, Type, UnaryOp};
use tercet_core::Element::I32;

/// Several components of an object, none of them twice. They can be assigned to.
pub(super) struct Swizzle {
    pub base: Operand,
    pub indices: Vec<u8>,
}

/// The components that `name` selects from a vector of this width.
fn selected(name: &str, width: u8) -> Option<Vec<u8>> {
    // A vector of three has the halves of one of four.
    let room = width.next_power_of_two();
    let indices: Vec<_> = match name {
        "lo" => return Some((0..room / 2).collect()),
        "hi" => return Some((room / 2..room).collect()),
        "even" => return Some((0..room).step_by(2).collect()),
        "odd" => return Some((1..room).step_by(2).collect()),
        _ if let Some(digits) = name.strip_prefix(['s', 'S']) => {
            digits.chars().map(|digit| Some(digit.to_digit(16)? as u8)).collect::<Option<_>>()?
        }
        _ => ["xyzw", "rgba"].into_iter().find_map(|letters| {
            name.chars().map(|letter| Some(letters.find(letter)? as u8)).collect()
        })?,
    };
    let is_a_type = indices.len() == 1 || vector_width(&indices.len().to_string()).is_some();
    (is_a_type && indices.iter().all(|index| *index < width)).then_some(indices)
}

impl Checker {
    /// `base.name` or `base->name`, on a vector.
    pub(super) fn swizzle(
        &mut self,
        mut base: Operand,
        name: &str,
        is_through_pointer: bool,
    ) -> Result<Operand> {
        if is_through_pointer {
            base = self.unary(UnaryOp::Dereference, base)?;
            base = self.parenthesized(base);
        }
        let Some(mut indices) = selected(name, base.ty.width()) else {
            return self.refuse(format!("{} has no components `{name}`", base.ty));
        };
        if let Some(outer) = base.swizzle.clone() {
            let composed = indices.iter().map(|index| outer.indices.get(usize::from(*index)));
            if let Some(composed) = composed.map(Option::<&u8>::copied).collect() {
                (base, indices) = (outer.base.clone(), composed);
            }
        }
        let mut value = self.pick(base.clone(), &indices)?;
        let is_distinct = |(at, index)| !indices.iter().take(at).any(|other| other == index);
        if base.is_lvalue && indices.len() > 1 && indices.iter().enumerate().all(is_distinct) {
            value.ty = value.ty.qualified(base.ty.qualifiers);
            value.swizzle = Some(Swizzle { base, indices }.into());
        }
        Ok(value)
    }

    /// These components of `base`, as a number or a vector.
    pub(super) fn pick(&mut self, base: Operand, indices: &[u8]) -> Result<Operand> {
        if let [index] = *indices {
            return self.component(&base, index);
        }
        let mut sequence = Sequence::default();
        let base = self.shareable(&mut sequence, base);
        let components = indices.iter().map(|index| self.component(&base, *index));
        let components = components.collect::<Result<_>>()?;
        let vector = self.vector_of(components, false)?;
        Ok(self.after(sequence, vector))
    }

    /// A vector's component. A number stands for a vector that has it in every place.
    pub(super) fn component(&mut self, base: &Operand, index: u8) -> Result<Operand> {
        if base.ty.vector().is_none() {
            return Ok(base.clone());
        }
        let index = self.integer(index.into(), I32);
        self.add_component(base, &index)
    }

    /// `base[index]`, on a vector.
    pub(super) fn component_at(&mut self, base: &Operand, index: &Operand) -> Result<Operand> {
        match index.value.filter(|index| !(0..base.ty.width().into()).contains(index)) {
            Some(index) => self.refuse(format!("{} has no component {index}", base.ty)),
            None => self.add_component(base, index),
        }
    }

    fn add_component(&mut self, base: &Operand, index: &Operand) -> Result<Operand> {
        let element = base.ty.element().unwrap_or(I32);
        // A `__constant`'s initialiser has its vectors as lists, which C cannot subscript.
        if let (ExprKind::List(all), Some(index)) =
            (&self.module.expressions[base.id].kind, index.value)
        {
            return Ok(match all.get(index as usize) {
                Some(&component) => self.parenthesized(self.part_of(base, component)),
                None => self.zero(element)?,
            });
        }
        let kind = ExprKind::Component { base: base.id, index: index.id };
        let ty = Type::from(element).qualified(base.ty.qualifiers);
        Ok(self.add(kind, ty, &[base, index]).lvalue(base.is_lvalue).non_literal())
    }
}
