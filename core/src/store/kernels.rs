//! The kernels that the caller, an open launch or the log still needs.

use super::kernel::Kernel;
use super::spec::LaunchSpec;
use crate::protocol::{Command, Failure, IdCounter, KernelId, Lane, LaneId, Outbox, Task, Work};
use crate::workers::LaneTable;
use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use tercet_voter::Digest;

#[derive(Debug)]
struct Slot {
    kernel: Kernel,
    /// The caller's handle, each `PinnedSpec`, and each logged launch.
    pins: u32,
    has_handle: bool,
}

/// A kernel stays while it has a pin, and is then unloaded from every lane. Ids are never reused.
#[derive(Debug, Default)]
pub(crate) struct Kernels {
    slots: BTreeMap<KernelId, Slot>,
    ids: IdCounter,
}

impl Kernels {
    /// Adds a kernel, which the caller holds until [`Self::drop_handle`].
    pub fn add(&mut self, kernel: Kernel) -> KernelId {
        let id = KernelId(self.ids.next_id());
        self.slots.insert(id, Slot { kernel, pins: 1, has_handle: true });
        id
    }

    pub fn drop_handle(&mut self, id: KernelId, lanes: &LaneTable, out: &mut Outbox) {
        self.slots.entry(id).and_modify(|slot| slot.has_handle = false);
        self.remove_pins(&[id], lanes, out);
    }

    /// Whether the caller still holds the kernel.
    pub fn has_handle(&self, id: KernelId) -> bool {
        self.slots.get(&id).is_some_and(|slot| slot.has_handle)
    }

    pub fn get(&self, id: KernelId) -> Option<&Kernel> {
        self.slots.get(&id).map(|slot| &slot.kernel)
    }

    pub fn get_mut(&mut self, id: KernelId) -> Option<&mut Kernel> {
        self.slots.get_mut(&id).map(|slot| &mut slot.kernel)
    }

    /// As `get`, with the failure for a kernel that is gone.
    pub fn require(&self, id: KernelId) -> Result<&Kernel, Failure> {
        self.get(id).ok_or_else(|| Failure::invalid("the kernel was dropped"))
    }

    pub fn iter(&self) -> impl Iterator<Item = (KernelId, &Kernel)> {
        self.slots.iter().map(|(&id, slot)| (id, &slot.kernel))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (KernelId, &mut Kernel)> {
        self.slots.iter_mut().map(|(&id, slot)| (id, &mut slot.kernel))
    }

    pub fn each(&self, ids: &[KernelId]) -> impl Iterator<Item = &Kernel> + Clone {
        ids.iter().filter_map(|&id| self.get(id))
    }

    pub fn update_each(&mut self, ids: &[KernelId], change: impl Fn(&mut Kernel)) {
        for &id in ids {
            self.get_mut(id).into_iter().for_each(&change);
        }
    }

    /// Whether `test` holds for any kernel of the launch.
    pub fn any(&self, spec: &LaunchSpec, test: impl Fn(&Kernel) -> bool) -> bool {
        self.each(spec.kernels()).any(test)
    }

    pub fn all_run_on(&self, ids: &[KernelId], lane: &Lane) -> bool {
        ids.iter().all(|&id| self.get(id).is_some_and(|kernel| kernel.runs_on(lane)))
    }

    /// What the ballots on this work must name.
    pub fn digest_of_work(&self, work: &Work) -> Digest {
        work.digest(|id| self.get(id).map(Kernel::digest).unwrap_or_default())
    }

    /// Whether a launch, which may have been kept for long, is still what it was at its admission.
    pub fn is_intact(&self, spec: &LaunchSpec) -> bool {
        spec.policy.is_intact() && self.digest_of_work(&spec.work) == spec.digest
    }

    /// The digest of a launch's kernel, or one over all the kernels of its sequence.
    pub fn digest_of(&self, spec: &LaunchSpec) -> Digest {
        let digests = || self.each(spec.kernels()).map(Kernel::digest);
        match digests().next().filter(|_| spec.kernels().len() == 1) {
            Some(only) => only,
            None => Digest::of(&digests().flat_map(|digest| digest.0).collect::<Vec<_>>()),
        }
    }

    /// Has the lane load each kernel again before its next run, from the cache or the source.
    pub fn reload_on(&mut self, lane: LaneId) {
        self.iter_mut().for_each(|(_, kernel)| kernel.reload_on(lane));
    }

    pub(super) fn add_pins(&mut self, ids: &[KernelId]) {
        for &id in ids {
            self.slots.entry(id).and_modify(|slot| slot.pins += 1);
        }
    }

    pub(super) fn remove_pins(&mut self, ids: &[KernelId], lanes: &LaneTable, out: &mut Outbox) {
        for &id in ids {
            let Some(slot) = self.slots.get_mut(&id) else { continue };
            slot.pins = slot.pins.saturating_sub(1);
            if slot.pins == 0 {
                let loaded = slot.kernel.queues().filter(|&queue| lanes.is_ready(queue));
                loaded.for_each(|queue| out.tell(queue, Task::Unload(id)));
                out.push(Command::ReleaseKernel(id));
                self.slots.remove(&id);
            }
        }
    }
}
