//! When a buffer that launches go on changing is copied to the host.

use crate::client::in_place;
use crate::fault::Fault;
use crate::kernel::Behaviour;
use crate::scenario::{Machine, ms};
use crate::script::{AMPLE, Faults, Script, no_faults};
use std::cell::Cell;
use tercet_core::{Call, Task};

/// Launches in place, with a log that holds about ten. Gives the most values that a lane held.
fn run_chain(hashing_takes: u32, faults: impl Faults) -> usize {
    let mut script =
        Script::new(Machine::Devices, 3, |policy| policy.checkpoint.log_memory = 16_000);
    script.harness.hashes_later = true;
    let mut most_held = 0;
    for round in 1..=100 {
        // The host is slow to check what it has fetched, so launches overtake the checkpoint.
        let waiting = match round % hashing_takes {
            0 => Vec::new(),
            _ => std::mem::take(&mut script.harness.host_tasks),
        };
        script.call(Call::Launch(in_place(script.kernel, script.buffer)), &faults).unwrap();
        script.harness.host_tasks.extend(waiting);
        script.harness.pump();
        script
            .harness
            .sim_lanes
            .values_mut()
            .for_each(|sim_lane| sim_lane.do_tasks_without_reply());
        most_held =
            script.harness.sim_lanes.values().map(|it| it.values.len()).fold(most_held, usize::max);
    }
    assert!(script.harness.now < ms(1000), "launches waited until {:?}", script.harness.now);
    script.crash_all();
    script.read(no_faults).unwrap();
    most_held
}

#[test]
fn a_checkpoint_keeps_no_version_on_the_lanes() {
    assert_eq!(run_chain(3, no_faults), 1);
}

#[test]
fn a_checkpoint_whose_copy_is_damaged_or_never_checked_is_taken_again() {
    let fetches = Cell::new(0);
    let every_other = |_, task: &Task| {
        let is_fetch = matches!(task, Task::Fetch(..));
        (is_fetch && fetches.replace(fetches.get() + 1) % 4 == 0).then_some(Fault::ReadBack)
    };
    run_chain(3, every_other);
    assert!(fetches.get() > 4);
    run_chain(1000, no_faults);
}

#[test]
fn a_checkpoint_of_many_buffers_saves_them_all_though_copies_are_damaged() {
    let mut script =
        Script::new(Machine::Devices, 3, |policy| policy.checkpoint.log_memory = 96_000);
    let buffers: Vec<_> = (0..40).map(|_| script.harness.add_buffer(8)).collect();
    let first_lane_damages = |lane, task: &Task| {
        (lane == 0 && matches!(task, Task::Fetch(..))).then_some(Fault::ReadBack)
    };
    for &buffer in &buffers {
        script.harness.write(buffer, 1, false, AMPLE);
    }
    // The log is half full at the 31st.
    for &buffer in &buffers[..31] {
        script.call(Call::Launch(in_place(script.kernel, buffer)), first_lane_damages).unwrap();
    }
    (0..200).for_each(|_| script.step(&first_lane_damages));
    assert_eq!(script.harness.engine.usage().logged_launches, 0);
}

#[test]
fn a_tolerant_result_goes_to_the_host_unless_the_lanes_have_long_been_equal() {
    for (behaviour, wanted) in [(Behaviour::NeedsNoTolerance, 8), (Behaviour::Rounds, 20)] {
        let mut script = Script::new(Machine::Devices, 3, |_| {});
        script.kernel = script.harness.add_kernel("tolerant", behaviour);
        script.call(Call::Load(script.kernel), no_faults).unwrap();
        let fetches = Cell::new(0);
        let count = |_, task: &Task| {
            fetches.set(fetches.get() + u32::from(matches!(task, Task::Fetch(..))));
            None
        };
        (0..20).for_each(|_| script.launch(count).unwrap());
        assert_eq!(fetches.get(), wanted, "{behaviour:?}");
        script.crash_all();
        script.launch(no_faults).unwrap();

        // One wrong answer, and the kernel must prove itself again.
        let wrong = |lane, task: &Task| {
            (lane == 0 && matches!(task, Task::Run(_))).then_some(Fault::Wrong(1))
        };
        script.call(Call::Launch(in_place(script.kernel, script.buffer)), wrong).unwrap();
        script.call(Call::Settle, no_faults).unwrap();
        fetches.set(0);
        (0..8).for_each(|_| script.launch(count).unwrap());
        assert_eq!(fetches.get(), 8, "{behaviour:?}");
        script.read(no_faults).unwrap();
    }
}
