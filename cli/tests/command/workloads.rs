//! The examples with synthetic inputs, against references in f64, on each backend.

use crate::support::{Sandbox, column, in_repository, load, run_example};
use std::f64::consts::TAU;

/// A device filter, the backend that it leaves, and how its devices' ids start.
type Lanes = [&'static str; 3];

fn run(name: &str, [filter, backend, device]: Lanes) -> Sandbox {
    let sandbox = Sandbox::new();
    let ballots = run_example(&sandbox, name, &["--devices", filter]);
    assert_eq!(column(&ballots, "backend"), [backend; 3]);
    assert!(column(&ballots, "device").iter().all(|id| id.as_str().unwrap().starts_with(device)));
    sandbox
}

/// The floats of an example's input, real or complex.
fn floats(name: &str) -> Vec<f64> {
    let file = std::fs::read(in_repository(&format!("examples/{name}.npy"))).unwrap();
    let data = &file[file.iter().position(|byte| *byte == b'\n').unwrap() + 1..];
    data.as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes).into()).collect()
}

fn output<T: npyz::Deserialize + Into<f64>>(sandbox: &Sandbox, name: &str) -> Vec<f64> {
    load::<T>(sandbox.path(&format!("out/{name}.npy"))).into_iter().map(T::into).collect()
}

#[track_caller]
fn assert_near(found: &[f64], expected: impl IntoIterator<Item = f64>, tolerance: f64) {
    let expected: Vec<_> = expected.into_iter().collect();
    assert_eq!(found.len(), expected.len());
    for (at, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!((found - expected).abs() <= tolerance, "item {at} is {found}, not {expected}");
    }
}

fn camera(lanes: Lanes) {
    let raw = load::<u16>(in_repository("examples/camera/raw.npy"));
    let level = |at: usize| {
        let (x, y, colour) = (at / 3 % 96, at / 3 / 96, at % 3);
        let has_colour = |&(u, v): &(usize, usize)| [[0, 1], [1, 2]][v % 2][u % 2] == colour;
        let reach = usize::from(!has_colour(&(x, y)));
        let near = |at: usize, len: usize| at.saturating_sub(reach)..len.min(at + reach + 1);
        let cells = near(x, 96).flat_map(|u| near(y, 64).map(move |v| (u, v))).filter(has_colour);
        let counts: Vec<f64> = cells.map(|(u, v)| raw[v * 96 + u].into()).collect();
        let mean = counts.iter().sum::<f64>() / counts.len() as f64;
        let light = ((mean - 256.0) / 3839.0 * [1.9, 1.0, 1.6][colour]).clamp(0.0, 1.0);
        255.0
            * if light <= 0.0031308 { 12.92 * light } else { 1.055 * light.powf(1.0 / 2.4) - 0.055 }
    };
    assert_near(
        &output::<u8>(&run("camera", lanes), "picture"),
        (0..64 * 96 * 3).map(level),
        0.501,
    );
}

fn radar(lanes: Lanes) {
    let (echoes, taps) = (floats("radar/echoes"), floats("radar/taps"));
    let amplitude = |samples: &[f64]| {
        let terms = samples.chunks(2).zip(taps.chunks(2));
        let polar = terms.map(|(a, b)| (a[0].hypot(a[1]), a[1].atan2(a[0]) + b[1].atan2(b[0])));
        let sum = polar.fold([0.0; 2], |[x, y], (r, at)| [x + r * at.cos(), y + r * at.sin()]);
        sum[0].hypot(sum[1])
    };
    let expected =
        echoes.chunks(1024).flat_map(|row| (0..512).map(|bin| amplitude(&row[2 * bin..])));
    let decibels = output::<f32>(&run("radar", lanes), "decibels");
    let found: Vec<_> = decibels.iter().map(|level| 10_f64.powf(level / 20.0)).collect();
    assert_near(&found, expected, 1e-4);
    for pulse in found.chunks(512) {
        assert_eq!((0..512).filter(|bin| pulse[*bin] > 30.0).collect::<Vec<_>>(), [100, 300]);
    }
}

