//! Says what an expression must check before it runs.

use crate::tree::{BinaryOp, Expr, ExprId, ExprKind, Module, Type, TypeKind, UnaryOp};

pub(crate) enum Check {
    /// `index` is less than the `len` items or components of `array`.
    Array { array: ExprId, index: ExprId, len: u64 },
    /// The `item` at `pointer`, or `index` items after it, lies within what the pointer came from.
    Pointer { pointer: ExprId, index: Option<ExprId>, item: Type },
    /// This integer is not zero.
    Divisor(ExprId),
}

/// An expression that names an object needs no check where only its address is taken.
pub(crate) fn check_of(module: &Module, expr: &Expr) -> Option<Check> {
    let of = |id: ExprId| &module.expressions[id];
    let through = |pointer, index| {
        Some(Check::Pointer { pointer, index, item: of(pointer).ty.decayed().pointee()?.clone() })
    };
    match expr.kind {
        ExprKind::Index { base, index } | ExprKind::Component { base, index } => {
            let len = match of(base).ty.kind {
                TypeKind::Array(_, len) => len,
                TypeKind::Vector(_, width) => width.into(),
                _ => return through(base, Some(index)),
            };
            let is_inside = of(index).value.is_some_and(|index| (0..len.into()).contains(&index));
            // The third component's neighbour is padding, which `.hi` and `.odd` may name.
            let is_padding = of(base).ty.width() == 3 && of(index).value == Some(3);
            (!is_inside && !is_padding).then_some(Check::Array { array: base, index, len })
        }
        ExprKind::Unary(UnaryOp::Dereference, pointer)
        | ExprKind::Field { base: pointer, is_through_pointer: true, .. } => through(pointer, None),
        ExprKind::Binary(left, BinaryOp::Divide | BinaryOp::Remainder, divisor)
        | ExprKind::Assign {
            target: left,
            operator: Some(BinaryOp::Divide | BinaryOp::Remainder),
            value: divisor,
        } => {
            of(left).ty.integer().and(of(divisor).ty.integer())?;
            of(divisor).value.is_none_or(|known| known == 0).then_some(Check::Divisor(divisor))
        }
        _ => through(*expr.as_builtin_call()?.1.first()?, None),
    }
}
