//! The folder that a run writes to.
//!
//! New files are written and synced in a staging folder. Then the old ones move out, the receipt
//! first, and the new ones move in, the receipt last. So old and new never lie side by side, and
//! where there is a `receipt.json`, all that it lists is there and whole.

use super::atomic::AtomicFile;
use super::names::{FAILED_RECEIPT, RECEIPT, STAGING};
use crate::cancellation::Cancellation;
use crate::error::{Error, Result};
use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// Bytes written between two checks for cancellation.
const WRITE_CHUNK_BYTES: usize = 32 << 20;
/// Another run holds the folder's lock for as long as it takes to write its outputs.
const LOCK_LIMIT: Duration = Duration::from_secs(600);

struct Locked(File);

impl Drop for Locked {
    /// Closing is not enough, since a child that was forked meanwhile has the handle too.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

/// A file to write: its name, and its header and data.
pub type NewFile<'a> = (&'a Path, [&'a [u8]; 2]);

/// A folder that is known to exist and to be writable.
pub struct OutputFolder(PathBuf);

impl OutputFolder {
    /// Creates the folder, and checks that a file can be written in it.
    pub fn create(path: &Path) -> Result<Self> {
        let path = if path.as_os_str().is_empty() { Path::new(".") } else { path };
        fs::create_dir_all(path).and_then(|()| tempfile::tempfile_in(path)).map_err(|error| {
            let message = format!("cannot write to the folder {}: {error}", path.display());
            Error::invalid(message).with_source(error)
        })?;
        Ok(Self(path.into()))
    }

    /// Refuses the name of a subfolder, since replacing that would lose its contents.
    pub fn check_free(&self, name: &Path) -> Result<()> {
        let path = self.0.join(name);
        if path.is_dir() {
            return Err(Error::invalid(format!("cannot write {}: it is a folder", path.display())));
        }
        Ok(())
    }

    /// Replaces the saved arrays and the receipt, all or none. `check` is asked once the new files
    /// are written, and before they take the old ones' place.
    pub fn publish(
        &self,
        arrays: &[NewFile<'_>],
        receipt: &[u8],
        cancellation: &Cancellation,
        check: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let files = [arrays, &[(Path::new(RECEIPT), [receipt, b"\n"])]].concat();
        let _lock = self.lock(cancellation)?;
        let staging = self.0.join(STAGING);
        // Under the lock, a staging folder that exists was left by a crash.
        _ = fs::remove_dir_all(&staging);
        fs::create_dir(&staging).map_err(failed_on(&staging))?;

        let stage = |(at, (name, parts)): (usize, &NewFile<'_>)| {
            let target = self.0.join(name);
            let mut file =
                File::create(staging.join(at.to_string())).map_err(failed_on(&target))?;
            for chunk in parts.iter().flat_map(|part| part.chunks(WRITE_CHUNK_BYTES)) {
                cancellation.check()?;
                file.write_all(chunk).map_err(failed_on(&target))?;
            }
            file.sync_all().map_err(failed_on(&target))?;
            self.check_free(name)?;
            fs::create_dir_all(target.parent().unwrap_or(&self.0)).map_err(failed_on(&target))?;
            Ok(target)
        };
        let staged: Result<Vec<_>> = files.iter().enumerate().map(stage).collect();
        let result = staged.and_then(|targets| {
            cancellation.check().and_then(|()| check())?;
            self.exchange(&staging, &targets).map_err(failed_on(&self.0))
        });
        _ = fs::remove_dir_all(&staging);
        result
    }

    /// Writes the receipt of a failed run, and touches nothing else.
    pub fn publish_failure(&self, receipt: &[u8]) -> Result<()> {
        let path = self.0.join(FAILED_RECEIPT);
        let file = AtomicFile::replacing_anything(&path).map_err(failed_on(&path))?;
        file.publish_durably(&[receipt, b"\n"].concat()).map_err(failed_on(&path))
    }

    /// Waits until no other run is publishing here.
    fn lock(&self, cancellation: &Cancellation) -> Result<Locked> {
        let (folder, began) = (File::open(&self.0).map_err(failed_on(&self.0))?, Instant::now());
        // Other errors are ignored, so that a file system without locks can still be written.
        while let Err(TryLockError::WouldBlock) = folder.try_lock() {
            cancellation.check()?;
            if began.elapsed() > LOCK_LIMIT {
                let busy = format!("another process has kept it locked for over {LOCK_LIMIT:?}");
                return Err(failed_on(&self.0)(io::Error::new(io::ErrorKind::TimedOut, busy)));
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(Locked(folder))
    }

    /// Puts the staged files in place of `targets`, whose last is the receipt. A failure is undone.
    fn exchange(&self, staging: &Path, targets: &[PathBuf]) -> io::Result<()> {
        let stale = self.0.join(FAILED_RECEIPT);
        let old = targets.iter().rev().chain([&stale]).enumerate();
        let old = old.filter(|(_, path)| path.symlink_metadata().is_ok_and(|old| !old.is_dir()));
        let mut moves: Vec<_> =
            old.map(|(at, path)| (path.clone(), staging.join(format!("old-{at}")))).collect();
        let moved_out = moves.len();
        moves.extend((0..).zip(targets).map(|(at, to)| (staging.join(at.to_string()), to.clone())));

        let folders: BTreeSet<_> = targets.iter().filter_map(|path| path.parent()).collect();
        let sync = || folders.iter().try_for_each(|folder| File::open(folder)?.sync_all());
        let mut done = 0;
        let result = moves.iter().try_for_each(|(from, to)| {
            fs::rename(from, to)?;
            done += 1;
            // A power cut must not reorder the phases.
            if done == 1 || done == moved_out || done + 1 >= moves.len() { sync() } else { Ok(()) }
        });
        if result.is_err() {
            _ = moves.iter().take(done).rev().try_for_each(|(from, to)| fs::rename(to, from));
        }
        result
    }
}

fn failed_on(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| Error::cannot_write(path, error)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exchange_that_fails_at_its_last_step_is_undone() {
        let (out, staging) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let targets = ["a.npy", "new.npy", RECEIPT].map(|name| out.path().join(name));
        let [old_array, new_array, old_receipt] = &targets;
        fs::write(old_array, "old array").unwrap();
        fs::write(old_receipt, "old receipt").unwrap();
        // The receipt is not staged, so it cannot move in.
        fs::write(staging.path().join("0"), "new").unwrap();
        fs::write(staging.path().join("1"), "new").unwrap();

        OutputFolder(out.path().into()).exchange(staging.path(), &targets).unwrap_err();
        assert_eq!(fs::read(old_array).unwrap(), b"old array");
        assert_eq!(fs::read(old_receipt).unwrap(), b"old receipt");
        assert!(!new_array.exists());
    }
}
