//! A file lock that keeps processes from compiling the same source at once.
//!
//! PoCL's cache is not safe for that: a process that replaces an entry while another reads it
//! gives the reader an image that aborts when loaded. The lock also spares all but the first
//! worker the compile.

use rustix::fs::OFlags;
use std::fs::{File, TryLockError};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use tercet_voter::Digest;

/// The process that holds the lock may be stopped or hung, and must not hold up the other lanes.
const MAX_WAIT: Duration = Duration::from_secs(10);

/// Waits for the lock on `source`, which is held until the result is dropped. With `None` the
/// caller goes ahead unlocked, which at worst crashes a worker.
pub(super) fn acquire(source: &str) -> Option<File> {
    lock(&path(source), MAX_WAIT)
}

/// One of sixteen files per user, so that unrelated sources seldom wait for each other.
fn path(source: &str) -> PathBuf {
    let (uid, digest) = (rustix::process::geteuid().as_raw(), Digest::of(source.as_bytes()));
    std::env::temp_dir().join(format!("tercet-opencl-{uid}-{digest:.1}.lock"))
}

fn lock(path: &Path, max_wait: Duration) -> Option<File> {
    // The folder is shared, so the name may be another user's link or pipe.
    let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits() as i32;
    let file = File::options().append(true).create(true).mode(0o600).custom_flags(flags).open(path);
    let (file, start) = (file.ok()?, Instant::now());
    loop {
        match file.try_lock() {
            Ok(()) => return Some(file),
            Err(TryLockError::WouldBlock) if start.elapsed() < max_wait => {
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
    fn the_lock_excludes_others_but_not_for_ever() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("lock");
        let first = lock(&path, Duration::ZERO).unwrap();
        assert!(lock(&path, Duration::from_millis(10)).is_none());
        std::thread::scope(|scope| {
            let second = scope.spawn(|| lock(&path, MAX_WAIT));
            drop(first);
            assert!(second.join().unwrap().is_some());
        });
    }
}
