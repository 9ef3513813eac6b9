//! Bad input gets a message that points at the place, and touches no output.

use crate::support::{ADD_KERNEL, INVALID, Sandbox, refused};

/// Each case is a text of the job, its replacement, the line and column, and words of the message.
fn all_refused(cases: &[(&str, &str, &str, &str)]) {
    for &(old, new, place, words) in cases {
        println!("{old} -> {new}");
        refused(&Sandbox::with_job(&[(old, new)]), INVALID, &format!("job.toml:{place}"), &[words]);
    }
}

#[test]
fn unknown_keys_and_names_are_refused() {
    all_refused(&[
        ("[buffers]", "[buffer]", "4:2", "unknown field `buffer`"),
        ("portable =", "portible =", "2:1", "unknown field `portible`"),
        ("shape =", "shap =", "6:22", "unknown field `shap`"),
        ("global =", "globe =", "10:1", "unknown field `globe`"),
        ("10 }]", "10 }]\n[run]\nrepeats = 2", "13:1", "unknown field `repeats`"),
        ("10 }]", "10 }]\n[run]\nvote = \"all\"", "13:8", "`each` or `end`"),
        ("{ in =", "{ input =", "11:9", "unknown argument `input`"),
        ("kernel = \"add\"", "kernel = \"sub\"", "9:10", "`sub` is not in `[kernels]`"),
        ("in = \"a\"", "in = \"c\"", "11:9", "`c` is not in `[buffers]`, which has `a`, `b`"),
        ("\"i32\"", "\"int32\"", "6:15", "unknown dtype `int32`"),
        ("[4]\n", "[4\n", "11:", ""),
        (".cl\"", ".cl\"\ntolerance = { ulp = 4, rel = 0.1 }", "3:13", "`ulp`, or `rel`"),
    ]);
}

#[test]
fn missing_files_are_refused() {
    all_refused(&[
        ("a.npy", "absent.npy", "5:14", "absent.npy: No such file"),
        ("a.npy", ".", "5:14", "needs `dtype` and `shape`"),
        ("add.cl", "absent.cl", "2:12", "absent.cl"),
        ("portable = \"add.cl\"", "", "1:10", "needs a file"),
    ]);
    Sandbox::new().run(&[]).failed(2, "invalid_input", &["job.toml", "No such file"]);
    Sandbox::new().write("job.toml", "").run(&[]).failed(2, "invalid_input", &["no `[[launch]]`"]);
}

#[test]
fn arguments_that_do_not_fit_the_kernel_are_refused() {
    all_refused(&[
        (", { i32 = 10 }", "", "9:10", "takes 3 arguments"),
        ("{ i32 = 10 }", "{ i32 = 10 }, { i32 = 1 }", "9:10", "but got 4"),
        ("{ i32 = 10 }", "{ f32 = 10 }", "11:40", "must be a value of type i32"),
        ("{ i32 = 10 }", "{ in = \"a\" }", "11:40", "but got a buffer"),
        ("\"i32\"", "\"f64\"", "11:23", "must be a buffer of i32"),
        ("{ in =", "{ inout =", "11:9", "const"),
    ]);
}

#[test]
fn a_wrong_argument_in_a_later_launch_is_found_before_the_first_runs() {
    let launch =
        "[[launch]]\nkernel = 'add'\nglobal = [4]\nargs = [{in='a'}, {out='b'}, {f32=1}]\n";
    for run in ["", "[run]\nvote = 'end'"] {
        let sandbox = Sandbox::with_job_and(&format!("{launch}{run}"));
        refused(&sandbox, INVALID, "job.toml:15:30", &["argument 3"]);
    }
}

#[test]
fn numbers_that_do_not_fit_their_type_are_refused() {
    let scalar = |new, words| ("i32 = 10", new, "11:", words);
    all_refused(&[
        scalar("i32 = 2147483648", "out of range for i32"),
        scalar("u32 = -1", "out of range for u32"),
        scalar("i32 = 1.5", "needs an integer"),
        scalar("i32 = \"ten\"", "needs an integer"),
        scalar("f32 = 1e39", "would become inf"),
        scalar("f32 = 1e-60", "would become 0"),
        scalar("f32 = \"iteration\"", "needs an integer type"),
        scalar("i32 = 10, u8 = 1", "one key"),
        scalar("struct = [{ u8 = 256 }]", "out of range for u8"),
        scalar("struct = [{ f32 = 1e-50 }]", "would become 0"),
        scalar("struct = [{ in = \"a\" }]", "a struct's field"),
        scalar("status = false", "can only be true"),
        ("i32 = 10 }]", "u8 = \"iteration\" }]\n[run]\nrepeat = 257", "11:40", "holds 256"),
        ("10 }]", "10 }]\n[run]\nrepeat = 0", "13:10", "at least 1"),
        ("\"i32\"", "\"f32\", fill = 1e-50", "6:29", "would become 0"),
        ("save", "fill = 0.5, save", "6:42", "needs an integer"),
    ]);
}

