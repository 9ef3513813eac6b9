//! Launches: ranges, arguments, guards and strict floats.

use super::rig::{Rig, TestSubject, input, noise, output, range, scalar};
use crate::lane::{Binding, Hashing, Inspection};
use bytemuck::Pod;
use tercet_core::Element::{self, F32, F64, I64, U8, U32, U64};

const STEP: &str = "
__kernel void step_on(__global const uint* from, __global uint* to, uint by) {
    size_t i = get_global_id(0);
    to[i] = from[i] * 3u + by;
}";

fn stepped(values: &[u32], by: u32) -> Vec<u32> {
    values.iter().map(|value| value.wrapping_mul(3).wrapping_add(by)).collect()
}

pub fn an_overrun_by_one_element_is_seen(subject: &TestSubject) {
    let mut rig = subject.lane();
    let poke = rig.build_unchecked(
        "poke",
        "__kernel void poke(__global uchar* out, ulong at) { out[at] = 0; }",
    );
    for len in [1, 13, 4096, 1 << 20, (1 << 20) + 3] {
        for hashing in [Hashing::Skip, Hashing::AsIs] {
            let (hit, bystander) = (rig.zeros::<u8>(len), rig.zeros::<u8>(len));
            for (at, intact) in [(len - 1, true), (len, false)] {
                rig.launch(poke, 1, &[output(hit, U8), scalar(at as u64)]);
                let mut inspections =
                    [Inspection::new(bystander, hashing), Inspection::new(hit, hashing)];
                rig.lane.inspect(&mut inspections).unwrap();
                let found = inspections.map(|inspection| inspection.guard_intact);
                assert_eq!(found, [true, intact], "a write at {at} of {len} bytes, {hashing:?}");
            }
            rig.lane.free(hit);
            rig.lane.free(bystander);
        }
    }
}

pub fn work_item_functions_in_one_to_three_dimensions(subject: &TestSubject) {
    const TEXT: &str = "
__kernel void locate(__global uint* out) {
    size_t row = get_global_id(2) * get_global_size(1) + get_global_id(1);
    size_t at = (row * get_global_size(0) + get_global_id(0)) * 19;
    out[at] += get_work_dim();
    for (uint d = 0; d < 3; d++) {
        out[at + 1 + d * 6] = (uint)get_global_id(d);
        out[at + 2 + d * 6] = (uint)get_global_size(d);
        out[at + 3 + d * 6] = (uint)get_local_id(d);
        out[at + 4 + d * 6] = (uint)get_local_size(d);
        out[at + 5 + d * 6] = (uint)get_group_id(d);
        out[at + 6 + d * 6] = (uint)get_num_groups(d);
    }
}";
    let mut rig = subject.lane();
    let locate = rig.build("locate", TEXT);
    let shapes: [(&[u64], &[u64]); 6] = [
        (&[1], &[1]),
        (&[35], &[7]),
        (&[4096], &[256]),
        (&[12, 10], &[4, 5]),
        (&[1, 6], &[1, 2]),
        (&[6, 4, 15], &[3, 2, 5]),
    ];
    for (global, local) in shapes {
        let range = range(global, Some(local));
        let [width, height, depth] = range.global.map(|size| size as u32);
        let mut expected = Vec::new();
        for item in 0..width * height * depth {
            expected.push(u32::from(range.dims));
            let ids = [item % width, item / width % height, item / width / height];
            for ((id, size), group) in ids.into_iter().zip([width, height, depth]).zip(range.local)
            {
                expected.extend([id, size, id % group, group, id / group, size / group]);
            }
        }
        let out = rig.zeros::<u32>(expected.len());
        rig.lane.launch(locate, &range, &[output(out, U32)]).unwrap();
        rig.expect(out, Hashing::AsIs, &expected);
    }
}

pub fn every_scalar_type_arrives(subject: &TestSubject) {
    const TEXT: &str = "
__kernel void echo(char a, double b, uchar c, short d, long e, ushort f, __global long* whole,
                   int g, float h, uint i, ulong j, __global double* real) {
    whole[0] = a; whole[1] = c; whole[2] = d; whole[3] = e;
    whole[4] = f; whole[5] = g; whole[6] = i; whole[7] = (long)j;
    real[0] = b; real[1] = h;
}";
    let mut rig = subject.lane();
    let echo = rig.build("echo", TEXT);
    let (whole, real) = (rig.zeros::<i64>(8), rig.zeros::<f64>(2));
    let args = [
        scalar(-100_i8),
        scalar(0.1_f64),
        scalar(200_u8),
        scalar(-30_000_i16),
        scalar(i64::MIN + 5),
        scalar(60_000_u16),
        output(whole, I64),
        scalar(-2_000_000_000_i32),
        scalar(-2.5_f32),
        scalar(4_000_000_000_u32),
        scalar(u64::MAX - 6),
        output(real, F64),
    ];
    rig.launch(echo, 1, &args);
    let expected = [-100, 200, -30_000, i64::MIN + 5, 60_000, -2_000_000_000, 4_000_000_000, -7];
    rig.expect(whole, Hashing::AsIs, &expected);
    rig.expect(real, Hashing::AsIs, &[0.1_f64, -2.5]);
}

