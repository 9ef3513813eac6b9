//! A limit of the host counts against no lane, and is forgotten once it has passed.

use crate::support::*;
use rustix::process::Signal;
use tercet::{Blame, ErrorKind, Event, Source};

#[test]
fn a_dead_worker_is_quoted_and_a_limit_costs_its_lane_nothing() {
    abort_twice("native");
}

#[cfg(feature = "nats")]
#[test]
#[ignore = "needs nats-server"]
fn a_dead_worker_on_an_agent_is_quoted_and_its_lane_not_blamed_needs_nats() {
    crate::hosts::on_an_agent("native", abort_twice);
}

/// Has a worker print `words` and abort in the middle of a launch, and gives the event.
fn abort_a_worker(chain: &mut Chain, events: &Events, words: &str) -> (ErrorKind, String) {
    eventually("all lanes", || chain.try_step().unwrap().is_routine());
    chain.rt.settle().unwrap();
    let has_lane = |pid: &u32| {
        let threads = std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten();
        let mut names = threads.flat_map(|it| std::fs::read_to_string(it?.path().join("comm")));
        names.any(|name| name.trim() == "tercet-lane")
    };
    let pid = worker_pids(&chain.rt).into_iter().find(has_lane).unwrap();
    // The words follow more noise than a pipe holds.
    std::fs::write(format!("/proc/{pid}/fd/2"), "noise\n".repeat(50_000) + words).unwrap();
    signal(pid, Signal::STOP);
    // On a busy machine the lane's thread can run on, and even vote, before the signal stops it.
    eventually("the worker's stop", || {
        let mut threads = std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
        threads.all(|it| {
            std::fs::read_to_string(it.path().join("stat")).is_ok_and(|it| it.contains(") T "))
        })
    });
    let receipt = chain.try_step().unwrap();
    [Signal::ABORT, Signal::CONT].into_iter().for_each(|it| signal(pid, it));
    assert!(!format!("{:?}", receipt.report()).contains("noise"));
    let loss = || {
        events.lock().unwrap().iter().find_map(|event| match event {
            Event::WorkerLost { kind, message, .. } if message.contains(words) => {
                Some((*kind, message.clone()))
            }
            _ => None,
        })
    };
    eventually("the worker's end", || loss().is_some());
    loss().unwrap()
}

fn abort_twice(devices: &str) {
    let (rt, events) = listening(builder(devices, ""));
    let mut chain = Chain::new(rt);
    let findings =
        || events.lock().unwrap().iter().filter(|it| matches!(it, Event::Finding { .. })).count();
    let (kind, message) = abort_a_worker(&mut chain, &events, "LLVM ERROR: out of memory");
    assert!(kind == ErrorKind::Resources && message.contains("host limit: memory"), "{message}");
    let (kind, message) = abort_a_worker(&mut chain, &events, "assertion failed");
    assert!(kind == ErrorKind::WorkerLost && message.len() < 300, "{message}");
    // Events come in order, so a finding for the first loss would come before this one.
    eventually("a finding for the second loss", || findings() > 0);
    chain.rt.shutdown();
    assert_eq!(findings(), 1);
}

#[test]
fn a_build_that_met_a_limit_is_tried_again() {
    let parent = tempfile::tempdir().unwrap();
    if !in_own_process(&[("TMPDIR", parent.path().as_os_str())]) {
        return;
    }
    let rt = builder("native", "").no_cache().open().unwrap();
    std::fs::remove_dir_all(std::env::temp_dir()).unwrap();
    let source = Source::portable("k", "kernel void k(global int *y) { y[0] = 1; }");
    assert_blames(&rt.kernel(source.clone()).unwrap_err(), ErrorKind::Resources, Blame::Host);
    rt.settle().unwrap();
    std::fs::create_dir(std::env::temp_dir()).unwrap();
    let (kernel, y) = (rt.kernel(source).unwrap(), rt.zeros::<i32>(1).unwrap());
    assert_eq!(kernel.launch([1]).output(&y).run().unwrap().report().ballots.len(), 3);
}

#[test]
fn a_program_that_ignores_sigchld_builds_runs_and_learns_why_a_kernel_crashed() {
    if !in_own_process(&[]) {
        return;
    }
    // SAFETY: ignoring a signal runs no code.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_IGN) };
    let (rt, events) = listening(builder("native", "").no_cache());
    let poke = Source::portable("k", "kernel void k(global int *y, long at) { y[at] = 1; }");
    let (poke, y) = (rt.kernel(poke).unwrap(), rt.zeros::<i32>(1).unwrap().named("y"));
    poke.launch([1]).output(&y).scalar(0_i64).run().unwrap();
    assert_eq!(y.read().unwrap(), [1]);
    rt.settle().unwrap();

    signal(rt.worker_pids()[0], Signal::ILL);
    let is_trap =
        |it: &Event| matches!(it, Event::WorkerLost { message, .. } if message.contains("trapped"));
    eventually("a trap", || events.lock().unwrap().iter().any(is_trap));
    let error = poke.launch([1]).output(&y).scalar(5000_i64).run().unwrap_err();
    assert_blames(&error, ErrorKind::KernelFault, Blame::Kernel);
    assert!(error.message().contains("the buffer is `y`"), "{error}");
}

#[test]
#[ignore = "needs a GPU"]
fn a_failed_assertion_on_the_device_is_quoted_needs_gpu() {
    let rt = open("cuda", "");
    let text = "__global__ void k(int *y) { assert(y[0] == 12345); }";
    let kernel = rt.kernel(Source::named("k").text(tercet::Language::Cuda, text)).unwrap();
    let y = rt.zeros::<i32>(1).unwrap();
    refused(kernel.launch([1]).in_out(&y).run(), ErrorKind::KernelFault, &["printed", "12345"]);
}
