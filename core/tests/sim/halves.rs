//! A pair that divides one device between its two lanes.

use crate::fault::Fault;
use crate::scenario::{Machine, ms};
use crate::script::{Script, no_faults};
use tercet_core::{LaneId, Task, Unit};
use tercet_policies::Cause;

const HALVES: &[(u32, bool)] = &[(0, true), (1, true)];
const THIRDS: &[(u32, bool)] = &[(0, false), (1, false), (2, false)];

fn pair() -> Script {
    Script::new(Machine::OneWorker, 3, |policy| {
        policy.rules.redundancy.replicas = 2;
        policy.rules.quarantine.window = ms(100);
        // Breaking a tie is no recovery action.
        policy.rules.recovery.set(tercet_policies::ErrorKind::Mismatch, Default::default());
    })
}

/// The lanes of the last attempt, and whether each ran on a half.
fn voters(script: &Script) -> Vec<(u32, bool)> {
    let latest = script.harness.oracle.votes.values().last().unwrap();
    latest.voters.iter().map(|(queue, on_half)| (queue.lane.0, *on_half)).collect()
}

#[test]
fn a_tie_is_broken_on_the_partitions_which_are_kept_until_the_strike_lapses() {
    let mut script = pair();
    script.launch(no_faults).unwrap();
    assert_eq!(voters(&script), HALVES);

    let is_on_half = |task: &Task| matches!(task, Task::Run(run) if run.on_half);
    script.launch(|lane, task| (lane == 1 && is_on_half(task)).then_some(Fault::Wrong(1))).unwrap();
    assert_eq!(voters(&script), THIRDS);
    let record = script.harness.oracle.records.values().last().unwrap();
    let found: Vec<_> = record.diagnoses.iter().map(|d| (d.lane.id.0, d.finding.cause)).collect();
    assert_eq!((record.attempts, &*found), (2, &[(1, Cause::Transient)][..]));

    script.launch(no_faults).unwrap();
    assert_eq!(voters(&script), THIRDS[..2]);
    script.harness.now += ms(100);
    script.launch(no_faults).unwrap();
    assert_eq!(voters(&script), HALVES);
}

#[test]
fn the_compute_units_of_a_quarantined_lane_are_left_alone() {
    let mut script = pair();
    script.harness.operator_quarantine(Unit::Lane(LaneId(2)), true);
    script.launch(no_faults).unwrap();
    assert_eq!(voters(&script), THIRDS[..2]);
}

#[test]
fn three_lanes_keep_to_their_partitions() {
    let mut script = Script::new(Machine::OneWorker, 3, |_| {});
    script.launch(no_faults).unwrap();
    assert_eq!(voters(&script), THIRDS);
}
