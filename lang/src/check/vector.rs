//! Vector literals and operators. Each operation is checked as one on every component, so it has
//! the meaning that it has on numbers.

use super::sequence::Sequence;
use super::{Checker, Operand};
use crate::error::Result;
use crate::number::{is_float, signed, unsigned};
use crate::tree::{BinaryOp, ExprKind, Type, UnaryOp};
use tercet_core::Element::{self, I32, U32};

impl Checker {
    /// `(T)(a, b, ...)`, whose parts are numbers and vectors. In braces, the last may be left out.
    pub fn vector_literal(
        &mut self,
        ty: &Type,
        parts: Vec<Operand>,
        is_in_braces: bool,
    ) -> Result<Operand> {
        self.check_order(&parts)?;
        let (element, width) = (ty.element().unwrap_or(I32), usize::from(ty.width()));
        let (mut sequence, mut components) = (Sequence::default(), Vec::new());
        for part in parts {
            match part.ty.vector() {
                Some((own, width)) if own == element => {
                    let part = self.shareable(&mut sequence, part);
                    for index in 0..width {
                        components.push(self.component(&part, index)?);
                    }
                }
                _ => components.push(self.converted(part, &element.into())?),
            }
        }
        while is_in_braces && components.len() < width {
            components.push(self.zero(element)?);
        }
        if components.len() != width {
            return self.refuse(format!("{ty} takes {width} values, but got {}", components.len()));
        }
        let vector = self.vector_of(components, false)?;
        Ok(self.after(sequence, vector))
    }

    pub(super) fn zero(&mut self, number: Element) -> Result<Operand> {
        let zero = self.integer(0, I32);
        self.converted(zero, &number.into())
    }

    /// The vector of these numbers, which have one type.
    pub(super) fn vector_of(
        &mut self,
        components: Vec<Operand>,
        is_elementwise: bool,
    ) -> Result<Operand> {
        let Some(element) = components.first().and_then(|first| first.ty.number()) else {
            return self.refuse("this cannot take a vector");
        };
        let ids = components.iter().map(|component| component.id).collect();
        let kind = if self.is_in_constant() {
            ExprKind::List(ids)
        } else {
            ExprKind::Vector { components: ids, is_elementwise }
        };
        let ty = Type::of_width(element, components.len() as u8);
        Ok(self.add(kind, ty, &Vec::from_iter(&components)))
    }

    /// The vector of what `operation` makes of each component of `operands`. A number among those
    /// is given to every call.
    pub(super) fn map_components(
        &mut self,
        operands: Vec<Operand>,
        width: u8,
        operation: impl Fn(&mut Self, Vec<Operand>) -> Result<Operand>,
    ) -> Result<Operand> {
        self.check_order(&operands)?;
        let fits = |it: &Operand| it.ty.number().is_some() || it.ty.width() == width;
        if let Some(other) = operands.iter().find(|operand| !fits(operand)) {
            return self.refuse(format!(
                "{} cannot be combined with a vector of {width} components",
                other.ty
            ));
        }
        let mut sequence = Sequence::default();
        let operands: Vec<_> =
            operands.into_iter().map(|it| self.shareable(&mut sequence, it)).collect();
        let results = (0..width).map(|index| {
            let components = operands.iter().map(|operand| self.component(operand, index));
            let components = components.collect::<Result<_>>()?;
            operation(self, components)
        });
        let results = results.collect::<Result<_>>()?;
        let vector = self.vector_of(results, true)?;
        Ok(self.after(sequence, vector))
    }

    /// [`map_components`](Self::map_components), for a fixed number of operands.
    pub(super) fn for_each_component<const N: usize>(
        &mut self,
        operands: Vec<Operand>,
        width: u8,
        operation: impl Fn(&mut Self, [Operand; N]) -> Result<Operand>,
    ) -> Result<Operand> {
        self.map_components(operands, width, |checker, components| match components.try_into() {
            Ok(components) => operation(checker, components),
            Err(_) => checker.refuse("this cannot take a vector"),
        })
    }

