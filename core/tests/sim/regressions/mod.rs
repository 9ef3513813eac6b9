//! One scripted test for each rule, or for each fault that the simulator has found.

mod blame;
mod controls;
mod replay;
mod stragglers;
mod transfers;
mod workers;

use crate::client::{in_place, sequence};
use crate::fault::Fault;
use crate::harness::Harness;
use crate::kernel::Behaviour;
use crate::scenario::{Machine, first, ms};
use crate::script::{AMPLE, Script, no_faults};
use std::cell::Cell;
use std::time::Duration;
use tercet_core::{Access, Call, LaneId, QueueId, Sequence, Task, WorkerId};
use tercet_policies::{Action, ErrorKind, Guarantee};

/// Three devices, and a buffer whose contents are on the lanes alone.
fn after_one_launch() -> Script {
    let mut script = Script::new(Machine::Devices, 3, |_| {});
    script.launch(no_faults).unwrap();
    script
}

fn on_runs(lanes: &[u32], fault: Fault) -> impl Fn(u32, &Task) -> Option<Fault> {
    move |lane, task| (lanes.contains(&lane) && matches!(task, Task::Run(_))).then_some(fault)
}

/// Lets these lanes work until they have nothing to do.
fn drain(harness: &mut Harness, lanes: &[u32]) {
    harness.pump();
    while let Some(lane) = lanes
        .iter()
        .copied()
        .map(LaneId)
        .find(|lane| harness.sim_lanes[&(*lane).into()].next_task().is_some())
    {
        harness.serve(lane, None);
        harness.pump();
    }
}
