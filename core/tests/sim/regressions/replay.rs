//! The log, and rebuilding what was lost.

use super::*;
use crate::sim_lane::SimLane;

#[test]
fn a_launch_that_waits_for_a_full_log_begins_once_it_is_freed() {
    let mut script = Script::new(Machine::Devices, 3, |policy| policy.checkpoint.log_memory = 1);
    let launch = Call::Launch(in_place(script.kernel, script.buffer));
    script.harness.submit(launch.clone(), AMPLE);
    script.harness.write(script.buffer, 2, false, AMPLE);
    script.call(launch, no_faults).unwrap();
    assert!(script.harness.now < ms(1));
}

#[test]
fn one_wrong_lane_cannot_make_a_replay_give_up() {
    let mut script = after_one_launch();
    script.crash_all();
    let faults = |lane, task: &Task| {
        on_runs(&[0], Fault::Wrong(0))(lane, task)
            .or(on_runs(&[1, 2], Fault::OutOfMemory)(lane, task))
    };
    for _ in 0..20 {
        assert!(script.read(faults).is_err());
    }
    script.read(no_faults).unwrap();
}

#[test]
fn a_replay_leaves_a_lane_that_takes_its_worker_down() {
    let mut script = Script::new(Machine::OneWorker, 3, |_| {});
    script.launch(no_faults).unwrap();
    script.crash_all();
    script.read(on_runs(&[0], Fault::Crash)).unwrap();
}

#[test]
fn a_launch_that_no_lane_can_repeat_is_named_lost() {
    let mut script = after_one_launch();
    script.harness.oracle.may_lose = true;
    script.crash_all();
    let error = script.read(on_runs(&[0, 1, 2], Fault::Wrong(0))).unwrap_err();
    assert_eq!(error.lost, ["buffer0".into()]);
}

#[test]
fn a_commit_whose_voters_have_just_died_is_planned_for_at_once() {
    let mut script = Script::new(Machine::Devices, 9, |_| {});
    script.launch(no_faults).unwrap();
    let (kept, other) = (script.buffer, script.harness.add_buffer(8));
    script.harness.write(other, 2, false, AMPLE);
    let launch = sequence(&[other], &[(script.kernel, &[(0, Access::Out)])]);
    let ticket = script.harness.submit(Call::Launch(launch), AMPLE);
    script.step(&no_faults);
    script.crash_all();
    script.harness.pump();
    script.harness.check_if_asleep();
    script.wait(ticket, no_faults).unwrap();
    for buffer in [kept, other] {
        script.call(Call::Read(buffer), no_faults).unwrap();
    }
    assert_eq!(script.harness.sim_lanes.len(), 3, "spare devices were started for the replay");
}

#[test]
fn a_buffer_that_was_named_lost_stays_lost_when_a_late_lane_answers() {
    let mut script = Script::new(Machine::Devices, 3, |policy| policy.checkpoint.enabled = false);
    script.launch(no_faults).unwrap();
    let harness = &mut script.harness;
    harness.submit(Call::Launch(in_place(script.kernel, script.buffer)), AMPLE);
    harness.pump();
    for lane in 0..2 {
        harness.serve(LaneId(lane), None);
        harness.crash(WorkerId(lane));
    }
    harness.submit(Call::Read(script.buffer), AMPLE);
    harness.pump();
    script.call(Call::Settle, no_faults).unwrap();
    assert_eq!(script.read(no_faults).unwrap_err().lost, ["buffer0".into()]);
}

#[test]
fn a_replay_whose_result_keeps_being_lost_moves_on_and_then_stalls() {
    let mut script = after_one_launch();
    script.crash_all();
    let error = script.read(on_runs(&[0, 1, 2], Fault::DoubledReply)).unwrap_err();
    assert_eq!(error.kind, ErrorKind::WorkerLost);
    script.read(on_runs(&[0], Fault::DoubledReply)).unwrap();
}

#[test]
fn a_replay_that_is_planned_anew_keeps_what_it_has_made() {
    let mut script = after_one_launch();
    (0..20).for_each(|_| script.launch(no_faults).unwrap());
    script.crash_all();
    let first_steps = Cell::new(0);
    let faults = |lane, task: &Task| {
        let Task::Run(run) = task else { return None };
        first_steps.set(first_steps.get() + u32::from(run.launch == 0));
        (lane == 0 && run.launch == 20).then_some(Fault::Wrong(0))
    };
    script.read(faults).unwrap();
    assert_eq!(first_steps.get(), 1);
}

#[test]
fn a_replay_does_not_wait_for_a_worker_in_a_crash_loop() {
    let mut script = after_one_launch();
    script.crash_all();
    let failed = [Cell::new(false), Cell::new(false)];
    let faults = |lane: u32, task: &Task| match failed.get(lane as usize) {
        Some(failed) => {
            (matches!(task, Task::Run(_)) && !failed.replace(true)).then_some(Fault::OutOfMemory)
        }
        None => Some(Fault::DoubledReply),
    };
    script.read(faults).unwrap();
}

