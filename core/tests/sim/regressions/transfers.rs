//! Uploads and read-backs that fail.

use super::*;
use crate::harness::HostTask;

#[test]
fn a_last_copy_that_cannot_be_read_back_is_rebuilt_elsewhere() {
    for fault in [Fault::ReadBack, Fault::LyingHasher(0)] {
        let mut script = Script::new(Machine::Devices, 3, |_| {});
        let faults = |lane, _: &Task| (lane == 0).then_some(fault);
        script.launch(faults).unwrap();
        script.harness.crash(WorkerId(1));
        script.harness.crash(WorkerId(2));
        script.read(faults).unwrap();
    }
}

#[test]
fn inputs_that_are_damaged_on_every_lane_are_loaded_again() {
    let mut script = after_one_launch();
    let output = script.harness.add_buffer(8);
    let uses = [(0, Access::In), (1, Access::Out)];
    let launch = Call::Launch(sequence(&[script.buffer, output], &[(script.kernel, &uses)]));
    let damage_all = |script: &mut Script| {
        script.call(Call::Settle, no_faults).unwrap();
        for (QueueId { lane, .. }, sim_lane) in &mut script.harness.sim_lanes {
            sim_lane.values.values_mut().for_each(|copy| copy.contents = u64::from(lane.0) << 40);
            script.harness.oracle.faulty.insert(*lane);
        }
    };
    script.read(no_faults).unwrap();
    damage_all(&mut script);
    script.call(launch, no_faults).unwrap();
    // This time it is the replay that meets them.
    damage_all(&mut script);
    script.call(Call::Read(output), no_faults).unwrap();
}

#[test]
fn a_slow_fetch_of_a_nominee_is_hedged_on_a_lane_that_answers_later() {
    let mut script = Script::new(Machine::Devices, 5, |policy| {
        policy.rules.redundancy.replicas = 5;
        policy.checkpoint.enabled = false;
    });
    script.kernel = script.harness.add_kernel("rounds", Behaviour::Rounds);
    script.call(Call::Load(script.kernel), no_faults).unwrap();
    script.launch(no_faults).unwrap();
    for _ in 0..40 {
        let harness = &mut script.harness;
        let ticket = harness.submit(Call::Launch(in_place(script.kernel, script.buffer)), AMPLE);
        for lane in [0, 4, 3, 1, 2].map(LaneId) {
            harness.pump();
            harness.check_if_asleep();
            harness.serve(lane, None);
        }
        harness.pump();
        harness.check_if_asleep();
        script.wait(ticket, no_faults).unwrap();
        script.call(Call::Settle, no_faults).unwrap();
    }
}

#[test]
fn the_engine_wakes_when_the_pause_after_failed_fetches_ends() {
    let mut script = Script::new(Machine::Devices, 3, |policy| policy.checkpoint.enabled = false);
    script.launch(no_faults).unwrap();
    script.read(|_, _: &Task| Some(Fault::ReadBack)).unwrap_err();
    assert!(script.harness.engine.next_wake() <= script.harness.now + ms(20));
}

#[test]
fn a_failing_upload_is_given_up_while_another_input_is_awaited() {
    let mut script = after_one_launch();
    (1..3).for_each(|worker| script.harness.crash(WorkerId(worker)));
    script.call(Call::Settle, no_faults).unwrap();
    let (harness, uses) = (&mut script.harness, [(0, Access::In), (1, Access::InOut)]);
    let other = harness.add_buffer(8);
    harness.write(other, 2, false, AMPLE);
    harness
        .submit(Call::Launch(sequence(&[script.buffer, other], &[(script.kernel, &uses)])), AMPLE);
    harness.pump();
    // The first lane, which alone holds the first input, takes its time.
    for uploads in 0.. {
        let Some(Task::Load(..)) = harness.sim_lanes[&first(1)].next_task() else {
            return assert!(uploads > 0);
        };
        assert!(uploads < 50, "busy: the upload is sent without end");
        harness.serve(LaneId(1), Some(Fault::OutOfMemory));
        harness.pump();
    }
}

#[test]
fn a_late_fetch_during_a_check_of_the_hosts_copy_begins_no_second_check() {
    let mut script = after_one_launch();
    let (harness, read) = (&mut script.harness, Call::Read(script.buffer));
    harness.hashes_later = true;
    harness.submit(read.clone(), AMPLE);
    harness.pump();
    harness.now += ms(100);
    drain(harness, &[0]);
    harness.run_host_task(0, true);
    harness.pump();
    harness.host.values().for_each(|bytes| bytes.set(0));
    harness.submit(read.clone(), AMPLE);
    drain(harness, &[1, 2]);
    // The late fetch is hashed before the damaged copy is.
    harness.run_host_task(1, true);
    let ticket = harness.submit(read, AMPLE);
    harness.pump();
    let is_check = |task: &&HostTask| matches!(task, HostTask::Hash(_, None, _));
    assert_eq!(harness.host_tasks.iter().filter(is_check).count(), 1);
    script.wait(ticket, no_faults).unwrap();
}
