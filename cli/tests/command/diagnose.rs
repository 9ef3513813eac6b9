//! `tercet diagnose`.

use crate::support::{Finished, Sandbox, column};
use serde_json::{Value, json};

fn diagnose(sandbox: &Sandbox, more: &[&str]) -> Finished {
    sandbox.tercet(&[&["diagnose", "--json", "--memory", "1MiB"], more].concat())
}

/// The lane and the test of each check with this outcome.
fn with_outcome(document: &Value, outcome: &str) -> Vec<String> {
    let checks = document["checks"].as_array().unwrap().iter();
    let name = |check: &Value| format!("{} {}", check["id"], check["test"]).replace('"', "");
    checks.filter(|check| check["outcome"] == outcome).map(name).collect()
}

fn every_lane_passes(filter: &str, lanes: usize) {
    let found = diagnose(&Sandbox::new(), &["--devices", filter, "--budget", "100s"]).ok();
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
    let finished = diagnose(&Sandbox::new(), &["--devices", "cuda", "--inject", "bitflip:lane=2"]);
    let found = finished.failed(1, "mismatch", &["/cuda/1: `memory` failed"]);
    assert_eq!(with_outcome(&found, "failed").len(), 1);
}

#[test]
fn a_fault_gives_a_failing_status_and_names_the_test() {
    let sandbox = Sandbox::new();
    let found = diagnose(&sandbox, &["--inject", "bitflip"]).failed(1, "mismatch", &["`memory`"]);
    assert_eq!(with_outcome(&found, "failed"), ["cpu/native memory"]);
    assert_eq!(found["faults_fired"], json!([1]));

    let finished = sandbox.tercet(&["diagnose", "cpu/native/1", "--inject", "bitflip"]);
    assert!(
        finished.expect_status(1).stdout.contains("FAILED")
            && finished.stderr.contains("`memory` failed")
    );
}

#[test]
fn each_fault_fails_the_test_that_it_hits() {
    let sandbox = Sandbox::new();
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
        let finished = diagnose(&sandbox, &["cpu/native", "--inject", fault]);
        let found = finished.failed(1, "mismatch", &[]);
        assert_eq!(with_outcome(&found, "failed"), [format!("cpu/native {test}")], "{fault}");
    }
}

#[test]
fn the_same_damage_on_every_lane_of_a_quarantined_device_is_found() {
    let sandbox = Sandbox::new();
    sandbox.tercet(&["quarantine", "add", "cpu"]).expect_status(0);
    let ledger = sandbox.read("state/ledger.json");
    let finished = diagnose(&sandbox, &["cpu", "--inject", "bitflip:lane=all,common=true"]);
    assert_eq!(with_outcome(&finished.failed(1, "mismatch", &[]), "failed").len(), 4);
    assert_eq!(sandbox.read("state/ledger.json"), ledger);
}

#[test]
fn what_the_budget_cuts_short_is_no_pass_and_a_wrong_request_is_refused() {
    let sandbox = Sandbox::new();
    let found = diagnose(&sandbox, &["--budget", "1us"]).failed(1, "timeout", &["budget"]);
    assert!(!column(&found["checks"], "outcome").contains(&&json!("failed")));
    diagnose(&sandbox, &["cpu/native", "--budget", "4s", "--inject", "hang"]).expect_status(1);
    diagnose(&sandbox, &["--inject", "bitflip:lane=4"]).failed(2, "invalid_input", &["4 lanes"]);
    diagnose(&sandbox, &["virtual:9"]).failed(1, "no_device", &["virtual:9"]);
}

#[test]
fn a_lane_that_can_run_no_test_is_no_pass() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(&["diagnose", "--json", "--devices", "native"]);
    let finished = sandbox.start(command.env("TERCET_CC", "no-such-compiler")).finish();
    let found = finished.failed(1, "unsupported", &["cpu/native: `memory` skipped", "no compiler"]);
    assert_eq!(with_outcome(&found, "failed"), [""; 0]);
}

/// The real OpenCL loader, except that `CL_DEVICE_SINGLE_FP_CONFIG` reports the least allowed.
const LOADER_WITHOUT_STRICT_FLOATS: &str = r#"#define _GNU_SOURCE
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
    let sandbox = Sandbox::new();
    sandbox.write("loader.c", LOADER_WITHOUT_STRICT_FLOATS);
    let compile = "-shared -fPIC -o loader.so loader.c -Wl,--no-as-needed -ldl -l:libOpenCL.so.1";
    sandbox.start(sandbox.program("cc").args(compile.split(' '))).finish().expect_status(0);
    let mut command = sandbox.command(&["diagnose", "cpu/opencl", "--json", "--memory", "1MiB"]);
    command.env("TERCET_DEVICES", "opencl").env("OPENCL_DYLIB_PATH", sandbox.path("loader.so"));
    let passed = with_outcome(&sandbox.start(&mut command).finish().ok(), "passed");
    let passed: Vec<_> = passed.iter().filter_map(|it| it.strip_prefix("cpu/opencl ")).collect();
    assert_eq!(passed, ["start", "memory", "integer", "copy", "hasher"]);
}
