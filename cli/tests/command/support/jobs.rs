//! Jobs, and checks of a run, that several topics share.

use super::data::column;
use super::paths::in_repository;
use super::sandbox::Sandbox;
use serde_json::Value;

/// The run must fail as given, on the terminal too, and leave an earlier output alone.
#[track_caller]
pub fn refused(sandbox: &Sandbox, (status, kind): (i32, &str), place: &str, words: &[&str]) {
    sandbox.write("out/b.npy", "earlier");
    let finished = sandbox.run(&[]);
    let document = finished.failed(status, kind, &[&[place], words].concat());
    assert!(finished.stderr.contains(place), "{}", finished.stderr);
    assert_eq!(document["summary"]["launches"], 0);
    assert_eq!(sandbox.list("out"), ["b.npy", "receipt.failed.json"]);
    assert_eq!(sandbox.read("out/b.npy"), b"earlier");
    assert_eq!(sandbox.json("out/receipt.failed.json"), document);
}

pub const INVALID: (i32, &str) = (2, "invalid_input");

/// Runs an example, which must be unanimous and verify, and gives its lanes' ballots.
pub fn run_example(sandbox: &Sandbox, name: &str, more: &[&str]) -> Value {
    let job = in_repository(&format!("examples/{name}/job.toml"));
    let mut command = sandbox.command(&[&["run", &job, "--json"], more].concat());
    let receipt = sandbox.start(command.env_remove("TERCET_DEVICES")).finish().ok();
    let verdicts = column(&receipt["launches"], "verdict");
    assert!(verdicts.iter().all(|verdict| *verdict == "unanimous"), "{receipt:#}");
    sandbox.tercet(&["verify", "out/receipt.json"]).expect_status(0);
    receipt["launches"][0]["ballots"].clone()
}

/// The usual job, with a kernel that waits for an odd number to become even.
pub fn endless_kernel() -> Sandbox {
    let sandbox = Sandbox::with_job(&[]);
    sandbox.write(
        "add.cl",
        "__kernel void add(__global const int *a, __global int *b, int n) {
    uint x = 1;
    while (x != (uint)n) x = x * x * 3u + 2u;
    b[0] = (int)x;
}",
    );
    sandbox
}
