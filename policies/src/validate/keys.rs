//! The names of keys, and the limits of their values, where several files need them.

use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::time::Duration;

/// The longest duration that a policy may hold, so that adding it to a clock cannot overflow.
pub const MAX_DURATION: Duration = Duration::from_secs(365 * 24 * 3600 - 1);

/// A table's name and a key's.
pub(crate) type KeyName = (&'static str, &'static str);

pub(crate) const MAX_QUEUE_DEPTH: usize = 1 << 20;
pub(crate) const MAX_CORE: usize = 1023;
pub(crate) const MAX_PRIORITY: usize = 99;
pub(crate) const MAX_TEMPERATURE: usize = 200;

pub(crate) const REPLICAS: KeyName = ("redundancy", "replicas");
pub(crate) const QUORUM: KeyName = ("redundancy", "quorum");
pub(crate) const MAX_REPLICAS: KeyName = ("redundancy", "max_replicas");
pub(crate) const BACKENDS: KeyName = ("redundancy", "backends");
pub(crate) const ATTEMPT: KeyName = ("deadline", "attempt");
pub(crate) const LAUNCH: KeyName = ("deadline", "launch");
pub(crate) const CYCLE: KeyName = ("deadline", "cycle");
pub(crate) const BACKOFF: KeyName = ("recovery", "backoff");
pub(crate) const MAX_BACKOFF: KeyName = ("recovery", "max_backoff");

/// The path of a key in the general tables, or in one kernel's.
pub(crate) fn path_of(kernel: Option<&str>, (table, key): KeyName) -> Vec<&str> {
    kernel.into_iter().flat_map(|name| ["kernels", name]).chain([table, key]).collect()
}

/// A key as TOML spells it.
pub(crate) fn dotted(path: &[&str]) -> String {
    let is_bare = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    let spell = |part: &&str| match !part.is_empty() && part.chars().all(is_bare) {
        true => part.to_string(),
        false => alloc::format!("{part:?}"),
    };
    path.iter().map(spell).collect::<Vec<_>>().join(".")
}
