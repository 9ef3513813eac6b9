//! Voting on floats that differ between lanes.

use crate::support::*;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use tercet::report::{Outcome::*, Verdict};
use tercet::{
    Digest, Element, ErrorKind, Field, Guarantee, HealthState, Language, Runtime, Source, Tolerance,
};

on_every_backend!(fast_floats_are_fused_and_still_vote_exactly);

const LOOSE: Tolerance = Tolerance::Within { rel: 1e-4, abs: 0.0 };

/// Counts calls, on whichever lane.
fn turns() -> impl Fn() -> u32 + Send + Sync + 'static {
    let calls = Arc::new(AtomicU32::new(0));
    move || calls.fetch_add(1, Relaxed)
}

/// Adds up `x` into each element of `y`, starting at another place in every run.
fn wandering_sum() -> Source {
    let turn = turns();
    Source::rust("sum", move |call| {
        let (x, y) = (call.input::<f32>(0)?, call.output::<f32>(1)?);
        let start = turn() as usize * 997;
        for (at, y) in y.iter_mut().enumerate() {
            *y += x.iter().cycle().skip((start + at * 31) % x.len()).take(x.len()).sum::<f32>();
        }
        Ok(())
    })
}

fn terms() -> Vec<f32> {
    (0..5000).map(|i| 1.0 / (1 + i * 7 % 1013) as f32).collect()
}

fn assert_no_strikes(rt: &Runtime) {
    rt.settle().unwrap();
    assert!(rt.inventory().devices.iter().all(|device| device.health.state < HealthState::Suspect));
}

fn assert_near(got: &[f32], sum: f64) {
    assert!(got.iter().all(|&got| (f64::from(got) / sum - 1.0).abs() < 1e-3), "{got:?} for {sum}");
}

#[test]
fn an_answer_that_was_never_compared_is_no_dissent() {
    let rt = open("rust", "redundancy = { replicas = 2, max_replicas = 2 }");
    let (x, y) = (rt.upload(&terms()).unwrap(), rt.zeros::<f32>(16).unwrap());
    let sum = rt.kernel(wandering_sum().tolerance(LOOSE)).unwrap();
    inject(&rt, &["oom:lane=1"]);
    let report = sum.launch([1]).input(&x).in_out(&y).run().unwrap().report();
    assert_ne!(report.ballots[0].digests, report.outputs);
    assert_eq!(outcomes(&report), [Unconfirmed, Failed, Agreed, Agreed]);
    assert_eq!(report.discrepancies(), [""; 0]);
}

#[test]
fn a_sum_in_changing_order_is_told_which_line_to_add() {
    let rt = open("rust", "");
    let (x, y) = (rt.upload(&terms()).unwrap(), rt.zeros::<f32>(16).unwrap());
    let error =
        rt.kernel(wandering_sum()).unwrap().launch([1]).input(&x).in_out(&y).run().unwrap_err();
    assert_eq!((error.kind(), error.guarantee()), (ErrorKind::Nondeterministic, Guarantee::Strong));
    assert!(error.message().contains("largest difference seen is"), "{error}");
    assert_eq!(y.read().unwrap(), [0.0; 16]);
    assert_no_strikes(&rt);

    let rel = error
        .message()
        .split("tolerance = { rel = ")
        .nth(1)
        .unwrap()
        .trim_end_matches(" }`")
        .parse()
        .unwrap();
    let sum = rt.kernel(wandering_sum().tolerance(Tolerance::Within { rel, abs: 0.0 })).unwrap();
    assert!(sum.launch([1]).input(&x).in_out(&y).run().unwrap().is_routine());
}

