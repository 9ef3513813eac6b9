//! What the ledger and the journal share: files that outlast a crash, and the lock around them.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, Instant};

/// A lock on an open file or folder. It ends with its process too, so none is ever stale.
pub(crate) struct FileLock(pub File);

impl FileLock {
    /// Tries to take the lock for at most `limit`. `None` if another process held it all that time.
    pub fn within(
        limit: Duration,
        file: File,
        try_lock: fn(&File) -> Result<(), TryLockError>,
    ) -> io::Result<Option<Self>> {
        let began = Instant::now();
        while began.elapsed() < limit {
            match try_lock(&file) {
                Ok(()) => return Ok(Some(Self(file))),
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_micros(500)),
                Err(TryLockError::Error(cause)) => return Err(cause),
            }
        }
        Ok(None)
    }
}

impl Drop for FileLock {
    /// Closing is not enough, since a child that was forked meanwhile has the handle too.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

/// Makes `path` hold `text`, wholly or not at all, whenever the power fails. The caller's lock makes
/// one fixed name for the `draft` safe, so killed writers leave no growing litter.
pub(crate) fn replace(path: &Path, draft: &Path, text: &str) -> io::Result<()> {
    let mut file = File::create(draft)?;
    let written = file.write_all(text.as_bytes()).and_then(|()| file.sync_all());
    written.inspect_err(|_| _ = fs::remove_file(draft))?;
    fs::rename(draft, path)?;
    path.parent().map_or(Ok(()), sync_dir)
}

/// Makes a folder and its missing parents.
pub(crate) fn create_dir(dir: &Path) -> io::Result<()> {
    let missing: Vec<_> = dir.ancestors().take_while(|dir| !dir.exists()).collect();
    fs::create_dir_all(dir)?;
    missing.into_iter().filter_map(Path::parent).try_for_each(sync_dir)
}

fn sync_dir(dir: &Path) -> io::Result<()> {
    // The parent of a bare name is the empty path, which cannot be opened.
    File::open(dir.join("."))?.sync_all()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_ends_though_its_handle_was_copied_as_by_a_fork() {
        let folder = tempfile::tempdir().unwrap();
        let take = || {
            let file = File::open(folder.path()).unwrap();
            FileLock::within(Duration::from_millis(100), file, File::try_lock).unwrap()
        };
        let lock = take().unwrap();
        let _copy = lock.0.try_clone().unwrap();
        assert!(take().is_none());
        drop(lock);
        assert!(take().is_some());
    }
}
