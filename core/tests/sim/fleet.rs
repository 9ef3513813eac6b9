//! A fleet of 1,000 devices.

use crate::fault::Fault;
use crate::scenario::Machine;
use crate::script::{Script, no_faults};
use std::time::Instant;
use tercet_core::{DeviceId, Task, Unit};

const LAUNCHES: u32 = 300;

/// The commands and passes that some launches take. Prints the time, which no test may judge.
fn work(script: &mut Script, what: &str, mut launch: impl FnMut(&mut Script, u32)) -> (u64, u64) {
    let (commands, passes, began) =
        (script.harness.commands, script.harness.passes, Instant::now());
    (0..LAUNCHES).for_each(|at| launch(script, at));
    let (commands, passes) = (script.harness.commands - commands, script.harness.passes - passes);
    let (devices, took) = (script.harness.oracle.lanes.len(), began.elapsed());
    let (each, decision) = (took / LAUNCHES, took / passes as u32);
    println!("{devices:>4} devices, {what}: {each:?} a launch, {decision:?} a decision");
    (commands, passes)
}

fn fleet(devices: u32) -> Script {
    Script::new(Machine::Devices, devices, |policy| policy.rules.quarantine.strikes = 32)
}

fn healthy(script: &mut Script, _: u32) {
    script.launch(no_faults).unwrap();
}

#[test]
fn a_thousand_devices_take_no_more_work_than_five() {
    let crashing = |script: &mut Script, at| {
        let crash = |lane, task: &Task| {
            (lane == at % 3 && matches!(task, Task::Run(_))).then_some(Fault::Crash)
        };
        script.launch(crash).unwrap();
    };
    let [small, large] = [5, 1000].map(|devices| {
        let script = &mut fleet(devices);
        let work = [work(script, "healthy", healthy), work(script, "crashing", crashing)];
        (work, script.harness.sim_lanes.len())
    });
    assert_eq!(small, large);
}

#[test]
fn launches_go_on_while_the_fleet_is_quarantined_device_by_device() {
    let script = &mut fleet(1000);
    let (commands, _) = work(script, "three fewer each time", |script, at| {
        for device in (3 * at..3 * at + 3).map(DeviceId) {
            script.harness.operator_quarantine(Unit::Device(device), true);
        }
        healthy(script, at);
    });
    assert!(commands < 40 * u64::from(LAUNCHES), "{commands} commands");
    work(script, "900 in quarantine", healthy);
}