#[test]
fn one_whole_replica_wins_and_every_lane_goes_on_from_it() {
    let rt = open("rust", "");
    let sum = rt.kernel(wandering_sum().tolerance(LOOSE)).unwrap();
    let copy = Source::rust("copy", |call| {
        call.output::<f32>(1)?.copy_from_slice(call.input(0)?);
        Ok(())
    });
    let (x, y, z) = (
        rt.upload(&terms()).unwrap(),
        rt.zeros::<f32>(16).unwrap().named("y"),
        rt.zeros::<f32>(16).unwrap(),
    );
    let copy = rt.kernel(copy).unwrap();
    for _ in 0..50 {
        let voted = sum.launch([1]).input(&x).in_out(&y).run().unwrap();
        assert!(copy.launch([1]).input(&y).output(&z).run().unwrap().is_routine());
        let report = voted.report();
        assert_eq!((report.verdict, report.discrepancies()), (Verdict::Unanimous, vec![]));
        let won = Digest::of(bytemuck::cast_slice(&z.read().unwrap()));
        assert!(report.ballots.iter().any(|ballot| ballot.digests["y"] == won));
    }
    assert_near(&y.read().unwrap(), 50.0 * terms().into_iter().map(f64::from).sum::<f64>());
    assert_no_strikes(&rt);
    drop((x, y, z));
    eventually("an empty store", || rt.usage().values == 0);
}

#[test]
fn a_large_error_on_any_lane_is_outvoted_and_a_lane_that_keeps_making_them_goes() {
    let rt = open("rust", "");
    let sum = rt.kernel(wandering_sum().tolerance(LOOSE)).unwrap();
    let (x, y) = (rt.upload(&terms()).unwrap(), rt.zeros::<f32>(16).unwrap());
    let run = |sum: &tercet::Kernel| sum.launch([1]).input(&x).output(&y).run().unwrap().report();
    for lane in 0..3 {
        inject(&rt, &[&format!("skip:lane={lane}")]);
        let (report, mut expected) = (run(&sum), [Agreed; 3]);
        expected[lane] = Dissented;
        assert_eq!(
            (outcomes(&report), findings(&report)),
            (expected.into(), vec!["unexplained/none".into()])
        );
        assert_eq!(report.ballots[lane].difference.unwrap().beyond, 16);
        assert_near(&y.read().unwrap(), terms().into_iter().map(f64::from).sum());
    }
    assert_no_strikes(&rt);

    let fresh = rt.kernel(wandering_sum().tolerance(LOOSE)).unwrap();
    inject(&rt, &["skip:lane=0,rate=1"]);
    eventually("the quarantine", || run(&fresh).degraded);
    assert_eq!(rt.quarantined_now(), ["cpu/rust/0"]);
}

#[test]
fn a_silent_lane_does_not_hold_up_two_that_are_close_and_nothing_is_lost_with_them() {
    let rt = open("rust", QUICK);
    let sum = rt.kernel(wandering_sum().tolerance(LOOSE)).unwrap();
    let (x, y) = (rt.upload(&terms()).unwrap(), rt.zeros::<f32>(16).unwrap().named("y"));
    inject(&rt, &["hang:lane=0"]);
    let report = sum.launch([1]).input(&x).in_out(&y).run().unwrap().report();
    assert_eq!((report.attempts, &outcomes(&report)[1..]), (1, &[Agreed; 2][..]));
    inject(&rt, &["crash:lane=all,rate=1"]);
    assert_eq!(
        sum.launch([1]).input(&x).in_out(&y).run().unwrap_err().guarantee(),
        Guarantee::Strong
    );
    assert_eq!(y.read_bytes().unwrap().digest(), report.outputs["y"]);
}

#[test]
fn differences_beyond_the_tolerance_and_in_integers_fail() {
    let rt = open("rust", "");
    let (x, y, count) =
        (rt.upload(&terms()).unwrap(), rt.zeros::<f32>(16).unwrap(), rt.zeros::<u32>(1).unwrap());
    let tight = rt.kernel(wandering_sum().tolerance(Tolerance::Ulp(0))).unwrap();
    let error = tight.launch([1]).input(&x).in_out(&y).run().unwrap_err();
    assert!(
        error.message().contains("more than its tolerance") && error.message().contains("rel ="),
        "{error}"
    );

    let turn = turns();
    let counter =
        Source::rust("counter", move |call| call.output(0).map(|n| n[0] = 1_000_000 + turn()));
    let error =
        rt.kernel(counter.tolerance(LOOSE)).unwrap().launch([1]).output(&count).run().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Nondeterministic);
    assert_eq!((y.read().unwrap(), count.read().unwrap()), (vec![0.0; 16], vec![0]));
    let nonsense = wandering_sum().tolerance(Tolerance::Within { rel: f64::NAN, abs: 0.0 });
    assert_eq!(rt.kernel(nonsense).unwrap_err().kind(), ErrorKind::InvalidInput);
}

