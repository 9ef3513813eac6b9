//! One story for each fault that the simulator has found.

use crate::client::in_place;
use crate::scenario::{Machine, ms};
use crate::script::{AMPLE, Script, no_faults};
use crate::station::Fault;
use tercet_core::{Call, LaneId, Task, WorkerId};
use tercet_policies::ErrorKind;

/// Three devices, and a buffer whose contents are on the lanes alone.
fn after_one_launch() -> Script {
    let mut script = Script::new(Machine::Devices, 3, |_| {});
    script.launch(no_faults).unwrap();
    script
}

fn on_runs(lanes: &[u32], fault: Fault) -> impl Fn(u32, &Task) -> Option<Fault> {
    move |lane, task| (lanes.contains(&lane) && matches!(task, Task::Run(_))).then_some(fault)
}
