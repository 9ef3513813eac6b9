//! The output folder, and standard output.

use crate::support::{ADD_RESULT, Scratch, load};
use std::fs::File;

#[test]
fn a_success_replaces_its_own_files_and_what_a_crash_left() {
    let scratch = Scratch::with_job(&[]);
    for name in ["b.npy", "receipt.json", "receipt.failed.json", "notes", ".tercet-partial/0"] {
        scratch.write(&format!("results/{name}"), "earlier");
    }
    scratch.run(&["--out", "results"]).ok();
    assert_eq!(scratch.list("results"), ["b.npy", "notes", "receipt.json"]);
    assert_eq!(load::<i32>(scratch.path("results/b.npy")), ADD_RESULT);
    assert_eq!(scratch.read("results/notes"), b"earlier");
}

#[test]
fn a_write_that_fails_leaves_the_earlier_run_whole() {
    let scratch = Scratch::with_job(&[("\"a.npy\"", "\"a.npy\", save = \"a.npy\"")]);
    scratch.run(&[]).ok();
    let earlier =
        ["a.npy", "b.npy", "receipt.json"].map(|name| scratch.read(&format!("out/{name}")));

    // The first file can be written; the second needs a folder where a file is.
    let job = String::from_utf8(scratch.read("job.toml")).unwrap();
    scratch.write("job.toml", job.replace("b.npy", "b.npy/b.npy"));
    scratch.write("a.npy", scratch.read("out/b.npy"));
    let receipt = scratch.run(&[]).failed(1, "resources", &["b.npy"]);
    assert_eq!(receipt["outputs"], serde_json::json!({}));
    assert_eq!(scratch.list("out"), ["a.npy", "b.npy", "receipt.failed.json", "receipt.json"]);
    assert_eq!(scratch.read("out/a.npy"), earlier[0]);
    scratch.tercet(&["verify", "out/receipt.json"]).expect_status(0);
}

#[test]
fn a_folder_in_an_output_s_place_is_kept() {
    let scratch = Scratch::with_job(&[]);
    scratch.write("out/b.npy/precious", "earlier");
    let receipt = scratch.run(&[]).failed(2, "invalid_input", &["b.npy: it is a folder"]);
    assert_eq!(receipt["summary"]["launches"], 0);
    assert_eq!(scratch.read("out/b.npy/precious"), b"earlier");
}

#[test]
fn a_closed_standard_output_is_no_error_and_a_full_one_is() {
    let scratch = Scratch::with_job(&[]);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    scratch.start(scratch.command(&["run", "job.toml"]).stdout(writer)).finish().expect_status(0);
    assert_eq!(load::<i32>(scratch.path("out/b.npy")), ADD_RESULT);

    let full = File::options().write(true).open("/dev/full").unwrap();
    let ran = scratch.start(scratch.command(&["run", "job.toml"]).stdout(full)).finish();
    assert!(ran.expect_status(1).stderr.contains("cannot print"));
}
