//! `tercet diagnose`.

use crate::support::{Ran, Scratch, column};
use serde_json::{Value, json};

fn diagnose(scratch: &Scratch, more: &[&str]) -> Ran {
    scratch.tercet(&[&["diagnose", "--json", "--memory", "1MiB"], more].concat())
}

/// The lane and the test of each check with this outcome.
fn with_outcome(document: &Value, outcome: &str) -> Vec<String> {
    let checks = document["checks"].as_array().unwrap().iter();
    let name = |check: &Value| format!("{} {}", check["id"], check["test"]).replace('"', "");
    checks.filter(|check| check["outcome"] == outcome).map(name).collect()
}

fn every_lane_passes(filter: &str, lanes: usize) {
    let found = diagnose(&Scratch::new(), &["--devices", filter, "--budget", "100s"]).ok();
    let passed = with_outcome(&found, "passed");
    assert_eq!(
        passed.iter().filter(|name| !name.ends_with("sensors")).count(),
        7 * lanes,
        "{found}"
    );
}

#[test]
fn every_lane_of_the_cpu_passes() {
    every_lane_passes("native,rust", 8);
}

#[test]
#[ignore = "needs PoCL"]
fn every_lane_passes_needs_pocl() {
    every_lane_passes("cpu,!native,!rust", 4);
}

#[test]
#[ignore = "needs a GPU"]
fn every_partition_passes_and_a_faulty_one_is_named_needs_gpu() {
    every_lane_passes("cuda,opencl,!cpu", 8);
    let ran = diagnose(&Scratch::new(), &["--devices", "cuda", "--inject", "bitflip:lane=2"]);
    let found = ran.failed(1, "mismatch", &["/cuda/1: `memory` failed"]);
    assert_eq!(with_outcome(&found, "failed").len(), 1);
}

#[test]
fn field_case_17_a_fault_gives_a_failing_status_and_the_tests_name() {
    let scratch = Scratch::new();
    let found = diagnose(&scratch, &["--inject", "bitflip"]).failed(1, "mismatch", &["`memory`"]);
    assert_eq!(with_outcome(&found, "failed"), ["cpu/native memory"]);
    assert_eq!(found["faults_fired"], json!([1]));

    let ran = scratch.tercet(&["diagnose", "cpu/native/1", "--inject", "bitflip"]);
    assert!(
        ran.expect_status(1).stdout.contains("FAILED") && ran.stderr.contains("`memory` failed")
    );
}

#[test]
fn each_fault_fails_the_test_that_it_strikes() {
    let scratch = Scratch::new();
    for (fault, test) in [
        ("skip", "memory"),
        ("input", "memory"),
        ("upload", "memory"),
        ("crash", "memory"),
        ("lost", "memory"),
        ("bitflip:launch=5", "integer"),
        ("bitflip:launch=6", "float"),
        ("bitflip:launch=7", "double"),
        ("readback", "copy"),
        ("hasher:launch=9", "hasher"),
    ] {
        let ran = diagnose(&scratch, &["cpu/native", "--inject", fault]);
        let found = ran.failed(1, "mismatch", &[]);
        assert_eq!(with_outcome(&found, "failed"), [format!("cpu/native {test}")], "{fault}");
    }
}

#[test]
fn the_same_damage_on_every_lane_of_a_quarantined_device_is_found() {
    let scratch = Scratch::new();
    scratch.tercet(&["quarantine", "add", "cpu"]).expect_status(0);
    let ledger = scratch.read("state/ledger.json");
    let ran = diagnose(&scratch, &["cpu", "--inject", "bitflip:lane=all,common=true"]);
    assert_eq!(with_outcome(&ran.failed(1, "mismatch", &[]), "failed").len(), 4);
    assert_eq!(scratch.read("state/ledger.json"), ledger);
}

#[test]
fn what_the_budget_cuts_short_is_no_pass_and_a_wrong_request_is_refused() {
    let scratch = Scratch::new();
    let found = diagnose(&scratch, &["--budget", "1us"]).failed(1, "timeout", &["budget"]);
    assert!(!column(&found["checks"], "outcome").contains(&&json!("failed")));
    diagnose(&scratch, &["cpu/native", "--budget", "4s", "--inject", "hang"]).expect_status(1);
    diagnose(&scratch, &["--inject", "bitflip:lane=4"]).failed(2, "invalid_input", &["4 lanes"]);
    diagnose(&scratch, &["virtual:9"]).failed(1, "no_device", &["virtual:9"]);
}

#[test]
fn a_lane_that_can_run_no_test_is_no_pass() {
    let scratch = Scratch::new();
    let mut command = scratch.command(&["diagnose", "--json", "--devices", "native"]);
    let ran = scratch.start(command.env("TERCET_CC", "no-such-compiler")).finish();
    let found = ran.failed(1, "unsupported", &["cpu/native: `memory` skipped", "no compiler"]);
    assert_eq!(with_outcome(&found, "failed"), [""; 0]);
}

/// The real OpenCL loader, but for `CL_DEVICE_SINGLE_FP_CONFIG`, which is the least allowed.
const SLOPPY_LOADER: &str = r#"#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>
int clGetDeviceInfo(void *device, unsigned name, size_t room, long *out, size_t *size) {
    __typeof__(clGetDeviceInfo) *real = dlsym(RTLD_NEXT, "clGetDeviceInfo");
    int status = real(device, name, room, out, size);
    if (name == 0x101b && out) *out = 6;
    return status;
}"#;

#[test]
#[ignore = "needs PoCL"]
fn a_lane_without_strict_floats_takes_all_other_tests_needs_pocl() {
    let scratch = Scratch::new();
    scratch.write("loader.c", SLOPPY_LOADER);
    let compile = "-shared -fPIC -o loader.so loader.c -Wl,--no-as-needed -ldl -l:libOpenCL.so.1";
    scratch.start(scratch.program("cc").args(compile.split(' '))).finish().expect_status(0);
    let mut command = scratch.command(&["diagnose", "cpu/opencl", "--json", "--memory", "1MiB"]);
    command.env("TERCET_DEVICES", "opencl").env("OPENCL_DYLIB_PATH", scratch.path("loader.so"));
    let passed = with_outcome(&scratch.start(&mut command).finish().ok(), "passed");
    let passed: Vec<_> = passed.iter().filter_map(|it| it.strip_prefix("cpu/opencl ")).collect();
    assert_eq!(passed, ["start", "memory", "integer", "copy", "hasher"]);
}
