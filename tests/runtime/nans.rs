//! NaNs keep their bits, and those that unlike devices make cost no vote.

use crate::support::*;
use tercet::report::{Outcome, Verdict};
use tercet::{Blame, Buffer, ErrorKind, Kernel, Runtime, Source};

const NVIDIAS: u32 = 0x7fff_ffff;
const X86S: u32 = 0xffc0_0000;
/// Packed colours and a marker for a missing value. As floats, most are NaNs.
const DATA: [u32; 6] = [0xffff_0000, 0xff80_c040, 0xff10_2030, u32::MAX, 0x7fc0_0123, 0x7f80_07a2];

fn bits(buffer: &Buffer<f32>) -> Vec<u32> {
    buffer.read().unwrap().into_iter().map(f32::to_bits).collect()
}

fn copied_and_untouched_nans_keep_their_bits(devices: &str) {
    let rt = open(devices, "");
    let text = "kernel void k(global const float *x, global float *y) {
        y[2 * get_global_id(0)] = x[get_global_id(0)];
    }";
    let kernel = rt.kernel(Source::portable("k", text)).unwrap();
    // A GPU hashes the longer ones itself.
    for count in [DATA.len(), 300_000] {
        let data = |count| DATA.into_iter().cycle().take(count);
        let upload =
            |count| rt.upload(&data(count).map(f32::from_bits).collect::<Vec<_>>()).unwrap();
        let (x, y) = (upload(count), upload(2 * count));
        assert!(kernel.launch([count]).input(&x).in_out(&y).run().unwrap().is_routine());
        let untouched = data(2 * count).skip(1).step_by(2);
        assert!(bits(&y).into_iter().eq(data(count).zip(untouched).flat_map(<[u32; 2]>::from)));
    }
}

fn a_flip_inside_a_nan_is_seen(devices: &str) {
    let rt = open(devices, "[quarantine]\nstrikes = 32");
    let text = "kernel void k(global float *y) { y[0] = as_float(0x7fffffff); }";
    let (kernel, y) =
        (rt.kernel(Source::portable("k", text)).unwrap(), rt.zeros::<f32>(1).unwrap());
    for seed in 0..8 {
        inject(&rt, &[&format!("bitflip:lane=1,seed={seed}")]);
        let report = kernel.launch([1]).output(&y).run().unwrap().report();
        assert_eq!((findings(&report), bits(&y)), (vec!["transient/strike".into()], vec![NVIDIAS]));
    }
}

on_every_backend!(copied_and_untouched_nans_keep_their_bits, a_flip_inside_a_nan_is_seen);

/// Adds 1 to `y[0]`, and sets `y[1]`: to the first bits on `native`, and to the second on `rust`.
fn on_unlike_lanes(backends: &str, [native, rust]: [u32; 2]) -> (Runtime, Kernel, Buffer<f32>) {
    let rt = open("native,rust", &format!("[redundancy]\nbackends = {backends}"));
    let text =
        format!("kernel void k(global float *y) {{ y[0] += 1; y[1] = as_float({native}u); }}");
    let source = Source::portable("k", text).closure(move |call| {
        call.output::<f32>(0).map(|y| (y[0], y[1]) = (y[0] + 1.0, f32::from_bits(rust)))
    });
    let (kernel, y) = (rt.kernel(source).unwrap(), rt.zeros::<f32>(2).unwrap());
    (rt, kernel, y)
}

const PAIR: &str = "['native', 'rust']";
const THREE: &str = "['native', 'rust', 'native']";

#[test]
fn unlike_lanes_that_differ_only_in_their_own_nans_agree() {
    // Where a device has dropped a payload, that answer wins unless the other has a quorum.
    for (backends, made, winner) in [
        (PAIR, [X86S, NVIDIAS], X86S),
        (THREE, [X86S, 0x7fc0_0000], X86S),
        (PAIR, [0x7fc0_0123, NVIDIAS], NVIDIAS),
        (THREE, [0x7fc0_0123, NVIDIAS], 0x7fc0_0123),
    ] {
        let (rt, kernel, y) = on_unlike_lanes(backends, made);
        for round in 1..=8 {
            let report = kernel.launch([1]).in_out(&y).run().unwrap().report();
            assert_eq!((report.verdict, report.attempts), (Verdict::Unanimous, 1), "{report:?}");
            assert!(report.findings.is_empty() && !report.tolerant, "{report:?}");
            if round % 3 == 0 {
                kill_workers(&rt);
            }
        }
        kill_workers(&rt);
        assert_eq!(bits(&y), [8f32.to_bits(), winner]);
    }
}

