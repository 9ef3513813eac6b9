//! Kernels with barriers and vectors, voted on by one lane of each backend.

use crate::support::*;
use tercet::Source;
use tercet::report::Verdict;

const KERNELS: &str = include_str!("../../benches/kernels/groups.cl");
const SIDE: usize = 32;

/// Small whole numbers, whose sums are exact in any order.
fn value(at: usize) -> f32 {
    (at % 7) as f32
}

fn product(at: usize) -> f32 {
    (0..SIDE).map(|k| value(at / SIDE * SIDE + k) * value(k * SIDE + at % SIDE)).sum()
}

fn reduction(group: usize) -> f32 {
    (256 * group..1000.min(256 * (group + 1))).map(|at| value(at) * value(at)).sum()
}

fn scan(at: usize) -> f32 {
    (at - at % 256..=at).map(|at| 2.0 * value(at)).sum()
}

fn filter(at: usize) -> f32 {
    let (x, y) = (at / 4 % SIDE, at / 4 / SIDE);
    let near = |at: usize| [at.saturating_sub(1), at, (at + 1).min(SIDE - 1)];
    let sharp = |channel| {
        let row = |y| near(x).map(|x| value((y * SIDE + x) * 4 + channel)).iter().sum::<f32>();
        let around: f32 = near(y).map(row).iter().sum();
        (2.125 * value(at / 4 * 4 + channel) - 0.125 * around).clamp(0.0, 1.0)
    };
    let alpha = sharp(3);
    if at % 4 == 3 { alpha } else { sharp(at % 4) * alpha + value(at) * (1.0 - alpha) }
}

fn each_is_unanimous(devices: &str, backends: [&str; 3]) {
    let rt = open(devices, &format!("redundancy.backends = {backends:?}"));
    let input = rt.upload(&Vec::from_iter((0..4 * SIDE * SIDE).map(value))).unwrap();
    for (name, n, count, global, local, expected) in [
        ("product", SIDE, SIDE * SIDE, [SIDE; 2], [16; 2], product as fn(usize) -> f32),
        ("reduction", 1000, 4, [1024, 1], [256, 1], reduction),
        ("scan", 1000, 1000, [1024, 1], [256, 1], scan),
        ("filter", SIDE, 4 * SIDE * SIDE, [SIDE; 2], [SIDE, 2], filter),
    ] {
        let (kernel, out) =
            (rt.kernel(Source::portable(name, KERNELS)).unwrap(), rt.zeros::<f32>(count).unwrap());
        let launch = kernel.launch_groups(global, local).input(&input).input(&input).output(&out);
        let report = launch.scalar(n as i32).run().unwrap().report();
        let mut voted: Vec<_> = report.ballots.iter().map(|ballot| &*ballot.backend).collect();
        voted.sort_unstable();
        assert_eq!((report.verdict, &*voted), (Verdict::Unanimous, &backends[..]), "{name}");
        assert_eq!(out.read().unwrap(), Vec::from_iter((0..count).map(expected)), "{name}");
    }
}

#[test]
#[ignore = "needs PoCL"]
fn needs_pocl_native_and_opencl_agree() {
    each_is_unanimous("cpu,!rust", ["native", "native", "opencl"]);
}

#[test]
#[ignore = "needs a GPU"]
fn needs_gpu_cuda_native_and_opencl_agree() {
    each_is_unanimous("!rust", ["cuda", "native", "opencl"]);
}
