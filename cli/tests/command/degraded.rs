//! Each interface of the command says that a lane is out of service. systemd hears of it too.

use crate::support::Sandbox;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

fn with_a_lane_out(repeat: u64) -> Sandbox {
    let sandbox = Sandbox::with_job_and(&format!("[run]\nrepeat = {repeat}"));
    let add = ["quarantine", "add", "cpu/native/1", "--reason", "scorched\nREADY=0"];
    sandbox.tercet(&add).expect_status(0);
    sandbox
}

fn assert_explains(text: &str) {
    let parts = ["degraded", "cpu/native/1", "since", "scorched", "tercet quarantine release"];
    assert!(text.lines().any(|line| parts.iter().all(|part| line.contains(part))), "{text}");
}

#[test]
fn a_later_run_and_the_list_of_devices_say_which_lane_since_when_why_and_what_follows() {
    let sandbox = with_a_lane_out(5);
    let run = sandbox.tercet(&["run", "job.toml", "--log", "json", "--metrics", "m.prom"]);
    assert!(run.expect_status(0).stdout.contains("0 retried, 5 degraded"), "{}", run.stdout);
    assert!(run.stderr.contains("\"degraded\":5"), "{}", run.stderr);
    [&run.stdout, &run.stderr].into_iter().for_each(|text| assert_explains(text));
    let receipt = sandbox.json("out/receipt.json");
    assert_eq!(receipt["inventory"]["out_of_service"][0]["id"], "cpu/native/1");
    assert_eq!(receipt["quarantined"], serde_json::json!([]));
    let metrics = String::from_utf8(sandbox.read("m.prom")).unwrap();
    assert!(metrics.contains("tercet_degraded{file=\"m.prom\"} 1"), "{metrics}");

    let devices = sandbox.tercet(&["devices"]).stdout;
    assert_explains(&devices);
    assert!(devices.lines().any(|row| row.starts_with("cpu ") && row.contains(" degraded ")));
}

#[test]
fn systemd_gets_readiness_the_status_and_beats_as_often_as_its_watchdog_needs() {
    let (sandbox, name) =
        (with_a_lane_out(1_000_000_000), format!("tercet-{}", std::process::id()));
    sandbox.write("policy.toml", "heartbeat.interval = '1h'");
    let by_name = UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap());
    let path = sandbox.path("notify");
    let by_path = (UnixDatagram::bind(&path), path.display().to_string());
    for (socket, address) in [(by_name, format!("@{name}")), by_path] {
        let mut command = sandbox.command(&["run", "job.toml", "--policy", "policy.toml"]);
        let _running =
            sandbox.start(command.env("NOTIFY_SOCKET", address).env("WATCHDOG_USEC", "80000"));
        let (socket, mut bytes) = (socket.unwrap(), [0; 1024]);
        socket.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
        for _ in 0..3 {
            let len = socket.recv(&mut bytes).unwrap();
            let text = str::from_utf8(&bytes[..len]).unwrap();
            assert!(text.starts_with("READY=1\nWATCHDOG=1\nSTATUS=") && text.lines().count() == 3);
            assert_explains(text);
        }
    }
}
