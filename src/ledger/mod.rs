//! The quarantine ledger: which devices and lanes are out of service, kept across restarts.
//!
//! It is one small file. A writer takes a lock, writes the next version beside it and renames
//! that into place, so readers need no lock and a crash leaves the old version or the new.

mod contents;
mod error;
mod format;
mod limits;

pub(crate) use contents::{Edit, LedgerName};
pub use error::LedgerError;
pub use format::{Contents, Entry, FlawedKernel, Probation, Strike};

use crate::durable::{self, FileLock};
use jiff::Timestamp;
use limits::{LOCK_LIMIT, MAX_ENTRIES, MAX_FILE_BYTES, MAX_ID_BYTES, MAX_REASON_BYTES};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

/// The version and the checksum lie within this many bytes of the start.
const HEAD_BYTES: u64 = 128;

/// Enough of the file to tell one version from another; `None` if it cannot be read. The head
/// holds the checksum, since two writes may well have the same length and time.
type Stamp = Option<(Vec<u8>, u64, SystemTime)>;

/// The ledger in one state folder. Any number of processes may use it at once, and a change is
/// on disk when its call returns.
#[derive(Debug)]
pub struct Ledger {
    dir: PathBuf,
    last_read: Mutex<Stamp>,
}

impl Ledger {
    /// The ledger in `dir`. Nothing is created before the first change.
    pub fn at(dir: impl Into<PathBuf>) -> Self {
        Self { dir: dir.into(), last_read: Mutex::default() }
    }

    /// The folder that `TERCET_STATE` names, which goes before the default.
    pub fn named_dir() -> Option<PathBuf> {
        std::env::var_os("TERCET_STATE").filter(|dir| !dir.is_empty()).map(PathBuf::from)
    }

    /// `tercet` under `$XDG_STATE_HOME`, or else under `~/.local/state`. `None` without a home.
    pub fn default_dir() -> Option<PathBuf> {
        tercet_backends::user_folder("XDG_STATE_HOME", ".local/state")
    }

    /// The ledger's file, which may not exist yet.
    pub fn path(&self) -> PathBuf {
        self.dir.join("ledger.json")
    }

    /// What the ledger holds now. One that was never written is empty.
    pub fn read(&self) -> Result<Contents, LedgerError> {
        // Stamped first, so that a write in between shows as a change instead of being missed.
        *self.last_read.lock().unwrap_or_else(PoisonError::into_inner) = self.stamp();
        self.load()
    }

    /// Whether anyone, this handle included, has altered the ledger since its last
    /// [`read`](Self::read). Cheap enough to poll.
    pub fn changed(&self) -> bool {
        let stamp = self.stamp();
        stamp != *self.last_read.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes `id` out of service until an operator releases it. Gives `false`, and keeps the first
    /// reason, if it already was out.
    pub fn quarantine(&self, id: &str, reason: &str) -> Result<bool, LedgerError> {
        self.quarantine_cores(id, &[], reason)
    }

    /// The same for a CPU lane, and with it the cores that it has to itself.
    pub fn quarantine_cores(
        &self,
        id: &str,
        cores: &[usize],
        reason: &str,
    ) -> Result<bool, LedgerError> {
        let reason = reason.get(..reason.floor_char_boundary(MAX_REASON_BYTES)).unwrap_or_default();
        self.update(|contents| {
            let is_new = contents.entry(id).is_none();
            if is_new {
                let entry = Entry {
                    id: id.into(),
                    reason: reason.into(),
                    since: now(),
                    ..Entry::default()
                };
                contents.quarantined.push(entry);
            }
            for entry in contents.quarantined.iter_mut().filter(|entry| entry.id == id) {
                (entry.by_operator, entry.refutable, entry.probation) = (true, false, None);
                if entry.cores.is_empty() {
                    entry.cores = cores.into();
                }
            }
            is_new
        })
    }

    /// Returns `id` to service and clears its strikes. Gives whether it was quarantined.
    pub fn release(&self, id: &str) -> Result<bool, LedgerError> {
        self.update(|contents| {
            let was_out = contents.entry(id).is_some();
            contents.apply(&Edit::Remove(id.into()));
            was_out
        })
    }

    /// Records a strike against `id`.
    pub fn strike(&self, id: &str) -> Result<(), LedgerError> {
        self.apply(&[Edit::Strike(Strike { id: id.into(), at: now(), ..Strike::default() })])
    }

    /// Makes all these changes in one write.
    pub(crate) fn apply(&self, edits: &[Edit]) -> Result<(), LedgerError> {
        self.update(|contents| edits.iter().for_each(|edit| contents.apply(edit)))
    }

    /// Removes the latest strike against `id`, if it has any.
    pub fn take_back_strike(&self, id: &str) -> Result<(), LedgerError> {
        self.update(|contents| {
            if let Some(latest) = contents.strikes.iter().rposition(|strike| strike.id == id) {
                contents.strikes.remove(latest);
            }
        })
    }

    fn update<T>(&self, edit: impl Fn(&mut Contents) -> T) -> Result<T, LedgerError> {
        let edited = || {
            let old = self.load()?;
            let mut new = old.clone();
            let answer = edit(&mut new);
            let entries = new.quarantined.iter().map(|entry| &entry.id);
            let mut ids = entries.chain(new.strikes.iter().map(|strike| &strike.id));
            if ids.any(|id| id.len() > MAX_ID_BYTES) || new.quarantined.len() > MAX_ENTRIES {
                return Err(LedgerError::Limit);
            }
            Ok((answer, (new != old).then_some(new)))
        };
        // A call that changes nothing takes no lock, and so creates nothing.
        if let (answer, None) = edited()? {
            return Ok(answer);
        }
        let _lock = self.lock()?;
        let (answer, new) = edited()?;
        if let Some(new) = new {
            self.replace(&new).map_err(LedgerError::io(&self.path()))?;
        }
        Ok(answer)
    }

    fn lock(&self) -> Result<FileLock, LedgerError> {
        durable::create_dir(&self.dir).map_err(LedgerError::io(&self.dir))?;
        let path = self.dir.join("ledger.lock");
        let file = File::options().read(true).append(true).create(true).open(&path);
        let lock = file.and_then(|file| FileLock::within(LOCK_LIMIT, file, File::try_lock));
        lock.map_err(LedgerError::io(&path))?.ok_or(LedgerError::Busy { path })
    }

    fn replace(&self, contents: &Contents) -> io::Result<()> {
        durable::replace(&self.path(), &self.dir.join("ledger.next"), &contents.encode()?)
    }

    fn load(&self) -> Result<Contents, LedgerError> {
        let path = self.path();
        match read_start(&path, MAX_FILE_BYTES) {
            Ok((bytes, _)) => Contents::decode(&bytes, &path),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Contents::default()),
            Err(cause) => Err(LedgerError::Io { path, cause }),
        }
    }

    fn stamp(&self) -> Stamp {
        let (head, about) = read_start(&self.path(), HEAD_BYTES).ok()?;
        Some((head, about.len(), about.modified().ok()?))
    }
}

pub(crate) fn now() -> Timestamp {
    // `Timestamp::now` would panic on a wildly wrong clock.
    SystemTime::now().try_into().unwrap_or_default()
}

fn read_start(path: &Path, limit: u64) -> io::Result<(Vec<u8>, fs::Metadata)> {
    let about = fs::metadata(path)?;
    // Opening a pipe would wait for ever.
    if !about.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(limit).read_to_end(&mut bytes)?;
    Ok((bytes, about))
}