#[test]
fn the_outputs_of_a_wrong_replay_are_dropped() {
    let mut script = after_one_launch();
    script.crash_all();
    script.read(on_runs(&[0, 1], Fault::Wrong(0))).unwrap();
    let holders = script.harness.sim_lanes.values().filter(|sim_lane| !sim_lane.values.is_empty());
    assert_eq!(holders.count(), 1);
}

#[test]
fn a_late_wrong_vote_that_overwrites_the_only_copy_brings_another_replay() {
    let mut script = Script::new(Machine::Devices, 3, |_| {});
    let (harness, launch) =
        (&mut script.harness, Call::Launch(in_place(script.kernel, script.buffer)));
    // The third lane is still busy with a cancelled launch, so its vote on the next is held back.
    let cancelled = harness.submit(launch.clone(), AMPLE);
    harness.pump();
    harness.cancel(cancelled);
    let ticket = harness.submit(launch, AMPLE);
    drain(harness, &[0, 1]);
    assert!(harness.oracle.results[&ticket].is_ok());
    (0..2).for_each(|worker| harness.crash(WorkerId(worker)));
    let voted_late = Cell::new(false);
    let faults = |_, task: &Task| {
        let is_late_vote = matches!(task, Task::Run(run) if (run.launch, run.attempt) == (1, 1));
        voted_late.set(voted_late.get() || is_late_vote);
        is_late_vote.then_some(Fault::Wrong(0))
    };
    script.call(Call::Settle, faults).unwrap();
    assert!(voted_late.get());
    script.read(no_faults).unwrap();
}

#[test]
fn a_replaced_value_that_is_being_saved_takes_its_log_with_it() {
    const LEN: u64 = 1 << 20;
    let mut script = Script::new(Machine::Devices, 3, |policy| {
        policy.checkpoint.log_memory = LEN / 2;
        policy.checkpoint.replay_time = Duration::from_micros(2);
    });
    script.buffer = script.harness.add_buffer(LEN);
    let (harness, launch) =
        (&mut script.harness, Call::Launch(in_place(script.kernel, script.buffer)));
    harness.hashes_later = true;
    harness.write(script.buffer, 2, false, AMPLE);
    harness.submit(launch.clone(), AMPLE);
    // The checkpoint's copy has arrived, and the host has yet to hash it.
    while script.harness.host_tasks.is_empty() {
        script.step(&no_faults);
    }
    let harness = &mut script.harness;
    harness.write(script.buffer, 3, false, AMPLE);
    harness.pump();
    assert_eq!(harness.engine.usage().log_memory, 0, "nothing needs the first contents any more");
    script.call(launch, no_faults).unwrap();
}

#[test]
fn a_stalled_replay_lets_go_of_what_nobody_wants() {
    let mut script = after_one_launch();
    script.crash_all();
    script.read(on_runs(&[0, 1, 2], Fault::OutOfMemory)).unwrap_err();
    // No call follows, since one would end the stall.
    script.harness.engine.drop_buffer(script.buffer);
    script.harness.engine.drop_kernel(script.kernel);
    (0..10).for_each(|_| script.step(&no_faults));
    assert_eq!(script.harness.leftovers(), None);
}

#[test]
fn a_replay_goes_on_once_a_late_ballot_proves_its_input() {
    let mut script = Script::new(Machine::Devices, 3, |_| {});
    let (harness, launch) =
        (&mut script.harness, Call::Launch(in_place(script.kernel, script.buffer)));
    harness.hashes_later = true;
    // The read leaves the first result on its way to the host, so that the replay waits for it.
    for call in [launch.clone(), Call::Read(script.buffer), launch] {
        let ticket = harness.submit(call, AMPLE);
        drain(harness, &[0, 1]);
        harness.cancel(ticket);
    }
    (0..2).for_each(|worker| harness.crash(WorkerId(worker)));
    harness.pump();
    for _load_and_vote in 0..2 {
        harness.serve(LaneId(2), None);
        harness.pump();
        harness.check_if_asleep();
    }
    script.read(no_faults).unwrap();
}

