//! Finds the contradictions in a policy, whether it came from a file or was built in code.

mod problem;
mod tables;

pub(crate) use problem::dotted;
pub use problem::{Place, PolicyError, Problem};

use crate::Policy;
use alloc::string::String;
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Severity {
    Error,
    /// Harmless in a default or an inherited value, and a contradiction where it is spelled out.
    ErrorIfWritten,
    Warning,
}

/// A problem before it is tied to a place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Finding {
    pub severity: Severity,
    /// The key most likely at fault.
    pub key: KeyName,
    /// The keys that it conflicts with.
    pub others: Vec<KeyName>,
    pub message: String,
    pub fix: String,
}

/// The path of a key in the general tables, or in one kernel's.
pub(crate) fn path_of(kernel: Option<&str>, (table, key): KeyName) -> Vec<&str> {
    kernel.into_iter().flat_map(|name| ["kernels", name]).chain([table, key]).collect()
}

impl Policy {
    /// Refuses a policy that contradicts itself, with every problem in it.
    pub fn validate(&self) -> Result<(), PolicyError> {
        self.refuse(None)
    }

    /// As [`validate`](Self::validate), and also refuses backends that are not in `known`.
    pub fn validate_for(&self, known: &[&str]) -> Result<(), PolicyError> {
        self.refuse(Some(known))
    }

    fn refuse(&self, backends: Option<&[&str]>) -> Result<(), PolicyError> {
        let problems: Vec<_> = (self.findings(backends).into_iter())
            .filter(|(_, found)| found.severity == Severity::Error)
            .map(|(kernel, found)| {
                Problem::new(&path_of(kernel, found.key), found.message, found.fix)
            })
            .collect();
        match problems.is_empty() {
            true => Ok(()),
            false => Err(PolicyError { problems, ..PolicyError::default() }),
        }
    }

    /// Each finding, with its kernel. One that a kernel merely inherits is given once.
    pub(crate) fn findings(&self, backends: Option<&[&str]>) -> Vec<(Option<&str>, Finding)> {
        let general = tables::check_rules(&self.rules, backends);
        let of_kernels = self.kernels.iter().flat_map(|(name, rules)| {
            let own = tables::check_rules(rules, backends).into_iter();
            own.filter(|found| !general.contains(found)).map(|found| (Some(name.as_str()), found))
        });
        let shared = general.iter().cloned().chain(tables::check_shared(self));
        shared.map(|found| (None, found)).chain(of_kernels).collect()
    }
}
