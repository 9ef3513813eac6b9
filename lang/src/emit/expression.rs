//! Writes expressions.

use super::dialect::field_identifier;
use super::helpers::{helper_name, takes_work_item, vector_maker};
use super::piece::{Piece, pieces};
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
                Piece::Operand(id) if self.becomes_pointer(id) => pending.push(Piece::Address(id)),
                Piece::Address(id) => pending.extend(self.address(id).into_iter().rev()),
                Piece::Operand(id) | Piece::Place(id) => {
                    let expr = &self.module.expressions[id];
                    let plain =
                        self.checked_pieces(id, expr).unwrap_or_else(|| self.pieces_of(expr));
                    pending.extend(self.dialect.rewrite(id, plain).into_iter().rev());
                }
            }
        }
        text
    }

    /// Whether this is an array that must be made a pointer with bounds.
    fn becomes_pointer(&self, id: ExprId) -> bool {
        let Expr { kind, ty, .. } = &self.module.expressions[id];
        self.variant.has.bounds
            && ty.is_array()
            && !matches!(kind, ExprKind::List(_) | ExprKind::Zeros)
    }

    fn pieces_of(&self, Expr { kind, ty, value, .. }: &Expr) -> Vec<Piece> {
        let constant =
            value.zip(ty.number()).map(|(value, number)| self.syntax.integer(value, number));
        match *kind {
            ExprKind::Parenthesized(inner) | ExprKind::Converted(inner) => {
                pieces!["(", Piece::Place(inner), ")"]
            }
            ExprKind::Integer => pieces![constant.unwrap_or_default()],
            ExprKind::Convert { operand, .. } => match constant {
                Some(constant) => pieces![constant],
                None => pieces!["(", self.syntax.types.declare(ty, ""), ")(", operand, ")"],
            },
            ExprKind::Float(ref literal) => pieces![float(literal, ty.number())],
            ExprKind::Variable(id) => pieces![self.variable(id)],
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
            ExprKind::Index { base, index } => pieces![Piece::Place(base), "[", index, "]"],
            ExprKind::Component { base, index } => pieces![base, ".s[", index, "]"],
            ExprKind::Vector { components: ref all, .. } => {
                list(vector_maker(&self.syntax, ty) + "(", operands(all), ")")
            }
            ExprKind::Sequence(ref steps) => list("(".into(), operands(steps), ")"),
            ExprKind::List(ref all) if ty.vector().is_some() => {
                list("{{".into(), operands(all), "}}")
            }
            ExprKind::Field { base, ref name, is_through_pointer } => {
                pieces![base, if is_through_pointer { "->" } else { "." }, field_identifier(name)]
            }
            ExprKind::Call(callee, ref args) => self.call(callee, args),
            ExprKind::List(ref values) if ty.is_array() || ty.layout().is_some() => {
                list("{".into(), operands(values), "}")
            }
            // A number or a pointer needs no braces, and some compilers object to them.
            ExprKind::List(ref values) => operands(values).collect(),
            ExprKind::Print { ref format, ref values } => {
                let format = Piece::from(format!("\"{format}\""));
                list(
                    format!("(void){}(", self.syntax.printf),
                    [format].into_iter().chain(operands(values)),
                    ")",
                )
            }
            ExprKind::Zeros => pieces!["{0}"],
        }
    }

    fn call(&self, callee: Callee, args: &[ExprId]) -> Vec<Piece> {
        let (takes_work_item, takes_checker) = match callee {
            Callee::Function(_) => (true, self.variant.has.checks),
            Callee::Helper(helper) => (takes_work_item(helper), false),
        };
        let work_item = self.syntax.work_item.filter(|_| takes_work_item).map(|item| item.argument);
        let context = work_item.into_iter().chain(takes_checker.then_some("tc_check"));
        list(self.callee_name(callee) + "(", context.map(Piece::from).chain(operands(args)), ")")
    }

    pub fn callee_name(&self, callee: Callee) -> String {
        match callee {
            Callee::Function(id) => self.function_name(id),
            Callee::Helper(helper) => helper_name(helper),
        }
    }
}

fn operands(all: &[ExprId]) -> impl Iterator<Item = Piece> {
    all.iter().copied().map(Piece::from)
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
