//! Several calls in flight.

use crate::client::{in_place, sequence};
use crate::fault::Fault;
use crate::kernel::Behaviour;
use crate::scenario::{Machine, ms};
use crate::script::{AMPLE, Script, no_faults};
use std::time::Duration;
use tercet_core::{Access, Call, QueueId, Sequence, Task, Ticket, Transfers};
use tercet_policies::{ErrorKind, Guarantee, Policy, Priority, WhenFull};

fn open(edit: impl FnOnce(&mut Policy)) -> Script {
    Script::new(Machine::OneWorker, 3, edit)
}

/// Lets `time` pass. Every task is served at once, but for those that are `slow`.
fn pass(script: &mut Script, time: Duration, slow: impl Fn(QueueId, &Task) -> bool) {
    let (harness, step) = (&mut script.harness, Duration::from_micros(100));
    let end = harness.now + time;
    while harness.now < end {
        harness.pump();
        let mut queues = harness.sim_lanes.values();
        match queues.find(|s| s.next_task().is_some_and(|it| !slow(s.queue, it))).map(|s| s.queue) {
            Some(queue) => harness.serve(queue, None),
            None => harness.now = harness.engine.next_wake().clamp(harness.now + step, end + step),
        }
    }
}

fn runs_on_normal_queues(queue: QueueId, task: &Task) -> bool {
    matches!(task, Task::Run(_)) && queue.index != QueueId::URGENT
}

fn runs_on_the_first_queue(queue: QueueId, task: &Task) -> bool {
    matches!(task, Task::Run(_)) && queue.index == 0
}

fn has_succeeded(script: &Script, ticket: Ticket) -> bool {
    script.harness.oracle.results.get(&ticket).is_some_and(Result::is_ok)
}

fn finish(mut script: Script, tickets: &[Ticket]) {
    tickets.iter().for_each(|&ticket| script.wait(ticket, no_faults).unwrap());
    assert_eq!(script.drop_everything(), None);
}

#[test]
fn a_launch_passes_a_long_one_unless_it_depends_on_it_or_the_policy_forbids_it() {
    for overlap in [true, false] {
        let mut script = open(|policy| policy.queue.overlap = overlap);
        let other = script.add_buffer();
        let [long, dependent, independent] =
            [script.buffer, script.buffer, other].map(|it| script.submit(it, Priority::Normal));
        let read = script.harness.submit(Call::Read(other), AMPLE);
        pass(&mut script, ms(20), runs_on_the_first_queue);
        let done = [long, dependent, independent, read].map(|it| has_succeeded(&script, it));
        assert_eq!(done, [false, false, overlap, overlap]);
        finish(script, &[long, dependent, independent, read]);
    }
}

#[test]
fn a_build_holds_up_only_the_launches_of_its_kernel() {
    let mut script = open(|_| {});
    let (kernel, other) = (script.harness.add_kernel("new", Behaviour::Good), script.add_buffer());
    let load = script.harness.submit(Call::Load(kernel), AMPLE);
    let dependent = script.harness.submit(Call::Launch(in_place(kernel, other)), AMPLE);
    let independent = script.submit(script.buffer, Priority::Normal);
    pass(&mut script, ms(20), |_, task| *task == Task::Build(kernel));
    let done = [load, dependent, independent].map(|it| has_succeeded(&script, it));
    assert_eq!(done, [false, false, true]);
    script.harness.engine.drop_kernel(kernel);
    finish(script, &[load, dependent]);
}

#[test]
fn a_checkpoint_that_is_stuck_behind_a_build_holds_up_no_launch() {
    // The larger buffer is too large to leave through another queue. With the longer history, the
    // buffer's own launches fill the log.
    for (len, history) in [(8, 1), (100 << 20, 1), (8, 10)] {
        let mut script = open(|policy| policy.checkpoint.log_memory = 16_000);
        let (kernel, idle) =
            (script.harness.add_kernel("new", Behaviour::Good), script.add_buffer_of(len));
        for _ in 0..history {
            let launch = script.submit(idle, Priority::Normal);
            pass(&mut script, ms(1), |_, task| history > 1 && matches!(task, Task::Fetch(..)));
            script.wait(launch, no_faults).unwrap();
        }
        let load = script.harness.submit(Call::Load(kernel), AMPLE);
        for round in 0..40 {
            let launch = script.submit(script.buffer, Priority::Normal);
            pass(&mut script, ms(10), |queue, _| queue.index == 0);
            assert!(has_succeeded(&script, launch), "{len} bytes, {history} launches: {round}");
        }
        script.harness.engine.drop_kernel(kernel);
        finish(script, &[load]);
    }
}

