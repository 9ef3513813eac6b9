//! The portable language's syntax, above all where C, OpenCL C and CUDA C++ would differ.

use super::rig::{TestSubject, output, range};
use crate::lane::Hashing;
use tercet_core::Element::{I32, U32};

/// Runs language.cl, which reports the line of each check that fails.
pub fn constructs_have_one_meaning(subject: &TestSubject) {
    const TEXT: &str = include_str!("language.cl");
    let mut rig = subject.lane();
    let checks = rig.build("checks", TEXT);
    let count = TEXT.matches("    CHECK(").count();
    let out = rig.zeros::<i32>(count + 1);
    rig.launch(checks, 1, &[output(out, I32)]);
    let found = rig.download::<i32>(out, count + 1);
    let failed: Vec<_> = found[1..].iter().filter(|line| **line != 0).collect();
    assert!(failed.is_empty(), "these lines of language.cl do not hold: {failed:?}");
    assert_eq!(found[0] as usize, count, "not every check ran once");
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