pub fn structs_arrive_by_value(subject: &TestSubject) {
    const TEXT: &str = "
typedef struct { uchar tag; float gain; } Small;
typedef struct { short low; ulong wide; uint list[3]; } Large;
__kernel void unpack(uchar first, Small small, Large large, __global ulong* out) {
    out[0] = first; out[1] = small.tag; out[2] = (ulong)small.gain;
    out[3] = (ulong)large.low; out[4] = large.wide; out[5] = large.list[2];
}";
    let mut rig = subject.lane();
    let unpack = rig.build("unpack", TEXT);
    let out = rig.zeros::<u64>(6);
    let small = [7, 1024.0_f32.to_bits()];
    let large = [300, u64::MAX - 1, 0, 99];
    let structs = [bytemuck::cast_slice(&small), bytemuck::cast_slice(&large)].map(Binding::Struct);
    rig.launch(unpack, 1, &[scalar(1_u8), structs[0], structs[1], output(out, U64)]);
    rig.expect(out, Hashing::AsIs, &[1, 7, 1024, 300, u64::MAX - 1, 99]);
}

pub fn a_buffer_can_be_bound_twice(subject: &TestSubject) {
    // Each line reads what the line before it wrote through the other name.
    const TEXT: &str = "
__kernel void alias(__global uint* a, __global uint* b) {
    size_t i = get_global_id(0);
    a[i] += 1u;
    b[i] *= 3u;
    a[i] += 4u;
}";
    let mut rig = subject.lane();
    let alias = rig.build("alias", TEXT);
    let values = noise::<u32>(1, 1000);
    let both = rig.upload(&values);
    rig.launch(alias, values.len(), &[output(both, U32), output(both, U32)]);
    rig.expect(both, Hashing::AsIs, &stepped(&values, 7));
}

pub fn empty_buffers_can_be_bound(subject: &TestSubject) {
    const TEXT: &str = "
__kernel void count(__global const uint* from, __global uint* to, uint n, __global uint* out) {
    for (uint i = 0; i < n; i++) to[i] = from[i];
    out[0] = n + 1u;
}";
    let mut rig = subject.lane();
    let count = rig.build("count", TEXT);
    let [from, to, out] = [0, 0, 1].map(|count| rig.zeros::<u32>(count));
    rig.launch(count, 1, &[input(from, U32), output(to, U32), scalar(0_u32), output(out, U32)]);
    rig.expect::<u32>(to, Hashing::AsIs, &[]);
    rig.expect(out, Hashing::AsIs, &[1_u32]);
}

/// Passes values back and forth between two buffers, inspecting only now and then.
fn ping_pong(rig: &mut Rig, seed: u32, launches: u32) {
    let step = rig.build("step_on", STEP);
    let mut values = noise::<u32>(seed, 2048);
    let (mut from, mut to) = (rig.upload(&values), rig.zeros::<u32>(values.len()));
    for by in 1..=launches {
        rig.lane.reset(to, (by % 2 == 0).then_some(from)).unwrap();
        rig.launch(step, values.len(), &[input(from, U32), output(to, U32), scalar(by)]);
        values = stepped(&values, by);
        if by < 8 || by == launches {
            rig.expect(to, Hashing::AsIs, &values);
        }
        (from, to) = (to, from);
    }
}

pub fn queued_work_runs_in_order(subject: &TestSubject) {
    ping_pong(&mut subject.lane(), 1, 1500);
}

/// A lane may make the next shadow's copy while it hashes. That copy must not outlive a launch.
pub fn a_copy_has_what_a_kernel_wrote_after_the_last_hash(subject: &TestSubject) {
    let mut rig = subject.lane();
    let (step, mut values) = (rig.build("step_on", STEP), noise::<u32>(1, 20_001));
    let mut pair = [rig.upload(&values), rig.upload(&values)];
    for round in 0..6 {
        let [shadow, base] = pair;
        rig.lane.reset(shadow, Some(base)).unwrap();
        rig.expect(shadow, Hashing::AsIs, &values);
        if round >= 3 {
            rig.launch(step, values.len(), &[input(base, U32), output(shadow, U32), scalar(round)]);
            values = stepped(&values, round);
        }
        pair.reverse();
    }
}

pub fn three_lanes_run_at_once(subject: &TestSubject) {
    subject.on_three_lanes(|lane, rig| ping_pong(rig, lane, 200));
}