#[test]
fn an_acceptance_check_holds_up_only_what_depends_on_it() {
    let mut script = open(|_| {});
    let other = script.add_buffer();
    let reviewed = Sequence { review: true, ..in_place(script.kernel, script.buffer) };
    let reviewed = script.harness.submit(Call::Launch(reviewed), AMPLE);
    let [dependent, independent] =
        [script.buffer, other].map(|it| script.submit(it, Priority::Normal));
    pass(&mut script, ms(20), |_, _| false);
    let done = [reviewed, dependent, independent].map(|it| has_succeeded(&script, it));
    assert_eq!(done, [false, false, true]);
    finish(script, &[reviewed, dependent]);
}

#[test]
fn an_urgent_launch_passes_a_full_queue_and_lends_its_priority_to_what_it_waits_for() {
    let mut script = open(|policy| policy.queue.depth = 6);
    let buffers = [(); 8].map(|()| script.add_buffer());
    script.call(Call::Settle, no_faults).unwrap();
    let long = buffers.map(|buffer| script.submit(buffer, Priority::Normal));
    pass(&mut script, ms(20), runs_on_normal_queues);
    let urgent = script.submit(script.buffer, Priority::Urgent);
    pass(&mut script, ms(1), runs_on_normal_queues);
    assert!(has_succeeded(&script, urgent));
    assert!(!long.iter().any(|&it| has_succeeded(&script, it)));

    // The fifth has had no queue yet, and the last no room.
    for at in [4, 7] {
        let urgent = script.submit(buffers[at], Priority::Urgent);
        pass(&mut script, ms(1), runs_on_normal_queues);
        assert!(has_succeeded(&script, long[at]) && has_succeeded(&script, urgent));
    }
    finish(script, &long);
}

#[test]
fn an_inherited_priority_makes_no_second_copy_of_a_large_buffer() {
    for (len, moves) in [(64 << 10, true), (128 << 20, false)] {
        let mut script = open(|_| {});
        let buffer = script.add_buffer_of(len);
        let long =
            [(); 3].map(|()| script.add_buffer()).map(|it| script.submit(it, Priority::Normal));
        pass(&mut script, ms(20), runs_on_normal_queues);
        let heir = script.submit(buffer, Priority::Normal);
        let read = script.harness.submit_as(Some(Priority::Urgent), Call::Read(buffer), AMPLE);
        pass(&mut script, ms(20), runs_on_normal_queues);
        assert_eq!(has_succeeded(&script, heir), moves);
        finish(script, &[&long[..], &[heir, read]].concat());
    }
}

#[test]
fn a_queue_that_cannot_be_opened_bars_no_kernel_from_its_host() {
    let mut script = Script::new(Machine::Hosts, 3, |_| {});
    let no_room = |_, task: &Task| (*task == Task::SelfTest).then_some(Fault::OutOfMemory);
    let refused = script.submit(script.buffer, Priority::Urgent);
    let _ = script.wait(refused, no_room);
    let was_told = |what| script.harness.oracle.coverage.0.contains_key(&("notice", what));
    assert!(was_told("queue refused") && !was_told("build failed"));
    let later = [Priority::Urgent, Priority::Normal].map(|it| script.submit(script.buffer, it));
    finish(script, &later);
}

#[test]
fn a_short_deadline_that_is_over_no_longer_hurries_other_calls() {
    let mut script = open(|_| {});
    let other = script.add_buffer();
    script.launch(no_faults).unwrap();
    let hurried = script.harness.submit(Call::Read(other), ms(8));
    let read = script.harness.submit(Call::Read(script.buffer), AMPLE);
    // In a hurry, a second lane would be asked after an eighth of that deadline.
    let is_fetch = |task: &Task| matches!(task, Task::Fetch(..));
    pass(&mut script, ms(5), |_, task| is_fetch(task));
    let tasks = script.harness.sim_lanes.values().flat_map(|queue| &queue.inbox);
    assert_eq!(tasks.filter(|task| is_fetch(task)).count(), 1);
    finish(script, &[hurried, read]);
}

#[test]
fn settle_waits_for_a_full_queue_that_refuses_other_calls() {
    let mut script =
        open(|policy| (policy.queue.depth, policy.queue.when_full) = (2, WhenFull::Fail));
    let calls = [(); 3].map(|()| script.submit(script.buffer, Priority::Normal));
    let settle = script.harness.submit(Call::Settle, AMPLE);
    assert_eq!(script.wait(calls[2], no_faults).unwrap_err().kind, ErrorKind::Resources);
    finish(script, &[calls[0], calls[1], settle]);
}

