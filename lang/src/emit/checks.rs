//! Writes the checks of checks.h, and the operations on pointers that carry their bounds.

use super::dialect::{field_identifier, identifier};
use super::piece::{Piece, pieces};
use super::writer::Writer;
use crate::analysis::{Check, check_of};
use crate::launch::Mistake;
use crate::tree::{BinaryOp, Expr, ExprId, ExprKind, Space, Step, Type, UnaryOp, VariableId};

/// The hidden parameter that has the size of what the kernel's parameter at `position` points to.
pub(super) fn size_parameter(position: usize) -> String {
    format!("tc_bytes{position}")
}

/// One of checks.h's functions for pointers to this type, and its `(`.
fn function(name: &str, to: &Type) -> String {
    format!("tc_{name}_{}(", to.qualifiers.space.suffix())
}

/// `pointer`, moved by `by` times `item` bytes.
fn moved(to: &Type, pointer: Piece, by: Piece, item: i128) -> Vec<Piece> {
    pieces![function("moved", to), pointer, ", (tc_long)(", by, format!("), {item})")]
}

impl Writer<'_> {
    /// An expression's text, where checks or bounds make that differ from the plain one.
    pub fn checked_pieces(&self, id: ExprId, expr: &Expr) -> Option<Vec<Piece>> {
        let site =
            |mistake, is_of_pointer| self.variant.site(&expr.position, mistake, is_of_pointer);
        match check_of(self.module, expr) {
            Some(Check::Array { array, index, len }) if self.variant.checks(id) => {
                let (site, object) = (site(Mistake::OutOfBounds, false), self.object(array));
                let components =
                    if matches!(expr.kind, ExprKind::Component { .. }) { ".s" } else { "" };
                let rest = format!("), {len}, {site}, {object})]");
                Some(pieces![
                    Piece::Place(array),
                    components,
                    "[tc_index(tc_check, (tc_long)(",
                    index,
                    rest
                ])
            }
            Some(Check::Divisor(divisor)) if self.variant.checks(id) => {
                let (left, operator) = match expr.kind {
                    ExprKind::Binary(left, operator, _) => (left, operator.to_string()),
                    ExprKind::Assign { target, operator, .. } => {
                        (target, format!("{}=", operator?))
                    }
                    _ => return None,
                };
                let ty = self.syntax.number(self.module.expressions[divisor].ty.number()?);
                let start = format!(" {operator} ({ty})tc_divisor(tc_check, (tc_long)(");
                Some(pieces![
                    left,
                    start,
                    divisor,
                    format!("), {})", site(Mistake::DivisionByZero, false))
                ])
            }
            _ if !self.variant.has.bounds => None,
            Some(Check::Pointer { pointer, index, item }) => {
                let index = index.map_or("0".into(), Piece::from);
                let cast =
                    self.syntax.types.declare(&item, if item.is_array() { "(*)" } else { "*" });
                let mut address = pieces![format!("({cast})")];
                if self.variant.checks(id) {
                    let rest = format!("), {}, {})", item.size(), site(Mistake::OutOfBounds, true));
                    let start = function("item", &item) + "tc_check, ";
                    address.extend(pieces![start, pointer, ", (tc_long)(", index, rest]);
                } else {
                    address.push(function("address", &item).into());
                    address.extend(moved(&item, pointer.into(), index, item.size().into()));
                    address.push(")".into());
                }
                Some(self.followed(expr, address))
            }
            _ => self.pointer_operation(expr),
        }
    }

    /// An expression that follows a pointer, given the plain address.
    fn followed(&self, expr: &Expr, address: Vec<Piece>) -> Vec<Piece> {
        let (before, after) = match &expr.kind {
            ExprKind::Field { name, .. } => ("(".into(), pieces![")->", field_identifier(name)]),
            ExprKind::Call(callee, args) => {
                let others = args.iter().skip(1).flat_map(|arg| pieces![", ", *arg]);
                (self.callee_name(*callee) + "(", others.chain([")".into()]).collect())
            }
            _ => ("(*".into(), pieces![")"]),
        };
        [before.into()].into_iter().chain(address).chain(after).collect()
    }

    fn pointer_operation(&self, Expr { kind, ty, .. }: &Expr) -> Option<Vec<Piece>> {
        let pointee = |id: ExprId| self.module.expressions[id].ty.decayed().pointee().cloned();
        // The only number that can stand for a pointer is 0.
        let or_null = |id, to: &Type| match pointee(id) {
            Some(_) => Piece::from(id),
            None => (function("point", to) + "0, 0, 0)").into(),
        };
        let address = |id, to: &Type| pieces![function("address", to), or_null(id, to), ")"];
        let item =
            |to: &Type, is_forward: bool| i128::from(to.size()) * if is_forward { 1 } else { -1 };
        let step = |target: ExprId, by: Piece, is_forward, gives_old: bool| {
            let to = pointee(target)?;
            let rest = format!("), {}, {})", item(&to, is_forward), u8::from(gives_old));
            Some(pieces![function("step", &to), "&(", target, "), (tc_long)(", by, rest])
        };
        Some(match *kind {
            ExprKind::Unary(UnaryOp::AddressOf, object) => pieces![Piece::Address(object)],
            ExprKind::Convert { operand, .. } => pieces!["(", or_null(operand, ty.pointee()?), ")"],
            ExprKind::IsNonZero(operand) => {
                pieces!["(", function("address", &pointee(operand)?), operand, ") != 0)"]
            }
            ExprKind::Select { condition, yes, no } => {
                let [yes, no] = [yes, no].map(|id| Some(or_null(id, ty.pointee()?)));
                pieces![condition, " ? ", yes?, " : ", no?]
            }
            ExprKind::Step { step: way, operand, is_prefix } => {
                step(operand, "1".into(), way == Step::Increment, !is_prefix)?
            }
            ExprKind::Assign { target, operator: Some(operator), value } => {
                step(target, value.into(), operator == BinaryOp::Add, false)?
            }
            ExprKind::Binary(_, BinaryOp::Comma, _) => return None,
            ExprKind::Binary(a, operator, b) if let Some(to) = ty.pointee() => {
                let (pointer, by) = if pointee(a).is_some() { (a, b) } else { (b, a) };
                moved(to, pointer.into(), by.into(), item(to, operator == BinaryOp::Add))
            }
            ExprKind::Binary(a, operator, b) => {
                let to = pointee(a).or_else(|| pointee(b))?;
                let item = if operator == BinaryOp::Subtract { to.size() } else { 1 };
                let parts = [
                    pieces!["(("],
                    address(a, &to),
                    pieces![format!(" {operator} ")],
                    address(b, &to),
                ];
                parts.into_iter().flatten().chain([format!(") / {item})").into()]).collect()
            }
            _ => return None,
        })
    }

    /// A pointer to the object that an expression names. Its bounds are those of the whole variable
    /// or buffer, or of the array in a struct.
    pub fn address(&self, id: ExprId) -> Vec<Piece> {
        let Expr { kind, ty, .. } = &self.module.expressions[id];
        match *kind {
            ExprKind::Parenthesized(inner) => pieces![Piece::Address(inner)],
            ExprKind::Unary(UnaryOp::Dereference, pointer) => pieces![pointer],
            ExprKind::Index { base, index } => {
                moved(ty, base.into(), index.into(), ty.size().into())
            }
            ExprKind::Field { base, ref name, is_through_pointer } => {
                let whole = if is_through_pointer { base.into() } else { Piece::Address(base) };
                let field =
                    moved(ty, whole, self.module.field_offset(base, name).to_string().into(), 1);
                if !ty.is_array() {
                    return field;
                }
                let rest = format!(", {}, {})", ty.size(), self.object(id));
                [function("narrowed", ty).into()]
                    .into_iter()
                    .chain(field)
                    .chain([rest.into()])
                    .collect()
            }
            _ => {
                let (start, of) =
                    (self.start_of_pointer(ty), if ty.is_array() { "(" } else { "&(" });
                pieces![
                    start,
                    of,
                    Piece::Place(id),
                    format!("), {}, {})", ty.size(), self.object(id))
                ]
            }
        }
    }

    /// What comes before the address in a call that makes a pointer to a `to`.
    fn start_of_pointer(&self, to: &Type) -> String {
        let space =
            if self.syntax.types.has_address_spaces { to.qualifiers.space } else { Space::Private };
        format!("{}({}char *)", function("point", to), space.keyword())
    }

    /// The number by which a fault names an array or a variable.
    fn object(&self, mut id: ExprId) -> usize {
        let mut part = "";
        let name = loop {
            let expr = self.module.without_parentheses(id);
            match &expr.kind {
                _ if expr.ty.vector().is_some() => break "a vector".into(),
                ExprKind::Variable(id) => {
                    break format!("`{}`", self.module.variables[*id].name.text);
                }
                ExprKind::Field { name, .. } => break format!("`{name}`"),
                ExprKind::Index { base, .. } => (id, part) = (*base, "a row of "),
                _ => break "an array".into(),
            }
        };
        self.variant.object(format!("{part}{name}"), None)
    }

    /// Gives the kernel's pointer parameters their bounds.
    pub fn bounded_parameters(&self, params: &[VariableId]) -> String {
        let bounded = |(position, id): (usize, &VariableId)| {
            let variable = &self.module.variables[*id];
            let to = variable.ty.pointee().filter(|_| self.variant.has.bounds)?;
            let object = self.variant.object(format!("`{}`", variable.name.text), Some(position));
            let (start, size) = (self.start_of_pointer(to), size_parameter(position));
            Some(format!(
                "{} = {start}{}, {size}, {object}); ",
                self.declare(*id),
                identifier(&variable.name)
            ))
        };
        params.iter().enumerate().filter_map(bounded).collect()
    }
}