pub fn work_group_memory_is_shared_within_a_group(subject: &TestSubject) {
    const TEXT: &str = "
__kernel void mirror(__global uint* data, __local uint* sized) {
    __local uint fixed[64];
    size_t i = get_global_id(0), here = get_local_id(0);
    fixed[here] = data[i];
    sized[here] = data[i] * 2u;
    barrier(CLK_LOCAL_MEM_FENCE);
    data[i] = fixed[63 - here] + sized[63 - here];
}";
    let mut rig = subject.lane();
    let mirror = rig.build("mirror", TEXT);
    let mut values = noise::<u32>(1, 640);
    let data = rig.upload(&values);
    let args = [output(data, U32), Binding::Local(256)];
    rig.lane.launch(mirror, &range(&[640], Some(&[64])), &args).unwrap();
    values.chunks_mut(64).for_each(<[u32]>::reverse);
    rig.expect(data, Hashing::AsIs, &stepped(&values, 0));
}

pub fn multiply_and_add_are_not_fused(subject: &TestSubject) {
    const TEXT: &str = "
__kernel void muladd(__global const float* x, __global float* out) {
    size_t i = get_global_id(0);
    out[i] = x[3 * i] * x[3 * i + 1] + x[3 * i + 2];
}";
    let mut rig = subject.lane();
    let muladd = rig.build("muladd", TEXT);
    let [a, b, c] = [0x3f80_0800, 0x3f80_0800, 0xbf80_1000].map(f32::from_bits);
    assert_eq!(a.mul_add(b, c).to_bits(), 0x3380_0000);
    // Enough items to reach a vectorised loop and its remainder.
    let (x, out) = (rig.upload(&[[a, b, c]; 67]), rig.upload(&[1.0_f32; 67]));
    rig.launch(muladd, 67, &[input(x, F32), output(out, F32)]);
    rig.expect(out, Hashing::AsIs, &[0_u32; 67]);
}

/// Runs the basic operations on pairs of `numbers`, and expects what `on_host` gives for each.
fn arithmetic<T: Pod>(
    subject: &TestSubject,
    (name, element): (&str, Element),
    numbers: &[T],
    on_host: impl Fn(T, T) -> [T; 6],
    is_same: impl Fn(T, T) -> bool,
) {
    let text = format!(
        "
__kernel void basics(__global const {name}* x, __global {name}* out) {{
    size_t i = get_global_id(0);
    {name} a = x[2 * i], b = x[2 * i + 1];
    out[6 * i] = a + b;
    out[6 * i + 1] = a - b;
    out[6 * i + 2] = a * b;
    out[6 * i + 3] = a / b;
    out[6 * i + 4] = sqrt(a);
    out[6 * i + 5] = a * b + a;
}}"
    );
    let mut rig = subject.lane();
    let basics = rig.build("basics", &text);
    let expected: Vec<T> = numbers.chunks(2).flat_map(|pair| on_host(pair[0], pair[1])).collect();
    let (x, out) = (rig.upload(numbers), rig.zeros::<T>(expected.len()));
    rig.launch(basics, numbers.len() / 2, &[input(x, element), output(out, element)]);
    let found = rig.download::<T>(out, expected.len());
    assert_eq!(found.into_iter().zip(expected).position(|(a, b)| !is_same(a, b)), None);
}

macro_rules! arithmetic_case {
    ($case:ident, $float:ident, $bits:ty, $c_type:expr) => {
        pub fn $case(subject: &TestSubject) {
            let (tiny, one) = ($float::MIN_POSITIVE, (1.0 as $float).to_bits());
            let edges = [0.0, -0.0, 1.0, -3.0, tiny, tiny / 4.0, $float::MAX, $float::INFINITY];
            let mut numbers: Vec<$float> =
                edges.iter().flat_map(|&a| edges.map(|b| [a, b])).flatten().collect();
            // Any bits at all, then denormals, then numbers near 1, whose sums round.
            let fraction = tiny.to_bits() - 1;
            for (keep, set) in [(<$bits>::MAX, 0), (fraction, 0), (fraction, one)] {
                let bits = noise::<$bits>(1, 1 << 15).into_iter();
                numbers.extend(bits.map(|bits| $float::from_bits(bits & keep | set)));
            }
            let on_host = |a: $float, b: $float| [a + b, a - b, a * b, a / b, a.sqrt(), a * b + a];
            // Devices make different NaNs.
            let is_same =
                |a: $float, b: $float| a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan());
            arithmetic(subject, $c_type, &numbers, on_host, is_same);
        }
    };
}

arithmetic_case!(f32_arithmetic_equals_the_hosts, f32, u32, ("float", F32));
arithmetic_case!(f64_arithmetic_equals_the_hosts, f64, u64, ("double", F64));
