//! Lanes that must not be blamed.

use super::*;

#[test]
fn a_lane_is_not_blamed_for_the_upload_of_a_damaged_host_copy() {
    let mut script = Script::new(Machine::Devices, 4, |policy| policy.rules.quarantine.strikes = 1);
    script.launch(no_faults).unwrap();
    script.read(no_faults).unwrap();
    let harness = &mut script.harness;
    harness.host.values().for_each(|bytes| bytes.set(0));
    (0..2).for_each(|worker| harness.crash(WorkerId(worker)));
    script.call(Call::Settle, no_faults).unwrap();
    let output = script.harness.add_buffer(8);
    let uses = [(0, Access::In), (1, Access::Out)];
    let launch = sequence(&[script.buffer, output], &[(script.kernel, &uses)]);
    let ticket = script.harness.submit(Call::Launch(launch), AMPLE);
    // The second lane's complaint comes only once the host has found out for itself.
    for lane in [0, 1] {
        script.harness.pump();
        script.harness.serve(LaneId(lane), None);
    }
    script.wait(ticket, no_faults).unwrap();
    script.read(no_faults).unwrap();
    assert_eq!(script.harness.oracle.quarantined.len(), 0);
}

#[test]
fn the_only_lane_to_run_a_racy_kernel_twice_is_no_suspect() {
    let mut script = Script::new(Machine::Devices, 3, |policy| {
        policy.rules.recovery.set(ErrorKind::Mismatch, [Action::Quarantine].into());
    });
    script.kernel = script.harness.add_kernel("racy", Behaviour::Racy);
    script.call(Call::Load(script.kernel), no_faults).unwrap();
    let others_crash_at_first = |lane, task: &Task| {
        (lane > 0 && matches!(task, Task::Run(run) if run.attempt == 1)).then_some(Fault::Crash)
    };
    script.launch(others_crash_at_first).unwrap_err();
    assert_eq!(script.harness.oracle.quarantined.len(), 0);
}

#[test]
fn a_lane_is_not_quarantined_for_an_input_that_another_cannot_send() {
    let mut script = Script::new(Machine::Devices, 3, |policy| {
        policy.checkpoint.enabled = false;
        policy.rules.recovery.set(ErrorKind::Mismatch, [Action::Quarantine].into());
    });
    script.launch(no_faults).unwrap();
    (1..3).for_each(|worker| script.harness.crash(WorkerId(worker)));
    script.call(Call::Settle, no_faults).unwrap();
    let error = script.launch(|lane, _: &Task| (lane == 0).then_some(Fault::ReadBack)).unwrap_err();
    assert_eq!(error.guarantee, Guarantee::Strong);
}

#[test]
fn a_lane_is_not_quarantined_for_a_sibling_that_hung_on_an_earlier_launch() {
    let mut script = Script::new(Machine::OneWorker, 2, |policy| {
        (policy.rules.redundancy.replicas, policy.rules.redundancy.max_replicas) = (2, Some(2));
        policy.rules.recovery.set(ErrorKind::Timeout, [Action::Quarantine].into());
        policy.rules.deadline.attempt = ms(20);
    });
    script.launch(no_faults).unwrap();
    script.read(no_faults).unwrap();
    let (harness, launch) =
        (&mut script.harness, Call::Launch(in_place(script.kernel, script.buffer)));
    let cancelled = harness.submit(launch.clone(), AMPLE);
    drain(harness, &[0]);
    harness.serve(LaneId(1), Some(Fault::Hang));
    harness.cancel(cancelled);
    harness.now += ms(1);
    let ticket = harness.submit(launch, AMPLE);
    harness.pump();
    harness.now = harness.engine.next_wake();
    script.wait(ticket, no_faults).unwrap();
    assert_eq!(script.harness.oracle.quarantined.len(), 0);
}

#[test]
fn a_lane_that_is_given_up_on_when_the_record_closes_is_judged_at_once() {
    let mut script = Script::new(Machine::Devices, 5, |it| it.rules.redundancy.replicas = 5);
    let crashed = Cell::new(false);
    // In the second attempt one lane never answers, and another never gets the work.
    let faults = |lane, task: &Task| match task {
        Task::Run(run) if run.attempt == 1 && lane >= 2 => {
            crashed.set(true);
            Some(Fault::Crash)
        }
        Task::Run(_) if lane == 3 => Some(Fault::LostReply),
        Task::Build(_) if lane == 4 && crashed.get() => Some(Fault::Hang),
        _ => None,
    };
    script.call(Call::Launch(in_place(script.kernel, script.buffer)), faults).unwrap();
    while script.harness.oracle.records.is_empty() {
        script.harness.now = script.harness.engine.next_wake();
        script.harness.pump();
        script.harness.check_if_asleep();
    }
}

#[test]
fn a_lane_whose_answer_changed_with_its_padding_is_no_suspect() {
    let mut script = Script::new(Machine::OneWorker, 3, |policy| {
        (policy.rules.redundancy.replicas, policy.rules.redundancy.max_replicas) = (2, Some(2));
        let actions = [Action::Failover, Action::Retry, Action::Quarantine];
        policy.rules.recovery.set(ErrorKind::Mismatch, actions.into_iter().collect());
    });
    script.kernel = script.harness.add_kernel("minimum", Behaviour::OverreadsForAMinimum);
    script.call(Call::Load(script.kernel), no_faults).unwrap();
    assert_eq!(script.launch(no_faults).unwrap_err().kind, ErrorKind::KernelFault);
    assert!(script.harness.oracle.quarantined.is_empty());
}

#[test]
fn a_strike_from_when_a_lane_was_out_does_not_deny_it_a_fresh_worker() {
    let mut script =
        Script::new(Machine::WorkerPerLane, 3, |policy| policy.rules.quarantine.strikes = 2);
    let (harness, unit) =
        (&mut script.harness, tercet_core::Unit::Device(tercet_core::DeviceId(0)));
    harness.sim_lanes.get_mut(&first(1)).unwrap().damage = Some(crate::fault::Damage::KernelCode);
    harness.submit(Call::Launch(in_place(script.kernel, script.buffer)), AMPLE);
    drain(harness, &[0, 2]);
    harness.operator_quarantine(unit, true);
    drain(harness, &[0, 1, 2]);
    harness.operator_quarantine(unit, false);
    (0..4).for_each(|_| script.launch(no_faults).unwrap());
    assert!(script.harness.oracle.quarantined.is_empty());
    assert_eq!(script.harness.sim_lanes[&first(1)].generation, 2);
}
