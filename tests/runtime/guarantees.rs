//! Every kind of error, and what it leaves in the buffers.

use crate::support::*;
use std::time::{Duration, Instant};
use tercet::report::{Outcome, Verdict};
use tercet::{Blame, ErrorKind, Event, Guarantee, Source};

on_every_backend!(
    a_wild_write_blames_the_kernel,
    a_hang_is_masked_and_then_times_out,
    a_write_to_an_input_is_caught,
    a_write_just_past_the_end_is_caught,
    a_reported_error_rolls_back,
    wrong_arguments_are_refused,
    a_kernel_that_does_not_compile_is_pointed_at,
    a_failed_sequence_undoes_all_its_launches,
);

/// A chain whose state exists only on the lanes, so that keeping it takes a replay.
fn under_way(devices: &str, policy: &str) -> Chain {
    let mut chain = Chain::new(open(devices, policy));
    chain.run(20);
    chain
}

fn verify_goes_on(chain: &mut Chain) {
    chain.rt.clear_faults();
    chain.run(3);
    chain.verify();
    chain.rt.settle().unwrap();
    assert_eq!(chain.rt.quarantined_now(), [""; 0]);
}

/// Runs `body` with the chain's state as `state`, and its key as `key`, which is not const.
fn run_bad_kernel(chain: &Chain, body: &str) -> tercet::Error {
    let source = format!(
        "kernel void bad(global uint *state, global uint *key) {{
             size_t i = get_global_id(0);
             state[i] = 0;
             {body}
         }}"
    );
    let bad = chain.rt.kernel(Source::portable("bad", source)).unwrap();
    bad.launch([chain.state.len()]).in_out(&chain.state).input(&chain.key).run().unwrap_err()
}

/// Ends every lane's worker.
fn write_wildly(chain: &Chain, devices: &str) -> tercet::Error {
    let text =
        "kernel void wild(global uint *state, long far) { state[get_global_id(0) + far] = 1; }";
    let wild = chain.rt.kernel(unchecked(devices, "wild", text)).unwrap();
    wild.launch([chain.state.len()]).in_out(&chain.state).scalar(1_i64 << 42).run().unwrap_err()
}

fn verify_kernel_fault(devices: &str, body: &str) {
    let mut chain = under_way(devices, "");
    let error = run_bad_kernel(&chain, body);
    assert_blames(&error, ErrorKind::KernelFault, Blame::Kernel);
    assert_eq!(error.guarantee(), Guarantee::Strong);
    // The next launch comes before any read, so it is the one that finds the buffers rebuilt.
    verify_goes_on(&mut chain);
}

fn a_wild_write_blames_the_kernel(devices: &str) {
    let mut chain = under_way(devices, "");
    let error = write_wildly(&chain, devices);
    assert_blames(&error, ErrorKind::KernelFault, Blame::Kernel);
    assert_eq!(error.guarantee(), Guarantee::Strong);
    verify_goes_on(&mut chain);
}

fn a_write_to_an_input_is_caught(devices: &str) {
    verify_kernel_fault(devices, "if (i == 5) key[i] = 1;");
}

fn a_write_just_past_the_end_is_caught(devices: &str) {
    verify_kernel_fault(devices, "if (i == 0) state[get_global_size(0)] = 0;");
}

fn a_hang_is_masked_and_then_times_out(devices: &str) {
    let mut chain = under_way(devices, "[deadline]\nattempt = '1s'\nlaunch = '60s'");
    inject(&chain.rt, &["hang:lane=0"]);
    assert_eq!(chain.step().verdict, Verdict::Majority);
    inject(&chain.rt, &["hang:lane=all,rate=1"]);
    let error = chain.try_step().unwrap_err();
    assert_blames(&error, ErrorKind::Timeout, Blame::Kernel);
    chain.rt.clear_faults();
    chain.verify_strong(&error, ErrorKind::Timeout);
    verify_goes_on(&mut chain);
}

#[test]
fn a_kernel_that_never_ends_times_out_and_is_blamed() {
    let mut chain = under_way("native", "[deadline]\nattempt = '1s'\nlaunch = '60s'");
    let error = run_bad_kernel(&chain, "volatile global uint *v = state; while (v[i] == 0) {}");
    assert_blames(&error, ErrorKind::Timeout, Blame::Kernel);
    chain.verify_strong(&error, ErrorKind::Timeout);
    verify_goes_on(&mut chain);
    let workers = chain.rt.worker_pids();
    drop(chain);
    assert!(workers.iter().all(|pid| !std::fs::exists(format!("/proc/{pid}")).unwrap()));
}

const CHECKED: &str = "
    kernel void checked(global uint *state, uint limit, global uint *status) {
        size_t i = get_global_id(0);
        state[i] = 0;
        if (i == limit) *status = 42;
    }";

