//! The types of operators' results, and the values of operations on integer constants.

use super::conversion::common_pointer;
use super::{Checker, Operand};
use crate::error::Result;
use crate::number::{common, is_float, promoted, wrapped};
use crate::tree::BinaryOp::{self, *};
use crate::tree::{ExprKind, Space, Step, Type, UnaryOp};
use tercet_core::Element::{Bool, I32, I64};

/// The value of an operator on two constants that have been converted to one type.
fn fold(a: i128, operator: BinaryOp, b: i128) -> Option<i128> {
    Some(match operator {
        Add => a + b,
        Subtract => a - b,
        Multiply => a.wrapping_mul(b),
        Divide => a.checked_div(b)?,
        Remainder => a.checked_rem(b)?,
        BitAnd => a & b,
        BitOr => a | b,
        BitXor => a ^ b,
        ShiftLeft => a << b,
        ShiftRight => a >> b,
        Equal => (a == b).into(),
        NotEqual => (a != b).into(),
        Less => (a < b).into(),
        Greater => (a > b).into(),
        LessOrEqual => (a <= b).into(),
        GreaterOrEqual => (a >= b).into(),
        Comma | And | Or => return None,
    })
}

/// Whether `++` and `+=` on this type must be written as a read and a write. A target can step a
/// pointer with bounds only in private memory.
fn needs_update(ty: &Type) -> bool {
    ty.vector().is_some() || ty.pointee().is_some() && ty.qualifiers.space != Space::Private
}

impl Checker {
    pub fn unary(&mut self, operator: UnaryOp, mut operand: Operand) -> Result<Operand> {
        let is_component =
            matches!(self.module.without_parentheses(operand.id).kind, ExprKind::Component { .. });
        match operator {
            UnaryOp::AddressOf if is_component => {
                return self.refuse("a vector's component has no address");
            }
            UnaryOp::AddressOf => {}
            _ if operand.ty.vector().is_some() => return self.vector_unary(operator, operand),
            _ => {}
        }
        let known = operand.value;
        let (ty, value) = match (operator, operand.ty.number()) {
            (UnaryOp::Not, _) => {
                operand = self.condition(operand)?;
                (I32.into(), known.map(|known| (known == 0).into()))
            }
            (UnaryOp::Dereference, _) => (self.pointee_of(&operand)?, None),
            (UnaryOp::AddressOf, _) if operand.is_lvalue => (operand.ty.clone().pointer(), None),
            (UnaryOp::Plus, Some(number)) => (promoted(number).into(), known),
            (UnaryOp::Negate, Some(number)) => (promoted(number).into(), known.map(|known| -known)),
            (UnaryOp::Complement, Some(number)) if !is_float(number) => {
                (promoted(number).into(), known.map(|known| !known))
            }
            _ => return self.refuse(format!("`{operator}` cannot take this {}", operand.ty)),
        };
        if let Some((value, number)) = value.zip(ty.number()) {
            return Ok(self.integer(value, number));
        }
        let result = self.add(ExprKind::Unary(operator, operand.id), ty, &[&operand]);
        Ok(result.lvalue(operator == UnaryOp::Dereference))
    }

    pub fn step(&mut self, step: Step, operand: Operand, is_prefix: bool) -> Result<Operand> {
        self.check_writable(&operand)?;
        if needs_update(&operand.ty) {
            let operator = if step == Step::Increment { Add } else { Subtract };
            return self.update(operand, !is_prefix, |checker, old| {
                let one = checker.integer(1, I32);
                checker.binary(old, operator, one)
            });
        }
        if operand.ty.number().is_none_or(|number| number == Bool) {
            self.pointee_of(&operand)?;
        }
        let kind = ExprKind::Step { step, operand: operand.id, is_prefix };
        Ok(self.add(kind, operand.ty.decayed(), &[&operand]))
    }

    pub fn binary(&mut self, left: Operand, operator: BinaryOp, right: Operand) -> Result<Operand> {
        match operator {
            Comma => Ok(self.add_binary(&left, Comma, &right, right.ty.decayed()).non_literal()),
            _ if left.ty.width().max(right.ty.width()) > 1 => {
                self.vector_binary(left, operator, right)
            }
            And | Or => self.logical(left, operator, right),
            _ => self.arithmetic(left, operator, right),
        }
    }

    /// `target = value`, or with an operator before the `=`.
    pub fn assign(
        &mut self,
        target: Operand,
        operator: Option<BinaryOp>,
        value: Operand,
    ) -> Result<Operand> {
        self.check_writable(&target)?;
        self.check_order([&target, &value])?;
        let ty = target.ty.decayed();
        // C would convert the float without saturating.
        let truncates_float = ty.integer().is_some() && value.ty.number().is_some_and(is_float);
        if target.swizzle.is_some()
            || operator.is_some() && (needs_update(&target.ty) || truncates_float)
        {
            let value = self.parenthesized(value);
            return self.update(target, false, |checker, old| match operator {
                Some(operator) => checker.binary(old, operator, value),
                None => Ok(value),
            });
        }
        let value = match operator {
            None => self.converted(value, &ty)?,
            Some(operator) => {
                let working = self.working_type(&target, operator, &value)?;
                if value.ty.number().is_none() {
                    return self.refuse(format!("`{operator}=` cannot take {ty} and {}", value.ty));
                }
                if operator.is_shift() { self.shift_count(&value, &working) } else { value }
            }
        };
        let kind = ExprKind::Assign { target: target.id, operator, value: value.id };
        Ok(self.add(kind, ty, &[&target, &value]))
    }

