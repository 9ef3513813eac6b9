//! `tercet build`, images in a job, and `tercet devices --job`.

use crate::support::*;

const SOURCE: &str = "portable = \"add.cl\"";

#[test]
fn a_built_job_runs_where_there_is_no_compiler_and_no_source() {
    let scratch =
        Scratch::with_job(&[(SOURCE, "portable = \"add.cl\"\nimage = \"built/add.image\"")]);
    scratch.run(&[]).failed(2, "invalid_input", &["built/add.image", "job.toml:3"]);
    let built = scratch.tercet(&["build", "job.toml", "--json"]).ok();
    assert_eq!(built["kernels"]["add"]["code"][0]["format"], "native");

    let target = Scratch::with_job(&[(SOURCE, "image = \"add.image\"")]);
    target.write("add.image", scratch.read("built/add.image")).write("add.cl", "");
    let mut run = target.command(&["run", "job.toml", "--json"]);
    target.start(run.env("TERCET_CC", "/nonexistent")).finish().ok();
    assert_eq!(load::<i32>(target.path("out/b.npy")), ADD_RESULT);

    scratch.write("add.cl", format!("\u{feff}{}", ADD_KERNEL.replace('\n', "\r\n"))).run(&[]).ok();
    scratch.write("add.cl", ADD_KERNEL.replace("+ n", "- n"));
    scratch.run(&[]).failed(2, "invalid_input", &["other source", "build it again"]);
    scratch.tercet(&["build", "job.toml"]).expect_status(0);
    scratch.run(&[]).ok();
}

#[test]
fn a_build_that_fails_replaces_nothing() {
    let scratch = Scratch::with_job(&[(SOURCE, "portable = \"add.cl\"\nimage = \"a.npy\"")]);
    let (array, build) = (scratch.read("a.npy"), ["build", "job.toml", "--json"]);
    scratch.tercet(&build).failed(2, "invalid_input", &["a.npy is not an image"]);
    assert_eq!(scratch.read("a.npy"), array);

    let scratch = Scratch::with_job(&[]);
    scratch.tercet(&build).ok();
    let image = scratch.read("add.image");
    scratch.tercet(&[&build[..], &["--arch", "hopper"]].concat()).failed(
        2,
        "invalid_input",
        &["sm_90"],
    );
    scratch.write("add.cl", ADD_KERNEL.replace("+ n", "+ m"));
    scratch.tercet(&build).failed(2, "build", &["add.cl:3"]);
    assert_eq!(scratch.read("add.image"), image);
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
        Scratch::with_job(&[(SOURCE, keys)]).run(&[]).failed(
            2,
            "invalid_input",
            &[says, "job.toml:"],
        );
    }
}

#[test]
fn devices_explains_each_rank_and_gives_the_limits() {
    let args = ["devices", "--job", "job.toml", "--virtual-devices", "3", "--prefer", "virtual:2"];
    let scratch = Scratch::with_job(&[]);
    let add = &scratch.tercet(&[&args[..], &["--json"]].concat()).ok()["kernels"]["add"];
    assert_eq!(column(&add["ranking"], "device"), ["virtual:2", "virtual:0", "virtual:1"]);
    assert_eq!(add["lanes"][0]["concurrent"][0]["work_group_size"], 4);
    assert_eq!(add["lanes"][0]["concurrent"][0]["groups"], 1);
    assert!(scratch.tercet(&args).expect_status(0).stdout.contains("the selector scores it lower"));

    let scratch = Scratch::with_job(&[(SOURCE, "portable = 'add.cl'\nneeds = ['fp16']")]);
    let add = &scratch.tercet(&["devices", "--job", "job.toml", "--json"]).ok()["kernels"]["add"];
    assert!(add["ranking"][0]["rank"].is_null() && add["unplaced"].is_string());
    assert!(add["ranking"][0]["load_percent"].is_number());
    scratch.run(&[]).failed(1, "unsupported", &["cpu through `native`", "`fp16`"]);
}
