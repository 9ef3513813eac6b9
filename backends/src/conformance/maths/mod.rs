//! Portable maths on a sample, against the C library. `compared::sweep` measures many more inputs.

pub(super) mod oracle;

use super::rig::{Rig, TestSubject, input, noise, output};
use crate::lane::Program;
use oracle::{Oracle, Worst};
use std::f64::consts::FRAC_PI_2;
use tercet_core::Element::{self, F32, F64, U32, U64};
use tercet_voter::Digest;

/// A float type, in the spellings that kernels and the oracle need.
#[derive(Clone, Copy)]
pub(super) struct Format {
    pub real: &'static str,
    pub element: Element,
    /// The unsigned type of the same size.
    word: (&'static str, Element),
    /// The bits that stand for every NaN.
    nan: &'static str,
    /// The C type that judges it.
    wide: &'static str,
}

pub(super) const FLOAT: Format =
    Format { real: "float", element: F32, word: ("uint", U32), nan: "0x7fc00000", wide: "double" };

pub(super) const DOUBLE: Format = Format {
    real: "double",
    element: F64,
    word: ("ulong", U64),
    nan: "0x7ff8000000000000",
    wide: "long double",
};

impl Format {
    pub fn size(self) -> usize {
        self.element.size() as usize
    }
}

pub(super) struct Function {
    /// A call with the arguments `x`, and perhaps `y`.
    pub call: &'static str,
    pub most_ulp: f64,
}

const fn function(call: &'static str, most_ulp: f64) -> Function {
    Function { call, most_ulp }
}

/// The functions of a group share a kernel, since compiling takes most of the time. Either all of
/// them take `y`, or none does.
pub(super) const GROUPS: [&[Function]; 6] = [
    &[
        function("exp(x)", 2.0),
        function("exp2(x)", 2.0),
        function("log(x)", 2.0),
        function("log2(x)", 2.0),
        function("log10(x)", 2.0),
        function("sin(x)", 2.0),
        function("cos(x)", 2.0),
        function("tan(x)", 4.0),
        function("tanh(x)", 2.0),
        function("rsqrt(x)", 2.0),
    ],
    &[
        function("pow(x, y)", 4.0),
        function("powr(x, y)", 4.0),
        function("pown(x, convert_int(y))", 4.0),
        function("rootn(x, convert_int(y))", 2.0),
        function("hypot(x, y)", 2.0),
        function("atan2(x, y)", 2.0),
        function("atan2pi(x, y)", 3.0),
    ],
    &[
        function("asin(x)", 3.0),
        function("acos(x)", 3.0),
        function("atan(x)", 3.0),
        function("asinpi(x)", 4.0),
        function("acospi(x)", 3.0),
        function("atanpi(x)", 3.0),
        function("sinpi(x)", 2.0),
        function("cospi(x)", 2.0),
        function("tanpi(x)", 4.0),
    ],
    &[
        function("exp10(x)", 2.0),
        function("expm1(x)", 3.0),
        function("log1p(x)", 2.0),
        function("cbrt(x)", 1.0),
        function("sinh(x)", 2.0),
        function("cosh(x)", 2.0),
        function("asinh(x)", 3.0),
        function("acosh(x)", 3.0),
        function("atanh(x)", 3.0),
    ],
    &[
        function("erf(x)", 2.0),
        function("erfc(x)", 5.0),
        function("tgamma(x)", 8.0),
        function("lgamma(x)", 8.0),
        function("logb(x)", 0.0),
        function("ilogb(x)", 0.0),
    ],
    &[
        function("ldexp(x, convert_int(y))", 0.5),
        function("nextafter(x, y)", 0.0),
        function("remainder(x, y)", 0.0),
        function("maxmag(x, y)", 0.0),
        function("minmag(x, y)", 0.0),
    ],
];

fn functions() -> impl Iterator<Item = &'static Function> {
    GROUPS.into_iter().flatten()
}

/// A kernel that computes some functions for pairs of arguments.
pub(super) struct Kernel {
    program: Program,
    format: Format,
    functions: usize,
}

impl Kernel {
    pub fn build(rig: &mut Rig, format: Format, functions: &[&Function]) -> Self {
        let Format { real, word: (word, _), nan, .. } = format;
        let stores = functions.iter().enumerate().map(|(at, Function { call, .. })| {
            format!(
                "result = {call};
                results[{at} * get_global_size(0) + i] = isnan(result) ? {nan} : as_{word}(result);"
            )
        });
        let text = format!(
            "__kernel void each(__global const {real}* pairs, __global {word}* results) {{
                size_t i = get_global_id(0);
                {real} x = pairs[2 * i], y = pairs[2 * i + 1], result;
                {}
            }}",
            stores.collect::<String>()
        );
        Self { program: rig.build("each", &text), format, functions: functions.len() }
    }

    /// The bytes of each function's results.
    pub fn run(&self, rig: &mut Rig, pairs: &[u8]) -> Vec<Vec<u8>> {
        let (Format { element, word: (_, word), .. }, each) = (self.format, pairs.len() / 2);
        let (inputs, results) = (rig.upload(pairs), rig.zeros::<u8>(each * self.functions));
        let args = [input(inputs, element), output(results, word)];
        rig.launch(self.program, each / self.format.size(), &args);
        let found = rig.download::<u8>(results, each * self.functions);
        for memory in [inputs, results] {
            rig.lane.free(memory);
        }
        found.chunks(each).map(Vec::from).collect()
    }
}

