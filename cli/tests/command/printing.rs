//! `TERCET_PRINTF`.

use crate::support::{Finished, Sandbox, column, in_repository};
use std::process::Command;

const OPENCL: &str =
    r#"__kernel void k(__global uint *y) { printf("y is %u\n", y[0]); y[0] += 1; }"#;
const CUDA: &str = r#"#include <stdio.h>
__global__ void k(unsigned *y) { printf("y is %u\n", y[0]); y[0] += 1; }"#;
const NATIVE: &str = r#"#include <stdio.h>
void k(unsigned **const *args) { printf("y is %u\n", (*args[0])[0]++); AFTER; }"#;

/// A job that launches its kernel three times.
fn job(form: &str, source: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let job = format!(
        "kernels.k = {{ {form} }}
buffers.y = {{ dtype = 'u32', shape = [1], fill = 7, save = 'y.npy' }}
launch = [{{ kernel = 'k', global = [1], args = [{{ inout = 'y' }}] }}]
run.repeat = 3"
    );
    sandbox.write("job.toml", job).write("k.c", source);
    sandbox
}

/// The same for a native library, whose kernel ends with the statement `after`.
fn native_job(after: &str) -> Sandbox {
    let sandbox = job("native = 'k.so', signature = ['u32* y']", &NATIVE.replace("AFTER", after));
    let compile = ["-shared", "-fPIC", "k.c", "-o", "k.so"];
    sandbox.start(sandbox.program("cc").args(compile)).finish().expect_status(0);
    sandbox
}

fn command(sandbox: &Sandbox, devices: &str, value: &str) -> Command {
    // The launch waits for every lane, so that the one which prints cannot be left behind.
    sandbox.write("policy.toml", "[redundancy]\nreplicas = 3\nquorum = 3");
    let args = ["run", "job.toml", "--json", "--policy", "policy.toml", "--devices", devices];
    let mut command = sandbox.command(&args);
    command.env("TERCET_PRINTF", value);
    command
}

fn run(sandbox: &Sandbox, devices: &str, value: &str) -> Finished {
    sandbox.start(&mut command(sandbox, devices, value)).finish()
}

#[track_caller]
fn assert_each_launch_prints_once(sandbox: &Sandbox, devices: &str) {
    let finished = run(sandbox, devices, "1");
    assert_eq!(column(&finished.ok()["launches"][0]["ballots"], "outcome"), ["agreed"; 3]);
    assert_eq!(finished.stderr, "y is 7\ny is 8\ny is 9\n");
    assert_eq!(run(sandbox, devices, "0").expect_status(0).stderr, "");
}

#[test]
fn a_native_kernel_is_heard_from_one_lane() {
    assert_each_launch_prints_once(&native_job(""), "native");
}

fn portable_job() -> Sandbox {
    job("portable = 'k.c'", &OPENCL.replace("is %u\\n\", y[0]", "is \" \"%hu\\n\", y[0] + 65536"))
}

#[test]
fn a_portable_kernel_is_heard_from_one_lane() {
    assert_each_launch_prints_once(&portable_job(), "native");
    let text = r#"kernel void k(global uint *y) {
        printf("%.1v2f|%4v2hhx|%ld|100%%??!\n", (float2)(0.5f, *y), (int2)(255, 256), -0x10000000000); }"#;
    let finished = run(&job("portable = 'k.c'", text), "native", "1");
    assert_eq!(
        finished.expect_status(0).stderr,
        "0.5,7.0|  ff,   0|-1099511627776|100%??!\n".repeat(3)
    );
}

#[test]
#[ignore = "needs PoCL"]
fn needs_pocl_a_portable_kernel_is_heard_from_one_lane() {
    assert_each_launch_prints_once(&portable_job(), "cpu,!native,!rust");
}

#[test]
#[ignore = "needs a GPU"]
fn needs_gpu_a_portable_kernel_is_heard_from_one_lane() {
    for devices in ["cuda", "opencl,!cpu"] {
        assert_each_launch_prints_once(&portable_job(), devices);
    }
}

#[test]
fn the_line_before_a_crash_is_shown() {
    let finished = run(&native_job("*(volatile int *)8 = 0"), "native", "1");
    assert!(finished.expect_status(1).stderr.starts_with("y is 7\n"), "{}", finished.stderr);
}

/// The stand-in driver runs no code, so it prints in the kernel's place, slowly.
#[test]
fn one_of_the_lanes_that_share_a_gpus_worker_is_heard() {
    let sandbox = job("opencl_binary = 'k.c', signature = ['u32* y']", "1");
    let driver = format!(
        r#"#define clEnqueueNDRangeKernel enqueue
#include "{}"
#undef clEnqueueNDRangeKernel
#include <stdio.h>
#include <unistd.h>
int clEnqueueNDRangeKernel(void *queue, void *kernel, int dims, void *at, size_t *global, void *local,
                           int waits, void *events, void **event) {{
    if (*global == 1) printf("began, "), usleep(20000), printf("ended\n");
    return enqueue(queue, kernel, dims, at, global, local, waits, events, event);
}}"#,
        in_repository("backends/tests/stand_in_opencl.c")
    );
    sandbox.write("driver.c", driver);
    let compile = ["-shared", "-fPIC", "driver.c", "-o", "libOpenCL.so.1"];
    sandbox.start(sandbox.program("cc").args(compile)).finish().expect_status(0);
    let mut command = command(&sandbox, "opencl", "1");
    command.env("LD_LIBRARY_PATH", sandbox.path("")).env("STAND_IN_GPUS", "10de,a1,3b,0");
    let finished = sandbox.start(&mut command).finish();
    assert_eq!(column(&finished.ok()["launches"][0]["ballots"], "outcome"), ["agreed"; 3]);
    assert_eq!(finished.stderr, "began, ended\n".repeat(3));
}

#[test]
#[ignore = "needs PoCL"]
fn an_opencl_kernel_is_heard_from_one_lane_needs_pocl() {
    assert_each_launch_prints_once(&job("opencl = 'k.c'", OPENCL), "cpu,!native");
}

#[test]
#[ignore = "needs a GPU"]
fn cuda_and_opencl_kernels_are_heard_from_one_lane_needs_gpu() {
    assert_each_launch_prints_once(&job("cuda = 'k.c'", CUDA), "cuda");
    assert_each_launch_prints_once(&job("opencl = 'k.c'", OPENCL), "opencl,!cpu");
}
