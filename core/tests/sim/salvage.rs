//! Device memory that outlives its worker.

use crate::scenario::Machine;
use crate::script::{Script, no_faults};
use std::cell::Cell;
use tercet_core::Task;
use tercet_policies::{Guarantee, Policy};

/// One worker, and a buffer whose contents are on its lanes alone.
fn after_two_launches(edit: impl FnOnce(&mut Policy)) -> Script {
    let mut script = Script::new(Machine::OneWorker, 3, edit);
    script.harness.exported = Some(Default::default());
    script.launch(no_faults).and_then(|()| script.launch(no_faults)).unwrap();
    script
}

/// Kills the worker once `damaged` lanes' copies are damaged alike, and counts what the next launch
/// takes: loads, fetches and replayed runs.
fn cost_of_a_crash(damaged: usize) -> [u32; 3] {
    let (mut script, counts) = (after_two_launches(|_| {}), [(); 3].map(|()| Cell::new(0)));
    for sim_lane in script.harness.sim_lanes.values_mut().take(damaged) {
        sim_lane.values.values_mut().for_each(|copy| copy.contents ^= 1);
    }
    script.crash_all();
    let count = |_, task: &Task| {
        let at = match task {
            Task::Load(..) => 0,
            Task::Fetch(..) => 1,
            Task::Run(run) if run.attempt == 0 => 2,
            _ => return None,
        };
        counts[at].update(|count| count + 1);
        None
    };
    script.launch(count).unwrap();
    script.read(no_faults).unwrap();
    assert_eq!(script.drop_everything(), None);
    counts.map(Cell::into_inner)
}

#[test]
fn sound_survivors_spare_every_transfer_and_the_replay() {
    assert_eq!(cost_of_a_crash(0), [0, 0, 0]);
}

#[test]
fn a_damaged_survivor_is_replaced_from_a_sound_one_or_by_a_replay() {
    assert_eq!(cost_of_a_crash(2), [2, 1, 0]);
    assert_eq!(cost_of_a_crash(3), [3, 1, 2]);
}

#[test]
fn what_counts_as_lost_does_not_come_back() {
    let mut script = after_two_launches(|policy| policy.checkpoint.enabled = false);
    script.crash_all();
    for _ in 0..2 {
        assert_eq!(script.read(no_faults).unwrap_err().guarantee, Guarantee::Basic);
        script.call(tercet_core::Call::Settle, no_faults).unwrap();
    }
}
