//! What a job file can say.

use crate::support::{ADD_JOB, ADD_KERNEL, ADD_RESULT, Sandbox, column, endless_kernel, load};
use serde_json::json;

#[test]
fn a_run_prints_the_receipt_that_it_saves() {
    let sandbox = Sandbox::with_job(&[]);
    let receipt = sandbox.write("policy.toml", "# none").run(&["--policy", "policy.toml"]).ok();
    assert_eq!(sandbox.json("out/receipt.json"), receipt);
    assert_eq!(load::<i32>(sandbox.path("out/b.npy")), ADD_RESULT);

    let digest = |bytes: &[u8]| json!(tercet::Digest::of(bytes));
    assert_eq!(
        receipt["outputs"]["b"]["blake3"],
        digest(&ADD_RESULT.map(i32::to_le_bytes).concat())
    );
    assert_eq!(receipt["job"]["digest"], digest(ADD_JOB.as_bytes()));
    assert_eq!(receipt["policy"]["digest"], json!(tercet::Policy::default().digest()));
    assert!(receipt["kernels"]["add"]["portable"].is_string());
    assert_eq!(receipt["tercet"], env!("CARGO_PKG_VERSION"));
    assert_eq!([&receipt["ok"], &receipt["injected"]], [true, false]);
    assert_eq!(column(&receipt["launches"][0]["ballots"], "outcome"), ["agreed"; 3]);
}

#[test]
fn a_byte_order_mark_and_crlf_change_nothing() {
    let sandbox = Sandbox::with_job(&[]);
    let as_on_windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    sandbox.write("job.toml", as_on_windows(ADD_JOB)).write("add.cl", as_on_windows(ADD_KERNEL));
    sandbox.write("policy.toml", as_on_windows("[redundancy]\nreplicas = 3\n"));
    sandbox.run(&["--policy", "policy.toml"]).ok();
    assert_eq!(load::<i32>(sandbox.path("out/b.npy")), ADD_RESULT);

    sandbox.write("job.toml", as_on_windows(&ADD_JOB.replace("\"i32\"", "\"int\"")));
    sandbox.run(&[]).failed(2, "invalid_input", &["job.toml:6:15"]);
}

#[test]
fn repeats_give_the_same_result_with_either_vote() {
    for (vote, launches) in [("each", 10), ("end", 1)] {
        let sandbox = Sandbox::with_job_and(&format!(
            "[[launch]]\nkernel = 'add'\ngrid = [2]\nblock = [2]\n\
             args = [{{ in = 'a' }}, {{ inout = 'b' }}, {{ i32 = 'iteration' }}]\n\
             [run]\nrepeat = 5\nvote = '{vote}'"
        ));
        let receipt = sandbox.run(&[]).ok();
        assert_eq!(receipt["summary"]["launches"], launches);
        assert_eq!(receipt["outputs"]["b"]["launch"], launches - 1);
        assert_eq!(load::<i32>(sandbox.path("out/b.npy")), [70, 80, 90, 100]);
        sandbox.tercet(&["verify", "out/receipt.json"]).expect_status(0);
    }
}

#[test]
fn every_form_of_value_reaches_the_kernel() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "job.toml",
        r#"[kernels.renamed]
portable = "src/k.cl"
entry = "gather"
defines = { COUNT = -3, HALF = 0.5, ON = true, SUM = "(2 + 5)" }
[buffers]
filled = { dtype = "f64", shape = [9], fill = -1.5, save = "deep/filled.npy" }
words = { dtype = "u64", shape = [], save = "words.bin" }
spare = { like = "filled", save = "spare.npy" }
[[launch]]
kernel = "renamed"
global = [1]
local = [1]
args = [
  { inout = "filled" }, { out = "words" }, { out = "spare" },
  { i8 = -128 }, { u64 = 18446744073709551615 }, { f32 = 2 },
  { struct = [{ u8 = 7 }, { struct = [{ f64 = 0.25 }, { u8 = 8 }] }, { i16 = -9 }] },
]"#,
    );
    sandbox.write(
        "src/k.cl",
        "typedef struct { double d; uchar e; } Inner;
typedef struct { uchar c; Inner inner; short s; } Outer;
__kernel void gather(__global double *v, __global ulong *words, __global double *spare,
                     char small, ulong large, float real, Outer outer) {
    v[0] = small; v[1] = real; v[2] = outer.c; v[3] = outer.inner.d; v[4] = outer.inner.e;
    v[5] = outer.s; v[6] = COUNT * HALF * SUM; v[7] += ON;
    *words = large;
}",
    );
    sandbox.run(&[]).ok();
    let expected = [-128.0, 2.0, 7.0, 0.25, 8.0, -9.0, -10.5, -0.5, -1.5];
    assert_eq!(load::<f64>(sandbox.path("out/deep/filled.npy")), expected);
    assert_eq!(load::<f64>(sandbox.path("out/spare.npy")), [0.0; 9]);
    assert_eq!(sandbox.read("out/words.bin"), [0xff; 8]);
    sandbox.tercet(&["verify", "out/receipt.json"]).expect_status(0);
}

#[test]
fn an_integer_that_a_float_cannot_hold_is_rounded_with_a_warning() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "job.toml",
        "kernels.k.portable = 'k.cl'