#[test]
fn any_other_difference_between_unlike_lanes_counts() {
    for made in [[0x7fc0_0123, X86S], [NVIDIAS ^ 4, NVIDIAS], [0, 1 << 31], [X86S, 0x7f80_0000]] {
        let (_rt, kernel, y) = on_unlike_lanes(PAIR, made);
        let error = kernel.launch([1]).in_out(&y).run().unwrap_err();
        assert_blames(&error, ErrorKind::Numerics, Blame::Kernel);

        let (_rt, kernel, y) = on_unlike_lanes(THREE, made);
        let report = kernel.launch([1]).in_out(&y).run().unwrap().report();
        assert_eq!(findings(&report), ["unexplained/bar_kernel"]);
        assert_eq!(bits(&y)[1], made[0]);
        assert!(report.findings[0].differences.values().any(|ranges| ranges.bytes > 0));
    }
}

#[test]
fn a_flip_beside_such_nans_is_seen() {
    let (rt, kernel, y) = on_unlike_lanes(THREE, [X86S, NVIDIAS]);
    inject(&rt, &["bitflip:lane=1"]);
    let report = kernel.launch([1]).in_out(&y).run().unwrap().report();
    assert_eq!(outcomes(&report), [Outcome::Agreed, Outcome::Dissented, Outcome::Agreed]);
    assert_eq!(report.findings[0].sanction, "strike");
    assert_eq!(bits(&y), [1f32.to_bits(), X86S]);
}

#[test]
fn like_lanes_that_differ_in_nans_do_not_agree() {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    let next = || f32::from_bits([NVIDIAS, X86S, 0x7fc0_0000][CALLS.fetch_add(1, Relaxed) % 3]);
    let rt = open("rust", "[recovery]\nmismatch = []");
    let kernel = rt.kernel(Source::rust("k", move |call| call.output(0).map(|y| y[0] = next())));
    let error = kernel.unwrap().launch([1]).output(&rt.zeros::<f32>(1).unwrap()).run().unwrap_err();
    assert_blames(&error, ErrorKind::Mismatch, Blame::Unknown);
}

#[test]
#[ignore = "needs a GPU"]
fn a_gpu_and_a_cpu_agree_on_computed_nans_needs_gpu() {
    let text = "kernel void k(global const float *x, global float *y, global double *z) {
        y[0] = x[0] / x[0], y[1] = sqrt(x[1]), y[2] = x[2] + 1.0f, y[3] = x[2], y[4] += 1.0f;
        y[5] = -y[0], z[0] = (double)x[0] / (double)x[0], z[1] = sqrt((double)x[1]);
    }";
    for backends in
        ["['cuda', 'native']", "['cuda', 'native', 'native']", "['cuda', 'cuda', 'native']"]
    {
        let rt = open("cuda,native", &format!("[redundancy]\nbackends = {backends}"));
        let kernel = rt.kernel(Source::portable("k", text)).unwrap();
        let x = rt.upload(&[0.0, -1.0, f32::from_bits(0x7fc0_0123)]).unwrap();
        let (y, z) = (rt.zeros::<f32>(6).unwrap(), rt.zeros::<f64>(2).unwrap());
        for _ in 0..5 {
            let report = kernel.launch([1]).input(&x).in_out(&y).output(&z).run().unwrap().report();
            assert!(
                report.verdict == Verdict::Unanimous && report.findings.is_empty(),
                "{report:?}"
            );
        }
        kill_workers(&rt);
        assert_eq!(bits(&y)[3..5], [0x7fc0_0123, 5f32.to_bits()]);
        assert!(y.read().unwrap()[..3].iter().all(|it| it.is_nan()));
    }
}
