//! A kernel's `include` folders.

use crate::support::{ADD_RESULT, Sandbox};
use serde_json::Value;

const KERNEL: &str = r#"#include <maths/add.h>
#include "types.h"
#ifdef _WIN32
#include "windows_only.h"
#endif
__kernel void add(__global const number *a, __global number *b, number n) {
    b[get_global_id(0)] += ADD(a[get_global_id(0)], n);
}
"#;

/// The usual job, with its source in `src` and its headers in two sibling folders.
pub fn project(language: &str) -> Sandbox {
    let keys = format!("{language} = 'src/add.cl'\ninclude = ['common', 'src/../lib']");
    let sandbox = Sandbox::with_job(&[("portable = \"add.cl\"", &keys)]);
    sandbox.write("src/add.cl", KERNEL);
    sandbox.write("common/types.h", "#ifndef TYPES\n#define TYPES\ntypedef int number;\n#endif");
    sandbox.write("lib/maths/add.h", "#pragma once\n#include <types.h>\n#define ADD(a, b) (a + b)");
    sandbox
}

/// Runs the job, checks its result and its receipt, and gives the kernel's digests.
fn run(sandbox: &Sandbox, more: &[&str]) -> Value {
    let digests = sandbox.run(more).ok()["kernels"]["add"].take();
    assert!(sandbox.read("out/b.npy").ends_with(ADD_RESULT.map(i32::to_le_bytes).as_flattened()));
    sandbox.tercet(&["verify", "out/receipt.json"]).expect_status(0);
    digests
}

fn edit_job(sandbox: &Sandbox, old: &str, new: &str) {
    let job = String::from_utf8(sandbox.read("job.toml")).unwrap();
    sandbox.write("job.toml", job.replacen(old, new, 1));
}

#[test]
fn the_digest_covers_the_headers_that_are_included_and_no_others() {
    let sandbox = project("portable");
    let digests = run(&sandbox, &[]);
    sandbox.write("common/unused.h", "");
    assert_eq!(run(&sandbox, &[]), digests);
    sandbox.write("lib/maths/add.h", "#define ADD(a, b) (b + a)");
    assert_ne!(run(&sandbox, &[]), digests);
}

#[test]
#[ignore = "needs PoCL"]
fn unedited_opencl_finds_its_headers_needs_pocl() {
    assert!(run(&project("opencl"), &["--devices", "cpu,!native"])["opencl"].is_string());
}

#[test]
#[ignore = "needs NVRTC"]
fn unedited_cuda_finds_its_headers_needs_nvrtc() {
    let sandbox = project("cuda");
    let kernel = "#include <maths/add.h>\n__global__ void add(number *b) { *b = ADD(*b, 1); }";
    sandbox.write("src/add.cl", kernel);
    sandbox.tercet(&["build", "job.toml", "--arch", "sm_90"]).expect_status(0);
}

#[test]
fn an_image_goes_stale_with_a_header_and_runs_without_the_folders() {
    let sandbox = project("portable");
    sandbox.tercet(&["build", "./job.toml"]).expect_status(0);
    edit_job(&sandbox, "include", "image = 'add.image'\ninclude");
    run(&sandbox, &[]);
    sandbox.write("common/types.h", "#pragma once\ntypedef signed number;");
    sandbox.run(&[]).failed(2, "invalid_input", &["image"]);
    edit_job(&sandbox, "portable = 'src/add.cl'", "");
    std::fs::remove_dir_all(sandbox.path("common")).unwrap();
    run(&sandbox, &[]);
}

#[test]
fn a_mistake_in_a_header_and_a_missing_folder_are_located() {
    let sandbox = project("portable");
    sandbox.write("common/types.h", "\ntypedef oops number;");
    sandbox.run(&[]).failed(2, "build", &["common/types.h:2"]);
    std::fs::remove_dir_all(sandbox.path("common")).unwrap();
    let said = sandbox.tercet(&["run", "job.toml"]).stderr;
    assert!(
        said.contains("common, which is not a folder") && said.contains("job.toml:3"),
        "{said}"
    );
}
