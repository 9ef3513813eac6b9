//! What the command says of launches on one lane.

use crate::support::{Sandbox, column};
use serde_json::{Value, json};

const POLICY: [&str; 2] = ["--policy", "one.toml"];

fn job(repeat: u32) -> Sandbox {
    let sandbox = Sandbox::with_job_and(&format!("[run]\nrepeat = {repeat}\n"));
    sandbox.write("one.toml", "redundancy.replicas = 1");
    sandbox
}

#[test]
fn the_receipt_the_log_and_the_metrics_count_every_launch_as_unchecked() {
    let sandbox = job(150);
    let finished = sandbox.run(&[&POLICY[..], &["--log", "json", "--metrics", "metrics"]].concat());
    let receipt = finished.ok();
    let counts = json!({
        "launches": 150, "unanimous": 0, "masked": 0, "retried": 0, "unchecked": 150, "degraded": 0,
        "omitted": 0
    });
    assert_eq!((&receipt["version"], &receipt["summary"]), (&json!(2), &counts));
    assert_eq!(column(&receipt["launches"], "verdict"), ["unchecked"; 101]);

    let logged: Value = serde_json::from_str(finished.stderr.lines().last().unwrap()).unwrap();
    assert_eq!([&logged["unanimous"], &logged["unchecked"]], [0, 150]);
    let metrics = String::from_utf8(sandbox.read("metrics")).unwrap();
    let series = r#"tercet_launches_total{file="metrics",kernel="add",verdict="unchecked"} 150"#;
    assert!(metrics.contains(series), "{metrics}");

    let verified = sandbox.tercet(&["verify", "out/receipt.json"]);
    assert!(verified.expect_status(0).stdout.contains("unchecked, on one lane: 150"));
}

#[test]
fn a_launch_that_was_retried_on_one_lane_is_shown_as_unchecked() {
    let sandbox = job(1);
    let finished =
        sandbox.tercet(&[&["run", "job.toml", "--inject", "crash"], &POLICY[..]].concat());
    for words in ["add: unchecked", "failed", "0 unanimous, 0 masked, 0 retried, 1 unchecked"] {
        assert!(
            finished.expect_status(0).stdout.contains(words),
            "no {words:?} in {}",
            finished.stdout
        );
    }
    sandbox.tercet(&["verify", "out/receipt.json"]).expect_status(0);
}

#[test]
fn a_campaign_says_that_one_lane_is_unchecked() {
    let campaign = ["campaign", "job.toml", "--trials", "1", "--inject", "slow:ms=1"];
    let finished = job(1).tercet(&[&campaign[..], &POLICY, &["--control", "0"]].concat());
    assert!(finished.expect_status(0).stdout.contains("1, so its answers are unchecked"));
}
