//! `tercet verify`, on a committed receipt of version 1 and on edits of it.
//!
//! The receipt is that of the usual job with `repeat = 2` and a bit flipped on lane 1 of launch 0.

use crate::support::{Scratch, in_repository};
use serde_json::{Value, json};

const VERIFY: [&str; 3] = ["verify", "receipt.json", "--json"];

fn fixture() -> Scratch {
    let scratch = Scratch::new();
    for name in ["receipt.json", "b.npy"] {
        let path = in_repository(&format!("cli/tests/fixtures/version-1/{name}"));
        scratch.write(name, std::fs::read(path).unwrap());
    }
    scratch
}

fn edited(edit: impl FnOnce(&mut Value)) -> Scratch {
    let scratch = fixture();
    let mut receipt = scratch.json("receipt.json");
    edit(&mut receipt);
    scratch.write("receipt.json", receipt.to_string());
    scratch
}

#[test]
fn version_1_verifies_however_its_json_is_laid_out() {
    for scratch in [fixture(), edited(|_| {})] {
        let result = scratch.tercet(&VERIFY).ok();
        assert_eq!([&result["launches"], &result["outputs"]], [2, 1]);
    }
}

#[test]
fn each_edit_of_the_receipt_is_named() {
    let (zeros, original) = (json!("0".repeat(64)), fixture().json("receipt.json"));
    let first_ballot = &original["launches"][0]["ballots"][0];
    let cases = [
        ("/launches/0/verdict", json!("unanimous"), "launch 0: the verdict is unanimous"),
        ("/launches/0/ballots/0/digests/b", zeros.clone(), "the ballots give none"),
        ("/launches/1/ballots/2/digests/b", zeros.clone(), "agreed, but its answer did not win"),
        ("/launches/0/ballots/1/outcome", json!("agreed"), "agreed, but its answer did not win"),
        ("/launches/1/ballots/1/outcome", json!("dissented"), "dissented, but its answer won"),
        ("/launches/0/ballots/1/outcome", json!("late"), "cast no ballot"),
        ("/launches/0/ballots/1", first_ballot.clone(), "is listed twice"),
        ("/launches/0/ballots/2/member", first_ballot["member"].clone(), "the ballots give none"),
        ("/launches/0/ballots/2/digests", json!({ "c": zeros }), "name different buffers"),
        ("/launches/0/separation", json!("device"), "counts as a member that it is not"),
        ("/launches/0/quorum", json!(3), "the ballots give none"),
        ("/launches/0/attempts", json!(2), "not those of 2 attempts"),
        ("/launches/0/outputs/b", zeros.clone(), "not the digests that won"),
        ("/launches", json!([original["launches"][1]]), "missing from the list"),
        ("/summary/masked", json!(0), "summary does not add up"),
        ("/summary/launches", json!(3), "summary does not add up"),
        ("/ok", json!(false), "`ok` and `error`"),
        ("/outputs/b/blake3", zeros.clone(), "not the one that won launch 1"),
        ("/outputs/b/launch", json!(0), "not the last listed launch"),
        ("/outputs/b/shape", json!([2, 2]), "b.npy holds i32 [4]"),
        ("/outputs/b/file", json!("../b.npy"), "outside the output folder"),
        ("/outputs", json!({}), "seal"),
        ("/injected", json!(false), "seal"),
        ("/launches/0/verdict", json!("fine"), "damaged"),
    ];
    for (pointer, value, words) in cases {
        let scratch = edited(|receipt| *receipt.pointer_mut(pointer).unwrap() = value);
        scratch.tercet(&VERIFY).failed(1, "mismatch", &[words]);
    }
}

#[test]
fn each_change_to_an_output_is_named() {
    let scratch = fixture();
    let whole = scratch.read("b.npy");
    let (last, rest) = whole.split_last().unwrap();
    let mut retyped = whole.clone();
    retyped[whole.windows(3).position(|code| code == b"<i4").unwrap() + 1] = b'f';
    let cases = [
        ([rest, &[last ^ 1]].concat(), "has the digest"),
        (rest.into(), "truncated"),
        ([&whole[..], &[0]].concat(), "too long"),
        (retyped, "holds f32"),
    ];
    for (contents, words) in cases {
        scratch.write("b.npy", contents).tercet(&VERIFY).failed(1, "mismatch", &["b.npy", words]);
    }
    std::fs::remove_file(scratch.path("b.npy")).unwrap();
    scratch.tercet(&VERIFY).failed(1, "mismatch", &["b.npy: No such file"]);
}

#[test]
fn what_is_not_a_receipt_of_this_version_is_refused() {
    let scratch = edited(|receipt| *receipt = json!({ "version": 2, "all": "new" }));
    scratch.tercet(&VERIFY).failed(1, "unsupported", &["version 2", "reads version 1"]);
    scratch.write("receipt.json", "{ \"version\": 1,").tercet(&VERIFY).failed(1, "mismatch", &[]);
    scratch.write("receipt.json", "notes").tercet(&VERIFY).failed(2, "invalid_input", &["not a"]);
    Scratch::new().tercet(&VERIFY).failed(2, "invalid_input", &["No such file"]);
}
