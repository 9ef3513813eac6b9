use crate::Target::{self, C, Cuda, OpenCl};
use crate::testing::source;

/// The text on one line, without its `#line`s.
fn emitted(text: &str, target: Target) -> String {
    let text = crate::translate(&source(text), target, "entry").unwrap().text;
    let lines = text.lines().filter(|line| !line.starts_with("#line"));
    lines.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn assert_emits(text: &str, target: Target, part: &str) {
    let emitted = emitted(text, target);
    assert!(emitted.contains(part), "{emitted}");
}

#[test]
fn each_target_has_its_own_words() {
    let text = "kernel void k(global ulong* restrict x, ulong n) { n = 1; }";
    for (target, kernel) in [
        (
            C,
            "*tc_here, unsigned long long *restrict tc1_x, unsigned long long tc2_n) { tc2_n = 1ULL; }",
        ),
        (
            OpenCl,
            "__kernel void entry(__global ulong *restrict tc1_x, ulong tc2_n) { tc2_n = 1UL; }",
        ),
        (
            Cuda,
            "__global__ void entry(unsigned long long *__restrict__ tc1_x, unsigned long long tc2_n)",
        ),
    ] {
        assert_emits(text, target, kernel);
    }
}

#[test]
fn the_proved_variant_has_no_trace_of_a_check() {
    let text = "kernel void k(global int* x) { x[get_global_id(0)] = 1; }";
    for target in [C, OpenCl, Cuda] {
        assert_emits(text, target, "tc_item_in_global(tc_check, tc1_x_bounded, ");
        assert_emits(text, target, ") { tc1_x[tc_get_global_id_int(");
    }
}

#[test]
fn what_c_leaves_open_is_spelled_out() {
    let text = "int f(int n) { int m; if (n) return m << n; } kernel void k(void) { f(1); }";
    let body =
        "int tc3_m = {0}; if (tc2_n) { return tc3_m << ((int)(tc2_n) & 31); }int tc_zero = {0};";
    assert_emits(text, OpenCl, body);
}

#[test]
fn a_helper_is_defined_once_after_those_that_it_calls() {
    let text = emitted("kernel void k(int n) { clamp(n, 0, 9); clamp(n, 1, 8); min(n, 1); }", Cuda);
    let names: Vec<_> =
        text.split("inline int ").skip(1).filter_map(|rest| rest.split('(').next()).collect();
    assert_eq!(names, ["tc_min_int", "tc_max_int", "tc_clamp_int"]);
}

#[test]
fn work_group_memory_is_cleared_before_the_first_statement() {
    let text = "kernel void k(local char* sized, int n) { n++; local int tile[3]; }";
    assert_emits(text, OpenCl, "int tc2_n, unsigned tc1_sized_bytes) { __local int tc3_tile[3]; {");
    assert_emits(text, OpenCl, "barrier(CLK_LOCAL_MEM_FENCE); } tc2_n++; }");
    assert_emits(text, Cuda, "entry(int tc2_n) { extern __shared__");
    assert_emits(
        text,
        Cuda,
        "tc_at < sizeof tc3_tile / 4; tc_at += tc_size) ((unsigned *)&tc3_tile)[tc_at] = 0;",
    );
    assert_emits(text, Cuda, "__syncthreads(); } tc2_n++; }");
}

#[test]
fn a_compilers_messages_point_at_the_users_lines() {
    let text = crate::translate(&source("kernel void k(int n) {\n\nn++; }"), C, "k").unwrap().text;
    assert!(text.contains("#line 3 \"k.cl\"\ntc1_n++;"), "{text}");
}

#[test]
fn calls_are_not_forced_inline_where_that_would_be_huge() {
    let doubling = |levels: usize| {
        let level = |n: usize| format!("void f{}() {{ f{n}(); f{n}(); }}", n + 1);
        let levels_text: String = (0..levels).map(level).collect();
        format!("void f0() {{}} {levels_text} kernel void k() {{ f{levels}(); }}")
    };
    let forced = "#define TC_INLINE static inline __attribute__((always_inline))";
    assert_emits(&doubling(3), C, forced);
    assert!(!emitted(&doubling(80), C).contains(forced));
}

#[test]
fn a_stencils_border_tests_are_decided() {
    let text = "int at(int x, int w) { return clamp(x, 0, w - 1); }
        kernel void k(global float* x, global const int* c, int n) {
            int i = get_global_id(0); for (int d = -1; d <= 1; d++) x[i] += c[at(i + d, n)]; }";
    assert_emits(text, C, "TC_FROM(2)");
    assert_emits(text, C, "TC_BEFORE_VALUE(tc_arg2, -3, 1)");
}
