//! Tells [`Interior`](super::interior::Interior) of the integer expressions that are read, and
//! rewrites the comparisons among them to use what it finds.

use super::expression::Expr;
use super::interior::{Base, Form, Node};
use super::parser::{Function, Parser};
use tercet_core::Element;

/// The name under which the arguments for one parameter of `function` are collected.
pub(crate) fn parameter_key(function: &str, position: usize) -> String {
    format!("{function}:{position}")
}

impl Parser {
    /// Records that the variable `name` may start as `value`, which has its type.
    pub fn feed(&mut self, name: &str, value: &Expr) {
        let form = value.of_type.integer().and_then(|number| self.form_as(value, number));
        self.interior.feed(name, form);
    }

    /// Records that the variable `name` starts as what is passed to `function` at `position`.
    pub fn feed_parameter(&mut self, name: &str, function: &Function, position: usize) {
        let source = match function.is_kernel {
            true => self.interior.add(Node::Known(Base::Argument(position), 0)),
            false => self.interior.declare(&parameter_key(&function.emitted, position)),
        };
        self.interior.feed(name, Some(source));
    }

    /// The form of `value` once it is converted to `number`.
    pub fn form_as(&mut self, value: &Expr, number: Element) -> Option<Form> {
        if self.interior.is_off {
            return None;
        }
        let known = value.value.map(|known| self.interior.add(Node::Known(Base::Zero, known)));
        let form = known.or(value.form)?;
        let own = self.interior.add(Node::Typed(form, value.of_type.integer()?));
        Some(self.interior.add(Node::Typed(own, number)))
    }

    /// The form of `left operator right`, which works in the type `number`.
    pub fn form_of_operation(
        &mut self,
        left: &Expr,
        operator: &str,
        right: &Expr,
        number: Element,
    ) -> Option<Form> {
        let node = match operator {
            "+" | "-" => {
                // Converting an operand cannot change the result, which wraps to the same type.
                let a = self.form_as(left, left.of_type.integer()?)?;
                let b = self.form_as(right, right.of_type.integer()?)?;
                let exact = if operator == "+" { Node::Sum(a, b) } else { Node::Difference(a, b) };
                Node::Typed(self.interior.add(exact), number)
            }
            "<" | "<=" => {
                // The counter must reach one past its last value without wrapping.
                let greatest = left.of_type.integer()?.integer_range()?.1;
                let limit = right.value.filter(|limit| (0..greatest).contains(limit))?;
                Node::AtMost(left.form?, limit - i128::from(operator == "<"))
            }
            _ => return None,
        };
        Some(self.interior.add(node))
    }

    /// See [`Interior::order`](super::interior::Interior::order).
    pub fn order(&mut self, a: &Expr, b: &Expr, number: Element) -> Option<String> {
        let (a, b) = (self.form_as(a, number)?, self.form_as(b, number)?);
        number.integer_range().map(|_| self.interior.order(a, b))
    }

    /// The start of a conditional that gives this built-in's result in the interior.
    pub fn shortcut(&mut self, builtin: &str, args: &[Expr], number: Element) -> Option<String> {
        match (builtin, args) {
            ("min" | "max", [a, b]) => {
                let order = self.order(a, b, number)?;
                let (low, high) = if builtin == "min" { (a, b) } else { (b, a) };
                Some(format!("{order} < 0 ? {} : {order} > 0 ? {} :", low.text, high.text))
            }
            ("clamp", [a, low, high]) => {
                let (above, below) = (self.order(a, low, number)?, self.order(a, high, number)?);
                Some(format!("{above} > 0 && {below} < 0 ? {} :", a.text))
            }
            _ => None,
        }
    }

    pub fn form_of_builtin(&mut self, builtin: &str, args: &[Expr]) -> Option<Form> {
        let base = match (builtin, args.first()?.value?) {
            ("get_global_id", 0) => Base::Id,
            ("get_global_size", 0) => Base::Size,
            _ => return None,
        };
        Some(self.interior.add(Node::Known(base, 0)))
    }

    /// Records that `operand` is stepped, and gives the form of that.
    pub fn form_of_step(&mut self, operator: &str, operand: &Expr) -> Option<Form> {
        self.interior.write(operand.form);
        operand
            .form
            .filter(|_| operator == "++")
            .map(|form| self.interior.add(Node::Increment(form)))
    }
}
