//! Digests from a frame's producer, and the workers' cores, priority and memory.

use crate::support::*;
use rustix::process::{Pid, Resource, Rlimit};
use rustix::thread::{CapabilitySet, CpuSet, capabilities, sched_getaffinity, set_capabilities};
use tercet::{Digest, ErrorKind, Runtime};

fn cores_of(thread: Option<Pid>) -> Vec<usize> {
    let set = sched_getaffinity(thread).unwrap();
    (0..CpuSet::MAX_CPU).filter(|&core| set.is_set(core)).collect()
}

fn last_core() -> usize {
    cores_of(None).pop().unwrap()
}

/// Each thread of each worker that serves a lane, with the fields of its `stat` from the third on.
fn lane_threads(rt: &Runtime) -> Vec<(Pid, Vec<String>)> {
    let tasks = |pid| std::fs::read_dir(format!("/proc/{pid}/task")).unwrap();
    let stats = rt.worker_pids().into_iter().flat_map(tasks);
    let stats = stats.map(|task| std::fs::read_to_string(task.unwrap().path().join("stat")));
    let parse = |stat: String| {
        let (id, rest) = stat.split_once(" (tercet-lane) ")?;
        Some((Pid::from_raw(id.parse().ok()?)?, rest.split(' ').map(String::from).collect()))
    };
    let threads: Vec<_> = stats.flatten().filter_map(parse).collect();
    assert_eq!(threads.len(), 3);
    threads
}

/// Makes this thread an ordinary user's, in a process that may lock 1 MiB and has no priority.
fn give_up_privileges() {
    for (resource, most) in [(Resource::Memlock, 1 << 20), (Resource::Rtprio, 0)] {
        let most = rustix::process::getrlimit(resource).current.unwrap_or(most).min(most);
        rustix::process::setrlimit(resource, Rlimit { current: Some(most), maximum: Some(most) })
            .unwrap();
    }
    let mut sets = capabilities(None).unwrap();
    sets.effective -= CapabilitySet::IPC_LOCK | CapabilitySet::SYS_NICE;
    set_capabilities(None, sets).unwrap();
}

#[test]
fn workers_and_their_replacements_stay_on_the_policys_cores() {
    let mut chain = Chain::new(open("native", &format!("workers.cores = [{}]", last_core())));
    for _ in 0..2 {
        chain.step();
        chain.rt.settle().unwrap();
        for (thread, _) in lane_threads(&chain.rt) {
            assert_eq!(cores_of(Some(thread)), [last_core()]);
        }
        kill_workers(&chain.rt);
    }
    chain.verify();
}

#[test]
fn on_two_cores_a_pair_gets_one_each() {
    let (mut own, mut set) = (cores_of(None), CpuSet::new());
    own.truncate(2);
    own.iter().for_each(|&core| set.set(core));
    rustix::thread::sched_setaffinity(None, &set).unwrap();
    let mut chain = Chain::new(open("native", "redundancy.replicas = 2"));
    inject(&chain.rt, &["bitflip:lane=0"]);
    chain.step();
    let lanes = lane_threads(&chain.rt).into_iter();
    let mut found: Vec<_> = lanes.map(|(thread, _)| cores_of(Some(thread))).collect();
    found.sort();
    // The lane that breaks a tie may use either.
    assert_eq!(found, [vec![own[0]], own.clone(), vec![last_core()]]);
    chain.verify();
}

#[test]
fn a_core_that_is_not_there_is_refused() {
    for cores in ["1023".into(), format!("{}, 1023", last_core())] {
        let opened = builder("native", &format!("workers.cores = [{cores}]")).open();
        refused(opened, ErrorKind::Resources, &["`workers.cores`", "core 1023"]);
    }
}

#[test]
fn a_priority_that_could_starve_the_supervisor_is_refused() {
    let every_core = format!("workers.priority = 5\nworkers.cores = {:?}", cores_of(None));
    for policy in ["workers.priority = 5", &every_core] {
        refused(builder("native", policy).open(), ErrorKind::Resources, &["starve"]);
    }
}

#[test]
fn what_needs_a_privilege_is_refused_without_it() {
    if in_own_process(&[]) {
        give_up_privileges();
        let opened = builder("native", "workers.lock_memory = true").open();
        refused(opened, ErrorKind::Resources, &["`workers.lock_memory`", "ulimit -l"]);
        let policy = format!("workers.priority = 5\nworkers.cores = [{}]", last_core());
        let fix = if cores_of(None).len() > 1 { "ulimit -r" } else { "starve" };
        refused(
            builder("native", &policy).open(),
            ErrorKind::Resources,
            &["`workers.priority`", fix],
        );
    }
}

#[test]
#[ignore = "needs two cores, CAP_SYS_NICE and CAP_IPC_LOCK"]
fn needs_realtime_workers_get_their_priority_and_locked_memory() {
    if in_own_process(&[]) {
        let policy =
            format!("[workers]\npriority = 5\nlock_memory = true\ncores = [{}]", last_core());
        let mut chain = Chain::new(open("native", &policy));
        chain.step();
        for (_, stat) in lane_threads(&chain.rt) {
            // Fields 40 and 41 are the priority and the policy, where SCHED_RR is 2.
            assert_eq!(stat[37..39], ["5", "2"]);
        }
        for pid in chain.rt.worker_pids().into_iter().chain([std::process::id()]) {
            let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
            let locked = status.lines().find_map(|line| line.strip_prefix("VmLck:")).unwrap();
            assert_ne!(locked.trim(), "0 kB");
        }
        inject(&chain.rt, &["hang:lane=1"]);
        chain.step();
        chain.verify();
    }
}

#[test]
fn a_frame_that_lacks_its_producers_digest_is_refused() {
    let mut chain = Chain::new(open("native", ""));
    chain.step();
    let (rt, state) = (chain.rt.clone(), chain.state.clone());
    let frame: Vec<u32> = (0..3000).collect();
    let digest = Digest::of(bytemuck::cast_slice(&frame));
    let mut damaged = frame.clone();
    damaged[2999] ^= 1 << 31;

    let executor = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let write_each_way = |values| {
        [
            state.write_checked(values, digest),
            rt.cycle().write_checked(&state, values, digest),
            rt.upload_checked(values, digest).map(drop),
            executor.block_on(state.write_checked_async(values, digest)),
            executor.block_on(rt.upload_checked_async(values, digest)).map(drop),
        ]
    };
    for result in write_each_way(&damaged) {
        chain.verify_strong(&result.unwrap_err(), ErrorKind::Mismatch);
    }
    write_each_way(&frame).into_iter().for_each(Result::unwrap);
    chain.expected.clone_from(&frame);
    chain.step();
    chain.verify();
}
