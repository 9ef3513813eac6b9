//! One verified launch of each function, kept so that lanes can be tested on it while idle.

use crate::protocol::{Digests, KernelId};
use crate::store::PinnedSpec;
use alloc::collections::BTreeMap;
use alloc::vec::Vec;

/// A launch and its right answer, kept so that a lane can be made to run it again.
#[derive(Debug)]
#[must_use = "its pin must be released"]
pub(crate) struct KeptLaunch {
    pub spec: PinnedSpec,
    pub right_answer: Digests,
}

#[derive(Debug)]
struct Sample {
    launch: KeptLaunch,
    /// The lanes have been tested on it, so newer data would test more.
    is_used: bool,
}

/// Holds at most one launch for each function, and none of a kernel that the caller has dropped.
#[derive(Debug, Default)]
pub(crate) struct Samples(BTreeMap<KernelId, Sample>);

impl Samples {
    pub fn wants(&self, function: KernelId) -> bool {
        self.0.get(&function).is_none_or(|sample| sample.is_used)
    }

    /// Gives the launch that this one replaces.
    pub fn insert(&mut self, function: KernelId, launch: KeptLaunch) -> Option<KeptLaunch> {
        self.0.insert(function, Sample { launch, is_used: false }).map(|old| old.launch)
    }

    pub fn functions(&self) -> impl Iterator<Item = KernelId> {
        self.0.keys().copied()
    }

    /// The function's launch, which its next one will then replace.
    pub fn take_for_test(&mut self, function: KernelId) -> Option<&KeptLaunch> {
        let sample = self.0.get_mut(&function)?;
        sample.is_used = true;
        Some(&sample.launch)
    }

    /// Takes out every launch that has this kernel as one of its steps.
    pub fn remove_with(&mut self, kernel: KernelId) -> Vec<KeptLaunch> {
        let found = self.0.extract_if(.., |_, it| it.launch.spec.kernels().contains(&kernel));
        found.map(|(_, sample)| sample.launch).collect()
    }
}
