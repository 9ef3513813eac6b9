//! Kernels that go wrong by themselves cost no lane, and a lane that goes wrong is still detected.
//!
//! `TERCET_TEST_TRIALS` sets the number of runs. With `--nocapture` the tests print what they saw.

use crate::support::*;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use tercet::{Blame, Builder, ErrorKind, Event, Language, Ledger, Runtime, Source};

const SIZES: [usize; 4] = [4096, 8192, 24_576, 65_536];
const LAUNCHES_PER_RUN: usize = 10;

fn portable(body: &str) -> Source {
    let params = "global const uint *x, global uint *y, global uint *count";
    Source::portable(
        "k",
        format!("kernel void k({params}) {{ uint i = get_global_id(0); {body} }}"),
    )
}

fn flawed_kernels() -> [(&'static str, Source); 4] {
    let opencl = "kernel void k(global const uint *x, global uint *y, global uint *count) {
        local uint bins[64];
        atomic_inc(&bins[x[get_global_id(0)] % 64]);
        barrier(CLK_LOCAL_MEM_FENCE);
        y[get_global_id(0)] = bins[get_local_id(0) % 64];
    }";
    let cuda = "__global__ void k(const unsigned *x, unsigned *y, unsigned *count) {
        __shared__ unsigned bins[64];
        unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
        atomicAdd(&bins[x[i] % 64], 1);
        __syncthreads();
        y[i] = bins[threadIdx.x % 64];
    }";
    [
        ("an atomic queue", portable("if (i % 3 == 0) y[atomic_inc(count)] = i;")),
        ("a racy histogram", portable("y[x[i] % 16] += 1;")),
        ("uncleared local memory", Source::opencl("k", opencl).text(Language::Cuda, cuda)),
        (
            "a stray store",
            portable("y[i] = x[i]; if (i == 7) y[get_global_size(0) + x[0] % 4096] = 1;"),
        ),
    ]
}

/// One short program. Gives how it ended, and what it reported on the way.
fn run(builder: Builder, source: Source, number: usize) -> (Option<tercet::Error>, Vec<Event>) {
    let ((rt, events), len) = (listening(builder), SIZES[number % SIZES.len()]);
    let kernel = rt.kernel(source).unwrap();
    let x: Vec<_> =
        (0..len).map(|i| ((i + number) as u32).wrapping_mul(2_654_435_761) >> 7).collect();
    let (x, y, count) =
        (rt.upload(&x).unwrap(), rt.zeros::<u32>(len).unwrap(), rt.zeros::<u32>(1).unwrap());
    let launch =
        |_| kernel.launch([len]).input(&x).output(&y).output(&count).run().map(|it| it.wait());
    let error = (0..LAUNCHES_PER_RUN).try_for_each(launch).err();
    rt.shutdown();
    (error, std::mem::take(&mut events.lock().unwrap()))
}

fn short_runs_on_one_ledger_quarantine_no_lane(devices: &str) {
    let state = tempfile::tempdir().unwrap();
    let builder = || builder(devices, "").state(state.path());
    let mut seen = BTreeMap::<_, u32>::new();
    for number in 0..setting("TERCET_TEST_TRIALS", 1) as usize {
        for (name, source) in flawed_kernels() {
            let (error, events) = run(builder(), source, number);
            let findings = events.iter().filter_map(|event| match event {
                Event::Finding { cause, sanction, .. } => Some(format!("{cause}/{sanction}")),
                Event::Quarantined { .. } => panic!("run {number} of {name}: {events:#?}"),
                _ => None,
            });
            let ending =
                error.map_or("ok".into(), |it| format!("{}, blame {}", it.kind(), it.blame()));
            findings.chain([ending]).for_each(|what| *seen.entry((name, what)).or_default() += 1);
        }
    }
    seen.iter().for_each(|((name, what), count)| println!("  {name}: {what}: {count}"));
    assert!(
        seen.contains_key(&("a stray store", "kernel_fault, blame kernel".into()))
            || devices.contains("!cpu")
    );
    assert_eq!(Ledger::at(state.path()).read().unwrap().quarantined, []);
    assert!(Chain::new(builder().open().unwrap()).try_step().unwrap().is_routine());
}

on_cuda_and_opencl!(short_runs_on_one_ledger_quarantine_no_lane);

