//! The command's logs, its metrics, `devices --watch` and the heartbeat.

use crate::support::{Sandbox, column, wait_until};
use serde_json::{Value, json};

#[test]
fn a_run_logs_json_lines_and_leaves_its_metrics() {
    let sandbox = Sandbox::with_job(&[]);
    let finished = sandbox.run(&[
        "--log",
        "json",
        "--metrics",
        "m.prom",
        "--inject",
        "bitflip:lane=all,rate=1",
    ]);
    finished.expect_status(1);
    let lines: Value =
        finished.stderr.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect();
    // Events are logged from a thread of their own, which the summary may overtake.
    let first = lines.as_array().unwrap().iter().find(|line| line["event"] != "summary").unwrap();
    assert_eq!((&first["event"], &first["launch"]), (&json!("recovering"), &json!(0)));
    assert_eq!(column(&lines, "event").last().unwrap().as_str(), Some("error"));
    let metrics = String::from_utf8(sandbox.read("m.prom")).unwrap();
    assert!(
        metrics
            .contains("tercet_launches_total{file=\"m.prom\",kernel=\"add\",verdict=\"none\"} 1"),
        "{metrics}"
    );
    sandbox.run(&["--metrics", "no/such/m.prom"]).failed(2, "invalid_input", &["no/such/m.prom"]);
}

#[test]
fn watching_prints_new_readings_and_gives_no_heartbeat_as_a_run_does() {
    let sandbox = Sandbox::with_job(&[]);
    sandbox.write("p.toml", format!("heartbeat.path = {:?}", sandbox.path("beat")));
    let mut command = sandbox.command(&["devices", "--watch", "--json", "--policy", "p.toml"]);
    sandbox.write("sys/class/hwmon/hwmon0/name", "coretemp");
    let watching = sandbox.start(command.env("TERCET_SYSROOT", sandbox.path("")));
    for degrees in [41, 52] {
        sandbox.write("sys/class/hwmon/hwmon0/temp1_input", format!("{degrees}000"));
        let shown = format!("\"temperature_c\":{degrees}");
        wait_until(&shown, || String::from_utf8_lossy(&sandbox.read("stdout")).contains(&shown));
    }
    let pid = rustix::process::Pid::from_child(&watching.child);
    rustix::process::kill_process(pid, rustix::process::Signal::INT).unwrap();
    watching.finish().expect_status(0);
    assert!(!sandbox.path("beat").exists());
    sandbox.run(&["--policy", "p.toml"]).ok();
    assert!(sandbox.path("beat").exists());
}

#[test]
fn only_a_run_opens_the_heartbeat_and_it_fails_if_that_cannot_be_done() {
    let sandbox = Sandbox::with_job(&[]);
    sandbox.write("p.toml", format!("heartbeat.path = {:?}", sandbox.path("absent/beat")));
    sandbox.run(&["--policy", "p.toml"]).failed(2, "invalid_input", &["heartbeat", "absent/beat"]);
    assert_eq!(sandbox.list("out"), ["receipt.failed.json"]);
    for command in [
        &["policy", "check", "p.toml", "--job", "job.toml"][..],
        &["devices"],
        &["qualify", "job.toml"],
        &["diagnose", "--memory", "1MiB"],
        &["build", "job.toml"],
        &["campaign", "job.toml", "--trials", "2"],
    ] {
        sandbox.tercet(&[command, &["--policy", "p.toml"]].concat()).expect_status(0);
    }
}
