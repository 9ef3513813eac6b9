//! `tercet devices`, above all where libraries are missing or broken.

use crate::support::{ADD_RESULT, Finished, Sandbox, column, load};
use serde_json::{Value, json};

/// Runs the command unfiltered, with `lib/` searched first, no OpenCL platform and no visible GPU.
fn without_drivers(sandbox: &Sandbox, args: &[&str]) -> Finished {
    sandbox.write("vendors/none", "");
    let mut command = sandbox.command(args);
    command.env_remove("TERCET_DEVICES").env_remove("OCL_ICD_FILENAMES");
    command.env("LD_LIBRARY_PATH", sandbox.path("lib")).env("CUDA_VISIBLE_DEVICES", "");
    sandbox.start(command.env("OCL_ICD_VENDORS", sandbox.path("vendors"))).finish()
}

fn only_the_cpu_works(sandbox: &Sandbox) {
    let found = without_drivers(sandbox, &["devices", "--json"]).ok();
    assert_eq!(column(&found["devices"], "id"), ["cpu"]);
    assert_eq!(found["devices"][0]["backends"], json!(["native"]));
    let table = without_drivers(sandbox, &["devices"]);
    for backend in ["cuda", "opencl"] {
        let is_it = |entry: &&Value| entry["backend"] == backend;
        let entry = found["unavailable"].as_array().unwrap().iter().find(is_it).unwrap();
        let reason = entry["reason"].as_str().unwrap();
        assert!(!reason.is_empty() && table.expect_status(0).stdout.contains(reason), "{reason}");
    }
    without_drivers(sandbox, &["run", "job.toml"]).expect_status(0);
    assert_eq!(load::<i32>(sandbox.path("out/b.npy")), ADD_RESULT);
}

#[test]
fn without_drivers_each_backend_gives_its_reason_and_the_cpu_works() {
    only_the_cpu_works(&Sandbox::with_job(&[]));
}

#[test]
fn libraries_that_lack_their_functions_crash_nothing() {
    let sandbox = Sandbox::with_job(&[]);
    sandbox.write("lib/empty.c", "int unrelated;");
    let compile = ["-shared", "-o", "lib/empty.so", "lib/empty.c"];
    sandbox.start(sandbox.program("cc").args(compile)).finish().expect_status(0);
    for name in ["libcuda.so", "libcuda.so.1", "libOpenCL.so", "libOpenCL.so.1"] {
        sandbox.write(&format!("lib/{name}"), sandbox.read("lib/empty.so"));
    }
    only_the_cpu_works(&sandbox);
}

#[test]
#[ignore = "needs PoCL"]
fn the_cpu_is_one_device_with_two_backends_needs_pocl() {
    let found = Sandbox::new().tercet(&["devices", "--json", "--devices", "cpu"]).ok();
    assert_eq!(column(&found["devices"], "id"), ["cpu"]);
    assert_eq!(found["devices"][0]["backends"], json!(["native", "opencl"]));
}

#[test]
fn virtual_devices_replace_the_real_ones() {
    let found = Sandbox::new().tercet(&["devices", "--json", "--virtual-devices", "2"]).ok();
    assert_eq!(column(&found["devices"], "id"), ["virtual:0", "virtual:1"]);
    assert!(found["devices"][0]["health"]["state"].is_string());
}
