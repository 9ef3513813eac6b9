//! `tercet quarantine`.

use crate::support::{Ran, Scratch, column};

fn quarantine(scratch: &Scratch, args: &[&str]) -> Ran {
    scratch.tercet(&[&["quarantine", "--json"], args].concat())
}

#[track_caller]
fn assert_listed(scratch: &Scratch, ids: &[&str]) {
    assert_eq!(column(&quarantine(scratch, &["list"]).ok()["quarantined"], "id"), ids);
}

#[test]
fn a_device_gets_no_work_from_add_until_release() {
    let scratch = Scratch::with_job(&[]);
    let devices_used = || {
        let receipt = scratch.run(&["--virtual-devices", "3"]).ok();
        column(&receipt["launches"][0]["ballots"], "device").len()
    };
    assert_listed(&scratch, &[]);
    assert_eq!(
        quarantine(&scratch, &["add", "virtual:1", "--reason", "fan"]).ok()["present"],
        true
    );
    assert_eq!(quarantine(&scratch, &["add", "virtual:1"]).ok()["added"], false);
    assert_eq!(quarantine(&scratch, &["list"]).ok()["quarantined"][0]["reason"], "fan");
    assert_eq!(devices_used(), 2);
    assert_eq!(quarantine(&scratch, &["release", "virtual:1"]).ok()["tested"], true);
    assert_listed(&scratch, &[]);
    assert_eq!(devices_used(), 3);
}

#[test]
fn release_refuses_a_device_or_lane_that_has_not_passed_its_known_answers() {
    for id in ["cpu", "cpu/native/1"] {
        let scratch = Scratch::new();
        quarantine(&scratch, &["add", id]).ok();
        scratch.write("no-time.toml", "deadline.build = '1ns'");
        let broken = quarantine(&scratch, &["release", id, "--policy", "no-time.toml"]);
        assert!(broken.expect_status(1).stderr.contains("stays quarantined"));
        quarantine(&scratch, &["release", id, "--absent"]).failed(2, "invalid_input", &["present"]);
        assert_listed(&scratch, &[id]);
        quarantine(&scratch, &["release", id]).ok();
        assert_listed(&scratch, &[]);
    }
}

#[test]
fn an_absent_device_can_be_added_and_is_dropped_only_on_request() {
    let (scratch, id) = (Scratch::new(), "gpu:0a0a0a0a-0000-0000-0000-000000000000");
    let added = quarantine(&scratch, &["add", "GPU-0A0A0A0A-0000-0000-0000-000000000000"]).ok();
    assert_eq!((added["id"].as_str(), added["present"].as_bool()), (Some(id), Some(false)));
    quarantine(&scratch, &["release", id]).failed(1, "no_device", &["--absent"]);
    assert_listed(&scratch, &[id]);
    quarantine(&scratch, &["release", id, "--absent"]).ok();
    quarantine(&scratch, &["release", id]).failed(2, "invalid_input", &["not quarantined"]);
}

#[test]
fn ids_of_the_wrong_form_are_refused() {
    let scratch = Scratch::new();
    for id in ["", "gpu", "gpu:0", "virtual:01", "cpu/natve/0", "cpu/native/x", "cpu/native/0/0"] {
        quarantine(&scratch, &["add", id]).failed(2, "invalid_input", &["gpu:UUID"]);
    }
    assert!(!scratch.path("state").exists());
}

#[test]
fn a_damaged_ledger_stops_every_command_and_is_kept() {
    let scratch = Scratch::with_job(&[]);
    scratch.write("state/ledger.json", "{\"version\": 1,");
    for args in [&["list"][..], &["add", "cpu"], &["release", "cpu"]] {
        quarantine(&scratch, args).failed(2, "invalid_input", &["ledger.json is damaged"]);
    }
    scratch.run(&[]).failed(2, "invalid_input", &["ledger.json is damaged"]);
    assert_eq!(scratch.read("state/ledger.json"), b"{\"version\": 1,");
}

#[test]
fn a_run_says_that_its_quarantine_was_not_written() {
    let scratch = Scratch::with_job(&[]);
    scratch.write("state/ledger.next/in-the-way", "");
    let ran = scratch.tercet(&["run", "job.toml", "--inject", "bitflip:lane=1,persistent=true"]);
    assert!(ran.expect_status(0).stdout.contains("quarantined cpu/native/1 for this run only"));
    assert!(ran.stderr.contains("ledger.json"), "{}", ran.stderr);
    let receipt = scratch.json("out/receipt.json");
    assert!(receipt["inventory"]["ledger_error"].as_str().unwrap().contains("ledger.json"));
    scratch.tercet(&["verify", "out/receipt.json"]).expect_status(0);
}

#[test]
fn release_tests_the_cores_that_an_entry_names_whatever_its_own_lanes() {
    let scratch = Scratch::new();
    quarantine(&scratch, &["add", "cpu/native/7", "--cores", "0,999"]).ok();
    quarantine(&scratch, &["add", "cpu/native/8", "--cores", "1000"]).ok();
    assert!(scratch.tercet(&["quarantine", "list"]).stdout.contains(" 1000 "));
    quarantine(&scratch, &["release", "cpu/native/7", "--absent"]).failed(
        2,
        "invalid_input",
        &["present"],
    );
    quarantine(&scratch, &["release", "cpu/native/7"]).ok();
    quarantine(&scratch, &["release", "cpu/native/8"]).failed(1, "no_device", &["--absent"]);
    quarantine(&scratch, &["release", "cpu/native/8", "--absent"]).ok();
    assert_listed(&scratch, &[]);
}
