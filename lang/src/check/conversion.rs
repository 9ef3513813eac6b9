//! Conversions and casts. Wherever C, OpenCL C and CUDA C++ would differ, the tree spells one
//! meaning out.

use super::{Checker, Operand};
use crate::error::Result;
use crate::number::{is_float, promoted, unsigned, wrapped};
use crate::tree::{Callee, ExprKind, Global, Helper, Type, TypeKind};
use tercet_core::Element::{self, *};

/// Whether `value` may stand for a pointer to `pointee` without a cast.
fn points_to(value: &Operand, pointee: &Type) -> bool {
    let fits = |own: &Type| {
        (own.kind == pointee.kind || pointee.is_void() && !own.has_pointer())
            && own.qualifiers.are_kept_by(pointee.qualifiers)
    };
    value.value == Some(0) || value.ty.decayed().pointee().is_some_and(fits)
}

/// Whether OpenCL's compilers make `value` a pointer to `pointee` with at most a warning: it points
/// to `void`, or the two differ only in a qualifier or a sign.
fn is_tolerated(value: &Operand, pointee: &Type) -> bool {
    let bits = |ty: &Type| ty.number().map(unsigned);
    value.ty.decayed().pointee().is_some_and(|own| {
        let is_alike =
            own.kind == pointee.kind || bits(own).is_some() && bits(own) == bits(pointee);
        own.qualifiers.space == pointee.qualifiers.space && (is_alike || own.is_void())
    })
}

/// The type of one operand, if that is a pointer that the other converts to.
pub(super) fn common_pointer(a: &Operand, b: &Operand) -> Option<Type> {
    [(a, b), (b, a)].into_iter().find_map(|(one, other)| {
        Some(one.ty.decayed()).filter(|own| own.pointee().is_some_and(|to| points_to(other, to)))
    })
}

impl Checker {
    /// `value` as assignment would convert it.
    pub fn converted(&mut self, value: Operand, to: &Type) -> Result<Operand> {
        self.convert(value, to, true)
    }

    pub fn cast(&mut self, value: Operand, to: &Type) -> Result<Operand> {
        let own = value.ty.decayed();
        match (own.pointee(), &to.kind) {
            (_, TypeKind::Void) => {}
            (Some(old), TypeKind::Pointer(new)) => {
                if old.kind != new.kind && (old.has_pointer() || new.has_pointer()) {
                    return self.refuse(format!(
                        "cannot cast {own} to {to}: memory that holds a pointer cannot be viewed \
                         as another type, since a portable pointer also stores its bounds"
                    ));
                }
                if old.qualifiers.space != new.qualifiers.space {
                    return self
                        .refuse(format!("cannot cast {own} to {to}: the address spaces differ"));
                }
                self.module.reinterprets |= old.kind != new.kind;
                self.module.discards_const |= old.qualifiers.is_const && !new.qualifiers.is_const;
            }
            _ => {
                return Ok(Operand {
                    swizzle: None,
                    ..self.convert(value, to, false)?.lvalue(false)
                });
            }
        }
        Ok(self.add_conversion(&value, to, false))
    }

    /// `value` where a condition is wanted.
    pub fn condition(&mut self, value: Operand) -> Result<Operand> {
        match value.ty.decayed().kind {
            TypeKind::Number(F32 | F64) | TypeKind::Pointer(_) => {
                Ok(self.add(ExprKind::IsNonZero(value.id), I32.into(), &[&value]))
            }
            TypeKind::Number(_) => Ok(value),
            _ => self.refuse(format!("{} cannot be used as a condition", value.ty)),
        }
    }

    /// `value` as the subject of a switch, and the type of that.
    pub fn switch_subject(&mut self, value: Operand) -> Result<(Operand, Element)> {
        let Some(number) = value.ty.integer().map(promoted) else {
            return self.refuse(format!("cannot switch on {}", value.ty));
        };
        Ok((self.converted(value, &number.into())?, number))
    }

    fn convert(&mut self, value: Operand, target: &Type, is_implicit: bool) -> Result<Operand> {
        let may_call = !self.is_in_constant();
        match (&value.ty.kind, &target.kind) {
            (from @ (TypeKind::Number(_) | TypeKind::Vector(..) | TypeKind::Struct(_)), to)
                if from == to =>
            {
                Ok(value)
            }
            (TypeKind::Number(_), &TypeKind::Vector(element, width)) => {
                let value = self.converted(value, &element.into())?;
                self.for_each_component(vec![value], width, |_, [value]| Ok(value))
            }
            (TypeKind::Vector(..), TypeKind::Vector(..)) => self.refuse(format!(
                "cannot convert {} to {target}; use convert_T, as_T or a swizzle",
                value.ty
            )),
            // Out of range, a CPU's conversion gives the least integer and a GPU's the nearest.
            (&TypeKind::Number(from), &TypeKind::Number(to))
                if is_float(from) && !is_float(to) && to != Bool && may_call =>
            {
                let (helper, arg) = (Helper::Saturate { from, to }, self.parenthesized(value));
                self.module.globals.push(Global::Helper(helper));
                let call = ExprKind::Call(Callee::Helper(helper), vec![arg.id]);
                Ok(self.add(call, to.into(), &[&arg]))
            }
            (TypeKind::Number(_), &TypeKind::Number(to)) => {
                let known = value.value.filter(|_| !is_float(to)).map(|known| wrapped(known, to));
                let converted = self.add_conversion(&value, target, is_implicit);
                Ok(self.with_value(converted, known))
            }
            (_, TypeKind::Pointer(pointee)) if points_to(&value, pointee) => {
                Ok(self.add_conversion(&value, target, is_implicit))
            }
            (_, TypeKind::Pointer(pointee)) if is_tolerated(&value, pointee) => {
                self.cast(value, target)
            }
            _ => self.refuse(format!("cannot convert {} to {target}", value.ty)),
        }
    }

    pub(super) fn add_conversion(
        &mut self,
        value: &Operand,
        to: &Type,
        is_implicit: bool,
    ) -> Operand {
        self.add(ExprKind::Convert { operand: value.id, is_implicit }, to.decayed(), &[value])
    }
}