buffers.v = { dtype = 'f32', shape = [5], fill = 16777217, save = 'v.npy' }
[[launch]]
kernel = 'k'
global = [1]
args = [
  { inout = 'v' }, { f32 = 0.1 }, { i32 = true },
  { f32 = 16777219 },
  { struct = [{ f32 = -16777217 }] },
]",
    );
    sandbox.write(
        "k.cl",
        "typedef struct { float x; } One;
kernel void k(global float *v, float a, int b, float c, One d) {
    v[0] = a; v[1] = b; v[2] = c; v[3] = d.x;
}",
    );
    let finished = sandbox.run(&[]);
    finished.ok();
    let expected = [0.1, 1.0, 16777220.0, -16777216.0, 16777216.0];
    assert_eq!(load::<f32>(sandbox.path("out/v.npy")), expected);
    let warnings: Vec<_> =
        finished.stderr.lines().filter(|line| line.starts_with("warning")).collect();
    assert_eq!(
        warnings,
        [
            "warning: job.toml:8:3: f32 cannot hold 16777219, so it is rounded to 16777220",
            "warning: job.toml:9:15: f32 cannot hold -16777217, so it is rounded to -16777216",
            "warning: job.toml:2:50: f32 cannot hold 16777217, so it is rounded to 16777216",
        ]
    );
}

#[test]
#[ignore = "needs PoCL"]
fn work_group_memory_reaches_an_opencl_kernel_needs_pocl() {
    let edits =
        [("portable", "opencl"), ("i32 = 10", "local = 16"), ("[4]\n", "[4]\nlocal = [4]\n")];
    let sandbox = Sandbox::with_job(&edits);
    sandbox.write(
        "add.cl",
        "__kernel void add(__global const int *a, __global int *b, __local int *shared) {
    size_t i = get_local_id(0);
    shared[i] = a[i];
    barrier(CLK_LOCAL_MEM_FENCE);
    b[i] = shared[3 - i];
}",
    );
    sandbox.run(&["--devices", "cpu"]).ok();
    assert_eq!(load::<i32>(sandbox.path("out/b.npy")), [4, 3, 2, 1]);
}

#[test]
#[ignore = "needs PoCL"]
fn what_the_opencl_compiler_prints_does_not_reach_the_terminal_needs_pocl() {
    let sandbox = Sandbox::with_job(&[("portable", "opencl")]);
    sandbox.write("add.cl", "nonsense");
    let ran = sandbox.run(&["--devices", "cpu"]);
    ran.failed(2, "build", &["nonsense"]);
    // PoCL prints this count itself, apart from the build log.
    assert!(!ran.stderr.contains("errors generated"), "{}", ran.stderr);
}

#[test]
fn a_kernel_reports_an_error_through_its_status() {
    let last = "{ i32 = 'iteration' }, { status = true }]\n[run]\nrepeat = 5";
    let sandbox = Sandbox::with_job(&[("{ i32 = 10 }]", last)]);
    let reporting = "int n, __global uint *status) { if (n == 3) *status = 42;";
    sandbox.write("add.cl", ADD_KERNEL.replace("int n) {", reporting));
    let receipt = sandbox.run(&[]).failed(1, "kernel_reported", &["job.toml:9:10"]);
    assert_eq!(receipt["error"]["code"], 42);
    assert_eq!(receipt["summary"]["launches"], 4);
    assert_eq!(sandbox.list("out"), ["receipt.failed.json"]);
    sandbox.tercet(&["verify", "out/receipt.failed.json"]).expect_status(0);
}

#[test]
fn the_cycle_deadline_bounds_a_repeat() {
    let sandbox = endless_kernel();
    sandbox.write("policy.toml", "[deadline]\ncycle = '1s'\nattempt = '1s'\nlaunch = '1h'");
    sandbox.run(&["--policy", "policy.toml"]).failed(1, "timeout", &["by its deadline"]);
}

#[test]
fn a_long_run_lists_the_first_launches_the_notable_and_the_last() {
    let sandbox = Sandbox::with_job_and("[run]\nrepeat = 400");
    let receipt = sandbox.run(&["--inject", "bitflip:lane=0,launch=250"]).ok();
    let listed: Vec<_> =
        column(&receipt["launches"], "launch").iter().map(|n| n.as_u64().unwrap()).collect();
    assert!(listed.iter().copied().take(100).eq(0..100));
    assert!(listed.contains(&250) && listed.ends_with(&[399]) && listed.len() < 200, "{listed:?}");
    assert_eq!(receipt["summary"]["launches"], 400);
    assert_eq!(load::<i32>(sandbox.path("out/b.npy")), ADD_RESULT.map(|sum| sum * 400));
    sandbox.tercet(&["verify", "out/receipt.json"]).expect_status(0);
}

#[test]
fn the_list_of_notable_launches_has_a_cap() {
    // With a device gone, every launch is degraded.
    let sandbox = Sandbox::with_job_and("[run]\nrepeat = 1200");
    let devices = ["--virtual-devices", "3", "--devices", "native"];
    let receipt = sandbox.run(&[&devices[..], &["--inject", "lost:lane=2"]].concat()).ok();
    assert_eq!(receipt["launches"].as_array().unwrap().len(), 100 + 1000 + 1);
    assert_eq!(receipt["summary"]["omitted"], 99);
    sandbox.tercet(&["verify", "out/receipt.json"]).expect_status(0);
}
