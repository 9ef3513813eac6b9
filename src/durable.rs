//! What the ledger and the journal share: files that outlast a crash, and the lock around them.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, Instant};

/// Tries to take a lock for at most `limit`. False if another process held it all that time.
pub(crate) fn lock_within(
    limit: Duration,
    try_lock: impl Fn() -> Result<(), TryLockError>,
) -> io::Result<bool> {
    let began = Instant::now();
    while began.elapsed() < limit {
        match try_lock() {
            Ok(()) => return Ok(true),
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_micros(500)),
            Err(TryLockError::Error(cause)) => return Err(cause),
        }
    }
    Ok(false)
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
