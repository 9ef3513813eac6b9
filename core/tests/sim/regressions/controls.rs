//! What is tried before a quarantine: control runs, fresh code and fresh workers.

use super::*;
use crate::fault::Damage;
use tercet_core::Ticket;
use tercet_policies::{Cause, Sanction};

/// Lane 0 is wrong once, in its vote.
fn unlucky_ballot(lane: u32, task: &Task) -> Option<Fault> {
    (lane == 0 && matches!(task, Task::Run(run) if run.attempt > 0)).then_some(Fault::Wrong(0))
}

fn last_finding(script: &Script) -> (Cause, Sanction) {
    let mut records = script.harness.oracle.records.range(Ticket(0)..).rev();
    let finding = records.find_map(|(_, record)| record.diagnoses.last()).unwrap().finding;
    (finding.cause, finding.sanction)
}

#[test]
fn a_race_that_shows_once_in_200_control_runs_clears_the_lane() {
    for (shows_in, is_quarantined) in [(200, false), (300, true)] {
        let mut script = after_one_launch();
        (0..2).for_each(|_| script.launch(unlucky_ballot).unwrap());
        let runs = Cell::new(0);
        let faults = |lane, task: &Task| {
            let is_control = lane > 0 && matches!(task, Task::Run(run) if !run.keep);
            runs.set(runs.get() + u32::from(is_control));
            unlucky_ballot(lane, task)
                .or((is_control && runs.get() == shows_in).then_some(Fault::Wrong(1)))
        };
        script.launch(faults).unwrap();
        assert_eq!(script.harness.oracle.quarantined.len(), usize::from(is_quarantined));
        assert_eq!(last_finding(&script).0 == Cause::Nondeterministic, !is_quarantined);
    }
}

#[test]
fn control_runs_that_cannot_be_made_call_for_three_times_the_strikes() {
    let mut script = after_one_launch();
    let faults = |lane, task: &Task| {
        let is_control = lane > 0 && matches!(task, Task::Run(run) if !run.keep);
        unlucky_ballot(lane, task).or(is_control.then_some(Fault::OutOfMemory))
    };
    let launches = (1..20).find(|_| {
        script.launch(faults).unwrap();
        !script.harness.oracle.quarantined.is_empty()
    });
    assert_eq!(launches, Some(9));
}

#[test]
fn control_runs_that_go_wrong_wherever_they_can_be_made_quarantine_no_lane() {
    let mut script = Script::new(Machine::Devices, 5, |it| it.rules.redundancy.replicas = 5);
    let faults = |lane, task: &Task| {
        let is_control = lane > 0 && matches!(task, Task::Run(run) if !run.keep);
        let fault = if lane == 1 { Fault::Wrong(1) } else { Fault::OutOfMemory };
        unlucky_ballot(lane, task).or(is_control.then_some(fault))
    };
    (0..12).for_each(|_| script.launch(faults).unwrap());
    assert_eq!(last_finding(&script), (Cause::Transient, Sanction::Strike));
    assert!(script.harness.oracle.quarantined.is_empty());
}

#[test]
fn a_kernel_that_keeps_trapping_on_one_lane_is_barred_from_it() {
    let mut script = after_one_launch();
    (0..5).for_each(|_| script.launch(on_runs(&[0], Fault::Trap)).unwrap());
    assert_eq!(last_finding(&script), (Cause::Unexplained, Sanction::BarKernel));
    assert!(script.harness.oracle.quarantined.is_empty());
}

#[test]
fn lanes_that_share_a_worker_get_fresh_code_first_and_a_restart_only_if_there_is_time() {
    let cases = [
        (Damage::KernelCode, AMPLE, 1, 0),
        (Damage::Heap, AMPLE, 2, 0),
        (Damage::Heap, ms(9), 1, 1),
    ];
    for (damage, allowed, generation, quarantines) in cases {
        let mut script = Script::new(Machine::OneWorker, 3, |it| it.workers.spare = true);
        script.launch(no_faults).unwrap();
        script.harness.sim_lanes.get_mut(&first(1)).unwrap().damage = Some(damage);
        script.harness.oracle.faulty.insert(LaneId(1));
        let ticket =
            script.harness.submit(Call::Launch(in_place(script.kernel, script.buffer)), allowed);
        script.wait(ticket, no_faults).unwrap();
        script.call(Call::Settle, no_faults).unwrap();
        assert_eq!(script.harness.sim_lanes[&first(1)].generation, generation);
        assert_eq!(script.harness.oracle.quarantined.len(), quarantines);
        // Nothing needs a replay, which a racy kernel could fail.
        script.read(on_runs(&[0, 1, 2], Fault::Crash)).unwrap();
    }
}

#[test]
fn answers_that_vary_take_three_times_the_strikes_if_the_kernel_may_race() {
    for (may_race, strikes) in [(false, 3), (true, 9)] {
        let mut script = after_one_launch();
        if may_race {
            // The simulated lanes say so of every second kernel.
            script.kernel = script.harness.add_kernel("shared", crate::kernel::Behaviour::Good);
            script.call(Call::Load(script.kernel), no_faults).unwrap();
        }
        let salt = Cell::new(0);
        let faults = |lane, task: &Task| {
            salt.set(salt.get() + 1);
            (lane == 0 && matches!(task, Task::Run(_))).then_some(Fault::Wrong(salt.get()))
        };
        let launches = (1..20).find(|_| {
            script.launch(faults).unwrap();
            !script.harness.oracle.quarantined.is_empty()
        });
        assert_eq!((launches, last_finding(&script).0), (Some(strikes), Cause::DataDependent));
    }
}
