//! Why the ledger could not be used.

use super::limits::{LOCK_LIMIT, MAX_ENTRIES, MAX_ID_BYTES, VERSION};
use std::io;
use std::path::{Path, PathBuf};

/// Why the ledger could not be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LedgerError {
    /// The file is truncated, altered or no ledger.
    #[error(
        "the quarantine ledger {path} is damaged ({cause}) and was left as it is; restore it from \
         a backup, or move it aside and enter its ids again with `tercet quarantine add`"
    )]
    Damaged {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// A later release wrote the file.
    #[error(
        "the quarantine ledger {path} has version {version}, and this Tercet reads up to \
         {VERSION}; it was left as it is; upgrade Tercet, or use another state folder"
    )]
    Newer {
        /// The file.
        path: PathBuf,
        /// The version that it states.
        version: u64,
    },
    /// Another writer did not finish in time.
    #[error("another process has held {path} for over {LOCK_LIMIT:?}; resume or end it")]
    Busy {
        /// The lock file.
        path: PathBuf,
    },
    /// The id is too long, or there is no room for another entry.
    #[error("the quarantine ledger holds at most {MAX_ENTRIES} ids of {MAX_ID_BYTES} bytes each")]
    Limit,
    /// The operating system refused.
    #[error("cannot use the quarantine ledger at {path}: {cause}; check the state folder")]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// The system's reason.
        #[source]
        cause: io::Error,
    },
}

impl LedgerError {
    pub(super) fn damaged(path: &Path, cause: impl ToString) -> Self {
        Self::Damaged { path: path.into(), cause: cause.to_string() }
    }

    pub(super) fn io(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Io { path: path.into(), cause }
    }
}