    pub(super) fn vector_unary(&mut self, operator: UnaryOp, operand: Operand) -> Result<Operand> {
        let (element, width) = (operand.ty.element().unwrap_or(I32), operand.ty.width());
        self.for_each_component(vec![operand], width, |checker, [component]| {
            let result = checker.unary(operator, component)?;
            match operator {
                UnaryOp::Not => checker.mask(result, element),
                _ => checker.converted(result, &element.into()),
            }
        })
    }

    pub(super) fn vector_binary(
        &mut self,
        left: Operand,
        operator: BinaryOp,
        right: Operand,
    ) -> Result<Operand> {
        let problem =
            format!("`{operator}` cannot take {} and {}", left.ty.decayed(), right.ty.decayed());
        let width = left.ty.width().max(right.ty.width());
        let element = match operator.is_shift() {
            true => left.ty.vector().map(|(element, _)| element),
            false => shared_element(&[&left, &right]),
        };
        let Some(element) = element else { return self.refuse(problem) };
        let is_test = operator.is_comparison() || matches!(operator, BinaryOp::And | BinaryOp::Or);
        self.for_each_component(vec![left, right], width, |checker, [a, b]| {
            let (mut a, mut b) = (checker.converted(a, &element.into())?, b);
            if operator.is_shift() {
                // Small components are not promoted, so they count modulo their own width.
                let mask = checker.integer(i128::from(element.size()) * 8 - 1, I32);
                b = checker.binary(b, BinaryOp::BitAnd, mask)?;
            } else {
                b = checker.converted(b, &element.into())?;
            }
            // Promoted to `int`, a product of two `ushort`s could overflow.
            if element.size() < 4 && element == unsigned(element) {
                a = checker.converted(a, &U32.into())?;
            }
            let result = checker.binary(a, operator, b)?;
            if is_test {
                checker.mask(result, element)
            } else {
                checker.converted(result, &element.into())
            }
        })
    }

    /// `condition ? yes : no`, where the top bit of each component of `condition` chooses.
    pub(super) fn vector_select(
        &mut self,
        condition: Operand,
        yes: Operand,
        no: Operand,
    ) -> Result<Operand> {
        let (width, element) = (condition.ty.width(), shared_element(&[&yes, &no]));
        if element.is_none() && yes.ty.width().max(no.ty.width()) > 1 {
            return self.refuse(format!("`?:` cannot choose between {} and {}", yes.ty, no.ty));
        }
        self.for_each_component(vec![condition, yes, no], width, |checker, [test, yes, no]| {
            let test = checker.top_bit(test)?;
            let [yes, no] = [yes, no].map(|it| match element {
                Some(element) => checker.converted(it, &element.into()),
                None => Ok(it),
            });
            let chosen = checker.select(test, yes?, no?)?;
            let ty = element.map_or_else(|| chosen.ty.clone(), Type::from);
            checker.converted(chosen, &ty)
        })
    }

    /// A test's result as a vector of `element`s has it: all ones if it holds.
    pub(super) fn mask(&mut self, test: Operand, element: Element) -> Result<Operand> {
        let test = self.parenthesized(test);
        let negated = self.unary(UnaryOp::Negate, test)?;
        self.converted(negated, &signed(element).into())
    }

    /// Whether an integer's top bit is set.
    pub(super) fn top_bit(&mut self, value: Operand) -> Result<Operand> {
        let Some(number) = value.ty.integer() else {
            return self
                .refuse(format!("only integers can choose between components, not {}", value.ty));
        };
        let (value, zero) = (self.converted(value, &signed(number).into())?, self.integer(0, I32));
        self.binary(value, BinaryOp::Less, zero)
    }
}

/// The one element of the vectors among `operands`, if the numbers among them can become that.
pub(super) fn shared_element(operands: &[&Operand]) -> Option<Element> {
    let (element, _) = operands.iter().find_map(|operand| operand.ty.vector())?;
    let fits = |operand: &&Operand| match operand.ty.number() {
        Some(number) => is_float(element) || !is_float(number),
        None => operand.ty.element() == Some(element),
    };
    operands.iter().all(fits).then_some(element)
}
