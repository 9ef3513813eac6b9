//! The output folder, and standard output.

use crate::support::{ADD_RESULT, Sandbox, load};
use std::fs::File;

#[test]
fn a_success_replaces_its_own_files_and_what_a_crash_left() {
    let sandbox = Sandbox::with_job(&[]);
    for name in ["b.npy", "receipt.json", "receipt.failed.json", "notes", ".tercet-partial/0"] {
        sandbox.write(&format!("results/{name}"), "earlier");
    }
    sandbox.run(&["--out", "results"]).ok();
    assert_eq!(sandbox.list("results"), ["b.npy", "notes", "receipt.json"]);
    assert_eq!(load::<i32>(sandbox.path("results/b.npy")), ADD_RESULT);
    assert_eq!(sandbox.read("results/notes"), b"earlier");
}

#[test]
fn a_write_that_fails_leaves_the_earlier_run_whole() {
    let sandbox = Sandbox::with_job(&[("\"a.npy\"", "\"a.npy\", save = \"a.npy\"")]);
    sandbox.run(&[]).ok();
    let earlier =
        ["a.npy", "b.npy", "receipt.json"].map(|name| sandbox.read(&format!("out/{name}")));

    // The first file can be written; the second needs a folder where a file is.
    let job = String::from_utf8(sandbox.read("job.toml")).unwrap();
    sandbox.write("job.toml", job.replace("b.npy", "b.npy/b.npy"));
    sandbox.write("a.npy", sandbox.read("out/b.npy"));
    let receipt = sandbox.run(&[]).failed(1, "resources", &["b.npy"]);
    assert_eq!(receipt["outputs"], serde_json::json!({}));
    assert_eq!(sandbox.list("out"), ["a.npy", "b.npy", "receipt.failed.json", "receipt.json"]);
    assert_eq!(sandbox.read("out/a.npy"), earlier[0]);
    sandbox.tercet(&["verify", "out/receipt.json"]).expect_status(0);
}

#[test]
fn a_folder_in_an_output_s_place_is_kept() {
    let sandbox = Sandbox::with_job(&[]);
    sandbox.write("out/b.npy/precious", "earlier");
    let receipt = sandbox.run(&[]).failed(2, "invalid_input", &["b.npy: it is a folder"]);
    assert_eq!(receipt["summary"]["launches"], 0);
    assert_eq!(sandbox.read("out/b.npy/precious"), b"earlier");
}

#[test]
fn a_closed_standard_output_is_no_error_and_a_full_one_is() {
    let sandbox = Sandbox::with_job(&[]);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    sandbox.start(sandbox.command(&["run", "job.toml"]).stdout(writer)).finish().expect_status(0);
    assert_eq!(load::<i32>(sandbox.path("out/b.npy")), ADD_RESULT);

    let full = File::options().write(true).open("/dev/full").unwrap();
    let finished = sandbox.start(sandbox.command(&["run", "job.toml"]).stdout(full)).finish();
    assert!(finished.expect_status(1).stderr.contains("cannot print"));
}
