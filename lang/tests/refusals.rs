//! What the language refuses, and its limits. The backends' conformance suite runs what it accepts.

#![cfg(test)]

use tercet_lang::{Error, Source, Target};

fn translate(text: &str, target: Target) -> Result<String, Error> {
    let source = Source { text, origin: "suite/case.cl", defines: &[], entry: "k" };
    Ok(tercet_lang::translate(&source, target, "tercet_kernel")?.text)
}

/// A kernel with `top` on line 1 and `body` on line 3.
fn source(top: &str, body: &str) -> String {
    format!(
        "{top}\n__kernel void k(__global float* x, __global const int* c, int n) {{\n{body}\n}}"
    )
}

#[track_caller]
fn assert_refused(text: &str, line: u32, says: &str) {
    for target in [Target::C, Target::OpenCl, Target::Cuda] {
        let Err(error) = translate(text, target) else { panic!("{text:.300} builds") };
        let message = error.to_string();
        let is_placed = message.starts_with(&format!("suite/case.cl:{line}: error: "));
        let is_right = matches!(error, Error::Invalid { .. }) && message.contains(says);
        assert!(is_placed && is_right, "{text:.300}\n{message}");
    }
}

#[test]
fn statements_outside_the_subset_are_refused() {
    for (body, says) in [
        ("x[0] = exp(n);", "no `exp` for `int`"),
        ("x[0] = wide_exp(exp(x[1]), 0);", "`wide_exp` is not declared"),
        ("x[0] = sinhf(1.0f);", "`sinh` takes a float"),
        ("x[0] = sqrtf(1.0f);", "`sqrt` takes a float"),
        ("n = threadIdx.x;", "`threadIdx` is not declared"),
        ("puts(\"hello\");", "`puts` is not declared"),
        ("printf(\"%n\", x);", "cannot take `%n`"),
        ("printf(\"\\045d\");", "cannot take `\\04`"),
        ("printf(\"%d\", x[0]);", "such as `int` for this `%d`"),
        ("printf(\"%d\", n, n);", "one value for each `%`"),
        ("long long big;", "`long long`"),
        ("half h;", "`half` is not in the portable subset"),
        ("goto end;", "`goto`"),
        ("union { int a; char b; } u;", "of unequal sizes"),
        ("union { int a, b; } u = { 1, 2 };", "after all the values"),
        ("int a __attribute__((aligned(8)));", "anything but a struct"),
        ("struct { int a; } __attribute__((aligned(3))) s;", "a power of two"),
        ("const int m = n; int a[m];", "expected an integer made of literals"),
        ("int a[n];", "expected an integer made of literals"),
        ("int a[2] = { [1] = 2 };", "designated"),
        ("int a[2] = { 1, 2, 3 };", "after all the values"),
        ("int a[20000];", "64 KiB"),
        ("int &r = n;", "expected a name"),
        ("int m = m + 1;", "its own initialiser"),
        ("static int calls;", "must be __constant"),
        ("x[0] = abs(x[0]);", "no `abs` for `float`"),
        ("x[0] = sqrt(n);", "no `sqrt` for `int`"),
        ("n = as_int(1.0);", "sizes differ"),
        ("x[0] = convert_float_rtz(n);", "not a built-in"),
        ("atomic_add(x, 1);", "no `atomic_add`"),
        ("c[0] = 1;", "read-only"),
        ("n = *(int*)c;", "the address spaces differ"),
        ("__global float* p = c;", "cannot convert"),
        ("char* bytes = (char*)&x;", "stores its bounds"),
        ("void* any = &x;", "cannot convert"),
        ("float* p = x;", "cannot convert"),
        ("n = (long)x;", "cannot convert"),
        ("n = sizeof(x);", "no size that all devices share"),
        ("if (n) { __local int t; }", "outermost block"),
        ("switch (n) { case 1: case 1: ; }", "twice"),
        ("break;", "`break`"),
        ("n = 1e999;", "too large"),
        ("n = 09;", "not a valid literal"),
        ("n = 1", "expected `;`"),
        ("int größe;", "expected a name"),
        ("n = “1”;", "expected an expression"),
        ("n =\u{a0}1;", "no-break space"),
        ("float4 v; v.xyzq;", "no components `xyzq`"),
        ("float2 v; v.z;", "no components `z`"),
        ("float4 v; v[4];", "no component 4"),
        ("float4 v; v.xx = 1;", "cannot be assigned"),
        ("const float4 v = 0; v.xy = 1;", "read-only"),
        ("float4 v; float* p = &v.x;", "has no address"),
        ("float4 v = (float4)(1, 2, 3);", "takes 4 values, but got 3"),
        ("float4 v; int4 w = v;", "use convert_T"),
        ("float4 v; v + (float2)1;", "cannot be combined with a vector of 4"),
        ("int4 v; v * 0.5f;", "`*` cannot take `int4` and `float`"),
        ("float4 v; if (v > 0) n++;", "cannot be used as a condition"),
        ("float4 v; dot(v, v.xy);", "no `dot` for `float4`, `float2`"),
        ("float4 v; vstore4(v, 0, c);", "no `vstore4` for"),
        ("float4 v; convert_int2(v);", "no `convert_int2` for `float4`"),
        ("prefetch(x, x);", "no `prefetch` for"),
        ("#pragma pack(1)", "not in the portable subset"),
        ("#include <math.h>", "cannot include <math.h>"),
        ("#if 1", "no `#endif`"),
        ("/* open", "never ends"),
    ] {
        assert_refused(&source("", body), 3, says);
    }
}

