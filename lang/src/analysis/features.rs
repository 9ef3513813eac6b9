//! Finds what a program asks of a target and of a device.
//!
//! # Guarantee
//!
//! A feature that is not reported is not used. One that is reported may be in code that never runs.

use super::program::Program;
use crate::number::{common, is_float};
use crate::tree::{BinaryOp, Expr, ExprId, ExprKind, Module, UnaryOp};
use tercet_core::Element;

pub(crate) struct Features {
    /// The source names a float type, or has a float literal.
    pub uses_floats: bool,
    /// The same, for `double`.
    pub uses_double: bool,
    /// The program divides `float`s or takes a square root of one, other than in a constant.
    pub divides_floats: bool,
    /// The program may copy a whole struct whose size is not a power of two on every device.
    pub copies_odd_structs: bool,
    /// The program asks for its work-group's id, or for its id within the group.
    pub uses_group_ids: bool,
}

impl Features {
    pub fn of(program: &Program<'_>) -> Self {
        let module = program.module;
        let all = || program.functions.iter().flat_map(|function| module.expressions_in(*function));
        let is_odd = |expr: &Expr| {
            expr.ty.layout().is_some_and(|it| it.has_pointer || !it.size.is_power_of_two())
        };
        let is_opened = |expr: &Expr| match expr.kind {
            ExprKind::Field { base, .. } | ExprKind::Unary(UnaryOp::AddressOf, base) => {
                is_odd(&module.expressions[base])
            }
            _ => false,
        };
        Self {
            copies_odd_structs: all().filter(|it| is_odd(it.1)).count()
                > all().filter(|it| is_opened(it.1)).count(),
            uses_floats: module.named_numbers.iter().copied().any(is_float),
            uses_double: module.named_numbers.contains(&Element::F64),
            divides_floats: all().any(|(_, expr)| divides_floats(module, expr)),
            uses_group_ids: all().any(|(_, expr)| {
                matches!(expr.as_builtin_call(), Some(("get_local_id" | "get_group_id", _)))
            }),
        }
    }
}

fn divides_floats(module: &Module, expr: &Expr) -> bool {
    let of = |id: ExprId| &module.expressions[id];
    match expr.kind {
        ExprKind::Binary(a, BinaryOp::Divide, b)
        | ExprKind::Assign { target: a, operator: Some(BinaryOp::Divide), value: b } => {
            let is_literal = |id| matches!(of(id).kind, ExprKind::Float(_) | ExprKind::Integer);
            let number = of(a).ty.number().zip(of(b).ty.number()).map(|(a, b)| common(a, b));
            number == Some(Element::F32) && !(is_literal(a) && is_literal(b))
        }
        _ => {
            matches!(expr.as_builtin_call(), Some(("sqrt", _)))
                && expr.ty.number() == Some(Element::F32)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::with_program;

    fn features(text: &str) -> Features {
        with_program(text, Features::of)
    }

    #[test]
    fn what_the_kernel_does_not_reach_uses_nothing() {
        let found = features(
            "int lane(void) { barrier(0); return get_local_id(0); }
            kernel void other(local int* a) { lane(); } kernel void k(void) {}",
        );
        assert!(!found.uses_group_ids);
        assert!(features("kernel void k(global int* a) { *a = get_group_id(1); }").uses_group_ids);
    }

    #[test]
    fn only_floats_that_the_device_must_divide_count() {
        for (value, divides) in [
            ("x / n", true),
            ("x /= 2", true),
            ("length(x)", true),
            ("tanh(x)", true),
            ("n / 2 * x + INFINITY", false),
        ] {
            let found = features(&format!("kernel void k(float x, int n) {{ {value}; }}"));
            assert_eq!(found.divides_floats, divides, "{value}");
        }
    }

    #[test]
    fn a_struct_is_copied_unless_only_its_fields_or_its_address_are_used() {
        for (body, copies) in
            [("s[0].a = (&s[1])->b;", false), ("s[0] = s[1];", true), ("S t = {1};", true)]
        {
            let text = format!(
                "typedef struct {{ int a, b, c; }} S; kernel void k(global S* s) {{ {body} }}"
            );
            assert_eq!(features(&text).copies_odd_structs, copies, "{body}");
        }
    }

    #[test]
    fn a_literal_is_a_use_of_its_float_type() {
        for (value, floats, double) in
            [("1", false, false), ("1.f", true, false), ("1.", true, true)]
        {
            let found = features(&format!("kernel void k(global int* a) {{ *a = {value}; }}"));
            assert_eq!((found.uses_floats, found.uses_double), (floats, double), "{value}");
        }
    }
}
