//! Strikes, quarantine, probation, lost devices, and the ledger that remembers them.

use crate::support::*;
use tercet::report::{Outcome, Report, Verdict};
use tercet::{Blame, ErrorKind, Event, HealthState, Ledger, Separation};

fn devices(report: &Report) -> Vec<&str> {
    report.ballots.iter().map(|ballot| ballot.device.as_str()).collect()
}

#[test]
fn a_device_that_vanishes_mid_launch_is_replaced_by_a_spare() {
    let mut chain = Chain::new(virtual_devices(4, "").open().unwrap());
    chain.run(5);
    inject(&chain.rt, &["lost:device=virtual:1"]);
    let struck = chain.step();
    assert_eq!(struck.ballots[1].failure.as_ref().unwrap().kind, ErrorKind::DeviceLost);
    eventually("the failover", || chain.try_step().unwrap().is_routine());
    assert_eq!(devices(&chain.step()), ["virtual:0", "virtual:2", "virtual:3"]);
    chain.verify();
    let listed: Vec<_> = chain
        .rt
        .inventory()
        .devices
        .into_iter()
        .map(|d| (d.id, d.health.state == HealthState::Lost))
        .collect();
    assert_eq!(listed, [0, 1, 2, 3].map(|n| (format!("virtual:{n}"), n == 1)));
}

#[test]
fn a_device_that_is_wrong_now_and_then_is_quarantined() {
    let (rt, events) = listening(virtual_devices(3, "[quarantine]\nprobation_after = '1ms'"));
    let mut chain = Chain::new(rt);
    inject(&chain.rt, &["bitflip:device=virtual:2,rate=0.3,seed=7"]);
    for _ in 0..200 {
        chain.step();
        chain.verify();
    }
    // The device is right more often than not, so it reaches probation, but never completes it.
    let on_probation = |event: &Event| matches!(event, Event::Probation { .. });
    eventually("probation", || events.lock().unwrap().iter().any(on_probation));
    chain.run(200);
    chain.rt.settle().unwrap();
    assert!(!events.lock().unwrap().iter().any(|event| matches!(event, Event::Released { .. })));
    assert_eq!(chain.rt.quarantined_now(), ["virtual:2"]);
    assert_eq!(devices(&chain.step()), ["virtual:0", "virtual:1"]);
}

#[test]
fn a_lane_that_is_well_again_earns_its_way_back() {
    let state = tempfile::tempdir().unwrap();
    let policy = "[quarantine]\nstrikes = 1\nprobation_after = '10ms'\nshadow_runs = 20";
    let mut chain = Chain::new(builder("native", policy).state(state.path()).open().unwrap());
    inject(&chain.rt, &["bitflip:lane=1"]);
    chain.step();
    eventually("probation", || chain.rt.health("cpu/native/1").unwrap() == HealthState::Probation);
    chain.rt.settle().unwrap();
    assert_eq!(Ledger::at(state.path()).read().unwrap().quarantined[0].id, "cpu/native/1");
    let degraded = (0..30).map(|_| chain.step()).take_while(|report| report.degraded).count();
    assert_eq!(degraded, 20);
    chain.rt.settle().unwrap();
    assert_eq!(Ledger::at(state.path()).read().unwrap().quarantined, []);
    chain.verify();
}

#[test]
fn three_become_two_and_then_launches_are_refused() {
    let mut chain = Chain::new(virtual_devices(3, "[quarantine]\nstrikes = 1").open().unwrap());
    inject(&chain.rt, &["bitflip:lane=0"]);
    chain.step();
    let pair = chain.step();
    assert_eq!(
        (pair.degraded, pair.separation, pair.verdict),
        (true, Separation::Device, Verdict::Unanimous)
    );
    inject(&chain.rt, &["bitflip:lane=1"]);
    assert_eq!(
        outcomes(&chain.step()),
        [Outcome::Dissented, Outcome::Agreed, Outcome::Agreed, Outcome::Agreed]
    );
    let error = chain.try_step().unwrap_err();
    assert!(
        error.message().contains("virtual:0 is quarantined; virtual:1 is quarantined"),
        "{error}"
    );
    chain.verify_strong(&error, ErrorKind::NoDevice);
}