/// The number of the launch in which the lane was quarantined.
fn launches_until_quarantine(fault: &str, source: Source) -> usize {
    let rt = open("native", "");
    let (kernel, count) = (rt.kernel(source).unwrap(), rt.zeros::<u32>(1).unwrap());
    let (x, y) = (rt.zeros::<u32>(64).unwrap(), rt.zeros::<u32>(64).unwrap());
    inject(&rt, &[fault]);
    let is_out = |&number: &usize| {
        x.write(&[number as u32; 64]).unwrap();
        kernel.launch([64]).input(&x).output(&y).output(&count).run().unwrap().wait();
        !rt.quarantined_now().is_empty()
    };
    let number = (1..20_000).find(is_out).expect("it was never quarantined");
    assert_eq!(rt.quarantined_now(), ["cpu/native/1"]);
    number
}

#[test]
fn a_lane_that_is_seldom_often_or_on_some_data_wrong_is_quarantined() {
    let seeds = setting("TERCET_TEST_TRIALS", 1);
    // This kernel has atomics, and is correct.
    let histogram = || portable("atomic_inc(&y[(x[i] + i) % 64]);");
    for how in ["rate=0.01", "rate=0.3", "data=0.1"] {
        let each = |seed| {
            launches_until_quarantine(&format!("bitflip:lane=1,{how},seed={seed}"), histogram())
        };
        let mut launches: Vec<_> = (0..seeds).map(each).collect();
        launches.sort_unstable();
        println!(
            "  {how}: quarantined after a median of {} launches",
            launches[launches.len() / 2]
        );
    }
}

#[test]
fn one_off_faults_take_three_times_the_strikes_if_the_kernel_may_race() {
    for (body, strikes) in [("y[i] = x[i];", 3), ("y[x[i] + i] = i;", 9)] {
        let rt = open("native", "");
        let kernel = rt.kernel(portable(body)).unwrap();
        let [x, y, count] = [(); 3].map(|()| rt.zeros::<u32>(64).unwrap());
        let is_out = |_: &usize| {
            inject(&rt, &["bitflip:lane=1"]);
            kernel.launch([64]).input(&x).output(&y).output(&count).run().unwrap();
            rt.settle().unwrap();
            !rt.quarantined_now().is_empty()
        };
        assert_eq!((1..20).find(is_out), Some(strikes), "{body}");
    }
}

/// A closure that gives an answer of its own whenever it `is_unlucky`.
fn racy(is_unlucky: impl Fn() -> bool + Send + Sync + 'static) -> Source {
    static ANSWERS: AtomicU32 = AtomicU32::new(1);
    Source::rust("racy", move |call| {
        call.output::<u32>(0)?[0] = if is_unlucky() { ANSWERS.fetch_add(1, Relaxed) } else { 0 };
        Ok(())
    })
}

fn launch(rt: &Runtime, source: Source) -> tercet::Result<Vec<String>> {
    let y = rt.zeros::<u32>(1)?;
    Ok(findings(&rt.kernel(source)?.launch([1]).output(&y).run()?.report()))
}

#[test]
fn evidence_against_a_kernel_adds_up_across_runs_and_takes_its_strikes_back() {
    let state = tempfile::tempdir().unwrap();
    let ledger = Ledger::at(state.path());
    // The first run of each launch goes wrong, on whichever lane is quickest, and so do control
    // runs.
    let runs = Arc::new(AtomicU32::new(0));
    let source = racy({
        let runs = Arc::clone(&runs);
        move || [0, 20, 21].contains(&runs.fetch_add(1, Relaxed))
    });
    let short_run = || {
        runs.store(0, Relaxed);
        launch(&builder("rust", "").state(state.path()).open().unwrap(), source.clone()).unwrap()
    };
    assert_eq!(short_run(), ["transient/strike"]);
    let strike = ledger.read().unwrap().strikes.remove(0);
    assert_eq!(strike.cause.unwrap().name(), "transient");

    let blamed = (1..7).find(|_| short_run() == ["nondeterministic/take_back_strikes"]);
    let contents = ledger.read().unwrap();
    assert!(blamed.is_some() && contents.strikes.is_empty() && contents.quarantined.is_empty());
    assert_eq!(Some(contents.flawed_kernels[0].kernel), strike.kernel);
    assert_eq!(short_run(), ["nondeterministic/take_back_strikes"]);
}

#[test]
fn the_error_for_a_racy_kernel_names_causes_and_remedies() {
    let error = launch(&open("rust", ""), racy(|| true)).unwrap_err();
    assert_blames(&error, ErrorKind::Nondeterministic, Blame::Kernel);
    for words in ["the order of atomics", "sort the items", "tolerance", "tercet qualify"] {
        assert!(error.message().contains(words), "{error}");
    }
}
