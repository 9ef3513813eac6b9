//! Uploads and read-backs that fail.

use super::*;

#[test]
fn a_last_copy_that_cannot_be_read_back_is_rebuilt_elsewhere() {
    for fault in [Fault::ReadBack, Fault::LyingHasher(0)] {
        let mut script = Script::new(Machine::Devices, 3, |_| {});
        let faults = |lane, _: &Task| (lane == 0).then_some(fault);
        script.launch(faults).unwrap();
        script.rig.crash(WorkerId(1));
        script.rig.crash(WorkerId(2));
        script.read(faults).unwrap();
    }
}

#[test]
fn inputs_that_are_damaged_on_every_lane_are_loaded_again() {
    let mut script = after_one_launch();
    let output = script.rig.add_buffer(8);
    let uses = [(0, Access::In), (1, Access::Out)];
    let launch = Call::Launch(sequence(&[script.buffer, output], &[(script.kernel, &uses)]));
    let damage_all = |script: &mut Script| {
        script.call(Call::Settle, no_faults).unwrap();
        for (lane, station) in &mut script.rig.stations {
            station.shelf.values_mut().for_each(|held| held.contents = u64::from(lane.0) << 40);
            script.rig.oracle.tainted.insert(*lane);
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
    script.kernel = script.rig.add_kernel("rounds", Nature::Rounds);
    script.call(Call::Load(script.kernel), no_faults).unwrap();
    script.launch(no_faults).unwrap();
    for _ in 0..40 {
        let rig = &mut script.rig;
        let ticket = rig.submit(Call::Launch(in_place(script.kernel, script.buffer)), AMPLE);
        for lane in [0, 4, 3, 1, 2].map(LaneId) {
            rig.pump();
            rig.probe_if_asleep();
            rig.serve(lane, None);
        }
        rig.pump();
        rig.probe_if_asleep();
        script.wait(ticket, no_faults).unwrap();
        script.call(Call::Settle, no_faults).unwrap();
    }
}

#[test]
fn the_engine_wakes_when_fetches_have_rested() {
    let mut script = Script::new(Machine::Devices, 3, |policy| policy.checkpoint.enabled = false);
    script.launch(no_faults).unwrap();
    script.read(|_, _: &Task| Some(Fault::ReadBack)).unwrap_err();
    assert!(script.rig.engine.next_wake() <= script.rig.now + ms(20));
}

#[test]
fn a_failing_upload_is_given_up_while_another_input_is_awaited() {
    let mut script = after_one_launch();
    (1..3).for_each(|worker| script.rig.crash(WorkerId(worker)));
    script.call(Call::Settle, no_faults).unwrap();
    let (rig, uses) = (&mut script.rig, [(0, Access::In), (1, Access::InOut)]);
    let other = rig.add_buffer(8);
    rig.write(other, 2, false, AMPLE);
    rig.submit(Call::Launch(sequence(&[script.buffer, other], &[(script.kernel, &uses)])), AMPLE);
    rig.pump();
    // The first lane, which alone holds the first input, takes its time.
    for uploads in 0.. {
        let Some(Task::Load(..)) = rig.stations[&LaneId(1)].next_task() else {
            return assert!(uploads > 0);
        };
        assert!(uploads < 50, "busy: the upload is sent without end");
        rig.serve(LaneId(1), Some(Fault::OutOfMemory));
        rig.pump();
    }
}
