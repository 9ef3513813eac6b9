//! Finds the contradictions in a policy, whether it came from a file or was built in code.
//!
//! - `tables`: the conditions that each table must meet. A broken one is a `Violation`.
//! - `problem`: the error that users see, with its place in the file.
//! - `keys`: names and limits that the checks share with the file's reader.

pub(crate) mod keys;
mod problem;
mod tables;

pub use keys::MAX_DURATION;
pub use problem::{Place, PolicyError, Problem};
pub(crate) use tables::{Severity, Violation};

use crate::Policy;
use alloc::vec::Vec;
use keys::path_of;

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
        let problems: Vec<_> = (self.violations(backends).into_iter())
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

    /// Each violation, with its kernel. One that kernels merely inherit is given once, with none.
    pub(crate) fn violations(&self, backends: Option<&[&str]>) -> Vec<(Option<&str>, Violation)> {
        let general = tables::check_rules(&self.rules, backends);
        let of_kernels = self.kernels.iter().flat_map(|(name, rules)| {
            let own = tables::check_rules(rules, backends).into_iter();
            own.filter(|found| !general.contains(found)).map(|found| (Some(name.as_str()), found))
        });
        let shared = general.iter().cloned().chain(tables::check_shared(self));
        shared.map(|found| (None, found)).chain(of_kernels).collect()
    }
}