/// Every pair of these sizes, with either sign, and of NaN.
fn all_pairs<T: Copy + std::ops::Neg<Output = T>>(sizes: &[[T; 3]], nan: T) -> Vec<[T; 2]> {
    let values: Vec<_> = sizes.iter().flatten().flat_map(|&x| [x, -x]).chain([nan]).collect();
    values.iter().flat_map(|&x| values.iter().map(move |&y| [x, y])).collect()
}

/// The values that C's Annex F singles out, some where a method changes, and a seeded sample.
fn float_pairs() -> Vec<[f32; 2]> {
    let marks = [0.5, 0.625, 1.0, 2.0, 3.0, 88.72284, 103.97208, 128.0, 150.0, 65536.0, 16777216.0];
    let marks = marks.into_iter().chain([f32::MIN_POSITIVE, f32::MAX, 0.0, 7.729179e28]);
    let mut pairs =
        all_pairs(&Vec::from_iter(marks.map(|x| [x.next_down(), x, x.next_up()])), f32::NAN);
    for [a, b] in noise::<[i32; 2]>(11, 20_000) {
        let [x, y] = [a, b].map(|bits| bits as f32 / 2147483648.0);
        pairs.extend([[f32::from_bits(a as u32), y], [100.0 * x, (20.0 * y).round()]]);
        pairs.push([1.0 + x / 2.0, 250.0 * y]);
    }
    pairs.extend((1..100_u8).flat_map(|x| (0..24_u8).map(move |y| [x, y].map(f32::from))));
    pairs
}

/// The same for doubles.
fn double_pairs() -> Vec<[f64; 2]> {
    let methods = [0.5, 0.625, 0.75, 1.0, 1.5, 2.0, 3.0, 3.5, 4294967296.0, 9007199254740992.0];
    let overflows = [27.2, 171.6243769563027, 709.782712893384, 710.4758600739439, 1024.0];
    let underflows = [745.1332191019411, 1075.0, f64::MIN_POSITIVE, 0.0];
    // No double is nearer to a multiple of a quarter turn than the first.
    let huge = [5.319372648326541e255, f64::MAX];
    let marks = [&methods[..], &overflows, &underflows, &huge].concat().into_iter();
    let mut pairs =
        all_pairs(&Vec::from_iter(marks.map(|x| [x.next_down(), x, x.next_up()])), f64::NAN);
    for [a, b] in noise::<[i64; 2]>(12, 5_000) {
        let [x, y] = [a, b].map(|bits| bits as f64 / 9223372036854775808.0);
        pairs.extend([[f64::from_bits(a as u64), y], [750.0 * x, (100.0 * y).round()]]);
        pairs.extend([[1.0 + x / 2.0, 2000.0 * y], [4.0 * x, 4.0 * y]]);
        // Beside the zeros of the sine and the cosine, and the poles of the gamma function.
        let quarters = f64::from((a as u32) >> (b & 31));
        pairs.extend([[quarters * FRAC_PI_2, y], [(190.0 * x).round() + 1e-12 * y, y]]);
    }
    pairs.extend((1..100_u8).flat_map(|x| (0..24_u8).map(move |y| [x, y].map(f64::from))));
    pairs
}

/// Each function's results, after checking them against its bound.
fn judged_results(rig: &mut Rig, format: Format, pairs: &[u8]) -> Vec<Vec<u8>> {
    let run = |group| Kernel::build(rig, format, &Vec::from_iter(group)).run(rig, pairs);
    let results: Vec<_> = GROUPS.into_iter().flat_map(run).collect();
    let oracle = Oracle::new(format);
    let too_large = functions().zip(&results).filter_map(|(function, results)| {
        let Worst { ulp, arguments } = oracle.judge(function, pairs, results);
        (ulp > function.most_ulp).then(|| format!("{}: {ulp} ulp at {arguments}", function.call))
    });
    let too_large: Vec<_> = too_large.collect();
    assert!(too_large.is_empty(), "out of bounds for {}: {too_large:#?}", format.real);
    results
}

pub fn errors_are_in_bounds_and_bits_are_the_same_everywhere(subject: &TestSubject) {
    let mut rig = subject.lane();
    let floats = judged_results(&mut rig, FLOAT, bytemuck::cast_slice(&float_pairs()));
    let doubles = judged_results(&mut rig, DOUBLE, bytemuck::cast_slice(&double_pairs()));
    // Users' recorded digests rest on these bits, so they change only on purpose.
    let digests = [&floats[..11], &floats[11..], &doubles];
    let pinned = [
        "50cae1b9b5990af0af6d36cb36d89c7e",
        "1004d2cbbe5e441efa5eca59ce2356ed",
        "02839face11d145faed4a870031b669b",
    ];
    assert_eq!(digests.map(|results| format!("{:.32}", Digest::of(&results.concat()))), pinned);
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
