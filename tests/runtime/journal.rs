//! What a runtime writes to its journal.

use crate::support::*;
use serde_json::{Value, json};
use std::path::Path;
use tercet::journal::{Summary, summarize};
use tercet::{Digest, ErrorKind, Event, Source};

fn policy(folder: &Path, more: &str) -> String {
    format!("journal.path = {folder:?}\n{more}")
}

#[track_caller]
fn sound(folder: &Path) -> Summary {
    let summary = summarize(folder).unwrap();
    assert_eq!(summary.discrepancies, [""; 0]);
    summary
}

fn text_of(folder: &Path) -> String {
    std::fs::read_to_string(folder.join("journal-00000001.jsonl")).unwrap()
}

fn records(folder: &Path, kind: &str) -> Vec<Value> {
    let text = text_of(folder);
    let all = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    all.filter(|record| record["record"] == kind).collect()
}

#[test]
fn routine_launches_are_counted_and_digested_and_all_else_is_there_in_full() {
    let folder = tempfile::tempdir().unwrap();
    let (rt, events) = listening(builder("native", &policy(folder.path(), "")));
    let mut chain = Chain::new(rt);
    inject(&chain.rt, &["bitflip:lane=1,launch=7"]);
    let mut reports: Vec<_> = (0..20).map(|_| chain.step()).collect();
    chain.rt.shutdown();

    let summary = sound(folder.path());
    assert_eq!(
        (summary.launches, summary.routine, summary.runs, summary.open_runs),
        (20, 19, 1, 0)
    );
    assert_eq!((summary.policies, summary.kernels.len()), ([chain.rt.policy().digest()].into(), 1));
    let dissent = summary.incidents.iter().find(|it| it.what == "dissented").unwrap();
    assert_eq!((&*dissent.place, dissent.count), ("cpu/native/1", 1));
    let struck = serde_json::to_string(&reports.remove(7)).unwrap();
    let struck: Value = serde_json::from_str(&struck).unwrap();
    assert_eq!(records(folder.path(), "launch")[0]["receipt"], struck);
    let heard: Vec<_> =
        events.lock().unwrap().iter().map(|it| json!(it)["event"].clone()).collect();
    let kept: Vec<_> =
        records(folder.path(), "event").iter().map(|it| it["event"].clone()).collect();
    assert!(kept == heard && !kept.is_empty(), "{kept:?}");

    // Whoever has kept the receipts can compute each second's digest, as the manual says.
    let mut reports = reports.into_iter();
    for counts in records(folder.path(), "counts") {
        let count = counts["launches"].as_object().unwrap().values().next().unwrap();
        let bytes = reports.by_ref().take(count.as_u64().unwrap() as usize).flat_map(|it| {
            [&it.launch.to_le_bytes()[..], &it.work.0, &it.outputs.values().next().unwrap().0]
                .concat()
        });
        assert_eq!(counts["digest"], json!(Digest::of(&bytes.collect::<Vec<_>>())));
    }
    assert_eq!(reports.len(), 0);
}

#[test]
fn a_failed_launch_is_there_without_the_users_data() {
    let folder = tempfile::tempdir().unwrap();
    let rt = open("native,rust", &policy(folder.path(), ""));
    let source = "kernel void k(uint a, global uint *y) { *y = a; }";
    let (kernel, y) =
        (rt.kernel(Source::portable("k", source)).unwrap(), rt.zeros::<u32>(1).unwrap());
    let launch =
        || kernel.launch([1]).scalar(424_242_424u32).output(&y).accept(|_| Err("secret".into()));
    let error = launch().run().unwrap_err();
    assert!(error.message().contains("secret"));
    drop(launch().submit().unwrap());
    assert!(rt.settle().unwrap_err().message().contains("secret"));
    rt.shutdown();

    assert_eq!(records(folder.path(), "launch")[0]["error"]["kind"], json!(error.kind()));
    let incidents = sound(folder.path()).incidents;
    let failed = incidents.iter().find(|it| it.what.starts_with("failed_launch")).unwrap();
    assert_eq!((&*failed.place, failed.count), ("k", 2));
    let text = text_of(folder.path());
    assert!(
        text.contains("unclaimed_error") && !text.contains("secret") && !text.contains("424242424")
    );
}

