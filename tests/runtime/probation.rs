//! What later runtimes make of a quarantine, and what happens when it cannot be written down.

use crate::support::*;
use std::path::Path;
use std::time::Duration;
use tercet::{Event, HealthState, Ledger, Runtime, Source};

const LANE: &str = "virtual:1";
const POLICY: &str = "[quarantine]\nprobation_after = '1ms'\nshadow_runs = 6";

fn reopen(state: &Path) -> Runtime {
    virtual_devices(3, POLICY).state(state).open().unwrap()
}

/// A ledger in which the lane is quarantined for this fault, with no probation served.
fn after(fault: &str) -> tempfile::TempDir {
    let state = tempfile::tempdir().unwrap();
    let mut chain = Chain::new(virtual_devices(3, "").state(state.path()).open().unwrap());
    inject(&chain.rt, &[fault]);
    (0..3).for_each(|_| _ = chain.step());
    assert_eq!(chain.rt.quarantined_now(), [LANE]);
    state
}

/// Runs a program of four launches, and says whether the lane is then still in the ledger.
fn is_out_after_a_run(state: &Path, fault: Option<&str>) -> bool {
    let mut chain = Chain::new(reopen(state));
    inject(&chain.rt, fault.as_slice());
    (0..4).for_each(|_| _ = chain.step());
    chain.verify();
    drop(chain);
    Ledger::at(state).read().unwrap().entry(LANE).is_some()
}

#[test]
fn shadow_runs_of_the_kernel_that_it_failed_add_up_over_short_runs() {
    let state = after("stuck:lane=1,persistent=true");
    let progress = || {
        let probation = Ledger::at(state.path()).read().unwrap().quarantined[0].probation.unwrap();
        (probation.relapses, probation.agreed)
    };
    let rt = reopen(state.path());
    let other =
        rt.kernel(Source::portable("k", "kernel void k(global int *y) { *y = 1; }")).unwrap();
    let y = rt.zeros::<i32>(1).unwrap();
    eventually("probation", || rt.health(LANE).unwrap() == HealthState::Probation);
    assert!((0..10).all(|_| other.launch([1]).output(&y).run().unwrap().report().degraded));
    rt.shutdown();
    assert_eq!(progress(), (0, 0));

    assert!(is_out_after_a_run(state.path(), None));
    assert_eq!(progress(), (0, 4));
    assert!(is_out_after_a_run(state.path(), Some("bitflip:device=virtual:1,data=1")));
    assert!(matches!(progress(), (1.., 0)));
    // Long enough for the doubled waits.
    std::thread::sleep(Duration::from_millis(1 << progress().0));
    assert!(is_out_after_a_run(state.path(), None));
    assert!(!is_out_after_a_run(state.path(), None));
}

#[test]
fn a_runtime_that_is_already_open_serves_the_probation_that_another_imposed() {
    let (imposed, state) = (after("stuck:lane=1,persistent=true"), tempfile::tempdir().unwrap());
    let mut chain = Chain::new(reopen(state.path()));
    std::fs::rename(Ledger::at(imposed.path()).path(), Ledger::at(state.path()).path()).unwrap();
    eventually("the quarantine", || chain.step().degraded);
    eventually("the release", || !chain.step().degraded);
    chain.rt.settle().unwrap();
    assert_eq!(Ledger::at(state.path()).read().unwrap().quarantined, []);
}

#[test]
fn some_quarantines_wait_for_an_operator() {
    let on_its_data = after("bitflip:lane=1,data=1");
    let taken_over = after("stuck:lane=1,persistent=true");
    Ledger::at(taken_over.path()).quarantine(LANE, "to be replaced").unwrap();
    for state in [on_its_data, taken_over] {
        assert!((0..2).all(|_| is_out_after_a_run(state.path(), None)));
        assert_eq!(reopen(state.path()).health(LANE).unwrap(), HealthState::Quarantined);
        reopen(state.path()).release(LANE).unwrap();
        assert!(!is_out_after_a_run(state.path(), None));
    }
}

#[test]
fn a_ledger_of_version_1_is_obeyed_and_kept_whole_by_the_next_write() {
    let state = tempfile::tempdir().unwrap();
    let ledger = Ledger::at(state.path());
    std::fs::write(ledger.path(), include_str!("../fixtures/ledger-v1.json")).unwrap();
    let old = ledger.read().unwrap();
    let mut chain = Chain::new(virtual_devices(4, POLICY).state(state.path()).open().unwrap());
    chain.run(10);
    assert_eq!(chain.rt.health("virtual:2").unwrap(), HealthState::Quarantined);
    inject(&chain.rt, &["bitflip:device=virtual:3,persistent=true"]);
    chain.step();
    drop(chain);
    let new = ledger.read().unwrap();
    assert_eq!((&new.quarantined[..2], new.strikes), (&old.quarantined[..], old.strikes));
    assert!(new.quarantined[2].probation.is_some());
}

#[test]
fn a_fatal_xid_waits_for_an_operator() {
    let state = tempfile::tempdir().unwrap();
    let mut chain = Chain::new(virtual_devices(3, POLICY).state(state.path()).open().unwrap());
    inject(&chain.rt, &["xid:lane=1"]);
    chain.step();
    chain.rt.settle().unwrap();
    let entry = Ledger::at(state.path()).read().unwrap().quarantined.remove(0);
    assert_eq!((&*entry.id, entry.probation, entry.refutable), ("virtual:1", None, false));
}

#[test]
fn a_quarantine_that_cannot_be_written_stays_in_force_and_is_written_later() {
    let state = tempfile::tempdir().unwrap();
    let ledger = Ledger::at(state.path());
    ledger.quarantine("virtual:7", "absent").unwrap();
    let obstacle = state.path().join("ledger.next");
    std::fs::create_dir(&obstacle).unwrap();
    let (rt, events) = listening(virtual_devices(3, "").state(state.path()));
    let mut chain = Chain::new(rt);
    inject(&chain.rt, &["stuck:lane=1,persistent=true"]);
    chain.step();
    for _ in 0..2 {
        assert!(chain.rt.settle().unwrap_err().message().contains("ledger"));
        assert!(chain.rt.inventory().ledger_error.unwrap().contains("ledger.json"));
        assert!(chain.step().degraded && ledger.read().unwrap().entry(LANE).is_none());
    }
    std::fs::remove_dir(obstacle).unwrap();
    eventually("the write", || chain.rt.inventory().ledger_error.is_none());
    assert_eq!(ledger.read().unwrap().quarantined.len(), 2);
    let is_failure = |event: &&Event| matches!(event, Event::LedgerFailed { .. });
    assert_eq!(events.lock().unwrap().iter().filter(is_failure).count(), 1);
}
