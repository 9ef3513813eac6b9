//! The running workers that are to be replaced, once what they alone hold has been saved.

use crate::protocol::WorkerId;
use alloc::vec::Vec;
use core::time::Duration;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Replacement {
    pub worker: WorkerId,
    /// The generation that is to go.
    pub generation: u32,
    /// The worker holds several lanes, so launches must wait.
    pub is_shared: bool,
    pub given_up_at: Duration,
}

/// Holds at most one replacement for each worker, the oldest first.
#[derive(Debug, Default)]
pub(crate) struct Replacements(Vec<Replacement>);

impl Replacements {
    /// False if the worker is already to be replaced.
    pub fn add(&mut self, replacement: Replacement) -> bool {
        let is_new = !self.contains(replacement.worker);
        self.0.extend(is_new.then_some(replacement));
        is_new
    }

    pub fn remove(&mut self, worker: WorkerId) {
        self.0.retain(|replacement| replacement.worker != worker);
    }

    pub fn nth(&self, at: usize) -> Option<Replacement> {
        self.0.get(at).copied()
    }

    pub fn contains(&self, worker: WorkerId) -> bool {
        self.0.iter().any(|replacement| replacement.worker == worker)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether launches must wait, since the worker that would run them is about to go.
    pub fn block_launches(&self) -> bool {
        self.0.iter().any(|replacement| replacement.is_shared)
    }
}