fn a_reported_error_rolls_back(devices: &str) {
    let chain = under_way(devices, "");
    let kernel = chain.rt.kernel(Source::portable("checked", CHECKED)).unwrap();
    let run = |limit: u32| kernel.launch([100]).in_out(&chain.state).scalar(limit).status().run();
    let error = run(99).unwrap_err();
    assert_eq!((error.code(), error.blame()), (Some(42), Blame::Kernel));
    chain.verify_strong(&error, ErrorKind::KernelReported);
    assert!(run(100).unwrap().is_routine());
    assert_eq!(chain.state.read().unwrap()[..100], [0; 100]);
}

fn a_failed_sequence_undoes_all_its_launches(devices: &str) {
    let mut chain = under_way(devices, "");
    let kernel = chain.rt.kernel(Source::portable("checked", CHECKED)).unwrap();
    let failing = kernel.launch([100]).in_out(&chain.state).scalar(3u32).status();
    let error = chain
        .rt
        .sequence()
        .then(chain.launch())
        .then(failing)
        .then(chain.launch())
        .run()
        .unwrap_err();
    chain.verify_strong(&error, ErrorKind::KernelReported);

    let stir = chain
        .kernel
        .launch([3000])
        .in_out(&chain.state)
        .input(&chain.key)
        .iteration(tercet::Element::U32);
    assert!(chain.rt.sequence().then(stir).iterations(20..520).run().unwrap().is_routine());
    (0..500).for_each(|_| chain.advance());
    chain.verify();
}

fn wrong_arguments_are_refused(devices: &str) {
    let chain = under_way(devices, "");
    let Chain { kernel, state, key, rt, .. } = &chain;
    let (floats, launch) = (rt.zeros::<f32>(3000).unwrap(), || kernel.launch([3000]));
    for (launch, argument, says) in [
        (launch().in_out(state).input(key), None, "takes 3 arguments"),
        (launch().in_out(state).input(key).scalar(1.0f32), Some((0, 2)), "but got f32"),
        (launch().in_out(state).input(key).scalar(-1), Some((0, 2)), "but got i32"),
        (launch().in_out(state).input(&floats).scalar(1u32), Some((0, 1)), "a buffer of u32"),
        (launch().in_out(state).output(key).scalar(1u32), Some((0, 1)), "is const"),
        (launch().scalar(1u64).input(key).scalar(1u32), Some((0, 0)), "but got u64"),
        (
            kernel.launch_groups([3000], [7]).in_out(state).input(key).scalar(1u32),
            None,
            "does not divide",
        ),
        (kernel.launch([u64::MAX, 2]).in_out(state).input(key).scalar(1u32), None, "overflows"),
    ] {
        let error = launch.run().unwrap_err();
        assert!(error.message().contains(says) && error.receipt().is_none(), "{error}");
        assert_eq!((error.argument(), error.blame()), (argument, Blame::Caller));
        chain.verify_strong(&error, ErrorKind::InvalidInput);
    }
}

fn a_kernel_that_does_not_compile_is_pointed_at(devices: &str) {
    let chain = under_way(devices, "");
    let error = chain
        .rt
        .kernel(Source::portable("typo", "kernel void typo(global int *y) {\n y[0] = x;\n}"))
        .unwrap_err();
    assert!(error.message().contains("typo:2"), "{error}");
    chain.verify_strong(&error, ErrorKind::Build);
}

#[test]
fn unsupported_names_the_filter() {
    let chain = under_way("native", "");
    let error = chain.rt.kernel(Source::cuda("k", "__global__ void k() {}")).unwrap_err();
    assert!(error.message().contains("native"), "{error}");
    chain.verify_strong(&error, ErrorKind::Unsupported);
}

#[test]
fn faults_beyond_the_budget_give_their_kind_and_change_nothing() {
    for (faults, policy, kind) in [
        (&["crash:lane=all,rate=1"][..], "", ErrorKind::WorkerLost),
        (&["oom:lane=all,rate=1"], "", ErrorKind::Resources),
        (&["lost:lane=0", "lost:lane=1"], "", ErrorKind::DeviceLost),
        (
            &["bitflip:lane=0", "bitflip:lane=1"],
            "[recovery]\nmismatch = ['fail']",
            ErrorKind::Mismatch,
        ),
        (&["upload:lane=all,rate=1", "crash:lane=0", "crash:lane=1"], "", ErrorKind::NoDevice),
    ] {
        let mut chain = Chain::new(virtual_devices(3, policy).open().unwrap());
        chain.run(20);
        chain.rt.settle().unwrap();
        inject(&chain.rt, faults);
        let error = chain.try_step().unwrap_err();
        chain.rt.clear_faults();
        chain.verify_strong(&error, kind);
    }
}

