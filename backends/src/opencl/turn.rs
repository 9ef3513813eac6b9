//! Makes processes take turns at compiling one source.
//!
//! PoCL's cache is not safe for that: a process that replaces an entry while another reads it
//! gives the reader an image that aborts when loaded. Taking turns also spares all but the first
//! worker the compile.

use rustix::fs::OFlags;
use std::fs::{File, TryLockError};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use tercet_voter::Digest;

/// The process whose turn it is may be stopped or hung, and must not hold up the other lanes.
const PATIENCE: Duration = Duration::from_secs(10);

/// Waits for the turn to compile `source`, which lasts until the result is dropped. `None` means
/// going ahead without it, which at worst costs a worker.
pub(super) fn take(source: &str) -> Option<File> {
    lock(&path(source), PATIENCE)
}

/// One of sixteen files per user, so that unrelated sources seldom wait for each other.
fn path(source: &str) -> PathBuf {
    let (user, digest) = (rustix::process::geteuid().as_raw(), Digest::of(source.as_bytes()));
    std::env::temp_dir().join(format!("tercet-opencl-{user}-{digest:.1}.lock"))
}

fn lock(path: &Path, patience: Duration) -> Option<File> {
    // The folder is shared, so the name may be another user's link or pipe.
    let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits() as i32;
    let file = File::options().append(true).create(true).mode(0o600).custom_flags(flags).open(path);
    let (file, start) = (file.ok()?, Instant::now());
    loop {
        match file.try_lock() {
            Ok(()) => return Some(file),
            Err(TryLockError::WouldBlock) if start.elapsed() < patience => {
                std::thread::sleep(Duration::from_millis(2));
            }
            Err(_) => return None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_turn_excludes_others_but_not_for_ever() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("lock");
        let first = lock(&path, Duration::ZERO).unwrap();
        assert!(lock(&path, Duration::from_millis(10)).is_none());
        std::thread::scope(|scope| {
            let second = scope.spawn(|| lock(&path, PATIENCE));
            drop(first);
            assert!(second.join().unwrap().is_some());
        });
    }
}
