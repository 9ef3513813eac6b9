//! The evidence against kernels: which lanes dissented on each, and whose answers are known to
//! vary.

use crate::protocol::Unit;
use crate::store::{Kernel, Kernels, LaunchSpec};
use alloc::collections::BTreeMap;
use core::time::Duration;
use tercet_policies::Recent;
use tercet_voter::Digest;

/// A kernel's answers vary on sound lanes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Flaw {
    pub expires: Duration,
    /// The unit whose dissent last showed that.
    pub dissenter: Option<Unit>,
}

/// Kernels are known by their digests here, so that the evidence outlives a handle and a runtime.
/// Evidence that has expired counts for nothing, and goes when more is added.
#[derive(Debug, Default)]
pub(crate) struct KernelFlaws {
    dissents: BTreeMap<Digest, Recent<Unit>>,
    known: BTreeMap<Digest, Flaw>,
}

impl KernelFlaws {
    pub fn note_dissent(&mut self, kernel: Digest, unit: Unit, expires: Duration, now: Duration) {
        self.dissents.retain(|_, dissents| dissents.live(now).next().is_some());
        self.dissents.entry(kernel).or_default().push(unit, expires);
    }

    /// The lanes and devices of the launch's plan that have lately dissented on its kernel.
    pub fn dissents(&self, spec: &LaunchSpec, kernels: &Kernels) -> Recent<Unit> {
        let mut dissents = self.dissents.get(&kernels.digest_of(spec)).cloned().unwrap_or_default();
        dissents.forget(|unit| !spec.plan().lanes().any(|lane| unit.covers(lane)));
        dissents
    }

    pub fn insert(&mut self, kernel: Digest, flaw: Flaw, now: Duration) {
        self.known.retain(|_, flaw| flaw.expires > now);
        self.known.insert(kernel, flaw);
    }

    /// The flaw of one of the launch's kernels, or of its whole sequence.
    pub fn find(
        &self,
        spec: &LaunchSpec,
        kernels: &Kernels,
        now: Duration,
    ) -> Option<(Digest, Flaw)> {
        let each = kernels.each(spec.kernels()).map(Kernel::digest);
        each.chain([kernels.digest_of(spec)]).find_map(|kernel| {
            Some((kernel, *self.known.get(&kernel).filter(|flaw| flaw.expires > now)?))
        })
    }
}