#[test]
fn too_many_quarantines_at_once_stop_launches() {
    let (rt, events) = listening(virtual_devices(6, "[quarantine]\nstrikes = 1\nlimit = 1"));
    let mut chain = Chain::new(rt);
    for device in ["virtual:0", "virtual:1"] {
        inject(&chain.rt, &[&format!("bitflip:device={device}")]);
        chain.step();
    }
    let error = chain.try_step().unwrap_err();
    assert_blames(&error, ErrorKind::NoDevice, Blame::Host);
    assert_eq!(chain.rt.quarantined_now(), ["virtual:0"]);
    eventually("the event", || events.lock().unwrap().contains(&Event::CommonCause));
    chain.verify();
}

#[test]
fn quarantine_follows_the_device_whatever_its_number() {
    let state = tempfile::tempdir().unwrap();
    let start = |filter| {
        Chain::new(virtual_devices(5, "").devices(filter).state(state.path()).open().unwrap())
    };
    let mut before = start("!opencl,!cuda");
    inject(&before.rt, &["bitflip:lane=2,rate=1"]);
    (0..3).for_each(|_| _ = before.step());
    assert_eq!(before.rt.quarantined_now(), ["virtual:2"]);
    drop(before);

    // What was the third device is now the second, and another is the third.
    let mut after = start("!opencl,!cuda,!virtual:0");
    assert_eq!(devices(&after.step()), ["virtual:1", "virtual:3", "virtual:4"]);
    assert_eq!(after.rt.health("virtual:2").unwrap(), HealthState::Quarantined);
    after.rt.release("virtual:2").unwrap();
    assert_eq!(devices(&after.step()), ["virtual:1", "virtual:2", "virtual:3"]);
    assert_eq!(Ledger::at(state.path()).read().unwrap().quarantined, []);
}

#[test]
fn a_running_program_follows_an_operator() {
    let state = tempfile::tempdir().unwrap();
    let mut chain = Chain::new(virtual_devices(3, "").state(state.path()).open().unwrap());
    let ledger = Ledger::at(state.path());
    ledger.quarantine("virtual:0", "maintenance").unwrap();
    eventually("the quarantine", || chain.step().degraded);
    ledger.release("virtual:0").unwrap();
    eventually("the release", || !chain.step().degraded);
    chain.verify();
}

#[test]
fn strikes_add_up_across_runs() {
    let state = tempfile::tempdir().unwrap();
    let ledger = Ledger::at(state.path());
    (0..2).for_each(|_| ledger.strike("virtual:1").unwrap());
    let mut chain = Chain::new(virtual_devices(3, "").state(state.path()).open().unwrap());
    inject(&chain.rt, &["bitflip:device=virtual:1"]);
    chain.step();
    assert_eq!(chain.rt.quarantined_now(), ["virtual:1"]);
}

#[test]
fn a_damaged_ledger_is_reported_and_kept() {
    let state = tempfile::tempdir().unwrap();
    let path = Ledger::at(state.path()).path();
    std::fs::write(&path, "{ \"version\": 1, ").unwrap();
    let error = builder("native", "").state(state.path()).open().unwrap_err();
    assert!(error.message().contains("damaged"), "{error}");
    assert_eq!(std::fs::read_to_string(path).unwrap(), "{ \"version\": 1, ");
}

#[test]
fn injected_faults_stay_out_of_a_ledger_that_was_not_named() {
    let home = tempfile::tempdir().unwrap();
    if in_own_process(&[("XDG_STATE_HOME", home.path().as_os_str()), ("TERCET_STATE", "".as_ref())])
    {
        let mut chain = Chain::new(tercet::Runtime::builder().devices("native").open().unwrap());
        inject(&chain.rt, &["bitflip:lane=2,rate=1"]);
        (0..3).for_each(|_| _ = chain.step());
        assert_eq!(chain.rt.quarantined_now(), ["cpu/native/2"]);
    } else {
        assert_eq!(std::fs::read_dir(home.path()).unwrap().count(), 0);
    }
}
