//! `tercet build`, images in a job, and `tercet devices --job`.

use crate::support::*;

const SOURCE: &str = "portable = \"add.cl\"";

#[test]
fn a_built_job_runs_where_there_is_no_compiler_and_no_source() {
    let sandbox =
        Sandbox::with_job(&[(SOURCE, "portable = \"add.cl\"\nimage = \"built/add.image\"")]);
    sandbox.run(&[]).failed(2, "invalid_input", &["built/add.image", "job.toml:3"]);
    let built = sandbox.tercet(&["build", "job.toml", "--json"]).ok();
    assert_eq!(built["kernels"]["add"]["code"][0]["format"], "native");

    let target = Sandbox::with_job(&[(SOURCE, "image = \"add.image\"")]);
    target.write("add.image", sandbox.read("built/add.image")).write("add.cl", "");
    let mut run = target.command(&["run", "job.toml", "--json"]);
    target.start(run.env("TERCET_CC", "/nonexistent")).finish().ok();
    assert_eq!(load::<i32>(target.path("out/b.npy")), ADD_RESULT);

    sandbox.write("add.cl", format!("\u{feff}{}", ADD_KERNEL.replace('\n', "\r\n"))).run(&[]).ok();
    sandbox.write("add.cl", ADD_KERNEL.replace("+ n", "- n"));
    sandbox.run(&[]).failed(2, "invalid_input", &["other source", "build it again"]);
    sandbox.tercet(&["build", "job.toml"]).expect_status(0);
    sandbox.run(&[]).ok();
}

#[test]
fn a_build_that_fails_replaces_nothing() {
    let sandbox = Sandbox::with_job(&[(SOURCE, "portable = \"add.cl\"\nimage = \"a.npy\"")]);
    let (array, build) = (sandbox.read("a.npy"), ["build", "job.toml", "--json"]);
    sandbox.tercet(&build).failed(2, "invalid_input", &["a.npy is not an image"]);
    assert_eq!(sandbox.read("a.npy"), array);

    let sandbox = Sandbox::with_job(&[]);
    sandbox.tercet(&build).ok();
    let image = sandbox.read("add.image");
    sandbox.tercet(&[&build[..], &["--arch", "hopper"]].concat()).failed(
        2,
        "invalid_input",
        &["sm_90"],
    );
    sandbox.write("add.cl", ADD_KERNEL.replace("+ n", "+ m"));
    sandbox.tercet(&build).failed(2, "build", &["add.cl:3"]);
    assert_eq!(sandbox.read("add.image"), image);
}

#[test]
fn wrong_image_keys_are_pointed_at() {
    for (keys, says) in [
        ("ptx = 'add.cl'", "needs a `signature`"),
        ("ptx = 'add.cl'\nsignature = []", "not PTX"),
        ("opencl_binary = 'add.cl'\nsignature = ['int* a']", "`int* a` in the signature"),
        ("image = 'add.cl'", "did not make it"),
        ("portable = 'add.cl'\nsignature = []", "carry their own"),
        ("portable = 'add.cl'\nprocessor = 'x86-64'", "`native` library"),
        ("portable = 'add.cl'\nneeds = ['double']", "fp64"),
    ] {
        Sandbox::with_job(&[(SOURCE, keys)]).run(&[]).failed(
            2,
            "invalid_input",
            &[says, "job.toml:"],
        );
    }
}

#[test]
fn devices_explains_each_rank_and_gives_the_limits() {
    let args = ["devices", "--job", "job.toml", "--virtual-devices", "3", "--prefer", "virtual:2"];
    let sandbox = Sandbox::with_job(&[]);
    let add = &sandbox.tercet(&[&args[..], &["--json"]].concat()).ok()["kernels"]["add"];
    assert_eq!(column(&add["ranking"], "device"), ["virtual:2", "virtual:0", "virtual:1"]);
    assert_eq!(add["lanes"][0]["concurrent"][0]["work_group_size"], 4);
    assert_eq!(add["lanes"][0]["concurrent"][0]["groups"], 1);
    assert!(sandbox.tercet(&args).expect_status(0).stdout.contains("the selector scores it lower"));

    let sandbox = Sandbox::with_job(&[(SOURCE, "portable = 'add.cl'\nneeds = ['fp16']")]);
    let add = &sandbox.tercet(&["devices", "--job", "job.toml", "--json"]).ok()["kernels"]["add"];
    assert!(add["ranking"][0]["rank"].is_null() && add["unplaced"].is_string());
    assert!(add["ranking"][0]["load_percent"].is_number());
    sandbox.run(&[]).failed(1, "unsupported", &["cpu through `native`", "`fp16`"]);
}
