//! Injected faults give the right output or a typed error, and the receipt says where they were.

use crate::support::{ADD_RESULT, Sandbox, column, load};

const SHORT_DEADLINE: &str = "[deadline]\nattempt = \"3s\"\n";

fn each_lane_is_outvoted(kind: &str, outcomes: &[&str], devices: &str) {
    for lane in 0..3 {
        let sandbox = Sandbox::with_job(&[]);
        sandbox.write("policy.toml", SHORT_DEADLINE);
        let fault = format!("{kind}:lane={lane}");
        let args = ["--policy", "policy.toml", "--inject", &fault, "--devices", devices];
        let receipt = sandbox.run(&args).ok();
        assert_eq!(load::<i32>(sandbox.path("out/b.npy")), ADD_RESULT);
        assert_eq!(receipt["injected"], true);
        assert_eq!(receipt["summary"]["unanimous"], 0, "{receipt:#}");

        let launch = &receipt["launches"][0];
        let found = column(&launch["ballots"], "outcome");
        assert!(outcomes.iter().any(|outcome| found[lane] == outcome), "{launch:#}");
        // A GPU's lanes share a worker, so there a crash takes all three, and is retried.
        if launch["ballots"][0]["device"] == "cpu" || kind == "bitflip" {
            assert_eq!(receipt["summary"]["masked"], 1, "{launch:#}");
            assert_eq!(found.iter().filter(|outcome| **outcome == "agreed").count(), 2);
        }
        sandbox.tercet(&["verify", "out/receipt.json"]).expect_status(0);
    }
}

fn every_fault_is_outvoted(devices: &str) {
    each_lane_is_outvoted("bitflip", &["dissented"], devices);
    each_lane_is_outvoted("crash", &["failed"], devices);
    each_lane_is_outvoted("hang", &["late", "failed"], devices);
}

#[test]
fn a_flip_a_crash_or_a_hang_on_any_lane_is_outvoted() {
    every_fault_is_outvoted("native");
}

#[test]
#[ignore = "needs PoCL"]
fn faults_are_outvoted_needs_pocl() {
    every_fault_is_outvoted("cpu,!native");
}

#[test]
#[ignore = "needs a GPU"]
fn faults_are_outvoted_needs_gpu() {
    every_fault_is_outvoted("cuda");
}

#[test]
fn different_flips_on_all_lanes_once_are_retried() {
    let sandbox = Sandbox::with_job(&[]);
    let receipt = sandbox.run(&["--inject", "bitflip:lane=all"]).ok();
    assert_eq!(receipt["summary"]["retried"], 1, "{receipt:#}");
    assert_eq!(load::<i32>(sandbox.path("out/b.npy")), ADD_RESULT);
    sandbox.tercet(&["verify", "out/receipt.json"]).expect_status(0);
}

#[test]
fn different_flips_on_all_lanes_every_time_give_an_error_and_no_output() {
    let sandbox = Sandbox::with_job(&[]);
    sandbox.run(&["--inject", "bitflip:lane=all,rate=1"]).expect_status(1);
    assert_eq!(sandbox.list("out"), ["receipt.failed.json"]);
    let receipt = sandbox.json("out/receipt.failed.json");
    let error = &receipt["error"];
    assert!(error["kind"] == "mismatch" || error["kind"] == "nondeterministic", "{error}");
    assert_eq!(error["guarantee"], "strong");
    assert_eq!(receipt["launches"][0]["verdict"], "none");
    assert_eq!(
        sandbox.tercet(&["verify", "out/receipt.failed.json", "--json"]).ok()["run_ok"],
        false
    );
}

#[test]
fn the_summary_shows_each_lane_and_its_vote() {
    let sandbox = Sandbox::with_job(&[]);
    let finished = sandbox.tercet(&["run", "job.toml", "--inject", "bitflip:lane=1"]);
    let lines: Vec<_> = finished.expect_status(0).stdout.lines().collect();
    assert!(lines.len() <= 10, "{}", finished.stdout);
    let receipt = sandbox.json("out/receipt.json");
    let lanes = column(&receipt["launches"][0]["ballots"], "lane");
    for (lane, vote) in lanes.iter().zip(["agreed", "dissented", "agreed"]) {
        let shown = |line: &&str| line.contains(lane.as_str().unwrap()) && line.contains(vote);
        assert!(lines.iter().any(shown), "{}", finished.stdout);
    }
}

#[test]
fn a_fault_that_never_fired_is_pointed_out() {
    let sandbox = Sandbox::with_job(&[]);
    let faults = ["--inject", "bitflip:lane=1", "--inject", "crash:lane=0,launch=7"];
    let finished = sandbox.tercet(&[&["run", "job.toml"], &faults[..]].concat());
    assert!(
        finished.expect_status(0).stdout.contains("fault 2 never fired"),
        "{}",
        finished.stdout
    );
    assert_eq!(sandbox.json("out/receipt.json")["faults_fired"], serde_json::json!([1, 0]));
}

#[test]
fn a_device_that_keeps_lying_is_listed_as_quarantined() {
    let sandbox = Sandbox::with_job_and("[run]\nrepeat = 200");
    let mut command = sandbox.command(&["run", "job.toml", "--json", "--virtual-devices", "4"]);
    command.args(["--inject", "bitflip:device=virtual:1,rate=1"]).env_remove("TERCET_DEVICES");
    let receipt = sandbox.start(&mut command).finish().ok();
    assert_eq!(receipt["quarantined"], serde_json::json!(["virtual:1"]));
    assert_eq!(load::<i32>(sandbox.path("out/b.npy")), ADD_RESULT.map(|sum| sum * 200));
    sandbox.tercet(&["verify", "out/receipt.json"]).expect_status(0);
}