#[test]
fn declarations_outside_the_subset_are_refused() {
    for (top, body, line, says) in [
        ("int f(int a) { return f(a); }", "f(1);", 1, "recursion"),
        ("int f(int a);", "f(1);", 1, "never defined"),
        ("int f(int a); float f(float a);", "f(1);", 1, "conflicts"),
        ("int counter = 0;", "counter;", 1, "must be __constant"),
        ("__constant float T = sqrt(2.0f);", "T;", 1, "made of literals"),
        ("__constant float T = dot(2.0f, 1.0f);", "T;", 1, "made of literals"),
        ("__attribute__((reqd_work_group_size(0, 1, 1))) kernel void k();", "", 1, "positive"),
        ("struct S { int a : 3; };", "struct S s;", 1, "bit-field"),
        ("struct S { struct S* next; };", "struct S s;", 1, "before its definition"),
        ("struct S;", "struct S (*p);", 3, "before its definition"),
        ("struct __attribute__((packed)) S { int a; };", "struct S s;", 1, "`packed`"),
        ("__kernel void k(float* p);", "", 1, "must be __global"),
        ("__kernel void k(bool b);", "", 1, "cannot take `bool`"),
        ("int next(int* s) { return ++*s; }", "n = next(&n) - next(&n);", 3, "separate statements"),
        (
            "int f(const int* s) { return ++*(int*)s; } int g(int* s) { return f(s); }",
            "g(&n) - g(&n);",
            3,
            "separate",
        ),
        ("#define HIDE(a, b) a##b", "x[0] = HIDE(pu, ts)(1.0f);", 3, "`puts`"),
    ] {
        assert_refused(&source(top, body), line, says);
    }
}

#[test]
fn lines_are_counted_through_comments_splices_and_markers() {
    assert_refused("\u{feff}/* a\r\nb */ #define A \\\r\n 1\r\n/*\r\n*/ oops", 5, "`oops`");
    let error = translate("#line 40 \"other.h\"\n\noops", Target::C).unwrap_err();
    assert!(error.to_string().starts_with("other.h:41:"), "{error}");
}

#[test]
fn limits_are_refusals_and_not_overflows() {
    let deep =
        |open: &str, middle: &str, close: &str| open.repeat(5000) + middle + &close.repeat(5000);
    for body in [
        deep("(", "n", ")"),
        deep("{", "", "}"),
        deep("-", " n", ""),
        deep("n = ", "n", ""),
        deep("n ? n : ", "n", ""),
        deep("abs(", "n", ")"),
        deep("c[", "0", "]"),
        deep("for (;;) ", ";", ""),
        deep("struct { ", "int a;", " } a;"),
        deep("int a[sizeof(", "int", ")]"),
        "int ".to_owned() + &deep("*", "p", ""),
        "int a = ".to_owned() + &deep("{", "1", "}"),
    ] {
        assert_refused(&source("", &body), 3, "nests more than 100 deep");
    }
    assert_refused(&source("#define F(a) a", &("F(".repeat(200) + &")".repeat(200))), 3, "nest");
    let doubling = "D(".repeat(40) + "n" + &")".repeat(40);
    assert_refused(&source("#define D(a) a + a", &doubling), 3, "expand to more than");
    let squares: String =
        (0..40).map(|n| format!("__constant float F{} = F{n} * F{n};", n + 1)).collect();
    assert_refused(&source("__constant float F0 = 1;", &squares), 3, "made of literals");
    let pointers: String = (0..5000).map(|n| format!("typedef T{n} (*T{});", n + 1)).collect();
    assert_refused(&source("typedef int T0;", &pointers), 3, "nests more than 100 deep");
}

#[test]
fn chains_of_any_length_are_translated() {
    let id = "int i = get_global_id(0), v0 = i;";
    let copies: String = (0..5000).map(|n| format!("int v{} = v{n};", n + 1)).collect();
    for body in [
        format!("x[i{}] = 1;", " + 1".repeat(100_000)),
        format!("i{};", " < n".repeat(5000)),
        format!("x{};", " - x + x".repeat(5000)),
        format!("x[0]{};", ", n".repeat(5000)),
        format!("float4 v = 1; v{};", " + v.wzyx".repeat(5000)),
        format!("if (n) ;{}", " else if (n) ;".repeat(5000)),
        copies + "x[v5000] = v5000 < n;",
    ] {
        translate(&source("", &format!("{id} {body}")), Target::C).unwrap();
    }
}

#[test]
fn nesting_up_to_the_limit_is_translated() {
    for (open, middle, close) in
        [("for (;;) ", ";", ""), ("switch (n) {", "", "}"), ("abs(", "n", ")"), ("c[", "n", "]")]
    {
        let body = open.repeat(100) + middle + &close.repeat(100) + ";";
        translate(&source("", &body), Target::C).unwrap();
    }
}
