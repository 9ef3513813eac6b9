//! The latest version that this release reads, and the ledger's bounds.

use std::time::Duration;

/// Version 2 only adds fields. They are left out when empty, so version 1 keeps its checksum.
pub(super) const VERSION: u64 = 2;
pub(super) const MAX_ENTRIES: usize = 1024;
pub(super) const LOCK_LIMIT: Duration = Duration::from_secs(5);
pub(super) const MAX_ID_BYTES: usize = 256;
pub(super) const MAX_REASON_BYTES: usize = 1024;
/// More than the entries can fill, even if every byte in them is escaped.
pub(super) const MAX_FILE_BYTES: u64 = 16 << 20;
