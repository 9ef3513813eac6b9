//! Random memory errors in small kernels, each followed by sound launches on the other buffers.
//!
//! `TERCET_TEST_TRIALS` and `TERCET_TEST_SEED` choose the trials. With `--nocapture` it prints how
//! many of the mistakes themselves were caught.

use crate::support::*;
use fastrand::Rng;
use std::collections::BTreeMap;
use tercet::{Blame, Buffer, Event, Kernel, Language, Launch, Runtime, Source};

/// In elements.
const FARTHEST: f64 = (1 << 18) as f64;
const OTHERS: usize = 6;

fn kernel(rt: &Runtime, devices: &str, body: &str) -> Kernel {
    let params = "global const uint *x, global uint *y, long at";
    let text = format!("kernel void k({params}) {{ long i = get_global_id(0); {body} }}");
    rt.kernel(unchecked(devices, "k", &text)).unwrap()
}

/// A histogram that forgets to clear its bins: portable, and unedited.
fn histograms(rt: &Runtime) -> [Kernel; 2] {
    let opencl = "kernel void k(global const uint *x, global uint *y, long at) {
        local uint bins[16];
        atomic_inc(&bins[x[get_global_id(0)] % 16]);
        barrier(CLK_LOCAL_MEM_FENCE);
        y[get_global_id(0)] = bins[get_local_id(0)];
    }";
    let cuda = "__global__ void k(const unsigned *x, unsigned *y, long long at) {
        __shared__ unsigned bins[16];
        atomicAdd(&bins[x[blockIdx.x * 16 + threadIdx.x] % 16], 1);
        __syncthreads();
        y[blockIdx.x * 16 + threadIdx.x] = bins[threadIdx.x];
    }";
    [Source::portable("k", opencl), Source::opencl("k", opencl).text(Language::Cuda, cuda)]
        .map(|source| rt.kernel(source).unwrap())
}

fn histogram_of(values: &[u32]) -> Vec<u32> {
    let count = |group: &[u32], bin| group.iter().filter(|value| *value % 16 == bin).count() as u32;
    values.chunks(16).flat_map(|group| (0..16).map(move |bin| count(group, bin))).collect()
}

/// From 1 to `most`, with each order of magnitude as likely as another.
fn magnitude(rng: &mut Rng, most: f64) -> usize {
    most.powf(rng.f64()).round() as usize
}

struct Tracked {
    buffer: Buffer<u32>,
    values: Vec<u32>,
}

impl Tracked {
    fn new(rt: &Runtime, rng: &mut Rng, count: usize) -> Self {
        let values: Vec<_> = (0..count).map(|_| rng.u32(..)).collect();
        Self { buffer: rt.upload(&values).unwrap(), values }
    }
}

/// Whether the mistake was caught: by an error, or by a finding against the kernel.
fn is_caught(launch: Launch<'_>) -> bool {
    match launch.run() {
        Ok(receipt) => receipt.report().findings.iter().any(|it| it.blame == Blame::Kernel),
        Err(error) => {
            assert!(
                error.blame() != Blame::Hardware && error.guarantee() == tercet::Guarantee::Strong,
                "{error}"
            );
            true
        }
    }
}

fn no_sound_launch_is_wrong_and_no_lane_is_quarantined(devices: &str) {
    let (trials, seed) = (setting("TERCET_TEST_TRIALS", 25), setting("TERCET_TEST_SEED", 0));
    let ((rt, events), rng) = (listening(builder(devices, "")), &mut Rng::with_seed(seed));
    let [read, write, sound] = ["y[0] = x[at];", "y[at] = 0xbad;", "y[i] = y[i] * 3 + x[i % at];"]
        .map(|body| kernel(&rt, devices, body));
    let map = kernel(&rt, devices, "y[i] = 2 * x[i] + 1;");
    let histograms = (devices != "native").then(|| histograms(&rt));
    let mut others: Vec<_> = (0..OTHERS).map(|at| Tracked::new(&rt, rng, 16 << (2 * at))).collect();
    let mut tally = BTreeMap::<_, (u32, u32)>::new();
    for trial in 0..trials {
        let len = 16 * magnitude(rng, 512.0);
        let (x, y) = (Tracked::new(&rt, rng, len), rt.zeros::<u32>(len).unwrap());
        let distance = magnitude(rng, FARTHEST);
        let at = if rng.bool() { (len - 1 + distance) as i64 } else { -(distance as i64) };
        let mistake = |kernel| Kernel::launch(kernel, [1]).input(&x.buffer).output(&y).scalar(at);
        let (kind, caught) =
            match (rng.usize(..if histograms.is_some() { 8 } else { 6 }), &histograms) {
                (0 | 1, _) => ("a read outside", is_caught(mistake(&read))),
                (2 | 3, _) => ("a write outside", is_caught(mistake(&write))),
                (4, _) => {
                    let y = rt.zeros::<u32>(len + distance).unwrap();
                    (
                        "a short input",
                        is_caught(
                            map.launch([len + distance]).input(&x.buffer).output(&y).scalar(at),
                        ),
                    )
                }
                (5, _) | (_, None) => {
                    let x = rt.zeros::<u32>(len + distance).unwrap();
                    (
                        "a short output",
                        is_caught(map.launch([len + distance]).input(&x).output(&y).scalar(at)),
                    )
                }
                (choice, Some(histograms)) => {
                    let launch = histograms[choice - 6].launch_groups([len], [16]);
                    let caught = is_caught(launch.input(&x.buffer).output(&y).scalar(at));
                    let is_right = y.read().unwrap() == histogram_of(&x.values);
                    assert!(choice == 7 || (is_right && !caught), "trial {trial}");
                    (
                        ["uncleared local memory, portable", "uncleared local memory, unedited"]
                            [choice - 6],
                        caught || is_right,
                    )
                }
            };
        let (hits, of) = tally.entry(kind).or_default();
        (*hits, *of) = (*hits + u32::from(caught), *of + 1);

        for Tracked { buffer, values } in &mut others {
            let launch =
                sound.launch([values.len()]).input(&x.buffer).in_out(&*buffer).scalar(len as i64);
            let report = launch.run().unwrap().report();
            values
                .iter_mut()
                .zip(x.values.iter().cycle())
                .for_each(|(y, x)| *y = y.wrapping_mul(3).wrapping_add(*x));
            assert!(
                buffer.read().unwrap() == *values,
                "trial {trial}, after {kind} at {at}: {report:?}"
            );
        }
    }
    rt.settle().unwrap();
    let events = events.lock().unwrap();
    let count = |is: fn(&&Event) -> bool| events.iter().filter(is).count();
    assert_eq!(count(|event| matches!(event, Event::Quarantined { .. })), 0);
    let strikes = count(|event| matches!(event, Event::Strike { .. }));
    println!("{devices}: {trials} trials from seed {seed}, {strikes} strikes");
    tally.iter().for_each(|(kind, (hits, of))| println!("  {kind}: {hits} of {of}"));
}

on_every_local_backend!(no_sound_launch_is_wrong_and_no_lane_is_quarantined);