#[test]
fn a_replay_is_woken_when_its_kernel_is_barred_from_the_lane_that_it_waits_for() {
    let mut script = Script::new(Machine::Mixed, 3, |_| {});
    // Floats would be brought to the host, to see whether only their NaNs differ.
    script.harness.oracle.add_buffer(8);
    script.buffer = script.harness.engine.add_buffer(None, tercet_core::Element::U64, 8);
    script.harness.write(script.buffer, 1, false, AMPLE);
    let faults = on_runs(&[0], Fault::Wrong(0));
    script.call(Call::Launch(in_place(script.kernel, script.buffer)), &faults).unwrap();
    // The last of the tests is a run in a fresh worker.
    let is_last = |it: &SimLane| it.generation == 2 && matches!(it.next_task(), Some(Task::Run(_)));
    while !script.harness.sim_lanes.get(&first(0)).is_some_and(is_last) {
        assert!(script.harness.passes < 100, "the dissenter is never tested");
        script.step(&faults);
        (0..2).for_each(|_| script.harness.pump());
    }
    script.harness.serve(LaneId(0), Some(Fault::Wrong(0)));
    script.crash_all();
    script.harness.pump();
    assert!(script.harness.engine.next_wake() <= script.harness.now);
    script.read(no_faults).unwrap();
}

#[test]
fn a_ballot_does_not_vouch_for_a_wrong_replay_that_was_no_longer_needed() {
    let mut script = after_one_launch();
    let (harness, launch) = (&mut script.harness, in_place(script.kernel, script.buffer));
    harness.exported = Some(Default::default());
    // Ballots are judged only after the review, for which the output must reach the host.
    harness.submit(Call::Launch(Sequence { review: true, ..launch.clone() }), AMPLE);
    harness.pump();
    (0..3).for_each(|lane| harness.serve(LaneId(lane), None));
    harness.pump();
    harness.sim_lanes.get_mut(&first(0)).unwrap().values.pop_last();
    (0..3).for_each(|worker| harness.crash(WorkerId(worker)));
    harness.pump();
    harness.now += ms(100);
    harness.pump();
    while !matches!(harness.sim_lanes[&first(0)].next_task(), Some(Task::Run(_))) {
        harness.serve(LaneId(0), None);
        harness.pump();
    }
    // Another lane has salvaged the output.
    drain(harness, &[1]);
    harness.serve(LaneId(0), Some(Fault::Wrong(0)));
    harness.pump();
    harness.run_host_task(0, true);
    harness.pump();
    script.call(Call::Launch(launch), no_faults).unwrap();
}

#[test]
fn a_replay_has_the_padding_that_won_the_vote() {
    let mut script = Script::new(Machine::Devices, 3, |_| {});
    script.kernel = script.harness.add_kernel("minimum", Behaviour::OverreadsForAMinimum);
    script.call(Call::Load(script.kernel), no_faults).unwrap();
    // With its own padding, the second lane would give another answer.
    script.launch(on_runs(&[1], Fault::OutOfMemory)).unwrap();
    script.crash_all();
    script.read(on_runs(&[0, 2], Fault::OutOfMemory)).unwrap();
}

#[test]
fn a_replay_is_not_given_up_before_the_lanes_that_won_have_tried() {
    let mut script = after_one_launch();
    script.crash_all();
    let faults = |lane, task: &Task| {
        on_runs(&[0], Fault::OutOfMemory)(lane, task)
            .or(on_runs(&[1, 2], Fault::Wrong(0))(lane, task))
    };
    (0..20).for_each(|_| assert!(script.read(faults).unwrap_err().lost.is_empty()));
    script.read(no_faults).unwrap();
}

#[test]
fn a_dissent_that_was_compared_does_not_take_the_place_of_a_replayed_output() {
    let mut script = Script::new(Machine::Mixed, 3, |_| {});
    let minimum = script.harness.add_kernel("minimum", Behaviour::OverreadsForAMinimum);
    script.call(Call::Load(minimum), no_faults).unwrap();
    let outputs = [(0, Access::InOut), (1, Access::InOut)];
    let mut launch = sequence(&[script.buffer], &[(minimum, &outputs)]);
    launch.buffers.push(None);
    script.call(Call::Launch(launch), no_faults).unwrap();
    let is_comparing = |it: &SimLane| matches!(it.next_task(), Some(Task::Compare(..)));
    while !is_comparing(&script.harness.sim_lanes[&first(1)]) {
        assert!(script.harness.passes < 100, "the NaNs are never compared");
        script.step(&no_faults);
        script.harness.pump();
    }
    // The status word is lost, and only the dissenter is up to replay the launch.
    [0, 2].into_iter().for_each(|worker| script.harness.crash(WorkerId(worker)));
    drain(&mut script.harness, &[1]);
    script.call(Call::Settle, no_faults).unwrap();
    script.launch(no_faults).unwrap();
}

#[test]
fn a_buffer_is_not_given_up_while_a_lane_that_won_its_vote_may_return() {
    let mut script = after_one_launch();
    script.crash_all();
    let faults = |lane, task: &Task| match lane {
        0 => Some(Fault::DeviceLost),
        _ => on_runs(&[1, 2], Fault::Wrong(lane.into()))(lane, task),
    };
    for _ in 0..10 {
        assert_eq!(script.read(faults).unwrap_err().guarantee, Guarantee::Strong);
    }
    script.read(no_faults).unwrap();
}
