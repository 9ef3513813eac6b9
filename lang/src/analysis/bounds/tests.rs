use super::Safe::{self, *};
use super::*;
use crate::analysis::check_of;
use crate::launch::Prover;
use crate::testing::with_program;

fn kernel(body: &str) -> String {
    format!(
        "int near(int at, int n) {{ if (at < 0) return 0; return at < n ? at : n - 1; }}
        kernel void k(global int* a, int n, uint u, global const uchar* bytes) {{
            int i = get_global_id(0), j = get_global_id(1), t[4] = {{0}}; {body} }}"
    )
}

/// The weakest safety of any check in `body`.
fn safety(body: &str) -> Safe {
    with_program(&kernel(body), |program| {
        let (module, bounds) = (program.module, Bounds::of(program));
        let all = module.expressions.iter().filter(|(_, expr)| check_of(module, expr).is_some());
        all.map(|(id, _)| bounds.safety(id)).max().unwrap()
    })
}

/// The fewest items in `a` with which the proof holds, on 64 by 8 work-items, with `n` at 50 and
/// `u` at 10.
fn least_items(body: &str) -> Option<i128> {
    assert_eq!(safety(body), IfProved, "{body}");
    let mut prover = Prover::new(with_program(&kernel(body), Bounds::of).proof.unwrap());
    (0..1000).find(|items| {
        prover.holds(|input| match input {
            Input::Size(0) => Some(4 * items),
            Input::Size(_) => Some(64),
            Input::Argument(1, _) => Some(50),
            Input::Argument(..) => Some(10),
            Input::GlobalSize(dimension) => [64, 8, 1].get(dimension).copied(),
            Input::LocalSize(dimension) => [16, 2, 1].get(dimension).copied(),
        })
    })
}

#[test]
fn a_proof_asks_for_just_the_items_that_are_touched() {
    for (body, items) in [
        ("a[i] = 1;", 64),
        ("if (i < n) a[i] = 1;", 50),
        ("if (i < u) a[i] = 1;", 10),
        ("if (i + 1 < n) a[i] = a[i + 1];", 50),
        ("int at = j * n + i; if (i >= n || j >= 4) return; a[at] = 1;", 200),
        ("bool inside = i < n && i > 0; if (inside) a[i - 1] = 1;", 49),
        ("if (i == 0 || i == get_global_size(0) - 1) return; a[i] = a[i - 1] + a[i + 1];", 64),
        ("a[clamp(i - 1, 0, n - 1)] = 1;", 50),
        ("a[near(i - 3, n)] = 1;", 50),
        ("int at = i - 1; if (at < 0) at = 0; a[at] = 1;", 63),
        ("a[(i + 7) % n] = a[i >> 2] + a[i & 7];", 50),
        ("for (int k = 0; k < n; k++) a[2 * k] = 1;", 99),
        ("for (int k = 0; k * 16 < n; k++) a[k * 16 + 15] = 1;", 64),
        ("for (int k = n - 1; k >= 0; k--) { if (k == i) continue; a[k] = 1; }", 50),
        ("for (size_t k = i; k < u; k += get_global_size(0)) a[k] = 1;", 10),
        ("for (uint s = 8; s > 0; s >>= 1) if (i < s) a[i] += a[i + s];", 16),
        ("for (int s = 1; s < n; s *= 2) if (i >= s) a[i - s] = 1;", 63),
        ("global int* row = a + j * 10; row[9] = 1;", 80),
        ("((global char*)a)[i] = 1;", 16),
        ("vstore4((int4)1, i, a);", 256),
        ("int2 at = (int2)(i, j) + 1; a[at.y * 10 + at.x] = 1;", 145),
        ("atomic_inc(a + bytes[i]);", 256),
        ("a[get_group_id(0) * get_local_size(0) + get_local_id(0)] = i / n;", 64),
    ] {
        assert_eq!(least_items(body), Some(items), "{body}");
    }
}

#[test]
fn a_proof_fails_where_the_launch_can_go_wrong() {
    for body in ["a[n - 1 - i] = 1;", "t[u] = 1;", "i / (n - 50);", "a[(char)(i + 2 * n)] = 1;"] {
        assert_eq!(least_items(body), None, "{body}");
    }
}

#[test]
fn what_no_launch_can_break_is_always_safe() {
    for body in [
        "t[i & 3] = 1;",
        "for (int k = 0; k < 4; k++) t[k] = k;",
        "int* p = t + 1; p[2] = 1;",
        "if (n > 0) i % n;",
    ] {
        assert_eq!(safety(body), Always, "{body}");
    }
}

#[test]
fn what_depends_on_data_or_is_wrong_keeps_its_check() {
    for body in [
        "a[a[0]] = 1;",
        "n / a[0];",
        "a[i - 1] = 1;",
        "a[-1] = 1;",
        "t[4] = 1;",
        "for (int k = 0; k <= 4; k++) t[k] = k;",
        "for (int k = 0; k < 4; k++) { k++; t[k] = k; }",
        "for (int k = 0; k < 4; k++) { t[k] = k; if (a[0]) { k -= 2; continue; } }",
        "int k = 0; for (; k < 4; k++) {} t[k] = 1;",
        "int k = 0; do t[k] = 1; while (k++ < 4);",
        "int k = 0; switch (n) { case 0: k = 4; case 1: t[k] = 1; }",
        "int k = 0; int* p = &k; *p = 4; t[k] = 1;",
        "int k = 0; a[0] && (k = 4); t[k] = 1;",
        "int k = a[0]; if (k < 4) t[k] = 1;",
        "int k = a[0]; if (k >= 0 || k < 4) t[k] = 1;",
        "int k = a[0]; if (k >= 0 && k < 4) k++; t[k] = 1;",
        "int k = a[0]; if (k >= 0 && (char)k < 4) t[k] = 1;",
        "uint k = a[0]; if (k + 1 < 4) t[k] = 1;",
        "int2 at = 0; at.x = 4; t[at.x] = 1;",
        "global int* p = a; while (*p) p++;",
        "int* p = 0; *p = 1;",
    ] {
        assert_eq!(safety(body), Unknown, "{body}");
    }
}

#[test]
fn a_kernel_that_is_too_large_to_follow_keeps_every_check() {
    assert_eq!(safety(&format!("t[i & 3]{};", " + 1".repeat(1000))), Unknown);
}
