//! The quarantine ledger, on real files and with real processes.
#![cfg(test)]

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, fs, thread};
use tercet::{Ledger, LedgerError};

const VERSION_1: &str = include_str!("fixtures/ledger-v1.json");

fn ids(ledger: &Ledger) -> Vec<String> {
    ledger.read().unwrap().quarantined.into_iter().map(|entry| entry.id).collect()
}

fn holding(bytes: impl AsRef<[u8]>) -> (tempfile::TempDir, Ledger) {
    let dir = tempfile::tempdir().unwrap();
    let ledger = Ledger::at(dir.path());
    fs::write(ledger.path(), bytes).unwrap();
    (dir, ledger)
}

/// Runs the current test again in a new process, where `serve_as_writer` takes over.
fn start_writer(dir: &Path, name: &str) -> Child {
    Command::new(env::current_exe().unwrap())
        .args(["--exact", thread::current().name().unwrap(), "--nocapture"])
        .envs([("LEDGER_DIR", dir.to_str().unwrap()), ("LEDGER_WRITER", name)])
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
}

/// In a process from `start_writer`: quarantines `count` ids, names each once done, and exits.
fn serve_as_writer(count: usize) {
    let (Ok(dir), Ok(name)) = (env::var("LEDGER_DIR"), env::var("LEDGER_WRITER")) else { return };
    let ledger = Ledger::at(dir);
    for id in (0..count).map(|n| format!("{name}/{n}")) {
        assert!(ledger.quarantine(&id, "a test").unwrap());
        // Formatted first, so that the line is a single write.
        let line = format!("{id}\n");
        eprint!("{line}");
    }
    std::process::exit(0);
}

#[test]
fn nothing_is_created_before_the_first_change() {
    let parent = tempfile::tempdir().unwrap();
    let ledger = Ledger::at(parent.path().join("a/b"));
    assert!(ids(&ledger).is_empty() && !ledger.changed());
    assert!(!ledger.release("cpu").unwrap());
    ledger.take_back_strike("cpu").unwrap();
    assert!(!parent.path().join("a").exists());
    assert!(ledger.quarantine("cpu", "first").unwrap());
    assert_eq!(ids(&ledger), ["cpu"]);
}

#[test]
fn entries_and_strikes_come_and_go() {
    let dir = tempfile::tempdir().unwrap();
    let ledger = Ledger::at(dir.path());
    ["a", "b", "a", "b"].iter().for_each(|id| ledger.strike(id).unwrap());
    let first_against_b = ledger.read().unwrap().strikes[1].clone();
    ledger.take_back_strike("b").unwrap();
    assert!(ledger.quarantine("a", &"€".repeat(5000)).unwrap());
    assert!(!ledger.quarantine("a", "again").unwrap());
    assert_eq!(ledger.read().unwrap().entry("a").unwrap().reason, "€".repeat(341));
    assert!(matches!(ledger.strike(&"x".repeat(257)), Err(LedgerError::Limit)));

    assert!(ledger.release("a").unwrap());
    let contents = Ledger::at(dir.path()).read().unwrap();
    assert_eq!((contents.quarantined, contents.strikes), (vec![], vec![first_against_b]));
}

#[test]
fn changes_by_others_show_until_they_are_read() {
    let (dir, ledger) = holding(VERSION_1);
    let other = Ledger::at(dir.path());
    for _ in 0..20 {
        ledger.read().unwrap();
        assert!(!ledger.changed());
        other.take_back_strike("a").unwrap();
        other.strike("a").unwrap();
        assert!(ledger.changed() && ledger.changed());
    }
}

#[test]
fn version_1_opens_even_after_an_editor_saved_it() {
    for text in [VERSION_1.to_string(), format!("\u{feff}{}", VERSION_1.replace('\n', "\r\n"))] {
        let (_dir, ledger) = holding(text);
        assert_eq!(ids(&ledger), ["virtual:2", "cpu/native/1"]);
        let strike = &ledger.read().unwrap().strikes[0];
        assert_eq!((&*strike.id, strike.at.as_second()), ("virtual:0", 1_798_761_600));
    }
}

#[test]
fn version_2_opens_whole() {
    let text = include_str!("fixtures/ledger-v2.json");
    let (_dir, ledger) = holding(text);
    let stored: serde_json::Value = serde_json::from_str(text).unwrap();
    assert_eq!(serde_json::to_value(ledger.read().unwrap()).unwrap(), stored["contents"]);
}

