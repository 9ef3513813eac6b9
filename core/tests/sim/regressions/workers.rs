//! Restarts, and the builds that follow them.

use super::*;

#[test]
fn a_worker_that_dies_after_each_start_is_restarted_ever_more_slowly() {
    let mut script = after_one_launch();
    script.rig.crash(WorkerId(0));
    let ticket = script.rig.submit(Call::Settle, ms(1000));
    let babbles = |lane, _: &Task| (lane == 0).then_some(Fault::DoubledReply);
    assert_eq!(script.wait(ticket, babbles).unwrap_err().kind, ErrorKind::Timeout);
    script.call(Call::Settle, no_faults).unwrap();
    assert!(script.rig.stations[&LaneId(0)].generation < 20);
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
        script.rig.crash(WorkerId(0));
        let struck = Cell::new(false);
        let once = |_, task: &Task| {
            (matches!(task, Task::Build(_)) && !struck.replace(true)).then_some(fault)
        };
        for _ in 0..10 {
            script.rig.now += ms(10);
            script.step(&once);
        }
        assert!(struck.get());
        script.launch(no_faults).unwrap();
        let record = script.rig.oracle.records.values().last().unwrap();
        assert!(record.is_unanimous() && !record.degraded, "{fault:?}: {record:#?}");
    }
}
