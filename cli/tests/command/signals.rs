//! Ctrl-C, SIGTERM and SIGKILL in the middle of a kernel that never ends.

use crate::support::{Running, Scratch, wait_until};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use std::fs;
use std::os::unix::process::CommandExt;

/// The usual job, with a kernel that waits for an odd number to become even.
pub fn endless_kernel() -> Scratch {
    let scratch = Scratch::with_job(&[]);
    scratch.write(
        "add.cl",
        "__kernel void add(__global const int *a, __global int *b, int n) {
    uint x = 1;
    while (x != (uint)n) x = x * x * 3u + 2u;
    b[0] = (int)x;
}",
    );
    scratch
}

struct Process {
    id: u32,
    parent: u32,
    /// Clock ticks spent in its own code.
    ticks: u64,
}

/// `None` once it has ended.
fn process(id: u32) -> Option<Process> {
    let stat = fs::read_to_string(format!("/proc/{id}/stat")).ok()?;
    let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
    let (parent, ticks) = (fields[1].parse().ok()?, fields[11].parse().ok()?);
    (fields[0] != "Z").then_some(Process { id, parent, ticks })
}

/// Starts the job in its own process group, as a shell does, and waits for three busy workers.
fn start_spinning(scratch: &Scratch) -> (Running<'_>, Vec<Process>) {
    scratch.write("policy.toml", "[deadline]\nattempt = '10m'\nlaunch = '1h'");
    let mut command = scratch.command(&["run", "job.toml", "--json", "--policy", "policy.toml"]);
    let mut running = scratch.start(command.process_group(0));
    let mut workers = Vec::new();
    wait_until("three workers spin", || {
        assert!(running.child.try_wait().unwrap().is_none(), "the run ended early");
        let ids = fs::read_dir("/proc").unwrap().flatten();
        let all = ids.filter_map(|entry| process(entry.file_name().to_str()?.parse().ok()?));
        workers = all.filter(|process| process.parent == running.child.id()).collect();
        workers.iter().filter(|worker| worker.ticks > 30).count() >= 3
    });
    (running, workers)
}

fn expect_gone(workers: &[Process]) {
    wait_until("the workers end", || workers.iter().all(|worker| process(worker.id).is_none()));
}

#[test]
fn ctrl_c_and_sigterm_end_the_run_with_a_failed_receipt() {
    for (signal, name) in [(Signal::INT, "SIGINT"), (Signal::TERM, "SIGTERM")] {
        let scratch = endless_kernel();
        let (running, workers) = start_spinning(&scratch);
        kill_process_group(Pid::from_child(&running.child), signal).unwrap();
        let receipt = running.finish().failed(1, "cancelled", &[name]);
        assert_eq!(receipt["error"]["guarantee"], "strong");
        assert_eq!(scratch.list("out"), ["receipt.failed.json"]);
        scratch.tercet(&["verify", "out/receipt.failed.json"]).expect_status(0);
        expect_gone(&workers);
    }
}

#[test]
fn no_worker_outlives_a_killed_parent() {
    let scratch = endless_kernel();
    let (running, workers) = start_spinning(&scratch);
    kill_process(Pid::from_child(&running.child), Signal::KILL).unwrap();
    assert_eq!(running.finish().status, None);
    expect_gone(&workers);
    assert_eq!(scratch.list("out"), [""; 0]);
}