#[test]
fn a_call_that_other_work_starves_ends_with_an_error_that_says_so() {
    let mut script = open(|_| {});
    let long = [(); 3].map(|()| script.add_buffer()).map(|it| script.submit(it, Priority::Normal));
    pass(&mut script, ms(20), runs_on_normal_queues);
    let starved =
        script.harness.submit(Call::Launch(in_place(script.kernel, script.buffer)), ms(5));
    pass(&mut script, ms(6), runs_on_normal_queues);
    let error = script.harness.oracle.results[&starved].clone().unwrap_err();
    assert_eq!((error.kind, error.guarantee), (ErrorKind::Timeout, Guarantee::Strong));
    assert!(error.message.contains("busy with other work"), "{}", error.message);
    finish(script, &long);
}

#[test]
fn time_that_a_launch_loses_to_urgent_work_is_not_held_against_it() {
    let mut script = open(|policy| policy.rules.deadline.attempt = ms(100));
    let (other, generation) =
        (script.add_buffer(), script.harness.sim_lanes[&first_queue()].generation);
    let long = script.submit(script.buffer, Priority::Normal);
    for _ in 0..10 {
        let urgent = script.submit(other, Priority::Urgent);
        pass(&mut script, ms(30), |_, task| matches!(task, Task::Run(_)));
        pass(&mut script, Duration::from_micros(1), runs_on_normal_queues);
        assert!(has_succeeded(&script, urgent));
    }
    script.wait(long, no_faults).unwrap();
    script.call(Call::Settle, no_faults).unwrap();
    assert_eq!(script.harness.oracle.records[&long].attempts, 1);
    assert_eq!(script.harness.sim_lanes[&first_queue()].generation, generation);
}

fn first_queue() -> QueueId {
    tercet_core::LaneId(0).into()
}

#[test]
fn a_crash_a_trap_or_a_hang_fails_only_the_launch_at_fault() {
    use Behaviour::{Crashes, Hangs, Traps};
    for machine in [Machine::OneWorker, Machine::Devices] {
        for (behaviour, place) in
            [Crashes, Traps, Hangs].into_iter().flat_map(|it| [(it, 0), (it, 2)])
        {
            let mut script = Script::new(machine, 3, |it| it.rules.deadline.attempt = ms(100));
            let bad = script.harness.add_kernel("bad", behaviour);
            script.call(Call::Load(bad), no_faults).unwrap();
            let tickets = [0, 1, 2].map(|at| {
                let launch =
                    in_place(if at == place { bad } else { script.kernel }, script.add_buffer());
                let priority = (at == 1).then_some(Priority::Urgent);
                script.harness.submit_as(priority, Call::Launch(launch), AMPLE)
            });
            // All three are on the lanes when the first of them runs.
            pass(&mut script, ms(10), |_, task| matches!(task, Task::Run(_)));
            let failed = tickets.map(|ticket| script.wait(ticket, no_faults).is_err());
            assert_eq!(failed, [0, 1, 2].map(|at| at == place), "{behaviour:?} on {machine:?}");
            assert!(script.harness.oracle.quarantined.is_empty());
        }
    }
}

#[test]
fn a_transaction_whose_read_fails_has_changed_nothing() {
    let mut script = open(|_| {});
    let (state, measurement) = (script.buffer, script.add_buffer());
    script.call(Call::Settle, no_faults).unwrap();
    let contents =
        |script: &Script| [state, measurement].map(|it| script.harness.oracle.contents(it));
    let cycle = |script: &mut Script| {
        let mut cycle = sequence(
            &[measurement, state],
            &[(script.kernel, &[(0, Access::In), (1, Access::InOut)])],
        );
        let value = script.harness.add_value(measurement, 77 << 20);
        cycle.transfers = Transfers {
            writes: [(measurement, value)].into_iter().collect(),
            reads: [state].into_iter().collect(),
        };
        Call::Launch(cycle)
    };
    let (before, first, second) = (contents(&script), cycle(&mut script), cycle(&mut script));
    let damage = |_, task: &Task| matches!(task, Task::Fetch(..)).then_some(Fault::ReadBack);
    assert_eq!(script.call(first, damage).unwrap_err().guarantee, Guarantee::Strong);
    // The oracle holds each read to the contents that it knows.
    [state, measurement].into_iter().for_each(|it| script.call(Call::Read(it), no_faults).unwrap());
    assert_eq!(contents(&script), before);
    script.call(second, no_faults).unwrap();
    assert!(contents(&script).iter().zip(before).all(|(after, before)| *after != before));
}
