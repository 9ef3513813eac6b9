//! The release's policies, jobs, claims and kernels, unchanged. See `tests/released/README.md`.

use crate::support::{Sandbox, in_repository, load, npy};
use std::path::Path;

/// Each policy, with the start of the digest that the release gave it.
const POLICIES: [(&str, &str); 8] = [
    ("examples/campaign/policies/pair.toml", "a232d0d9921f4f48"),
    ("examples/checksum/diverse.toml", "e6559a10cabe4f4b"),
    ("manual/embedded-2.toml", "ac3bbf81880008b2"),
    ("manual/monitoring-1.toml", "7d63545bd78031de"),
    ("manual/policy-1.toml", "1bebadebe309d4ba"),
    ("policies/presets/batch.toml", "ff677752f2d67a32"),
    ("policies/presets/control-loop.toml", "f0f8d44ddcd55df9"),
    ("policies/presets/single-gpu.toml", "5d4800c773b3c3ca"),
];
const CLAIMS: [&str; 2] = ["examples/campaign/claims/single.toml", "manual/campaigns-1.toml"];
const OPENCL_JOB: &str = "examples/matmul/job.toml";
/// The manual's other blocks, each of which has a test below.
const BLOCKS: [&str; 7] = [
    "manual/floats-1.toml",
    "manual/images-1.c",
    "manual/images-1.toml",
    "manual/images-2.toml",
    "manual/jobs-1.toml",
    "manual/kernels-1.c",
    "manual/selection-1.toml",
];
/// The C tests run the first. The second is a line of a Cargo manifest, whose features CI builds.
const CHECKED_ELSEWHERE: [&str; 2] = ["manual/c-1.c", "manual/embedded-1.toml"];

fn released(path: &str) -> String {
    in_repository(&format!("tests/released/{path}"))
}

fn block(name: &str) -> String {
    std::fs::read_to_string(released(&format!("manual/{name}"))).unwrap()
}

/// The TOML, C and C++ files in a released folder and below it that no list above names.
fn unlisted(folder: &str) -> Vec<String> {
    let listed =
        [&POLICIES.map(|(path, _)| path)[..], &CLAIMS, &[OPENCL_JOB], &BLOCKS, &CHECKED_ELSEWHERE];
    let mut found = Vec::new();
    for entry in std::fs::read_dir(released(folder)).unwrap() {
        let path = format!("{folder}/{}", entry.unwrap().file_name().display());
        if Path::new(&released(&path)).is_dir() {
            found.extend(unlisted(&path));
        } else if [".toml", ".c", ".cpp"].iter().any(|ending| path.ends_with(ending)) {
            found.push(path);
        }
    }
    found.retain(|path| !listed.concat().contains(&path.as_str()));
    found
}

/// Holds a job that goes on from a block's `[kernels.NAME]` table, and the kernel as `NAME.cl`.
fn job_around(name: &str, table: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let rest = format!(
        "[buffers]\ny = {{ dtype = 'f32', shape = [1], save = 'y.npy' }}\n\
         [[launch]]\nkernel = '{name}'\nglobal = [1]\nargs = [{{ out = 'y' }}]"
    );
    sandbox.write("job.toml", format!("{table}\n{rest}"));
    let kernel = format!("kernel void {name}(global float *y) {{ *y = 1; }}");
    sandbox.write(&format!("{name}.cl"), kernel);
    sandbox.write(&format!("{name}.cu"), format!("__global__ void {name}(float *y) {{ *y = 1; }}"));
    sandbox
}

#[test]
fn no_block_and_no_preset_is_left_out() {
    assert_eq!([unlisted("manual"), unlisted("policies")].concat(), [""; 0]);
}

#[test]
fn each_policy_loads_and_keeps_its_digest() {
    for (path, digest) in POLICIES {
        let policy = tercet::Policy::load(released(path)).unwrap();
        assert!(policy.digest().to_string().starts_with(digest), "{path}");
    }
}

#[test]
fn each_example_job_runs() {
    let jobs = unlisted("examples");
    assert!(jobs.len() >= 12, "{jobs:?}");
    for job in jobs {
        Sandbox::new().tercet(&["run", &released(&job)]).expect_status(0);
    }
}

#[test]
#[ignore = "needs PoCL"]
fn the_opencl_job_runs_needs_pocl() {
    let command = ["run", &released(OPENCL_JOB), "--devices", "cpu,!native"];
    Sandbox::new().tercet(&command).expect_status(0);
}

#[test]
fn each_claim_loads() {
    let job = released("examples/campaign/track.toml");
    // Meeting either claim takes thousands of trials, so only the first is run.
    for claim in CLAIMS.map(released) {
        let command = ["campaign", &job, "--claim", &claim, "--replay", "0", "--attempt", "3s"];
        Sandbox::new().tercet(&command).expect_status(0);
    }
}

#[test]
fn the_manuals_job_runs() {
    let sandbox = Sandbox::new();
    let blur = "kernel void blur(global const float *in, global float *out, int width, float a) {
        size_t i = get_global_id(1) * width + get_global_id(0);
        out[i] = in[i] + a * RADIUS;
    }";
    sandbox.write("job.toml", block("jobs-1.toml")).write("blur.cl", blur);
    sandbox.write("image.npy", npy("'<f4'", false, "(480, 640)", &vec![0; 480 * 640 * 4]));
    sandbox.run(&[]).ok();
    assert!(load::<f32>(sandbox.path("out/soft.npy")) == vec![1.0; 480 * 640]);
}

#[test]
fn the_manuals_kernel_tables_load() {
    job_around("histogram", &(block("floats-1.toml") + "portable = 'histogram.cl'")).run(&[]).ok();

    let with_image = job_around("blur", &block("images-1.toml"));
    with_image.tercet(&["build", "job.toml"]).expect_status(0);
    with_image.run(&[]).ok();

    // These two are for a GPU, so they are read as far as a CPU allows.
    job_around("solve", &block("selection-1.toml")).run(&[]).failed(1, "unsupported", &["solve"]);
    let no_cubin = job_around("saxpy", &block("images-2.toml")).run(&[]);
    no_cubin.failed(2, "invalid_input", &["saxpy.cubin", "No such file"]);
}

#[test]
fn the_manuals_portable_and_native_kernels_run() {
    let native = "native = 'saxpy.so'\nsignature = ['f32 a', 'const f32* x', 'f32* y']";
    for (form, length) in [("portable = 'saxpy.cl'", ", { i32 = 1 }"), (native, "")] {
        let sandbox = Sandbox::new();
        let job = format!(
            "[kernels.saxpy]\n{form}\n\
             [buffers]\nx = {{ file = 'x.npy' }}\ny = {{ file = 'x.npy', save = 'y.npy' }}\n\
             [[launch]]\nkernel = 'saxpy'\nglobal = [1]\n\
             args = [{{ f32 = 2 }}, {{ in = 'x' }}, {{ inout = 'y' }}{length}]"
        );
        sandbox.write("job.toml", job).write("saxpy.cl", block("kernels-1.c"));
        sandbox.write("x.npy", npy("'<f4'", false, "(1,)", &5f32.to_le_bytes()));
        let source = released("manual/images-1.c");
        let compile = ["-shared", "-fPIC", "-include", "stdint.h", "-o", "saxpy.so", &source];
        sandbox.start(sandbox.program("cc").args(compile)).finish().expect_status(0);
        sandbox.run(&[]).ok();
        assert_eq!(load::<f32>(sandbox.path("out/y.npy")), [15.0]);
    }
}
