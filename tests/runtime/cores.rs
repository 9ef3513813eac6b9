//! The quarantine of a CPU lane is that of its cores. A pair on two cores has one for each lane.

use crate::support::*;
use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use tercet::{ErrorKind, HealthState, Ledger, Runtime};

const PAIR: &str = "redundancy.replicas = 2";

fn cores_of(pid: Option<u32>) -> Vec<usize> {
    let set = sched_getaffinity(pid.and_then(|pid| Pid::from_raw(pid as i32))).unwrap();
    (0..CpuSet::MAX_CPU).filter(|&core| set.is_set(core)).collect()
}

fn confine_this_thread(cores: &[usize]) {
    let mut set = CpuSet::new();
    cores.iter().for_each(|&core| set.set(core));
    sched_setaffinity(None, &set).unwrap();
}

fn workers_on(rt: &Runtime, core: usize) -> usize {
    rt.settle().unwrap();
    rt.worker_pids().into_iter().filter(|&pid| cores_of(Some(pid)).contains(&core)).count()
}

#[test]
fn a_bad_core_stays_out_under_another_backend_policy_or_affinity() {
    let &[good, bad, ..] = &cores_of(None)[..] else { panic!("this test needs two cores") };
    let state = tempfile::tempdir().unwrap();
    let open = |devices, policy| builder(devices, policy).state(state.path()).open().unwrap();
    confine_this_thread(&[good, bad]);

    let mut chain = Chain::new(open("native", PAIR));
    assert_eq!(workers_on(&chain.rt, bad), 2);
    inject(&chain.rt, &["stuck:lane=1,persistent=true"]);
    chain.step();
    // The spare lane keeps off that core, so only the quarantined lane is on it.
    assert_eq!(workers_on(&chain.rt, bad), 1);
    chain.run(3);
    chain.verify();
    drop(chain);
    let entry = Ledger::at(state.path()).read().unwrap().quarantined.remove(0);
    assert_eq!((&*entry.id, entry.cores), ("cpu/native/1", vec![bad]));

    assert_eq!(open("rust", PAIR).health("cpu/rust/1").unwrap(), HealthState::Quarantined);
    let mut three = Chain::new(open("native", ""));
    assert!(three.try_step().unwrap().is_routine());
    assert_eq!((three.rt.worker_pids().len(), workers_on(&three.rt, bad)), (3, 0));
    refused(three.rt.release("cpu/native/1"), ErrorKind::NoDevice, &[&format!("{{{bad}}}")]);
    drop(three);

    confine_this_thread(&[bad]);
    let only_there = open("native", "");
    assert_eq!(only_there.health("cpu/native/0").unwrap(), HealthState::Quarantined);
    refused(only_there.release("cpu/native/0"), ErrorKind::InvalidInput, &["`cpu/native/1`"]);
    only_there.release("cpu/native/1").unwrap();
    assert!(Chain::new(only_there).try_step().unwrap().is_routine());
    assert_eq!(Ledger::at(state.path()).read().unwrap().quarantined, []);
}
