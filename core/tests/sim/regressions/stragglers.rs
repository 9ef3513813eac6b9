//! No call waits for one frozen lane longer than its deadline allows.

use super::*;
use tercet_policies::Policy;

const CYCLE: Duration = ms(10);

fn frozen(victim: u32) -> impl Fn(u32, &Task) -> Option<Fault> {
    move |lane, _| (lane == victim).then_some(Fault::Hang)
}

fn within_a_cycle(script: &mut Script, call: Call, faults: impl Fn(u32, &Task) -> Option<Fault>) {
    let ticket = script.harness.submit(call, CYCLE);
    script.wait(ticket, faults).unwrap();
}

/// The lane freezes at each of its tasks in turn, in a loop of writes, launches, reads and loads.
fn no_task_is_waited_for(behaviour: Behaviour, edit: impl Fn(&mut Policy)) {
    for (victim, tasks) in (0..3).flat_map(|victim| (0..12).map(move |tasks| (victim, tasks))) {
        let mut script = Script::new(Machine::WorkerPerLane, 3, &edit);
        let (kernel, input) =
            (script.harness.add_kernel("k", behaviour), script.harness.add_buffer(8));
        let done = Cell::new(0);
        let faults = |lane, task: &Task| {
            done.set(done.get() + u32::from(lane == victim));
            frozen(victim)(lane, task).filter(|_| done.get() == tasks + 1)
        };
        within_a_cycle(&mut script, Call::Load(kernel), faults);
        for round in 0..20 {
            script.harness.write(input, round, true, CYCLE);
            let uses = [(0, Access::In), (1, Access::InOut)];
            let launch = sequence(&[input, script.buffer], &[(kernel, &uses)]);
            within_a_cycle(&mut script, Call::Launch(launch), faults);
            if round % 4 == 0 {
                let read = Call::Read(script.buffer);
                within_a_cycle(&mut script, read, faults);
            }
        }
        assert!(done.get() > tasks || victim == 2, "a lane that was at work never froze");
    }
}

#[test]
fn three_lanes_do_without_a_frozen_one() {
    no_task_is_waited_for(Behaviour::Good, |_| {});
}

#[test]
fn a_pair_with_a_frozen_lane_calls_in_its_third() {
    no_task_is_waited_for(Behaviour::Good, |policy| policy.rules.redundancy.replicas = 2);
}

#[test]
fn a_vote_with_a_tolerance_does_not_wait_for_a_frozen_lanes_answer() {
    no_task_is_waited_for(Behaviour::Rounds, |_| {});
}

#[test]
fn a_checkpoint_does_not_wait_for_a_frozen_lane() {
    no_task_is_waited_for(Behaviour::Good, |policy| policy.checkpoint.log_memory = 1);
}

#[test]
fn launches_wait_only_once_for_a_lane_that_is_stuck_in_a_build() {
    let mut script = after_one_launch();
    script.harness.crash(WorkerId(0));
    let stuck =
        |lane, task: &Task| frozen(0)(lane, task).filter(|_| matches!(task, Task::Build(_)));
    let began = script.harness.now;
    for _ in 0..20 {
        script.call(Call::Launch(in_place(script.kernel, script.buffer)), stuck).unwrap();
    }
    assert!(script.harness.now - began < ms(1100));
}
