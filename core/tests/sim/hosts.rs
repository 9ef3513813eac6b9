//! Hosts that join, come back, or cannot build what the others can.

use crate::fault::Fault;
use crate::scenario::{Machine, first, ms};
use crate::script::{Faults, Script, no_faults};
use tercet_core::{Error, Task, Topology, WorkerId};
use tercet_policies::{ErrorKind, Policy};
use tercet_voter::Separation;

/// Each has one lane, of the same number.
fn hosts(count: u32) -> Topology {
    let mut topology = Machine::Devices.topology(count);
    topology.lanes.iter_mut().for_each(|lane| lane.host = lane.id.0);
    topology
}

fn load(count: u32, replicas: usize, faults: impl Faults) -> Result<Script, Box<Error>> {
    let edit = |policy: &mut Policy| {
        (policy.rules.redundancy.replicas, policy.rules.deadline.build) = (replicas, ms(1000));
    };
    Script::load(hosts(count), edit, faults)
}

fn on_builds(lanes: &[u32], fault: Fault) -> impl Fn(u32, &Task) -> Option<Fault> {
    move |lane, task| (lanes.contains(&lane) && matches!(task, Task::Build(_))).then_some(fault)
}

/// Launches, and gives the hosts that agreed.
fn voters(script: &mut Script, faults: impl Faults) -> Vec<u32> {
    script.launch(faults).unwrap();
    let record = script.harness.oracle.records.values().next_back().unwrap();
    assert_eq!(record.separation, Separation::Host);
    let agreed = record.last_attempt().filter(|entry| record.agreed(entry));
    let mut hosts: Vec<_> = agreed.map(|entry| entry.lane.host).collect();
    hosts.sort_unstable();
    hosts
}

fn join(script: &mut Script) {
    let known = script.harness.oracle.lanes.len();
    let topology = hosts(known as u32 + 1);
    script.harness.oracle.lanes.clone_from(&topology.lanes);
    script
        .harness
        .tell(format_args!("a host joins"), |engine| engine.grow(topology, known, |_, _| true));
}

fn come_back(script: &mut Script, host: u32) {
    script
        .harness
        .tell(format_args!("{host} is back"), |engine| engine.restart_soon(WorkerId(host)));
}

#[test]
fn one_host_that_cannot_build_stops_nothing() {
    for fault in [Fault::BrokenCompiler, Fault::Hang, Fault::Crash] {
        for (bad, replicas) in [(0, 3), (1, 3), (2, 3), (0, 2), (1, 2)] {
            let (bad, good) = ([bad], [0, 1, 2].into_iter().filter(|&host| host != bad));
            let mut script = load(3, replicas, on_builds(&bad, fault)).unwrap();
            assert_eq!(voters(&mut script, on_builds(&bad, fault)), good.collect::<Vec<_>>());
        }
    }
}

#[test]
fn a_spare_host_takes_the_place_of_one_that_cannot_build() {
    let broken = || on_builds(&[0], Fault::BrokenCompiler);
    assert_eq!(voters(&mut load(4, 3, broken()).unwrap(), broken()), [1, 2, 3]);
}

#[test]
fn with_too_few_that_can_build_the_compiler_is_quoted() {
    for bad in [&[0, 1][..], &[1, 2], &[0, 1, 2]] {
        let error = load(3, 3, on_builds(bad, Fault::BrokenCompiler)).err().unwrap();
        assert_eq!(
            (error.kind, &*error.message),
            (ErrorKind::Build, &*format!("no cc1\n(on lane{})", bad[0]))
        );
    }
}

#[test]
fn a_host_that_comes_back_may_build_again() {
    let broken = || on_builds(&[1], Fault::BrokenCompiler);
    let mut script = load(3, 3, broken()).unwrap();
    assert_eq!(voters(&mut script, no_faults), [0, 2]);
    for _ in 0..2 {
        come_back(&mut script, 1);
        assert_eq!(voters(&mut script, broken()), [0, 2]);
    }
    come_back(&mut script, 1);
    voters(&mut script, no_faults);
    assert_eq!(voters(&mut script, no_faults), [0, 1, 2]);
}

#[test]
fn a_host_that_joins_is_given_the_kernel_and_the_buffer() {
    let mut script = load(3, 3, no_faults).unwrap();
    let down = |lane, _: &Task| (lane == 0).then_some(Fault::DeviceLost);
    assert_eq!(voters(&mut script, down), [1, 2]);
    join(&mut script);
    voters(&mut script, down);
    assert_eq!(voters(&mut script, down), [1, 2, 3]);
    script.read(down).unwrap();
}

#[test]
fn a_host_that_comes_back_does_not_wait_out_its_pause() {
    let mut script = load(3, 3, no_faults).unwrap();
    let down = |lane, _: &Task| (lane == 0).then_some(Fault::DeviceLost);
    let is_up = |script: &Script| script.harness.sim_lanes.contains_key(&first(0));
    for _ in 0..10 {
        script.harness.now += ms(60_000);
        voters(&mut script, down);
    }
    script.harness.pump();
    assert!(!is_up(&script));
    come_back(&mut script, 0);
    script.harness.pump();
    assert!(is_up(&script));
}
