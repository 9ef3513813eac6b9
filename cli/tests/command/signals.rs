//! Ctrl-C, SIGTERM and SIGKILL in the middle of a kernel that never ends.

use crate::support::{Running, Sandbox, endless_kernel, wait_until};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use std::fs;
use std::os::unix::process::CommandExt;

struct Process {
    id: u32,
    parent: u32,
    /// Clock ticks spent in its own code.
    ticks: u64,
}

/// `None` once the process has ended.
fn process(id: u32) -> Option<Process> {
    let stat = fs::read_to_string(format!("/proc/{id}/stat")).ok()?;
    let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
    let (parent, ticks) = (fields[1].parse().ok()?, fields[11].parse().ok()?);
    (fields[0] != "Z").then_some(Process { id, parent, ticks })
}

/// Starts the job in its own process group, as a shell does, and waits for three busy workers.
fn start_spinning(sandbox: &Sandbox) -> (Running<'_>, Vec<Process>) {
    sandbox.write("policy.toml", "[deadline]\nattempt = '10m'\nlaunch = '1h'");
    let mut command = sandbox.command(&["run", "job.toml", "--json", "--policy", "policy.toml"]);
    let mut running = sandbox.start(command.process_group(0));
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
        let sandbox = endless_kernel();
        let (running, workers) = start_spinning(&sandbox);
        kill_process_group(Pid::from_child(&running.child), signal).unwrap();
        let receipt = running.finish().failed(1, "cancelled", &[name]);
        assert_eq!(receipt["error"]["guarantee"], "strong");
        assert_eq!(sandbox.list("out"), ["receipt.failed.json"]);
        sandbox.tercet(&["verify", "out/receipt.failed.json"]).expect_status(0);
        expect_gone(&workers);
    }
}

#[test]
fn no_worker_outlives_a_killed_parent() {
    let sandbox = endless_kernel();
    let (running, workers) = start_spinning(&sandbox);
    kill_process(Pid::from_child(&running.child), Signal::KILL).unwrap();
    assert_eq!(running.finish().status, None);
    expect_gone(&workers);
    assert_eq!(sandbox.list("out"), [""; 0]);
}
