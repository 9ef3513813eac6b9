//! The files in a journal's folder, and the lock that its users take turns with.

use crate::durable::{self, FileLock};
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

const LOCK_LIMIT: Duration = Duration::from_secs(2);

pub(super) fn name_of(number: u64) -> String {
    format!("journal-{number:08}.jsonl")
}

/// The numbers of the journal's files, the oldest first. Other files are none of its business.
pub(super) fn numbers_in(folder: &Path) -> io::Result<Vec<u64>> {
    let mut numbers = Vec::new();
    for entry in fs::read_dir(folder)? {
        let name = entry?.file_name().into_string().unwrap_or_default();
        let digits = name.strip_prefix("journal-").and_then(|it| it.strip_suffix(".jsonl"));
        numbers.extend(digits.and_then(|it| it.parse().ok()).filter(|&it| name_of(it) == name));
    }
    numbers.sort_unstable();
    Ok(numbers)
}

/// A folder whose files no other process changes for now.
pub(super) struct LockedFolder {
    path: PathBuf,
    lock: FileLock,
}

impl LockedFolder {
    pub fn new(path: &Path, try_lock: fn(&File) -> Result<(), TryLockError>) -> io::Result<Self> {
        // With the dot, a pipe of that name is an error. Opening it would wait for ever.
        let handle = File::open(path.join("."))?;
        if let Some(lock) = FileLock::within(LOCK_LIMIT, handle, try_lock)? {
            return Ok(Self { path: path.into(), lock });
        }
        let busy = format!("another process has kept it locked for over {LOCK_LIMIT:?}");
        Err(io::Error::new(io::ErrorKind::TimedOut, busy))
    }

    pub fn numbers(&self) -> io::Result<Vec<u64>> {
        numbers_in(&self.path)
    }

    pub fn path_of(&self, number: u64) -> PathBuf {
        self.path.join(name_of(number))
    }

    pub fn open(&self, number: u64, write: bool) -> io::Result<File> {
        let path = self.path_of(number);
        if !fs::metadata(&path)?.is_file() {
            return Err(io::Error::other(format!("{} is not a regular file", name_of(number))));
        }
        File::options().read(true).write(write).open(path)
    }

    /// Makes a file that is whole or absent, whenever the power fails.
    pub fn create(&self, number: u64, text: &str) -> io::Result<()> {
        durable::replace(&self.path_of(number), &self.path.join("journal.next"), text)
    }

    pub fn remove(&self, number: u64) -> io::Result<()> {
        fs::remove_file(self.path_of(number))?;
        self.lock.0.sync_all()
    }
}
