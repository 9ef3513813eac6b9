//! Restarts, and the builds that follow them.

use super::*;
use tercet_core::{DeviceId, Event, Unit};
use tercet_policies::{Baseline, HealthRules, HealthState, Reading};

#[test]
fn a_worker_that_dies_after_each_start_is_restarted_ever_more_slowly() {
    let mut script = after_one_launch();
    script.harness.crash(WorkerId(0));
    let ticket = script.harness.submit(Call::Settle, ms(1000));
    let babbles = |lane, _: &Task| (lane == 0).then_some(Fault::DoubledReply);
    assert_eq!(script.wait(ticket, babbles).unwrap_err().kind, ErrorKind::Timeout);
    script.call(Call::Settle, no_faults).unwrap();
    assert!(script.harness.sim_lanes[&first(0)].generation < 20);
}

#[test]
fn a_build_that_another_kernels_trap_cut_short_fails_no_launch() {
    let mut script = Script::new(Machine::OneWorker, 3, |policy| {
        policy.rules.recovery.set(ErrorKind::KernelFault, [].into());
    });
    script.crash_all();
    let trapped = Cell::new(false);
    let traps_once = |_, task: &Task| {
        (matches!(task, Task::Build(_)) && !trapped.replace(true)).then_some(Fault::Trap)
    };
    script.call(Call::Settle, traps_once).unwrap();
    script.launch(no_faults).unwrap();
}

#[test]
fn a_build_that_was_cut_short_is_not_held_against_the_next_worker() {
    for fault in [Fault::DeviceLost, Fault::Crash] {
        let mut script = after_one_launch();
        script.harness.crash(WorkerId(0));
        let struck = Cell::new(false);
        let once = |_, task: &Task| {
            (matches!(task, Task::Build(_)) && !struck.replace(true)).then_some(fault)
        };
        for _ in 0..10 {
            script.harness.now += ms(10);
            script.step(&once);
        }
        assert!(struck.get());
        script.launch(no_faults).unwrap();
        let record = script.harness.oracle.records.values().last().unwrap();
        assert!(record.is_unanimous() && !record.degraded, "{fault:?}: {record:#?}");
    }
}

#[test]
fn after_xid_109_a_new_worker_is_tested_and_only_a_failure_quarantines() {
    let reading = Reading { xids: Some([109].into()), ..Reading::default() };
    let (assessment, _) = HealthRules::default().assess(&reading, Baseline::default(), ms(0));
    for fault in [None, Some(Fault::KnownAnswers)] {
        let (mut script, device, tests) = (after_one_launch(), DeviceId(1), Cell::new(0));
        script.harness.handle(Event::Assessed { device, assessment });
        let in_the_test = |lane, task: &Task| {
            let is_test = lane == 1 && matches!(task, Task::SelfTest);
            tests.set(tests.get() + u32::from(is_test));
            fault.filter(|_| is_test)
        };
        script.call(Call::Settle, in_the_test).unwrap();
        assert_eq!((script.harness.sim_lanes[&first(1)].generation, tests.get()), (2, 1));
        let state = script.harness.engine.health(Unit::Device(device));
        assert_eq!(state == HealthState::Quarantined, fault.is_some(), "{state}");
    }
}
