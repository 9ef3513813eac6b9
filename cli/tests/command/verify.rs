//! `tercet verify`, on committed receipts of each version and on edits of them.
//!
//! Each is that of the usual job with `repeat = 2`. `receipt.json` has a bit flipped on lane 1 of
//! launch 0, and `one-lane.json` has `replicas = 1`.

use crate::support::{Sandbox, column, in_repository};
use serde_json::{Value, json};
use tercet::report::{Outcome, Report};

const VERIFY: [&str; 3] = ["verify", "receipt.json", "--json"];

const MASKED: [&str; 2] = ["version-1/receipt.json", "version-2/receipt.json"];
const ONE_LANE: [&str; 2] = ["version-1/one-lane.json", "version-2/one-lane.json"];

fn fixture(receipt: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    for (name, from) in [("receipt.json", receipt), ("b.npy", "version-1/b.npy")] {
        let path = in_repository(&format!("cli/tests/fixtures/{from}"));
        sandbox.write(name, std::fs::read(path).unwrap());
    }
    sandbox
}

fn edited(receipt: &str, edit: impl FnOnce(&mut Value)) -> Sandbox {
    let sandbox = fixture(receipt);
    let mut receipt = sandbox.json("receipt.json");
    edit(&mut receipt);
    sandbox.write("receipt.json", receipt.to_string());
    sandbox
}

/// What is wrong with an edited receipt, besides its seal.
fn flaws(receipt: &str, edit: impl FnOnce(&mut Value)) -> Vec<String> {
    let document = edited(receipt, edit).tercet(&VERIFY).failed(1, "mismatch", &[]);
    let mut all: Vec<String> = serde_json::from_value(document["discrepancies"].clone()).unwrap();
    assert!(all.pop().unwrap().contains("seal"));
    all
}

#[test]
fn a_receipt_may_come_through_a_pipe() {
    let sandbox = fixture(MASKED[1]);
    assert!(sandbox.program("mkfifo").arg("pipe").status().unwrap().success());
    let running = sandbox.start(&mut sandbox.command(&["verify", "pipe", "--json"]));
    sandbox.write("pipe", sandbox.read("receipt.json"));
    assert_eq!(running.finish().ok()["launches"], 2);
}

#[test]
fn each_version_verifies_however_its_json_is_laid_out() {
    for receipt in [MASKED, ONE_LANE].concat() {
        for sandbox in [fixture(receipt), edited(receipt, |_| {})] {
            let result = sandbox.tercet(&VERIFY).ok();
            assert_eq!([&result["launches"], &result["outputs"]], [2, 1]);
        }
    }
}

#[test]
fn one_lane_is_unanimous_in_version_1_and_unchecked_in_version_2() {
    let claim = |verdict, due| {
        [0, 1]
            .map(|at| format!("launch {at}: the verdict is {verdict}, but the ballots give {due}"))
    };
    let as_2 = flaws(ONE_LANE[0], |receipt| receipt["version"] = json!(2));
    assert_eq!(as_2, claim("unanimous", "unchecked"));
    let as_1 = flaws(ONE_LANE[1], |receipt| receipt["version"] = json!(1));
    assert_eq!(as_1[..2], claim("unchecked", "unanimous"));

    let recounted = flaws(ONE_LANE[1], |receipt| {
        (receipt["summary"]["unanimous"], receipt["summary"]["unchecked"]) = (json!(2), json!(0));
    });
    assert_eq!(recounted, ["the summary does not add up to the launches listed"]);
    let of_three =
        flaws(MASKED[1], |receipt| receipt["launches"][1]["verdict"] = json!("unchecked"));
    assert_eq!(of_three[0], claim("unchecked", "unanimous")[1]);
}

#[test]
fn only_a_marked_lane_unlike_the_winner_may_agree_with_other_digests() {
    let with_edit = |receipt, pointer: &str, value: Value| {
        flaws(receipt, |receipt| {
            let ballot = &mut receipt["launches"][1]["ballots"][2];
            (ballot["backend"], ballot["other_nans"]) = (json!("opencl"), json!(true));
            (ballot["digests"]["b"], ballot["difference"]) = (json!("0".repeat(64)), Value::Null);
            *ballot.pointer_mut(pointer).unwrap() = value;
        })
        .join("\n")
    };
    let close = json!({ "beyond": 0, "unbridgeable": 0, "abs": 0, "rel": 0, "magnitude": 1 });
    let far = json!({ "beyond": 1, "unbridgeable": 0, "abs": 1, "rel": 1, "magnitude": 1 });
    let won = fixture(MASKED[1]).json("receipt.json")["launches"][1]["outputs"].clone();
    assert_eq!(with_edit(MASKED[1], "/difference", Value::Null), "");
    assert_eq!(with_edit(MASKED[1], "/difference", close.clone()), "");
    for (receipt, pointer, value, words) in [
        (MASKED[0], "/difference", close, "version 1 has no `other_nans`"),
        (MASKED[1], "/other_nans", json!(false), "agreed, but its answer did not win"),
        (MASKED[1], "/backend", json!("native"), "marked with `other_nans`"),
        (MASKED[1], "/outcome", json!("dissented"), "marked with `other_nans`"),
        (MASKED[1], "/difference", far, "marked with `other_nans`"),
        (MASKED[1], "/digests", won, "marked with `other_nans`"),
        (MASKED[1], "/digests", json!({}), "marked with `other_nans`"),
    ] {
        let found = with_edit(receipt, pointer, value);
        assert!(found.contains(words), "{pointer}: {found}");
    }
}

