//! Writes expressions.

use super::dialect::{Piece, field_identifier, identifier, pieces};
use super::helpers::{helper_name, takes_work_item};
use super::writer::Writer;
use crate::tree::{Callee, Expr, ExprId, ExprKind, FloatLiteral};
use tercet_core::Element;

impl Writer<'_> {
    /// A chain such as `a + b + c` may be of any length, so this keeps a stack of its own.
    pub fn expression(&self, root: ExprId) -> String {
        let (mut text, mut pending) = (String::new(), pieces![root]);
        while let Some(piece) = pending.pop() {
            match piece {
                Piece::Text(more) => text += &more,
                Piece::Operand(id) => {
                    let plain = self.pieces_of(&self.module.expressions[id]);
                    pending.extend(self.dialect.rewrite(id, plain).into_iter().rev());
                }
            }
        }
        text
    }

    fn pieces_of(&self, Expr { kind, ty, value, .. }: &Expr) -> Vec<Piece> {
        let constant =
            value.zip(ty.number()).map(|(value, number)| self.syntax.integer(value, number));
        match *kind {
            ExprKind::Parenthesized(inner) | ExprKind::Converted(inner) => pieces!["(", inner, ")"],
            ExprKind::Integer => pieces![constant.unwrap_or_default()],
            ExprKind::Convert { operand, .. } => match constant {
                Some(constant) => pieces![constant],
                None => pieces!["(", self.syntax.types.declare(ty, ""), ")(", operand, ")"],
            },
            ExprKind::Float(ref literal) => pieces![float(literal, ty.number())],
            ExprKind::Variable(id) => pieces![identifier(&self.module.variables[id].name)],
            ExprKind::IsNonZero(operand) => pieces!["((", operand, ") != 0)"],
            ExprKind::ShiftCount { count, mask } => {
                pieces!["((int)(", count, format!(") & {mask})")]
            }
            // The space keeps `- -a` from becoming `--a`.
            ExprKind::Unary(operator, operand) => pieces![format!("{operator} "), operand],
            ExprKind::Step { step, operand, is_prefix: true } => {
                pieces![format!("{step} "), operand]
            }
            ExprKind::Step { step, operand, is_prefix: false } => {
                pieces![operand, step.to_string()]
            }
            ExprKind::Binary(left, operator, right) => {
                pieces![left, format!(" {operator} "), right]
            }
            ExprKind::Assign { target, operator: None, value } => pieces![target, " = ", value],
            ExprKind::Assign { target, operator: Some(operator), value } => {
                pieces![target, format!(" {operator}= "), value]
            }
            ExprKind::Select { condition, yes, no } => pieces![condition, " ? ", yes, " : ", no],
            ExprKind::Index { base, index } => pieces![base, "[", index, "]"],
            ExprKind::Field { base, ref name, is_through_pointer } => {
                pieces![base, if is_through_pointer { "->" } else { "." }, field_identifier(name)]
            }
            ExprKind::Call(callee, ref args) => self.call(callee, args),
            ExprKind::List(ref values) => {
                let values = values.iter().map(|&value| value.into());
                // A number or a pointer needs no braces, and some compilers object to them.
                let has_members = ty.is_array() || ty.layout().is_some();
                if has_members { list("{".into(), values, "}") } else { values.collect() }
            }
            ExprKind::Zeros => pieces!["{0}"],
        }
    }

    fn call(&self, callee: Callee, args: &[ExprId]) -> Vec<Piece> {
        let (name, takes_work_item) = match callee {
            Callee::Function(id) => (self.function_name(id), true),
            Callee::Helper(helper) => (helper_name(helper), takes_work_item(helper)),
        };
        let work_item =
            self.syntax.work_item.filter(|_| takes_work_item).map(|item| item.argument.into());
        list(name + "(", work_item.into_iter().chain(args.iter().map(|&arg| arg.into())), ")")
    }
}

/// `items` with commas between them.
fn list(open: String, items: impl Iterator<Item = Piece>, close: &'static str) -> Vec<Piece> {
    let items = items.flat_map(|item| [", ".into(), item]).skip(1);
    [open.into()].into_iter().chain(items).chain([close.into()]).collect()
}

fn float(literal: &FloatLiteral, number: Option<Element>) -> String {
    match literal {
        FloatLiteral::Hexadecimal(text) => text.to_string(),
        // With this many digits a compiler that rounds twice still gets the same value.
        FloatLiteral::Decimal(value) if number == Some(Element::F32) => format!("{value:.8e}f"),
        FloatLiteral::Decimal(value) => format!("{value:.16e}"),
    }
}
