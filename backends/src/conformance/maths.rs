//! Portable maths on a sample, against Rust's f64. `compared::sweep` measures every input.

use super::rig::{TestSubject, input, noise, output};
use tercet_core::Element::F32;
use tercet_voter::Digest;

pub(super) struct Function {
    /// A call with the arguments `x`, and perhaps `y`.
    pub call: &'static str,
    pub most_ulp: f64,
    reference: fn(f64, f64) -> f64,
}

const fn function(call: &'static str, most_ulp: f64, reference: fn(f64, f64) -> f64) -> Function {
    Function { call, most_ulp, reference }
}

pub(super) const FUNCTIONS: [Function; 11] = [
    function("exp(x)", 2.0, |x, _| x.exp()),
    function("exp2(x)", 2.0, |x, _| x.exp2()),
    function("log(x)", 2.0, |x, _| x.ln()),
    function("log2(x)", 2.0, |x, _| x.log2()),
    function("log10(x)", 2.0, |x, _| x.log10()),
    function("sin(x)", 2.0, |x, _| x.sin()),
    function("cos(x)", 2.0, |x, _| x.cos()),
    function("tan(x)", 4.0, |x, _| x.tan()),
    function("tanh(x)", 2.0, |x, _| x.tanh()),
    function("rsqrt(x)", 2.0, |x, _| 1.0 / x.sqrt()),
    function("pow(x, y)", 4.0, f64::powf),
];

/// The distance in units of the last place. Infinity counts as 2^128, and a wrong sign or a
/// misplaced NaN as infinitely far.
fn ulp_error(found: f32, truth: f64) -> f64 {
    if found.is_nan() || truth.is_nan() {
        return if found.is_nan() == truth.is_nan() { 0.0 } else { f64::INFINITY };
    }
    if found.is_sign_negative() != truth.is_sign_negative() {
        return f64::INFINITY;
    }
    let [found, truth] = [found.into(), truth].map(|x: f64| x.abs().min(2_f64.powi(128)));
    let exponent = ((truth.to_bits() >> 52) as i32 - 1023).clamp(-126, 127);
    (found - truth).abs() / 2_f64.powi(exponent - 23)
}

/// Each function's results, with one encoding for NaN.
fn evaluate(subject: &TestSubject, pairs: &[[f32; 2]]) -> Vec<Vec<f32>> {
    let mut rig = subject.lane();
    let (inputs, results) = (rig.upload(pairs), rig.zeros::<f32>(pairs.len()));
    let each = FUNCTIONS.iter().map(|Function { call, .. }| {
        let text = format!(
            "__kernel void each(__global const float* pairs, __global float* results) {{
                int i = get_global_id(0);
                float x = pairs[2 * i], y = pairs[2 * i + 1];
                results[i] = {call};
            }}"
        );
        let program = rig.build("each", &text);
        rig.launch(program, pairs.len(), &[input(inputs, F32), output(results, F32)]);
        let found = rig.download::<f32>(results, pairs.len());
        found
            .into_iter()
            .map(|x| if x.is_nan() { f32::from_bits(0x7fc0_0000) } else { x })
            .collect()
    });
    each.collect()
}

/// Every pair of the values that C's Annex F singles out, and of those where a method changes.
fn edges() -> Vec<[f32; 2]> {
    let marks = [0.5, 0.625, 1.0, 2.0, 3.0, 88.72284, 103.97208, 128.0, 150.0, 65536.0, 16777216.0];
    let near = marks.into_iter().chain([f32::MIN_POSITIVE, f32::MAX, 0.0, 7.729179e28]);
    let sizes = near.flat_map(|x| [x.next_down(), x, x.next_up()]);
    let values: Vec<_> = sizes.flat_map(|x| [x, -x]).chain([f32::NAN]).collect();
    values.iter().flat_map(|&x| values.iter().map(move |&y| [x, y])).collect()
}

pub fn errors_are_in_bounds_and_bits_are_the_same_everywhere(subject: &TestSubject) {
    let mut pairs = edges();
    for [a, b] in noise::<[i32; 2]>(11, 20_000) {
        let [x, y] = [a, b].map(|bits| bits as f32 / 2147483648.0);
        pairs.extend([[f32::from_bits(a as u32), y], [100.0 * x, (20.0 * y).round()]]);
        pairs.push([1.0 + x / 2.0, 250.0 * y]);
    }
    let whole = (1..100_u8).flat_map(|x| (0..24_u8).map(move |y| [x, y].map(f32::from)));
    pairs.extend(whole);
    let results = evaluate(subject, &pairs);
    for (Function { call, most_ulp, reference }, results) in FUNCTIONS.iter().zip(&results) {
        for (&[x, y], &found) in pairs.iter().zip(results) {
            let truth = reference(x.into(), y.into());
            let is_exact = [0.0, 1.0, f64::INFINITY].contains(&truth.abs())
                || (truth.fract() == 0.0 && truth.abs() < 1000.0 && x.fract() == 0.0);
            let error = ulp_error(found, truth);
            let is_right = if is_exact { error == 0.0 } else { error <= *most_ulp };
            assert!(is_right, "{call} for x={x:e}, y={y:e} is {found:e}, not {truth:e}");
        }
    }
    // Users' recorded digests rest on these bits, so they change only on purpose.
    let digest = Digest::of(bytemuck::cast_slice(&results.concat()));
    assert_eq!(format!("{digest:.32}"), "50cae1b9b5990af0af6d36cb36d89c7e");
}

pub fn the_users_names_and_macros_leave_it_alone(subject: &TestSubject) {
    const TEXT: &str = "
#define x oops
#undef FLT_MAX
typedef int Wide;
float exp(float a) { return a + 5; }
float within(float a) { return -a; }
__kernel void own(__global float* out) {
    Wide cos = 3;
    out[0] = exp(1); out[1] = within(tanh(20.0f)); out[2] = pow(2.0f, cos); out[3] = log2(0.25f);
}";
    let mut rig = subject.lane();
    let (own, out) = (rig.build("own", TEXT), rig.zeros::<f32>(4));
    rig.launch(own, 1, &[output(out, F32)]);
    assert_eq!(rig.download::<f32>(out, 4), [6.0, -1.0, 8.0, -2.0]);
}