#[test]
fn a_ballot_that_nothing_contradicts_is_unconfirmed_and_in_version_1_dissented() {
    let sandbox = Sandbox::with_job(&[]);
    sandbox.write(
        "p.toml",
        "redundancy = { replicas = 2, max_replicas = 2 }\nrecovery.resources = []",
    );
    let alone = ["--policy", "p.toml", "--inject", "oom:lane=1", "--metrics", "m.prom"];
    let receipt = sandbox.run(&alone).failed(1, "resources", &[]);
    assert_eq!(column(&receipt["launches"][0]["ballots"], "outcome"), ["unconfirmed", "failed"]);
    let metrics = String::from_utf8(sandbox.read("m.prom")).unwrap();
    assert!(metrics.contains("\"unconfirmed\"} 1") && !metrics.contains("dissented"), "{metrics}");
    sandbox.tercet(&["verify", "out/receipt.failed.json"]).expect_status(0);

    let mut report: Report = serde_json::from_value(receipt["launches"][0].clone()).unwrap();
    assert!(report.discrepancies_in_version(1)[0].contains("version 1 lacks"));
    report.ballots[0].outcome = Outcome::Dissented;
    assert!(report.discrepancies()[0].contains("no answer differs"));
    assert_eq!(report.discrepancies_in_version(1), [""; 0]);

    for lane in [0, 1] {
        let found = flaws(MASKED[1], |receipt| {
            receipt["launches"][0]["ballots"][lane]["outcome"] = json!("unconfirmed");
        });
        assert!(found[0].contains("unconfirmed, but it agreed or dissented"), "{found:?}");
    }
}

#[test]
fn each_edit_of_the_receipt_is_named() {
    MASKED.into_iter().for_each(each_edit_is_named);
}

fn each_edit_is_named(name: &str) {
    let (zeros, original) = (json!("0".repeat(64)), fixture(name).json("receipt.json"));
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
        ("/launches/0/separation", json!("device"), "`member` that does not match"),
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
        let sandbox = edited(name, |receipt| *receipt.pointer_mut(pointer).unwrap() = value);
        sandbox.tercet(&VERIFY).failed(1, "mismatch", &[words]);
    }
}

#[test]
fn each_change_to_an_output_is_named() {
    let sandbox = fixture(MASKED[1]);
    let whole = sandbox.read("b.npy");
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
        sandbox.write("b.npy", contents).tercet(&VERIFY).failed(1, "mismatch", &["b.npy", words]);
    }
    std::fs::remove_file(sandbox.path("b.npy")).unwrap();
    sandbox.tercet(&VERIFY).failed(1, "mismatch", &["b.npy: No such file"]);
}

#[test]
fn what_is_not_a_receipt_of_a_known_version_is_refused() {
    let sandbox = edited(MASKED[1], |receipt| *receipt = json!({ "version": 3, "all": "new" }));
    sandbox.tercet(&VERIFY).failed(1, "unsupported", &["version 3", "reads versions 1 to 2"]);
    sandbox.write("receipt.json", "{ \"version\": 1,").tercet(&VERIFY).failed(1, "mismatch", &[]);
    sandbox.write("receipt.json", "notes").tercet(&VERIFY).failed(2, "invalid_input", &["not a"]);
    Sandbox::new().tercet(&VERIFY).failed(2, "invalid_input", &["No such file"]);
}

#[test]
fn launches_are_checked_against_the_values_in_the_job_file() {
    for (run, launches) in [("repeat = 2", 2), ("repeat = 2\nvote = 'end'", 1)] {
        let sandbox = Sandbox::with_job_and(&format!("[run]\n{run}\n"));
        sandbox.run(&["--out", "."]).ok();
        assert_eq!(sandbox.tercet(&VERIFY).ok()["checked_against_job"], launches);

        let (job, receipt) = (sandbox.read("job.toml"), sandbox.json("receipt.json"));
        let edits = [("i32 = 10", "i32 = 11"), ("global = [4]", "global = [8]"), ("inout", "out")];
        for (old, new) in edits {
            let other = String::from_utf8_lossy(&job).replace(old, new);
            sandbox.write("job.toml", &other).write("receipt.json", receipt.to_string());
            assert_eq!(sandbox.tercet(&VERIFY).ok()["checked_against_job"], Value::Null);
            let named = [&VERIFY[..], &["--job", "job.toml"]].concat();
            sandbox.tercet(&named).failed(1, "mismatch", &["is not the job that was run"]);

            // This is the receipt of a run that read the other job, and launched this one.
            let mut struck = receipt.clone();
            struck["job"]["digest"] = json!(tercet::Digest::of(other.as_bytes()));
            sandbox.write("receipt.json", struck.to_string());
            sandbox.tercet(&VERIFY).failed(1, "mismatch", &["launch 0: it did not run the job's"]);
        }
    }
}
