//! Answers that depend on more than a launch's arguments, as `qualify` and `run` find them.

use crate::support::*;
use serde_json::json;

const POCL: &str = "cpu,!native,!rust";

fn job(form: &str, more: &str) -> String {
    format!(
        "[kernels.k]\n{form}\n[buffers]
        x = {{ dtype = 'f32', shape = [1000], fill = 1.0 }}
        at = {{ dtype = 'u32', shape = [1], fill = 2 }}
        y = {{ dtype = 'f32', shape = [1024], save = 'y.npy' }}
        [[launch]]\nkernel = 'k'\nglobal = [1024]\nlocal = [64]
        args = [{{ in = 'x' }}, {{ in = 'at' }}, {{ out = 'y' }}]\n{more}"
    )
}

/// A job with this body, in OpenCL C or as CUDA C++.
fn with_kernel(form: &str, top: &str, body: &str, more: &str) -> Sandbox {
    let head = match form {
        "cuda" => {
            "#define local __shared__\n#define barrier(x) __syncthreads()
            __global__ void k(const float *x, const unsigned *at, float *y) {
            int i = blockIdx.x * 64 + threadIdx.x;"
        }
        _ => {
            "kernel void k(global const float *x, global const uint *at, global float *y) {
            int i = get_global_id(0);"
        }
    };
    let sandbox = Sandbox::new();
    sandbox.write("k.txt", format!("{top}\n{head} {body} }}"));
    sandbox.write("job.toml", job(&format!("{form} = 'k.txt'"), more));
    sandbox
}

fn qualify(sandbox: &Sandbox, devices: &str) -> Finished {
    sandbox.tercet(&["qualify", "job.toml", "--json", "--devices", devices])
}

fn a_read_outside_a_buffer_is_found(form: &str, devices: &str) {
    for body in ["y[i] = x[i] + at[0];", "y[i] = x[i] != 0;"] {
        let sandbox = with_kernel(form, "", body, "");
        let document = qualify(&sandbox, devices).failed(1, "kernel_fault", &["reads outside `x`"]);
        let found =
            ["reads_outside", "reads_local_memory"].map(|key| &document["kernels"]["k"][key]);
        assert_eq!(json!(found), json!([["x"], false]));
    }
}

fn uncleared_local_memory_is_found(form: &str, devices: &str) {
    let body = |clear| {
        format!(
            "local float sum[64]; {clear} barrier(CLK_LOCAL_MEM_FENCE);
            if (i % 64) sum[i % 64] = x[0]; barrier(CLK_LOCAL_MEM_FENCE); y[i] = sum[63 - i % 64];"
        )
    };
    let words = ["work-group (local) memory"];
    let uncleared = with_kernel(form, "", &body(""), "");
    let document = qualify(&uncleared, devices).failed(1, "kernel_fault", &words);
    assert_eq!(document["kernels"]["k"]["reads_local_memory"], true);
    uncleared.tercet(&["build", "job.toml", "--json", "--devices", devices]).ok();
    uncleared.write("job.toml", job("image = 'k.image'", ""));
    qualify(&uncleared, devices).failed(1, "kernel_fault", &words);
    qualify(&with_kernel(form, "", &body("sum[i % 64] = 0;"), ""), devices).ok();
}

#[test]
fn qualify_finds_a_read_outside_a_buffer() {
    let sandbox = with_kernel("portable", "", "y[i] = 0 * x[i];", "");
    let words = ["k.txt:3: index 1000 is outside `x`"];
    let document = qualify(&sandbox, "native").failed(1, "kernel_fault", &words);
    assert_eq!(document["kernels"]["k"]["out_of_bounds"], true);
}

#[test]
#[ignore = "needs PoCL"]
fn needs_pocl_qualify_finds_reads_of_unwritten_memory() {
    a_read_outside_a_buffer_is_found("opencl", POCL);
    uncleared_local_memory_is_found("opencl", POCL);
}

#[test]
#[ignore = "needs a GPU"]
fn needs_gpu_qualify_finds_reads_of_unwritten_memory() {
    for (form, devices) in [("cuda", "cuda"), ("opencl", "opencl,!cpu")] {
        a_read_outside_a_buffer_is_found(form, devices);
        uncleared_local_memory_is_found(form, devices);
    }
}

#[test]
#[ignore = "needs PoCL"]
fn needs_pocl_a_run_fails_if_its_lanes_agreed_by_chance() {
    // Two lanes' paddings are positive. One is zero from the second launch on.
    for (body, more) in [("y[i] = x[i] > 0;", ""), ("y[i] = x[i] != 0;", "[run]\nrepeat = 2")] {
        let sandbox = with_kernel("opencl", "", body, more);
        let words = ["read outside its buffers"];
        sandbox.run(&["--devices", POCL]).failed(1, "kernel_fault", &words);
        assert!(!sandbox.path("out/y.npy").exists());
    }
}

#[test]
fn a_library_may_set_itself_up_but_may_keep_no_state() {
    for (body, keeps_state) in [
        ("static float table[8]; if (!table[2]) table[2] = 4; v = table[*at];", false),
        ("static int calls; v = ++calls;", true),
        ("static long calls; v = ++calls > 1000000000;", true),
        ("static float first; if (!first) first = *x; v = *x / first;", true),
        (
            "static float *peak; if (!peak) peak = calloc(1, 4); if (*x > *peak) *peak = *x; v = *peak;",
            true,
        ),
    ] {
        let sandbox = Sandbox::new();
        let form = "native = 'k.so'\nsignature = ['const f32* x', 'const u32* at', 'f32* y']";
        sandbox.write("job.toml", job(form, "")).write(
            "k.c",
            format!(
                "#include <stdlib.h>
                void k(void *const *args, const size_t range[3][3], size_t i, size_t end) {{
                    float *x = *(float **)args[0], *y = *(float **)args[2], v;
                    unsigned *at = *(unsigned **)args[1];
                    for (; i < end; i++) if (i == 0) {{ {body} y[i] = v; }}
                }}"
            ),
        );
        let built = sandbox.program("cc").args(["-shared", "-fPIC", "-o", "k.so", "k.c"]).status();
        assert!(built.unwrap().success());
        let finished = qualify(&sandbox, "native");
        let document = match keeps_state {
            true => finished.failed(1, "kernel_fault", &["keeps state that outlives a call"]),
            false => finished.ok(),
        };
        assert_eq!(document["kernels"]["k"]["keeps_state"], keeps_state, "{body}");
    }
}

#[test]
fn a_job_binds_variables_only_to_its_buffers() {
    for (symbols, words) in [
        ("symbols = { gain = { f32 = 1.0 } }", "a variable is bound to a buffer"),
        ("symbols = { gain = { in = 'z' } }", "`z`"),
        ("symbols = { gain = { in = 'at' } }", "`gain` is not one of the kernel's variables"),
    ] {
        let sandbox = with_kernel("portable", "", "", symbols);
        sandbox.run(&[]).failed(2, "invalid_input", &[words]);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn needs_gpu_a_job_binds_variables() {
    let top = "__constant__ unsigned step; __device__ unsigned calls;";
    let body = "if (i == 0) y[0] = calls += step;";
    let with = |symbols: &str| {
        let buffer = "[buffers.calls]\ndtype = 'u32'\nshape = [1]\n[run]\nrepeat = 6";
        with_kernel("cuda", top, body, &format!("symbols = {{ {symbols} }}\n{buffer}"))
    };
    let crashing = ["--devices", "cuda", "--inject", "crash:lane=0,launch=3"];
    with("").run(&crashing).failed(2, "invalid_input", &["`step` has no initialiser"]);
    let unbound = with("step = { in = 'at' }");
    unbound.run(&crashing).failed(1, "kernel_fault", &["left its variable `calls` changed"]);
    let document = qualify(&unbound, "cuda").failed(1, "kernel_fault", &["`calls`"]);
    assert_eq!(document["kernels"]["k"]["keeps_state"], true);

    let bound = with("step = { in = 'at' }, calls = { inout = 'calls' }");
    assert_eq!(bound.run(&crashing).ok()["quarantined"], json!([]));
    assert_eq!(load::<f32>(bound.path("out/y.npy"))[0], 12.0);
    qualify(&bound, "cuda").ok();
}

#[test]
#[ignore = "needs PoCL"]
fn needs_pocl_unlike_nans_qualify_and_their_receipt_verifies() {
    let sandbox = with_kernel("opencl", "", "y[i] = as_float(0x7fffffff);", "");
    let portable =
        String::from_utf8(sandbox.read("k.txt")).unwrap().replace("7fffffff", "7fc00000");
    sandbox
        .write("k.cl", portable)
        .write("job.toml", job("opencl = 'k.txt'\nportable = 'k.cl'", ""));
    sandbox.write("policy.toml", "[redundancy]\nbackends = ['native', 'opencl']");
    let document = sandbox.run(&["--devices", "cpu", "--policy", "policy.toml"]).ok();
    let marked = column(&document["launches"][0]["ballots"], "other_nans");
    assert_eq!(marked.iter().filter(|it| ***it == true).count(), 1, "{document}");
    sandbox.tercet(&["verify", "out/receipt.json", "--json"]).ok();
    sandbox
        .tercet(&["qualify", "job.toml", "--devices", "cpu", "--policy", "policy.toml"])
        .expect_status(0);
}
