//! Writes from memory that changes meanwhile, as a C or Python caller's array can.

use crate::support::open;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, Ordering};
use tercet::{Digest, Element, ErrorKind};

/// Lengths that are copied in one step, in several, and by several threads.
const LENGTHS: [(usize, usize); 3] = [(16 << 10, 300), (1 << 20, 30), (17 << 20, 3)];

/// Calls `test` with `len` mapped bytes and their file, while a thread changes the `first` bytes.
fn while_changing(len: usize, first: usize, test: impl FnOnce(&[u8], &std::fs::File) + Send) {
    let (file, done) = (tempfile::tempfile().unwrap(), AtomicBool::new(false));
    file.set_len(len as u64).unwrap();
    // SAFETY: the file keeps its length. Its bytes change on purpose, and any value is valid.
    let bytes = unsafe { memmap2::Mmap::map(&file) }.unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let fills = [vec![0; first], vec![1; first]];
            for fill in fills.iter().cycle().take_while(|_| !done.load(Ordering::Relaxed)) {
                file.write_all_at(fill, 0).unwrap();
            }
        });
        let outcome = scope.spawn(|| test(&bytes, &file)).join();
        done.store(true, Ordering::Relaxed);
        outcome.unwrap();
    });
}

#[test]
fn a_write_that_succeeds_can_be_read() {
    let rt = open("native", "");
    for (len, rounds) in LENGTHS {
        while_changing(len, len, |bytes, file| {
            let written = rt.zero_bytes("written", Element::U8, len as u64).unwrap();
            for _ in 0..rounds {
                written.write_bytes(bytes).unwrap();
                let uploaded = rt.upload_bytes("uploaded", Element::U8, bytes).unwrap();
                let loaded = rt.upload_file("file", Element::U8, len as u64, file, 0);
                let loaded = loaded.inspect_err(|it| assert_eq!(it.kind(), ErrorKind::Mismatch));
                for buffer in [written.clone(), uploaded].into_iter().chain(loaded.map(|it| it.0)) {
                    let read = buffer.read_bytes().unwrap();
                    assert_eq!(read.digest(), Digest::of(&read));
                }
            }
        });
    }
}

#[test]
fn a_checked_write_keeps_the_producers_bytes_or_changes_nothing() {
    let rt = open("native", "");
    for (len, rounds) in LENGTHS {
        let zeros = vec![0; len];
        let (buffer, digest) = (rt.upload(&zeros).unwrap(), Digest::of(&zeros));
        while_changing(len, 1, |bytes, _| {
            for _ in 0..4 * rounds {
                if let Err(error) = buffer.write_checked(bytes, digest) {
                    assert_eq!(error.kind(), ErrorKind::Mismatch, "{error}");
                }
                assert!(buffer.read().unwrap() == zeros);
            }
        });
    }
}