#[test]
fn in_a_sequence_only_what_depends_on_the_tolerant_kernel_may_differ() {
    let rt = open("rust", "");
    let (sum, turn) = (rt.kernel(wandering_sum().tolerance(LOOSE)).unwrap(), turns());
    let noisy = Source::rust("noisy", move |call| {
        call.output(1)?[0] = call.input::<f32>(0)?[0] * (1.0 + turn() as f32 * 2e-7);
        Ok(())
    });
    let (noisy, x) = (rt.kernel(noisy).unwrap(), rt.upload(&terms()).unwrap());
    let (y, z) = (rt.zeros::<f32>(16).unwrap(), rt.zeros::<f32>(1).unwrap());
    let both = |source| {
        rt.sequence()
            .then(sum.launch([1]).input(&x).output(&y))
            .then(noisy.launch([1]).input(source).output(&z))
            .run()
    };
    assert!(both(&y).unwrap().is_routine());
    assert_eq!(both(&x).unwrap_err().kind(), ErrorKind::Nondeterministic);
}

#[test]
fn structs_are_compared_field_by_field() {
    let rt = open("native", "[quarantine]\nstrikes = 32");
    let source = "typedef struct { float x; uchar id; } Track;
        kernel void k(global Track *t) { t->x = 1.5f; t->id = 5; }";
    let tracks = rt.zero_bytes("tracks", Element::Record(8), 1).unwrap();
    let fields = [(0, Element::F32), (4, Element::U8)].map(|(offset, element)| Field {
        offset,
        element,
        count: 1,
    });
    tracks.set_fields(&fields).unwrap();
    assert!(tracks.set_fields(&[Field { count: 3, ..fields[0] }]).is_err());
    let right = [1.5f32.to_le_bytes(), 5u32.to_le_bytes()].concat();
    let mut seen = std::collections::BTreeSet::new();
    for seed in 0..40 {
        let kernel =
            rt.kernel(Source::portable("k", source).tolerance(Tolerance::Ulp(255))).unwrap();
        inject(&rt, &[&format!("bitflip:lane=2,seed={seed}")]);
        let ballot = kernel.launch([1]).output(&tracks).run().unwrap().report().ballots.remove(2);
        let flipped = |bit: &usize| {
            let mut bytes = right.clone();
            bytes[bit / 8] ^= 1 << (bit % 8);
            Digest::of(&bytes) == ballot.digests["tracks"]
        };
        // The float's lowest byte is within the tolerance, and the last three bytes are padding.
        let byte = (0..64).find(flipped).unwrap() / 8;
        assert_eq!(
            ballot.outcome,
            if (1..5).contains(&byte) { Dissented } else { Agreed },
            "byte {byte}"
        );
        seen.insert(byte);
    }
    assert!([0, 2, 4, 6].iter().all(|byte| seen.contains(byte)), "{seen:?}");
}

const ATOMIC_SUM_CUDA: &str = "
    __global__ void sum(const float *x, float *y) {
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        atomicAdd(&y[i % 64], x[i]);
    }";

const ATOMIC_SUM_OPENCL: &str = "
    kernel void sum(global const float *x, global float *y) {
        size_t i = get_global_id(0);
        volatile global uint *slot = (volatile global uint *)&y[i % 64];
        for (uint seen = *slot, was; (was = atomic_cmpxchg(slot, seen, as_uint(as_float(seen) + x[i]))) != seen;) seen = was;
    }";

