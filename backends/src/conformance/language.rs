//! The portable language's syntax, above all where C, OpenCL C and CUDA C++ would differ.

use super::rig::{TestSubject, input, output, portable, range};
use crate::Code;
use crate::lane::{Binding, Hashing};
use tercet_core::Element::{I32, U32};

/// Counts a check in `tally[0]`, and lists its line after that if it fails.
const CHECK: (&str, &str) = (
    "CHECK(...)",
    "do { if (!(__VA_ARGS__)) tally[1 + tally[0]] = __LINE__; tally[0]++; } while (0)",
);

/// A file of `checks/`, whose kernel reports the line of each check that fails.
pub(crate) fn checks(text: &str) -> Code {
    Code { defines: vec![(CHECK.0.into(), CHECK.1.into())], ..portable("checks", text) }
}

pub(crate) const LANGUAGE: &str = include_str!("checks/language.cl");
pub(crate) const INTEGER_VECTORS: &str = include_str!("checks/integer_vectors.cl");
pub(crate) const FLOAT_VECTORS: &str = include_str!("checks/float_vectors.cl");
pub(crate) const POINTERS: &str = include_str!("checks/pointers.cl");
pub(crate) const HABITS: &str = include_str!("checks/habits.cl");

fn all_hold(subject: &TestSubject, text: &str) {
    let (mut rig, count) = (subject.lane(), text.matches("    CHECK(").count());
    for variant in rig.variants(&checks(text)) {
        let out = rig.zeros::<i32>(count + 1);
        rig.launch(variant, 1, &[output(out, I32)]);
        rig.inspect(out, Hashing::Skip);
        let found = rig.download::<i32>(out, count + 1);
        let failed: Vec<_> = found[1..].iter().filter(|line| **line != 0).collect();
        assert!(failed.is_empty(), "these lines do not hold: {failed:?}");
        assert_eq!(found[0] as usize, count, "not every check ran once");
    }
}

pub fn constructs_have_one_meaning(subject: &TestSubject) {
    all_hold(subject, LANGUAGE);
}

pub fn integer_vectors_mean_what_opencl_says(subject: &TestSubject) {
    all_hold(subject, INTEGER_VECTORS);
}

pub fn float_vectors_mean_what_opencl_says(subject: &TestSubject) {
    all_hold(subject, FLOAT_VECTORS);
}

pub fn pointers_with_bounds_behave_as_plain_ones(subject: &TestSubject) {
    all_hold(subject, POINTERS);
}

pub fn habits_from_other_compilers_have_their_usual_meaning(subject: &TestSubject) {
    all_hold(subject, HABITS);
}

pub fn vectors_arrive_and_leave(subject: &TestSubject) {
    const TEXT: &str = "
kernel void k(global const int3* from, global int3* to, int4 by, global const uint* flat) {
    int i = get_global_id(0);
    to[i] = from[i].zyx * by.xyz + as_int4(vload4(0, flat + i)).w;
}";
    let mut rig = subject.lane();
    let kernel = rig.build("k", TEXT);
    let (from, flat) = (rig.upload(&[[1, 2, 3, 77], [4, 5, 6, 88]]), rig.upload(&[0, 0, 0, 1, 2]));
    let (to, by) = (rig.upload(&[[9; 4]; 2]), [10, 100, 1000, 0]);
    let by = Binding::Struct(bytemuck::bytes_of(&by));
    rig.launch(kernel, 2, &[input(from, I32), output(to, I32), by, input(flat, U32)]);
    rig.expect(to, Hashing::AsIs, &[[31, 201, 1001, 0], [62, 502, 4002, 0]]);
}

pub fn atomics_lose_no_update(subject: &TestSubject) {
    const TEXT: &str = "
#pragma OPENCL EXTENSION cl_khr_global_int32_base_atomics : enable
__kernel void tally(volatile __global uint* u, __global int* s) {
    uint i = get_global_id(0), seen = 0, old;
    atomic_add(u, i); atomic_sub(&u[1], 2); atom_inc(u + 2); atomic_dec(u + 3);
    atomic_or(u + 4, 1u << i); atomic_xor(u + 5, i * i); atomic_and(u + 6, ~(i & 0xf0));
    atomic_max(u + 7, 0 - i); atomic_min(s, 5 - (int)i); atomic_max(s + 1, 5 - (int)i);
    atomic_add(u + 8, atomic_xchg(u + 9, 3));
    if (i < 256) while ((old = atomic_cmpxchg(u + 10, seen, seen + 2)) != seen) seen = old;
}";
    const N: u32 = 1 << 16;
    let mut rig = subject.lane();
    let tally = rig.build("tally", TEXT);
    let (u, s) = (rig.upload(&[0, 0, 0, 0, 0, 0, u32::MAX, 0, 0, 0, 0]), rig.zeros::<i32>(2));
    rig.lane.launch(tally, &range(&[N.into()], None), &[output(u, U32), output(s, I32)]).unwrap();
    let (sum, squares) = ((0..N).sum(), (0..N).fold(0, |all, i| all ^ (i * i)));
    let [less_two, less_one] = [2 * N, N].map(u32::wrapping_neg);
    let expected = [sum, less_two, N, less_one, !0, squares, !0xf0, !0, 3 * (N - 1), 3, 512];
    rig.expect(u, Hashing::AsIs, &expected);
    rig.expect(s, Hashing::AsIs, &[6 - N as i32, 5]);
}