#[test]
fn sizes_that_overflow_or_do_not_divide_are_refused() {
    all_refused(&[
        ("shape = [4]", "shape = [4294967296, 4294967296]", "6:30", "overflows"),
        ("shape = [4]", "shape = [-4]", "6:31", "-4"),
        ("global = [4]", "global = [4294967296, 4294967296]", "10:10", "overflows"),
        ("global = [4]", "global = [1, 1, 1, 4]", "10:10", "1 to 3 sizes"),
        ("global = [4]", "global = [4]\nlocal = [3]", "11:9", "does not divide"),
        ("global = [4]", "grid = [4]\nblock = [0]", "11:9", "size of 0"),
        ("global = [4]", "global = [4]\nblock = [1]", "11:9", "or `grid` and `block`"),
    ]);
}

#[test]
fn a_size_beyond_memory_is_refused() {
    let sandbox = Sandbox::with_job(&[("shape = [4]", "shape = [1000000, 1000000, 1000]")]);
    refused(&sandbox, (1, "resources"), "job.toml:6:1", &["3.6 PiB", "of memory"]);
}

#[test]
fn saves_and_contents_that_would_be_lost_are_refused() {
    let unused = "[buffers]\nc = { like = \"a\", save = \"c.npy\" }";
    all_refused(&[
        ("b.npy", "../b.npy", "6:42", "outside the output folder"),
        ("b.npy", "/b.npy", "6:42", "outside the output folder"),
        ("b.npy", "./receipt.json", "6:42", "kept for the receipt"),
        ("b.npy", "b.png", "6:42", "must end in .npy"),
        ("\"a.npy\"", "\"a.npy\", save = \"./b.npy\"", "6:42", "`a` and `b` are both saved"),
        ("[buffers]", unused, "5:26", "no launch writes `c`"),
        ("{ in = \"a\" }", "{ out = \"a\" }", "11:9", "{ inout = \"a\" }"),
        ("\"a.npy\"", "\"a.npy\", fill = 1", "5:30", "takes no `fill`"),
        ("\"a.npy\"", "\"a.npy\", dtype = \"f32\"", "5:31", "holds i32 [4]"),
    ]);
    let sandbox = Sandbox::with_job(&[("save", "fill = 1, save"), ("inout", "out")]);
    refused(&sandbox, INVALID, "job.toml:11:23", &["its `fill` is never read"]);
}

#[test]
fn a_compile_error_points_at_its_line() {
    let sandbox = Sandbox::with_job(&[]);
    sandbox.write("add.cl", ADD_KERNEL.replace("+ n", "+ missing"));
    refused(&sandbox, (2, "build"), "add.cl:3:", &["missing", "b[i] += a[i] + missing;"]);

    let sandbox = Sandbox::with_job(&[(".cl\"", ".cl\"\nentry = \"absent\"")]);
    refused(&sandbox, (2, "build"), "job.toml:1:10", &["absent"]);
}

#[test]
fn a_bad_policy_points_into_its_file() {
    let sandbox = Sandbox::with_job(&[]);
    sandbox.write("policy.toml", "[redundancy]\nreplica = 3\n");
    sandbox.run(&["--policy", "policy.toml"]).failed(2, "invalid_input", &["policy.toml:2:1"]);
}

#[test]
fn a_wrong_call_gets_json_if_it_asked() {
    let sandbox = Sandbox::with_job(&[]);
    sandbox.run(&["--unknown"]).failed(2, "invalid_input", &["--unknown"]);
    sandbox.run(&["--inject", "gremlin"]).failed(2, "invalid_input", &["gremlin"]);
    sandbox.run(&["--out", "a.npy"]).failed(2, "invalid_input", &["a.npy"]);
    sandbox.tercet(&["--json"]).failed(2, "invalid_input", &["subcommand"]);
    assert_eq!(sandbox.tercet(&["run"]).expect_status(2).stdout, "");
}

#[test]
fn a_pasted_space_is_named() {
    let sandbox = Sandbox::with_job(&[("portable = ", "portable =\u{a0}")]);
    let finished = sandbox.tercet(&["run", "job.toml", "--json"]);
    finished.failed(2, "invalid_input", &["job.toml:2:", "U+00A0"]);
}