fn a_float_atomic_sum_passes_and_a_large_error_is_caught(devices: &str) -> bool {
    let rt = open(devices, "");
    let source = Source::cuda("sum", ATOMIC_SUM_CUDA).text(Language::OpenCl, ATOMIC_SUM_OPENCL);
    let sum = rt.kernel(source.tolerance(Tolerance::Within { rel: 1e-4, abs: 1e-6 })).unwrap();
    let terms: Vec<f32> = (0..1 << 18).map(|i| 1.0 / (1 + i / 64 * 7 % 1013) as f32).collect();
    let (x, y) = (rt.upload(&terms).unwrap(), rt.zeros::<f32>(64).unwrap());
    let run = || sum.launch([terms.len()]).input(&x).output(&y).run().unwrap().report();
    let clean: Vec<_> = (0..10).map(|_| run()).collect();
    assert!(
        clean
            .iter()
            .all(|report| report.verdict == Verdict::Unanimous && report.findings.is_empty())
    );
    inject(&rt, &["skip:lane=0"]);
    assert_eq!(outcomes(&run()), [Dissented, Agreed, Agreed]);
    assert_near(&y.read().unwrap(), terms.iter().map(|&x| f64::from(x)).sum::<f64>() / 64.0);
    assert_no_strikes(&rt);
    clean.iter().any(|report| report.ballots.iter().any(|ballot| ballot.difference.is_some()))
}

#[test]
#[ignore = "needs PoCL"]
fn needs_pocl_a_float_atomic_sum() {
    a_float_atomic_sum_passes_and_a_large_error_is_caught(POCL);
}

#[test]
#[ignore = "needs a GPU"]
fn needs_gpu_a_float_atomic_sum() {
    for devices in ["cuda", "opencl,!cpu"] {
        assert!(
            a_float_atomic_sum_passes_and_a_large_error_is_caught(devices),
            "the lanes never differed"
        );
    }
}

const MULTIPLY_ADD: &str =
    "kernel void f(global const float *v, global float *y) { y[0] = v[0] * v[1] + v[2]; }";

fn fast_floats_are_fused_and_still_vote_exactly(devices: &str) {
    let rt = open(devices, "");
    let v = rt.upload(&[0x3f80_0800, 0x3f80_0800, 0xbf80_1000].map(f32::from_bits)).unwrap();
    let y = rt.zeros::<f32>(1).unwrap();
    let strict = Source::portable("f", MULTIPLY_ADD);
    for (source, bits) in [(strict.clone().fast_floats(), 0x3380_0000), (strict, 0)] {
        assert!(
            rt.kernel(source).unwrap().launch([1]).input(&v).output(&y).run().unwrap().is_routine()
        );
        assert_eq!(y.read().unwrap()[0].to_bits(), bits);
    }
}

#[test]
fn fast_floats_are_refused_on_unlike_lanes() {
    let rt = open("native,rust", "[redundancy]\nbackends = ['native', 'rust']");
    let source = Source::portable("f", MULTIPLY_ADD).closure(|_| Ok(()));
    rt.kernel(source.clone()).unwrap();
    assert!(
        rt.kernel(source.fast_floats()).unwrap_err().message().contains("one model and compiler")
    );
}

#[test]
fn only_source_without_atomics_is_replayed_once_its_lanes_have_been_equal() {
    let source = |more: &str| {
        let step = "kernel void step(global float *y) { y[get_global_id(0)] += 1; }";
        Source::portable("step", [step, more].concat())
    };
    let closure = Source::rust("step", |call| {
        call.output::<f32>(0)?.iter_mut().for_each(|y| *y += 1.0);
        Ok(())
    });
    let atomic = source("kernel void count(global int *n) { atomic_inc(n); }");
    for (backend, source, is_replayed) in
        [("native", source(""), true), ("native", atomic, false), ("rust", closure, false)]
    {
        let rt = open(backend, "");
        let (step, y) = (rt.kernel(source.tolerance(LOOSE)).unwrap(), rt.zeros::<f32>(4).unwrap());
        let mut launches = 0.0;
        let mut is_logged = || {
            launches += 1.0;
            step.launch([4]).in_out(&y).run().unwrap();
            rt.settle().unwrap();
            rt.usage().logged_launches > 0
        };
        match is_replayed {
            // A vote that a slow lane misses starts the count again.
            true => eventually("a logged launch", is_logged),
            false => assert!(!(0..100).any(|_| is_logged()), "{backend}"),
        }
        assert_eq!(y.read().unwrap(), [launches; 4]);
    }
}