fn matmul(lanes: Lanes) {
    let (a, b) = (floats("matmul/a"), floats("matmul/b"));
    let item = |at: usize| (0..70).map(|k| a[at / 40 * 70 + k] * b[k * 40 + at % 40]).sum();
    assert_near(&output::<f32>(&run("matmul", lanes), "c"), (0..50 * 40).map(item), 2e-5);
}

fn heat(lanes: Lanes) {
    let mut plate = floats("heat/plate");
    for _ in 0..1000 {
        let before = plate.clone();
        for at in (1..47).flat_map(|y| y * 64 + 1..y * 64 + 63) {
            plate[at] =
                [at - 64, at - 1, at, at + 1, at + 64].map(|at| before[at] / 5.0).iter().sum();
        }
    }
    let sandbox = run("heat", lanes);
    assert_eq!(sandbox.json("out/receipt.json")["summary"]["launches"], 1);
    assert_near(&output::<f32>(&sandbox, "plate"), plate, 1e-3);
}

/// The discounted mean payoffs, by integrating over the price at expiry.
fn check_prices(sandbox: &Sandbox) {
    const STEP: f64 = 0.004;
    let prices = |&[spot, strike, years, volatility]: &[f64; 4]| {
        let (drift, spread) =
            ((0.03 - volatility.powi(2) / 2.0) * years, volatility * years.sqrt());
        let at_strike = ((strike / spot).ln() - drift) / spread;
        let mut sums = [0.0; 2];
        for step in -2000..2000 {
            // The payoff's corner falls between two samples.
            let z = at_strike % STEP + (f64::from(step) + 0.5) * STEP;
            let weight = STEP * (-z * z / 2.0 - 0.03 * years).exp() / TAU.sqrt();
            let gain = spot * (drift + spread * z).exp() - strike;
            sums[usize::from(gain < 0.0)] += weight * gain.abs();
        }
        sums
    };
    let book = floats("options/book");
    assert_near(
        &output::<f32>(sandbox, "prices"),
        book.as_chunks().0.iter().flat_map(prices),
        3e-4,
    );
}

fn options(lanes: Lanes) {
    check_prices(&run("options", lanes));
}

#[test]
#[ignore = "needs a GPU"]
fn options_are_unanimous_on_three_backends_needs_gpu() {
    let (sandbox, policy) = (Sandbox::new(), in_repository("examples/checksum/diverse.toml"));
    let ballots = run_example(&sandbox, "options", &["--policy", &policy]);
    let mut backends = column(&ballots, "backend");
    backends.sort_by_key(|backend| backend.as_str());
    assert_eq!(backends, ["cuda", "native", "opencl"]);
    assert!(column(&ballots, "digests").iter().all(|own| **own == ballots[0]["digests"]));
    check_prices(&sandbox);
}

macro_rules! on_cuda_and_opencl {
    ($($example:ident)+) => {
        on_cuda_and_opencl!(needs_pocl, "needs PoCL", ["cpu,!native", "opencl", "cpu"], $($example)+);
        on_cuda_and_opencl!(needs_gpu_cuda, "needs a GPU", ["cuda", "cuda", "gpu:"], $($example)+);
        on_cuda_and_opencl!(needs_gpu_opencl, "needs a GPU", ["opencl,!cpu", "opencl", "gpu:"], $($example)+);
    };
    ($module:ident, $needs:literal, $lanes:expr, $($example:ident)+) => {
        mod $module {
            $(#[test] #[ignore = $needs] fn $example() { super::$example($lanes) })+
        }
    };
}

on_cuda_and_opencl!(camera radar matmul heat options);

#[test]
fn the_portable_examples_match_their_references_on_native() {
    for example in [camera, radar, matmul, heat, options] {
        example(["native", "native", "cpu"]);
    }
}