    /// `condition ? yes : no`.
    pub fn select(&mut self, condition: Operand, yes: Operand, no: Operand) -> Result<Operand> {
        if condition.ty.vector().is_some() {
            return self.vector_select(condition, yes, no);
        }
        let condition = self.condition(condition)?;
        let (a, b) = (yes.ty.decayed(), no.ty.decayed());
        if a.width().max(b.width()) > 1 {
            let ty = if a.width() > 1 { a } else { b };
            let (yes, no) = (self.parenthesized(yes), self.parenthesized(no));
            let (yes, no) = (self.converted(yes, &ty)?, self.converted(no, &ty)?);
            let kind = ExprKind::Select { condition: condition.id, yes: yes.id, no: no.id };
            return Ok(self.add(kind, ty, &[&condition, &yes, &no]).non_literal());
        }
        let ty = match (a.number(), b.number()) {
            (Some(a), Some(b)) => common(a, b).into(),
            _ if a == b => a,
            _ if let Some(pointer) = common_pointer(&yes, &no) => pointer,
            _ => return self.refuse(format!("`?:` cannot choose between {a} and {b}")),
        };
        let chosen =
            condition.value.and_then(|known| if known != 0 { yes.value } else { no.value });
        if let Some((known, number)) = chosen.zip(ty.integer()) {
            return Ok(self.integer(known, number));
        }
        let kind = ExprKind::Select { condition: condition.id, yes: yes.id, no: no.id };
        Ok(self.add(kind, ty, &[&condition, &yes, &no]))
    }

    fn logical(&mut self, left: Operand, operator: BinaryOp, right: Operand) -> Result<Operand> {
        let (left, right) = (self.condition(left)?, self.condition(right)?);
        let short_circuits = |known: i128| (known != 0) == (operator == Or);
        let deciding = left
            .value
            .and_then(|known| if short_circuits(known) { left.value } else { right.value });
        Ok(match deciding {
            Some(known) => self.integer((known != 0).into(), I32),
            None => self.add_binary(&left, operator, &right, I32.into()),
        })
    }

    /// An operator that evaluates both operands, in no fixed order.
    fn arithmetic(&mut self, left: Operand, operator: BinaryOp, right: Operand) -> Result<Operand> {
        self.check_order([&left, &right])?;
        let working = self.working_type(&left, operator, &right)?;
        let right = if operator.is_shift() { self.shift_count(&right, &working) } else { right };
        if let (Some(a), Some(b), Some(number)) = (left.value, right.value, working.integer())
            && let Some(known) = fold(wrapped(a, number), operator, wrapped(b, number))
        {
            return Ok(self.integer(known, if operator.is_comparison() { I32 } else { number }));
        }
        if operator == Subtract && right.ty.number().is_none() {
            // The difference of two pointers is as wide as a pointer, which devices differ in.
            let difference = self.add_binary(&left, operator, &right, I64.into());
            return Ok(self.add_conversion(&difference, &I64.into(), true));
        }
        let ty = if operator.is_comparison() { I32.into() } else { working };
        Ok(self.add_binary(&left, operator, &right, ty))
    }

    fn add_binary(
        &mut self,
        left: &Operand,
        operator: BinaryOp,
        right: &Operand,
        ty: Type,
    ) -> Operand {
        self.add(ExprKind::Binary(left.id, operator, right.id), ty, &[left, right])
    }

    /// The type in which `operator` works on these operands.
    fn working_type(&self, left: &Operand, operator: BinaryOp, right: &Operand) -> Result<Type> {
        let (a, b) = (left.ty.decayed(), right.ty.decayed());
        let needs_integers =
            operator.is_shift() || matches!(operator, Remainder | BitAnd | BitOr | BitXor);
        let found = match (operator, a.number(), b.number()) {
            (_, Some(a), Some(b)) if needs_integers && is_float(common(a, b)) => None,
            (ShiftLeft | ShiftRight, Some(a), Some(_)) => Some(promoted(a).into()),
            (_, Some(a), Some(b)) => Some(common(a, b).into()),
            (Add | Subtract, None, _) if b.integer().is_some() => {
                Some(self.pointee_of(left)?.pointer())
            }
            (Add, _, None) if a.integer().is_some() => Some(self.pointee_of(right)?.pointer()),
            (Subtract, None, None)
                if self.pointee_of(left)?.kind == self.pointee_of(right)?.kind =>
            {
                common_pointer(left, right)
            }
            (Equal | NotEqual, ..) => common_pointer(left, right),
            (_, None, None) if operator.is_comparison() => common_pointer(left, right),
            _ => None,
        };
        found.map_or_else(|| self.refuse(format!("`{operator}` cannot take {a} and {b}")), Ok)
    }

    /// A shift counts modulo the width of what it shifts, as in OpenCL.
    fn shift_count(&mut self, count: &Operand, shifted: &Type) -> Operand {
        let mask = i128::from(shifted.size()) * 8 - 1;
        match count.value {
            Some(known) => self.integer(known & mask, I32),
            None => self.add(ExprKind::ShiftCount { count: count.id, mask }, I32.into(), &[count]),
        }
    }

    fn check_writable(&self, target: &Operand) -> Result<()> {
        if !(target.is_lvalue || target.swizzle.is_some()) || target.ty.is_array() {
            return self.refuse("this cannot be assigned to");
        }
        if target.ty.qualifiers.is_const {
            return self.refuse(format!("cannot write to {}, which is read-only", target.ty));
        }
        Ok(())
    }
}