#[test]
fn a_size_beyond_memory_is_refused() {
    let chain = under_way("native", "");
    chain.verify_strong(&chain.rt.zeros::<u8>(1 << 46).unwrap_err(), ErrorKind::Resources);
    chain.verify_strong(&chain.rt.zeros::<f64>(usize::MAX).unwrap_err(), ErrorKind::InvalidInput);
}

#[test]
fn a_kernel_whose_answer_wanders_is_nondeterministic() {
    let chain = Chain::new(open("native,rust", ""));
    let began = Instant::now();
    let clock = Source::rust("clock", move |call| {
        call.output::<u32>(0).map(|y| y[0] = began.elapsed().subsec_nanos())
    });
    let error = chain.rt.kernel(clock).unwrap().launch([1]).in_out(&chain.state).run().unwrap_err();
    assert!(error.message().contains("tolerance") && error.blame() == Blame::Kernel, "{error}");
    chain.verify_strong(&error, ErrorKind::Nondeterministic);
}

#[test]
fn a_split_along_compiler_lines_is_numerics() {
    let mut chain =
        Chain::new(open("native,rust", "[kernels.two.redundancy]\nbackends = ['native', 'rust']"));
    let two = Source::portable("two", "kernel void two(global uint *y) { y[0] = 1; }")
        .closure(|call| call.output::<u32>(0).map(|y| y[0] = 2));
    let error = chain.rt.kernel(two).unwrap().launch([1]).in_out(&chain.state).run().unwrap_err();
    assert_eq!(error.blame(), Blame::Kernel);
    chain.verify_strong(&error, ErrorKind::Numerics);
    verify_goes_on(&mut chain);
}

#[test]
fn a_closure_that_panics_is_a_kernel_fault() {
    let chain = Chain::new(open("native,rust", ""));
    let wild = Source::rust("wild", |call| call.output::<u32>(0).map(|y| y[y.len()] = 1));
    let error = chain.rt.kernel(wild).unwrap().launch([1]).in_out(&chain.state).run().unwrap_err();
    assert_eq!(error.blame(), Blame::Kernel);
    chain.verify_strong(&error, ErrorKind::KernelFault);
}

#[test]
fn a_deadline_cuts_a_launch_short_and_its_late_result_never_commits() {
    let mut chain = under_way("native", "");
    inject(&chain.rt, &["slow:lane=all,ms=1500"]);
    let error = chain.launch().by(Instant::now() + Duration::from_millis(300)).run().unwrap_err();
    assert_eq!(outcomes(&error.receipt().unwrap().report()), [Outcome::Late; 3]);
    chain.verify_strong(&error, ErrorKind::Timeout);
    verify_goes_on(&mut chain);
}

#[test]
fn shutting_down_cancels_what_is_under_way() {
    let chain = under_way("native", "");
    inject(&chain.rt, &["hang:lane=all"]);
    std::thread::scope(|scope| {
        let launch = scope.spawn(|| chain.launch().run());
        eventually("the hang", || chain.rt.faults_fired() == [3]);
        chain.rt.shutdown();
        let error = launch.join().unwrap().unwrap_err();
        assert_eq!((error.kind(), error.guarantee()), (ErrorKind::Cancelled, Guarantee::Strong));
    });
    assert_eq!(chain.state.read().unwrap_err().kind(), ErrorKind::Cancelled);
}

#[test]
fn without_checkpoints_losing_every_lane_names_the_lost_buffers() {
    let mut chain = under_way("native", "[checkpoint]\nenabled = false");
    let error = write_wildly(&chain, "native");
    for error in [error, chain.state.read().unwrap_err(), chain.try_step().unwrap_err()] {
        assert_eq!(
            (error.guarantee(), error.lost_buffers().collect()),
            (Guarantee::Basic, vec!["state"]),
            "{error}"
        );
    }
    chain.state.write(&chain.expected).unwrap();
    verify_goes_on(&mut chain);
}

#[test]
fn a_faulty_voter_is_caught_and_the_runtime_latches() {
    let (rt, events) = listening(builder("native", ""));
    let mut chain = Chain::new(rt);
    inject(&chain.rt, &["voter"]);
    for error in [
        chain.try_step().unwrap_err(),
        chain.try_step().unwrap_err(),
        chain.state.read().unwrap_err(),
    ] {
        assert_blames(&error, ErrorKind::Internal, Blame::Runtime);
        assert_eq!(error.guarantee(), Guarantee::None);
    }
    eventually("the event", || matches!(events.lock().unwrap()[..], [Event::Latched { .. }]));
}
