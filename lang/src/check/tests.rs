use crate::testing::{source, with_program};
use crate::tree::{Callee, Expr, ExprKind, Helper, StatementKind};

/// Looks at `expression`, which stands on line 2.
fn with_expression<T>(expression: &str, look: impl FnOnce(&Expr) -> T) -> T {
    let text = format!(
        "enum {{ A = 3, B }}; kernel void k(global const float* x, uchar c, uint u, long l) {{
        {expression}; }}"
    );
    with_program(&text, |program| match program.kernel.body.statements[0].kind {
        StatementKind::Expression(id) => look(&program.module.expressions[id]),
        _ => panic!("{expression} is no expression"),
    })
}

#[test]
fn expressions_have_the_types_of_c() {
    for (expression, ty) in [
        ("c + c", "`int`"),
        ("u + 1", "`uint`"),
        ("u * l", "`long`"),
        ("c << l", "`int`"),
        ("l < x[0]", "`int`"),
        ("c ? l : 1.0f", "`float`"),
        ("x[c]", "`__global const float`"),
        ("1 + x", "`__global const float *`"),
        ("x - x", "`long`"),
        ("abs(l)", "`ulong`"),
        ("0xffffffff", "`uint`"),
        ("4294967295", "`long`"),
    ] {
        assert_eq!(with_expression(expression, |expr| expr.ty.to_string()), ty, "{expression}");
    }
}

#[test]
fn integer_constants_are_folded_and_wrap() {
    for (expression, value) in [
        ("(A + 1) * B", Some(16)),
        ("INT_MAX + 1", Some(i32::MIN.into())),
        ("(uchar)-1", Some(255)),
        ("-1 < 1u", Some(0)),
        ("1 << 33", Some(2)),
        ("0 && c", Some(0)),
        ("sizeof(struct { char a; long b; })", Some(16)),
        ("1 / 0", None),
        ("1 && c", None),
    ] {
        assert_eq!(with_expression(expression, |expr| expr.value), value, "{expression}");
    }
}

#[test]
fn a_float_becomes_an_integer_by_saturating() {
    with_expression("(int)x[0]", |expr| {
        assert!(matches!(expr.kind, ExprKind::Call(Callee::Helper(Helper::Saturate { .. }), _)));
    });
}

#[test]
fn an_expression_is_placed_where_it_starts() {
    for expression in ["x[\nu\n]", "min(\nu,\nu)", "u\n+\nu"] {
        assert_eq!(with_expression(expression, |expr| expr.position.to_string()), "k.cl:2");
    }
}

#[test]
fn two_loads_from_a_constant_private_array_may_share_an_expression() {
    let text = "kernel void k(global float4 *y) {
        const float a[8] = {1, 2, 3, 4, 5, 6, 7, 8};
        *y = vload4(0, a) + vload4(1, a);
    }";
    crate::translate(&source(text), crate::Target::C, "k").unwrap();
}
