//! The portable built-ins and conversions on edge values, against Rust's own arithmetic.

use super::rig::{TestSubject, input, noise, output};
use crate::Number;
use crate::lane::Hashing;

/// An expression in `a`, `b` and `c`, and what it must give.
type Row<T, R> = (&'static str, fn(T, T, T) -> R);

/// Evaluates each row on every triple of `edges`, and on random bits. `T` names the operands'
/// type in the expressions, and `result` is the type that each value is converted to.
fn compare<T: Number + std::fmt::Debug, R: Number + std::fmt::Debug>(
    subject: &TestSubject,
    [operand, result]: [&str; 2],
    edges: &[T],
    rows: &[Row<T, R>],
) {
    let pairs = edges.iter().flat_map(|&a| edges.iter().map(move |&b| (a, b)));
    let mut triples: Vec<_> =
        pairs.flat_map(|(a, b)| edges.iter().map(move |&c| [a, b, c])).collect();
    triples.extend(noise::<[T; 3]>(7, 2000));
    let count = triples.len();
    let lines =
        rows.iter().enumerate().map(|(at, row)| format!("out[i + {}] = {};\n", at * count, row.0));
    let text = format!(
        "typedef {operand} T;
        __kernel void rows(__global const T* x, __global {result}* out) {{
            int i = get_global_id(0);
            T a = x[i], b = x[i + {count}], c = x[i + 2 * {count}];
            {}
        }}",
        lines.collect::<String>()
    );
    let mut rig = subject.lane();
    let program = rig.build("rows", &text);
    let columns: Vec<T> =
        (0..3).flat_map(|at| triples.iter().map(move |triple| triple[at])).collect();
    let (x, out) = (rig.upload(&columns), rig.zeros::<R>(rows.len() * count));
    rig.launch(program, count, &[input(x, T::ELEMENT), output(out, R::ELEMENT)]);
    assert!(rig.inspect(out, Hashing::Skip).guard_intact);
    let found = rig.download::<R>(out, rows.len() * count);
    for ((expression, on_host), found) in rows.iter().zip(found.chunks(count)) {
        for (&[a, b, c], found) in triples.iter().zip(found) {
            // Debug text tells all numbers apart, zeros too, and shows every NaN alike.
            let (found, expected) = (format!("{found:?}"), format!("{:?}", on_host(a, b, c)));
            assert_eq!(found, expected, "{expression} for {operand} a={a:?}, b={b:?}, c={c:?}");
        }
    }
}

macro_rules! integer_rows {
    ($subject:ident, $name:literal, $int:ident, $promoted:ty, $wide:ty) => {{
        const BITS: u32 = $int::BITS;
        let (least, most) = ($int::MIN, $int::MAX);
        let edges = [0, 1, 2, 31, 32, 64, !0, !1, least, least + 1, most / 2 + 1, most - 1, most];
        let rows: &[Row<$int, i64>] = &[
            ("min(a, b)", |a, b, _| a.min(b) as _),
            ("max(a, 3)", |a, _, _| a.max(3) as _),
            ("clamp(a, b, c)", |a, b, c| a.max(b).min(c) as _),
            ("abs(a)", |a, _, _| a.abs_diff(0) as _),
            ("abs_diff(a, b)", |a, b, _| a.abs_diff(b) as _),
            ("add_sat(a, b)", |a, b, _| a.saturating_add(b) as _),
            ("sub_sat(a, b)", |a, b, _| a.saturating_sub(b) as _),
            ("hadd(a, b)", |a, b, _| ((a as i128 + b as i128) >> 1) as _),
            ("rhadd(a, b)", |a, b, _| ((a as i128 + b as i128 + 1) >> 1) as _),
            ("rotate(a, b)", |a, b, _| a.rotate_left(b as u32) as _),
            ("popcount(a)", |a, _, _| a.count_ones().into()),
            ("clz(a)", |a, _, _| a.leading_zeros().into()),
            ("ctz(a)", |a, _, _| a.trailing_zeros().into()),
            ("mul_hi(a, b)", |a, b, _| ((a as $wide * b as $wide) >> BITS) as _),
            ("mad_hi(a, b, c)", |a, b, c| {
                (((a as $wide * b as $wide) >> BITS) as $int).wrapping_add(c) as _
            }),
            ("select(a, b, c)", |a, b, c| (if c != 0 { b } else { a }) as _),
            ("bitselect(a, b, c)", |a, b, c| (a & !c | b & c) as _),
            ("a << b", |a, b, _| (a as $promoted).wrapping_shl(b as u32) as _),
            ("a >> b", |a, b, _| (a as $promoted).wrapping_shr(b as u32) as _),
            ("a >> 65", |a, _, _| (a >> 1) as _),
            ("b > 0 ? a / b : 0", |a, b, _| if b > 0 { (a / b) as _ } else { 0 }),
            ("b > 0 ? a % b : 0", |a, b, _| if b > 0 { (a % b) as _ } else { 0 }),
            ("convert_char(a)", |a, _, _| (a as i8).into()),
            ("convert_uchar_sat(a)", |a, _, _| (a as i128).clamp(0, 255) as _),
            ("convert_short_sat(a)", |a, _, _| (a as i128).clamp(-32768, 32767) as _),
            ("convert_uint_sat(a)", |a, _, _| (a as i128).clamp(0, u32::MAX.into()) as _),
            ("convert_long_sat(a)", |a, _, _| (a as i128).min(i64::MAX.into()) as _),
            ("(T)mad24((int)a, (int)b, 5)", |a, b, _| {
                (a as i32).wrapping_mul(b as i32).wrapping_add(5) as $int as _
            }),
            ("mul24((uint)a, (uint)b)", |a, b, _| (a as u32).wrapping_mul(b as u32).into()),
        ];
        let to_floats: &[Row<$int, i64>] = &[
            ("as_uint(convert_float(a))", |a, _, _| (a as f32).to_bits().into()),
            ("as_long((double)a)", |a, _, _| (a as f64).to_bits() as _),
        ];
        let to_floats = if $subject.has_floats() { to_floats } else { &[] };
        compare($subject, [$name, "long"], &edges, &[rows, to_floats].concat());
    }};
}

pub fn signed_integers_equal_rusts(subject: &TestSubject) {
    integer_rows!(subject, "char", i8, i32, i128);
    integer_rows!(subject, "short", i16, i32, i128);
    integer_rows!(subject, "int", i32, i32, i128);
    integer_rows!(subject, "long", i64, i64, i128);
}

pub fn unsigned_integers_equal_rusts(subject: &TestSubject) {
    integer_rows!(subject, "uchar", u8, i32, u128);
    integer_rows!(subject, "ushort", u16, i32, u128);
    integer_rows!(subject, "uint", u32, u32, u128);
    integer_rows!(subject, "ulong", u64, u64, u128);
}

macro_rules! float_case {
    ($case:ident, $name:literal, $float:ident) => {
        pub fn $case(subject: &TestSubject) {
            /// The number that comes first in `order`, where a NaN counts as missing.
            fn first(a: $float, b: $float, order: std::cmp::Ordering) -> $float {
                if a.is_nan() || (!b.is_nan() && b.total_cmp(&a) == order) { b } else { a }
            }
            use std::cmp::Ordering::{Greater, Less};
            let (tiny, half) = ($float::MIN_POSITIVE, 0.5 as $float);
            let sizes = [
                0.0,
                tiny / 8.0,
                half.next_down(),
                half,
                2.5,
                3.5,
                255.9,
                2147483648.0,
                $float::MAX,
                $float::INFINITY,
            ];
            let edges: Vec<$float> =
                sizes.iter().flat_map(|&x| [x, -x]).chain([$float::NAN]).collect();
            let floats: &[Row<$float, $float>] = &[
                ("fabs(a)", |a, _, _| a.abs()),
                ("floor(a)", |a, _, _| a.floor()),
                ("ceil(a)", |a, _, _| a.ceil()),
                ("trunc(a)", |a, _, _| a.trunc()),
                ("rint(a)", |a, _, _| a.round_ties_even()),
                ("round(a)", |a, _, _| a.round()),
                ("copysign(a, b)", |a, b, _| a.copysign(b)),
                ("fmod(a, b)", |a, b, _| a % b),
                ("fma(a, b, c)", |a, b, c| a.mul_add(b, c)),
                ("mad(a, b, c)", |a, b, c| a * b + c),
                ("mix(a, b, c)", |a, b, c| a + (b - a) * c),
                ("fmin(a, b)", |a, b, _| first(a, b, Less)),
                ("fmax(a, b)", |a, b, _| first(a, b, Greater)),
                ("max(a, 0)", |a, _, _| first(a, 0.0, Greater)),
                ("min(0, a)", |a, _, _| first(0.0, a, Less)),
                ("clamp(a, b, c)", |a, b, c| first(first(a, b, Greater), c, Less)),
                ("fdim(a, b)", |a, b, _| if a <= b { 0.0 } else { a - b }),
                ("step(a, b)", |a, b, _| if b < a { 0.0 } else { 1.0 }),
                ("sign(a)", |a, _, _| {
                    if a.is_nan() {
                        0.0
                    } else if a == 0.0 {
                        a
                    } else {
                        a.signum()
                    }
                }),
                ("(float)a", |a, _, _| a as f32 as _),
                ("a * 0.1", |a, _, _| (a as f64 * 0.1) as _),
                ("a / 3", |a, _, _| a / 3.0),
                ("0 - a", |a, _, _| 0.0 - a),
            ];
            compare(subject, [$name, $name], &edges, floats);
            let integers: &[Row<$float, i64>] = &[
                ("isnan(a)", |a, _, _| a.is_nan().into()),
                ("isinf(a)", |a, _, _| a.is_infinite().into()),
                ("isfinite(a)", |a, _, _| a.is_finite().into()),
                ("isnormal(a)", |a, _, _| a.is_normal().into()),
                ("signbit(a)", |a, _, _| a.is_sign_negative().into()),
                ("isequal(a, b) + 2 * isnotequal(a, b)", |a, b, _| if a == b { 1 } else { 2 }),
                ("isless(a, b) + 2 * isgreaterequal(a, b)", |a, b, _| {
                    i64::from(a < b) + 2 * i64::from(a >= b)
                }),
                ("isgreater(a, b) + 2 * islessequal(a, b)", |a, b, _| {
                    i64::from(a > b) + 2 * i64::from(a <= b)
                }),
                ("islessgreater(a, b)", |a, b, _| {
                    a.partial_cmp(&b).is_some_and(|o| o.is_ne()).into()
                }),
                ("isordered(a, b) - isunordered(a, b)", |a, b, _| {
                    a.partial_cmp(&b).map_or(-1, |_| 1)
                }),
                ("a ? 1 : 2", |a, _, _| if a != 0.0 { 1 } else { 2 }),
                ("a", |a, _, _| a as i64),
                ("(ulong)a", |a, _, _| a as u64 as _),
                ("(int)a", |a, _, _| (a as i32).into()),
                ("(uint)a", |a, _, _| (a as u32).into()),
                ("(char)a", |a, _, _| (a as i8).into()),
                ("convert_uchar_sat_rte(a)", |a, _, _| (a.round_ties_even() as u8).into()),
                ("convert_int_rtp(a)", |a, _, _| (a.ceil() as i32).into()),
                ("convert_short_sat_rtn(a)", |a, _, _| (a.floor() as i16).into()),
            ];
            compare(subject, [$name, "long"], &edges, integers);
        }
    };
}

float_case!(f32_equals_rusts, "float", f32);
float_case!(f64_equals_rusts, "double", f64);
