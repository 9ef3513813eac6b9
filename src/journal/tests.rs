//! The files of a journal, under edits, crashes and rotation.

use super::folder::{name_of, numbers_in};
use super::*;
use crate::Event;
use std::fs;
use std::path::{Path, PathBuf};
use tempfile::TempDir;

/// Each file takes about ten records.
const SIZE: u64 = 48 << 10;

fn appender(folder: &TempDir, run: &str) -> Appender {
    let mut appender = Appender::new(folder.path().into(), SIZE, run.into());
    let (tercet, machine, pid, policy) = Default::default();
    let start = Entry::now(Body::Start(Run { tercet, machine, pid, policy }));
    appender.append(&mut [start].into()).unwrap();
    appender
}

fn add(appender: &mut Appender, event: Event, count: usize) {
    appender.append(&mut vec![Entry::now(Body::event(&event)); count].into()).unwrap();
}

fn strikes(appender: &mut Appender, count: usize) {
    add(appender, Event::Strike { id: "cpu".into() }, count);
}

fn journal_of(count: usize) -> TempDir {
    let folder = TempDir::new().unwrap();
    strikes(&mut appender(&folder, "a"), count);
    folder
}

fn files(folder: &TempDir) -> Vec<PathBuf> {
    let numbers = numbers_in(folder.path()).unwrap();
    numbers.into_iter().map(|number| folder.path().join(name_of(number))).collect()
}

#[track_caller]
fn sound(folder: &TempDir) -> Summary {
    let summary = summarize(folder).unwrap();
    assert_eq!(summary.discrepancies, [""; 0]);
    summary
}

/// Whether the journal fails its check while the file holds `bytes`.
fn is_found(file: &Path, bytes: &[u8]) -> bool {
    let original = fs::read(file).unwrap();
    fs::write(file, bytes).unwrap();
    let summary = summarize(file.parent().unwrap());
    fs::write(file, original).unwrap();
    !summary.is_ok_and(|summary| summary.discrepancies.is_empty())
}

#[test]
fn every_changed_byte_is_found() {
    let folder = journal_of(11);
    let files = files(&folder);
    assert_eq!((files.len(), sound(&folder).incidents[0].count), (2, 11));
    for file in &files {
        let bytes = fs::read(file).unwrap();
        // Without its line's end, the last record looks like one that a crash cut off.
        for at in 0..bytes.len() - usize::from(Some(file) == files.last()) {
            let mut edited = bytes.clone();
            edited[at] ^= [1, 0x20][at % 2];
            assert!(is_found(file, &edited), "{file:?} at {at}");
        }
    }
}

#[test]
fn every_record_that_is_removed_doubled_or_moved_is_found() {
    let folder = journal_of(25);
    let files = files(&folder);
    for file in &files {
        let text = fs::read_to_string(file).unwrap();
        let lines: Vec<_> = text.split_inclusive('\n').collect();
        for at in 0..lines.len() - usize::from(Some(file) == files.last()) {
            let mut edits = [lines.clone(), lines.clone(), lines.clone(), lines[at + 1..].into()];
            edits[0].remove(at);
            edits[1].insert(at, lines[at]);
            edits[2].swap(at, (at + 1) % lines.len());
            for edited in edits {
                assert!(is_found(file, edited.concat().as_bytes()), "{file:?}: {edited:?}");
            }
        }
    }
}

#[test]
fn a_file_that_is_removed_is_found_even_after_more_was_written() {
    for (count, place) in [(25, 0), (25, 1), (25, 2), (250, 0), (250, 7)] {
        let folder = journal_of(count);
        fs::remove_file(&files(&folder)[place]).unwrap();
        for _ in 0..2 {
            let found = summarize(&folder).unwrap().discrepancies;
            assert!(found[0].contains("is missing"), "{count} {place}: {found:?}");
            strikes(&mut appender(&folder, "b"), if count < 100 { 12 } else { 1 });
        }
    }
}

#[test]
fn it_is_whole_wherever_a_crash_cuts_a_write_off_and_goes_on_from_there() {
    let folder = journal_of(2);
    let (file, records) = (&files(&folder)[0], sound(&folder).records);
    let bytes = fs::read(file).unwrap();
    let header = bytes.iter().position(|&byte| byte == b'\n').unwrap() + 1;
    for len in (header..bytes.len()).step_by(23) {
        // Some file systems show zeros where data did not arrive.
        fs::write(file, [&bytes[..len], &[0; 5000][..len % 2 * 5000]].concat()).unwrap();
        let whole = bytes[..len].iter().filter(|&&byte| byte == b'\n').count() as u64;
        assert!(sound(&folder).records == whole && whole < records);
        appender(&folder, "b");
        let after = sound(&folder);
        assert_eq!((after.records, after.unfinished_bytes), (whole + 1, 0));
    }
}

#[test]
fn a_rotation_that_a_crash_cut_short_is_no_damage() {
    for kept_of_last_line in [0, 30] {
        let folder = journal_of(11);
        let [old, new] = &files(&folder)[..] else { panic!() };
        let (old_text, new_text) =
            (fs::read_to_string(old).unwrap(), fs::read_to_string(new).unwrap());
        let last_line = old_text.trim_end().rfind('\n').unwrap() + 1;
        fs::write(old, &old_text[..last_line + kept_of_last_line]).unwrap();
        fs::write(new, new_text.split_inclusive('\n').next().unwrap()).unwrap();
        let before = sound(&folder).incidents[0].count;
        strikes(&mut appender(&folder, "b"), 20);
        assert_eq!(sound(&folder).incidents[0].count, before + 20);
    }
}

#[test]
fn rotation_keeps_the_size_the_start_and_what_is_out_of_service() {
    let folder = TempDir::new().unwrap();
    let (mut first, mut second) = (appender(&folder, "a"), appender(&folder, "b"));
    for id in ["out", "back"] {
        let (since, reason, next) = Default::default();
        add(&mut first, Event::Degraded { id: id.into(), since, reason, next }, 1);
    }
    add(&mut first, Event::Released { id: "back".into() }, 1);
    let mut taken = 0;
    for _ in 0..25 {
        [&mut first, &mut second].into_iter().for_each(|appender| strikes(appender, 6));
        taken = files(&folder).iter().map(|file| file.metadata().unwrap().len()).sum();
        assert!(taken <= SIZE);
    }
    let summary = sound(&folder);
    assert!(summary.rotated && taken > SIZE * 3 / 4, "{taken}");
    assert_eq!(
        (summary.runs, Vec::from_iter(summary.out_of_service.keys())),
        (2, vec![&"out".into()])
    );
}

#[test]
fn a_record_that_no_file_can_hold_becomes_a_gap() {
    let folder = TempDir::new().unwrap();
    add(&mut appender(&folder, "a"), Event::BufferLost { name: "x".repeat(5000) }, 1);
    assert_eq!(sound(&folder).incidents[0].what, "gap");
}

#[test]
fn a_later_version_is_refused_and_left_as_it_is() {
    let folder = TempDir::new().unwrap();
    let (file, text) = (folder.path().join(name_of(1)), "{\"version\":2}\nunfinished");
    fs::write(&file, text).unwrap();
    let mut appender = Appender::new(folder.path().into(), SIZE, "a".into());
    let written = appender.append(&mut [Entry::now(Body::Stop)].into());
    for error in [written.unwrap_err(), summarize(&folder).unwrap_err()] {
        assert_eq!(error.kind(), std::io::ErrorKind::Unsupported);
    }
    assert_eq!(fs::read_to_string(file).unwrap(), text);
}