#[test]
fn no_truncation_or_flipped_bit_changes_what_is_read() {
    let (_dir, ledger) = holding(VERSION_1);
    let (whole, contents) = (VERSION_1.trim_end().as_bytes(), ledger.read().unwrap());
    for at in 0..whole.len() {
        fs::write(ledger.path(), &whole[..at]).unwrap();
        assert!(matches!(ledger.read(), Err(LedgerError::Damaged { .. })), "cut at {at}");
        let mut flipped = whole.to_vec();
        flipped[at] ^= 1 << (at % 8);
        fs::write(ledger.path(), flipped).unwrap();
        assert!(ledger.read().ok().is_none_or(|read| read == contents), "flip at {at}");
    }
}

#[test]
fn a_damaged_or_newer_ledger_is_reported_and_kept() {
    let altered = VERSION_1.replace("virtual:2", "virtual:3");
    for (text, advice) in
        [("", "move it aside"), (&altered, "checksum"), ("{\"version\":3}", "upgrade")]
    {
        let (_dir, ledger) = holding(text);
        let errors = [ledger.quarantine("cpu", "").err(), ledger.release("cpu").err()];
        for message in errors.map(|error| error.unwrap().to_string()) {
            assert!(message.contains(advice) && message.contains("ledger.json"), "{message}");
        }
        assert_eq!(fs::read_to_string(ledger.path()).unwrap(), text);
    }
}

#[test]
fn a_writer_that_never_finishes_stops_no_reader_and_no_one_for_ever() {
    let (dir, ledger) = holding(VERSION_1);
    let lock = fs::File::create(dir.path().join("ledger.lock")).unwrap();
    lock.lock().unwrap();
    assert_eq!(ids(&ledger).len(), 2);
    assert!(matches!(ledger.strike("cpu"), Err(LedgerError::Busy { .. })));
}

#[test]
#[cfg(feature = "inject")]
fn a_device_that_gives_wrong_known_answers_stays_in_the_ledger() {
    let (dir, ledger) = holding(VERSION_1);
    let rt = tercet::Runtime::builder().state(dir.path()).devices("native").virtual_devices(3);
    let rt = rt.open().unwrap();
    // An injected fault waits for the first launch.
    rt.inject("hasher:device=virtual:2,rate=1".parse().unwrap()).unwrap();
    let source = tercet::Source::portable("one", "__kernel void one(__global int *x) { *x = 1; }");
    let x = rt.zeros::<i32>(1).unwrap();
    rt.kernel(source).unwrap().launch([1]).output(&x).run().unwrap();

    rt.release("virtual:2").unwrap_err();
    assert_eq!(ids(&ledger), ["virtual:2", "cpu/native/1"]);
    rt.clear_faults();
    rt.release("virtual:2").unwrap();
    assert_eq!(ids(&ledger), ["cpu/native/1"]);
}

#[test]
fn concurrent_writers_lose_nothing() {
    serve_as_writer(25);
    let dir = tempfile::tempdir().unwrap();
    let writers = ["a", "b", "c", "d"].map(|name| start_writer(dir.path(), name));
    for output in writers.map(|writer| writer.wait_with_output().unwrap()) {
        assert!(output.status.success(), "{output:?}");
    }
    assert_eq!(ids(&Ledger::at(dir.path())).len(), 100);
}

#[test]
fn a_writer_killed_at_any_point_loses_nothing_that_it_acknowledged() {
    serve_as_writer(500);
    let dir = tempfile::tempdir().unwrap();
    let (mut acknowledged, mut killed_mid_write) = (Vec::new(), 0);
    for round in 0..200u64 {
        // A fresh ledger now and then keeps it far from its limit.
        let dir = dir.path().join((round / 5).to_string());
        if round % 5 == 0 {
            acknowledged.clear();
        }
        let mut writer = start_writer(&dir, &round.to_string());
        let mut lines = BufReader::new(writer.stderr.take().unwrap()).lines().map(Result::unwrap);
        acknowledged.push(lines.next().unwrap());
        thread::sleep(Duration::from_micros(round * 7919 % 3000));
        writer.kill().unwrap();
        writer.wait().unwrap();
        acknowledged.extend(lines);
        killed_mid_write += usize::from(dir.join("ledger.next").exists());
        let kept = ids(&Ledger::at(dir));
        assert!(acknowledged.iter().all(|id| kept.contains(id)), "{acknowledged:?} {kept:?}");
    }
    assert!(killed_mid_write > 0, "no kill fell between a write and its rename");
}