#[test]
fn a_long_time_short_of_lanes_does_not_fill_it() {
    let folder = tempfile::tempdir().unwrap();
    let mut chain = Chain::new(open("native", &policy(folder.path(), "")));
    inject(&chain.rt, &["stuck:lane=1,persistent=true"]);
    eventually("a quarantine", || chain.step().degraded);
    chain.run(300);
    chain.rt.shutdown();
    let summary = sound(folder.path());
    assert!(summary.degraded > 300 && (100..110).contains(&records(folder.path(), "launch").len()));
    assert_eq!(Vec::from_iter(summary.out_of_service.into_keys()), ["cpu/native/1"]);
}

#[test]
fn launches_go_on_while_it_cannot_be_written_and_what_is_lost_is_a_gap() {
    let folder = tempfile::tempdir().unwrap();
    let (rt, events) = listening(builder("native", &policy(folder.path(), "")));
    let (mut chain, obstacle) = (Chain::of(rt, 4), folder.path().join("journal-00000002.jsonl"));
    std::fs::create_dir(&obstacle).unwrap();
    for _ in 0..2200 {
        chain.launch().accept(|_| Err(String::new())).run().unwrap_err();
    }
    chain.run(5);
    eventually("the report", || chain.rt.inventory().journal_error.is_some());
    std::thread::sleep(std::time::Duration::from_millis(100));
    std::fs::remove_dir(obstacle).unwrap();
    eventually("the next try", || chain.rt.inventory().journal_error.is_none());
    chain.verify();
    chain.rt.shutdown();
    let summary = sound(folder.path());
    assert!(summary.launches == 2205 && (100..200).contains(&summary.unrecorded), "{summary:?}");
    let failures = events
        .lock()
        .unwrap()
        .iter()
        .filter(|it| matches!(it, Event::JournalFailed { .. }))
        .count();
    assert_eq!(failures, 1);
}

#[test]
fn a_path_that_is_no_folder_keeps_the_runtime_from_opening() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let opened = builder("native", &policy(file.path(), "")).open();
    refused(opened, ErrorKind::InvalidInput, &["the journal cannot be kept in"]);
}

/// `TERCET_TEST_SOAK` sets the number of launches.
#[test]
fn memory_descriptors_and_disk_stay_flat_through_faults_restarts_and_rotation() {
    if !in_own_process(&[]) {
        return;
    }
    let (folder, launches) = (tempfile::tempdir().unwrap(), setting("TERCET_TEST_SOAK", 3000));
    let more = "journal.size = '1MiB'\nquarantine = { strikes = 16, window = '1ms' }";
    let (mut footprints, mut faults) = (Vec::new(), 0);
    // One runtime makes half of the launches, and many short ones the rest.
    let restarts = (launches / 50_000).max(4);
    let short_runs = std::iter::repeat_n((1, launches / 2 / restarts), restarts as usize);
    for (parts, each) in [(5, launches / 10)].into_iter().chain(short_runs) {
        let mut chain = Chain::of(open("native", &policy(folder.path(), more)), 4);
        for _part in 0..parts {
            for launch in 0..each {
                if launch % (launches / 750).min(1000) == 0 {
                    chain.rt.clear_faults();
                    let kind = if faults % 100 == 99 { "crash" } else { "bitflip" };
                    inject(&chain.rt, &[&format!("{kind}:lane={}", faults % 3)]);
                    faults += 1;
                }
                chain.try_step().unwrap().wait();
            }
            chain.verify();
            chain.rt.settle().unwrap();
            let files = std::fs::read_dir(folder.path()).unwrap();
            let disk: u64 = files.flat_map(|file| file?.metadata()).map(|it| it.len()).sum();
            footprints.push((resident_kib(std::process::id()), descriptors(), disk));
        }
    }
    println!("{faults} faults; KiB, descriptors and bytes on disk: {footprints:?}");
    assert!(sound(folder.path()).rotated);
    let (long, short) = footprints.split_at(5);
    for (early, late) in [(long[1], long[4]), (short[short.len() / 4], short[short.len() - 1])] {
        assert!(late.0 < early.0 + 4096 && late.1 <= early.1 + 4, "{footprints:?}");
    }
    assert!(footprints.iter().all(|it| it.2 <= 1 << 20), "{footprints:?}");
}
