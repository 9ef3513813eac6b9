//! The rows of the blame table, each reached by its experiments.

use crate::support::*;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use tercet::report::{Outcome, Verdict};
use tercet::{Event, HealthState, Source};

#[test]
fn a_lane_that_fails_its_known_answers_is_quarantined_at_once() {
    let mut chain = Chain::new(virtual_devices(3, "").open().unwrap());
    inject(&chain.rt, &["hasher:lane=1,rate=1"]);
    assert_eq!(findings(&chain.step()), ["persistent/quarantine"]);
    assert_eq!(chain.rt.quarantined_now(), ["virtual:1"]);
    assert!(chain.step().degraded);
    chain.verify();
}

#[test]
fn a_lane_that_repeats_what_its_twins_get_right_gets_a_strike() {
    let mut chain = Chain::new(open("native", ""));
    inject(&chain.rt, &["skip:lane=0,rate=1,launch=0"]);
    assert_eq!(findings(&chain.step()), ["data_dependent/strike"]);
    assert_eq!(chain.rt.health("cpu/native/0").unwrap(), HealthState::Suspect);
    chain.verify();
}

#[test]
fn a_lane_with_a_steady_answer_of_its_own_is_barred_from_that_kernel_alone() {
    let rt = open("native,rust", "[redundancy]\nbackends = ['native', 'native', 'rust']");
    let kernel = |name: &str, answer: u32| {
        let source =
            Source::portable(name, "kernel void k(global uint *y) { y[0] = 1; }").entry("k");
        rt.kernel(source.closure(move |call| call.output(0).map(|y| y[0] = answer))).unwrap()
    };
    let (odd, plain, y) = (kernel("odd", 2), kernel("plain", 1), rt.zeros::<u32>(1).unwrap());
    assert_eq!(
        findings(&odd.launch([1]).output(&y).run().unwrap().report()),
        ["unexplained/bar_kernel"]
    );
    assert!(odd.launch([1]).output(&y).run().unwrap().report().degraded);
    assert!(plain.launch([1]).output(&y).run().unwrap().is_routine());
}

#[test]
fn dissent_that_keeps_moving_is_the_kernels_and_its_strikes_are_taken_back() {
    let rt = virtual_devices(3, "").open().unwrap();
    // One run in each launch is wrong, on each lane in turn.
    let (turn, lanes) = (Arc::new(AtomicU32::new(0)), std::sync::Mutex::new(Vec::new()));
    let wrong_on = Arc::clone(&turn);
    let flaky = Source::rust("flaky", move |call| {
        let (mut lanes, me) = (lanes.lock().unwrap(), std::thread::current().id());
        let lane = lanes
            .iter()
            .position(|&id| id == me)
            .unwrap_or_else(|| (lanes.len(), lanes.push(me)).0);
        let wrong =
            wrong_on.compare_exchange(lane as u32, 9, Ordering::SeqCst, Ordering::SeqCst).is_ok();
        call.output::<u32>(0).map(|y| y[0] = u32::from(wrong))
    });
    let (flaky, y) = (rt.kernel(flaky).unwrap(), rt.zeros::<u32>(1).unwrap());
    let found: Vec<_> = (0..12)
        .flat_map(|launch| {
            turn.store(launch % 3, Ordering::SeqCst);
            findings(&flaky.launch([1]).output(&y).run().unwrap().report())
        })
        .collect();
    assert_eq!(found[..3], ["transient/strike"; 3]);
    assert_eq!(found[3..], ["nondeterministic/take_back_strikes"; 9]);
    assert!(
        rt.inventory().devices.iter().all(|device| device.health.state != HealthState::Suspect)
    );
}

#[test]
fn one_crash_is_no_strike_but_a_lane_that_keeps_crashing_alone_goes() {
    let mut chain = Chain::new(virtual_devices(3, "").open().unwrap());
    inject(&chain.rt, &["crash:lane=2,rate=1"]);
    let first = chain.step();
    assert_eq!(
        (first.ballots[2].outcome, findings(&first)),
        (Outcome::Failed, vec!["worker_lost/none".into()])
    );
    eventually("the quarantine", || chain.step().degraded);
    assert_eq!(chain.rt.quarantined_now(), ["virtual:2"]);
    chain.verify();
}

#[test]
fn scrubbing_finds_a_damaged_idle_buffer() {
    let (rt, events) = listening(builder("native", "[scrub]\nbuffers = '50ms'"));
    let ignores =
        Source::portable("k", "kernel void k(global const uint *x, global uint *y) { y[0] = 1; }");
    let (kernel, x, y) = (
        rt.kernel(ignores).unwrap(),
        rt.upload(&[5u32; 999]).unwrap(),
        rt.zeros::<u32>(1).unwrap(),
    );
    inject(&rt, &["input:lane=1"]);
    assert_eq!(
        kernel.launch([1]).input(&x).output(&y).run().unwrap().report().verdict,
        Verdict::Unanimous
    );
    let found = |event: &Event| matches!(event, Event::Finding { lane, cause, .. } if lane == "cpu/native/1" && cause.name() == "memory");
    eventually("the finding", || events.lock().unwrap().iter().any(found));
    assert!(kernel.launch([1]).input(&x).output(&y).run().unwrap().is_routine());
}

#[test]
fn the_scheduled_test_finds_a_hasher_that_has_begun_to_lie() {
    let mut chain = Chain::new(open("native", "[scrub]\nhasher = '50ms'"));
    // The fault fires in the known-answer tests that follow launch 0, and in no launch after that
    // one.
    chain.step();
    inject(&chain.rt, &["hasher:lane=2,rate=1,launch=0"]);
    eventually("the quarantine", || chain.rt.quarantined_now() == ["cpu/native/2"]);
}
