//! The pin on a launch's kernels and inputs.

use super::kernels::Kernels;
use super::spec::LaunchSpec;
use super::values::Store;
use crate::protocol::Outbox;
use crate::workers::LaneTable;

/// A launch that can be run: until [`Self::unpin`], its kernels stay loaded and its inputs stay
/// on the lanes.
#[derive(Debug)]
#[must_use = "a pin that is not released keeps its kernels and values for ever"]
pub(crate) struct PinnedSpec(LaunchSpec);

impl PinnedSpec {
    pub fn new(spec: LaunchSpec, store: &mut Store, kernels: &mut Kernels) -> Self {
        kernels.add_pins(spec.kernels());
        spec.work.inputs().for_each(|input| store.add_pin(input.value));
        Self(spec)
    }

    pub fn unpin(
        self,
        store: &mut Store,
        kernels: &mut Kernels,
        lanes: &LaneTable,
        out: &mut Outbox,
    ) -> LaunchSpec {
        self.work.inputs().for_each(|input| store.remove_pin(input.value, out));
        kernels.remove_pins(self.kernels(), lanes, out);
        self.0
    }

    /// An exact vote turns tolerant while it compares NaNs.
    pub fn set_tolerant(&mut self, tolerant: bool) {
        self.0.tolerant = tolerant;
    }
}

impl core::ops::Deref for PinnedSpec {
    type Target = LaunchSpec;

    fn deref(&self) -> &LaunchSpec {
        &self.0
    }
}
