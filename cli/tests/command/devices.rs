//! `tercet devices`, above all where libraries are missing or broken.

use crate::support::{ADD_RESULT, Scratch, column, load};
use serde_json::{Value, json};

/// Runs the command unfiltered, with `lib/` searched first, no OpenCL platform and no visible GPU.
fn without_drivers(scratch: &Scratch, args: &[&str]) -> crate::support::Ran {
    scratch.write("vendors/none", "");
    let mut command = scratch.command(args);
    command.env_remove("TERCET_DEVICES").env_remove("OCL_ICD_FILENAMES");
    command.env("LD_LIBRARY_PATH", scratch.path("lib")).env("CUDA_VISIBLE_DEVICES", "");
    scratch.start(command.env("OCL_ICD_VENDORS", scratch.path("vendors"))).finish()
}

fn only_the_cpu_works(scratch: &Scratch) {
    let found = without_drivers(scratch, &["devices", "--json"]).ok();
    assert_eq!(column(&found["devices"], "id"), ["cpu"]);
    assert_eq!(found["devices"][0]["backends"], json!(["native"]));
    let table = without_drivers(scratch, &["devices"]);
    for backend in ["cuda", "opencl"] {
        let is_it = |entry: &&Value| entry["backend"] == backend;
        let entry = found["unavailable"].as_array().unwrap().iter().find(is_it).unwrap();
        let reason = entry["reason"].as_str().unwrap();
        assert!(!reason.is_empty() && table.expect_status(0).stdout.contains(reason), "{reason}");
    }
    without_drivers(scratch, &["run", "job.toml"]).expect_status(0);
    assert_eq!(load::<i32>(scratch.path("out/b.npy")), ADD_RESULT);
}

#[test]
fn without_drivers_each_backend_gives_its_reason_and_the_cpu_works() {
    only_the_cpu_works(&Scratch::with_job(&[]));
}

#[test]
fn libraries_that_lack_their_functions_crash_nothing() {
    let scratch = Scratch::with_job(&[]);
    scratch.write("lib/empty.c", "int unrelated;");
    let compile = ["-shared", "-o", "lib/empty.so", "lib/empty.c"];
    scratch.start(scratch.program("cc").args(compile)).finish().expect_status(0);
    for name in ["libcuda.so", "libcuda.so.1", "libOpenCL.so", "libOpenCL.so.1"] {
        scratch.write(&format!("lib/{name}"), scratch.read("lib/empty.so"));
    }
    only_the_cpu_works(&scratch);
}

#[test]
#[ignore = "needs PoCL"]
fn the_cpu_is_one_device_with_two_backends_needs_pocl() {
    let found = Scratch::new().tercet(&["devices", "--json", "--devices", "cpu"]).ok();
    assert_eq!(column(&found["devices"], "id"), ["cpu"]);
    assert_eq!(found["devices"][0]["backends"], json!(["native", "opencl"]));
}

#[test]
fn virtual_devices_replace_the_machine_s() {
    let found = Scratch::new().tercet(&["devices", "--json", "--virtual-devices", "2"]).ok();
    assert_eq!(column(&found["devices"], "id"), ["virtual:0", "virtual:1"]);
    assert!(found["devices"][0]["health"]["state"].is_string());
}
