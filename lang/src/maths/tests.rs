use super::FUNCTIONS;
use crate::{Source, Target, translate};

fn translated(body: &str) -> String {
    let text = &format!("kernel void k(global float* x, int n) {{ {body} }}");
    let source = Source { text, origin: "k.cl", defines: &[], entry: "k" };
    translate(&source, Target::OpenCl, "k").unwrap_or_else(|error| panic!("{body}: {error}")).text
}

#[test]
fn each_function_builds_alone_and_only_a_double_needs_fp64() {
    for row in FUNCTIONS {
        for (value, is_double) in [("x[1]", false), ("(double)x[1]", true)] {
            let args = row.shape.chars().skip(1).map(|of| if of == 'T' { value } else { "n" });
            let call = format!("{}({})", row.name, Vec::from_iter(args).join(", "));
            let text = translated(&format!("x[0] = {call};"));
            assert_eq!(text.contains("double"), is_double, "{call}");
        }
    }
}

#[test]
fn every_way_to_a_double_finds_its_functions() {
    let literals = ["1.", ".5", "1e3", "1E-3", "0x1.fp0", "M_PI", "HUGE_VAL"];
    let conversions = ["as_double(1L)", "convert_double(n)", "convert_double_rte(n)"];
    for value in literals.into_iter().chain(conversions) {
        assert!(translated(&format!("x[0] = exp({value});")).contains("exp_double"), "{value}");
    }
}

#[test]
fn what_only_looks_like_a_double_needs_no_fp64() {
    let text = translated(
        "struct { float e; } double_it = {0x1e + 1.F}, doubled = {0x1.ep0f + 1e3f + '.'};
        x[0] = exp(double_it.e + doubled.e);",
    );
    assert!(!text.contains("fp64"), "{text}");
}

#[test]
fn the_text_has_only_what_the_call_uses() {
    let text = translated("x[0] = exp(x[1]);");
    for unused in ["log", "Wide", "Angle", "sqrt", "bitselect"] {
        assert!(!text.contains(unused), "{unused} in {text}");
    }
}
