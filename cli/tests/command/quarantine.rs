//! `tercet quarantine`.

use crate::support::{Finished, Sandbox, column};

fn quarantine(sandbox: &Sandbox, args: &[&str]) -> Finished {
    sandbox.tercet(&[&["quarantine", "--json"], args].concat())
}

#[track_caller]
fn assert_listed(sandbox: &Sandbox, ids: &[&str]) {
    assert_eq!(column(&quarantine(sandbox, &["list"]).ok()["quarantined"], "id"), ids);
}

#[test]
fn a_device_gets_no_work_from_add_until_release() {
    let sandbox = Sandbox::with_job(&[]);
    let devices_used = || {
        let receipt = sandbox.run(&["--virtual-devices", "3"]).ok();
        column(&receipt["launches"][0]["ballots"], "device").len()
    };
    assert_listed(&sandbox, &[]);
    assert_eq!(
        quarantine(&sandbox, &["add", "virtual:1", "--reason", "fan"]).ok()["present"],
        true
    );
    assert_eq!(quarantine(&sandbox, &["add", "virtual:1"]).ok()["added"], false);
    assert_eq!(quarantine(&sandbox, &["list"]).ok()["quarantined"][0]["reason"], "fan");
    assert_eq!(devices_used(), 2);
    assert_eq!(quarantine(&sandbox, &["release", "virtual:1"]).ok()["tested"], true);
    assert_listed(&sandbox, &[]);
    assert_eq!(devices_used(), 3);
}

#[test]
fn release_refuses_a_device_or_lane_that_has_not_passed_its_known_answers() {
    for id in ["cpu", "cpu/native/1"] {
        let sandbox = Sandbox::new();
        quarantine(&sandbox, &["add", id]).ok();
        sandbox.write("no-time.toml", "deadline.build = '1ns'");
        let broken = quarantine(&sandbox, &["release", id, "--policy", "no-time.toml"]);
        assert!(broken.expect_status(1).stderr.contains("stays quarantined"));
        quarantine(&sandbox, &["release", id, "--absent"]).failed(2, "invalid_input", &["present"]);
        assert_listed(&sandbox, &[id]);
        quarantine(&sandbox, &["release", id]).ok();
        assert_listed(&sandbox, &[]);
    }
}

#[test]
fn an_absent_device_can_be_added_and_is_dropped_only_on_request() {
    let (sandbox, id) = (Sandbox::new(), "gpu:0a0a0a0a-0000-0000-0000-000000000000");
    let added = quarantine(&sandbox, &["add", "GPU-0A0A0A0A-0000-0000-0000-000000000000"]).ok();
    assert_eq!((added["id"].as_str(), added["present"].as_bool()), (Some(id), Some(false)));
    quarantine(&sandbox, &["release", id]).failed(1, "no_device", &["--absent"]);
    assert_listed(&sandbox, &[id]);
    quarantine(&sandbox, &["release", id, "--absent"]).ok();
    quarantine(&sandbox, &["release", id]).failed(2, "invalid_input", &["not quarantined"]);
}

#[test]
fn ids_of_the_wrong_form_are_refused() {
    let sandbox = Sandbox::new();
    for id in [
        "",
        "gpu",
        "gpu:0",
        "MIG-MIG-0a-0b",
        "virtual:01",
        "cpu/natve/0",
        "cpu/native/x",
        "cpu/native/0/0",
    ] {
        quarantine(&sandbox, &["add", id]).failed(2, "invalid_input", &["gpu:UUID"]);
    }
    assert!(!sandbox.path("state").exists());
}

#[test]
fn a_damaged_ledger_stops_every_command_and_is_kept() {
    let sandbox = Sandbox::with_job(&[]);
    sandbox.write("state/ledger.json", "{\"version\": 1,");
    for args in [&["list"][..], &["add", "cpu"], &["release", "cpu"]] {
        quarantine(&sandbox, args).failed(2, "invalid_input", &["ledger.json is damaged"]);
    }
    sandbox.run(&[]).failed(2, "invalid_input", &["ledger.json is damaged"]);
    assert_eq!(sandbox.read("state/ledger.json"), b"{\"version\": 1,");
}

#[test]
fn a_run_says_that_its_quarantine_was_not_written() {
    let sandbox = Sandbox::with_job(&[]);
    sandbox.write("state/ledger.next/in-the-way", "");
    let finished =
        sandbox.tercet(&["run", "job.toml", "--inject", "bitflip:lane=1,persistent=true"]);
    assert!(
        finished.expect_status(0).stdout.contains("quarantined cpu/native/1 for this run only")
    );
    assert!(finished.stderr.contains("ledger.json"), "{}", finished.stderr);
    let receipt = sandbox.json("out/receipt.json");
    assert!(receipt["inventory"]["ledger_error"].as_str().unwrap().contains("ledger.json"));
    sandbox.tercet(&["verify", "out/receipt.json"]).expect_status(0);
}

#[test]
fn release_tests_the_cores_that_an_entry_names_whatever_its_own_lanes() {
    let sandbox = Sandbox::new();
    quarantine(&sandbox, &["add", "cpu/native/7", "--cores", "0,999"]).ok();
    quarantine(&sandbox, &["add", "cpu/native/8", "--cores", "1000"]).ok();
    assert!(sandbox.tercet(&["quarantine", "list"]).stdout.contains(" 1000 "));
    quarantine(&sandbox, &["release", "cpu/native/7", "--absent"]).failed(
        2,
        "invalid_input",
        &["present"],
    );
    quarantine(&sandbox, &["release", "cpu/native/7"]).ok();
    quarantine(&sandbox, &["release", "cpu/native/8"]).failed(1, "no_device", &["--absent"]);
    quarantine(&sandbox, &["release", "cpu/native/8", "--absent"]).ok();
    assert_listed(&sandbox, &[]);
}
