//! What launches of a kernel may ask of each lane.

use super::kernel::Kernel;
use serde::Serialize;
use tercet_core::{Limits, Shape, Unit};

/// What one lane allows one kernel. Every number is 0 if the lane cannot run it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct LaneLimits {
    /// The lane's id.
    pub lane: String,
    /// Its device's id.
    pub device: String,
    /// Its backend's name.
    pub backend: String,
    /// Why it cannot run the kernel, if it cannot.
    pub unsupported: Option<String>,
    /// The most work-items in a work-group. `u32::MAX` means any number.
    pub work_group_size: u32,
    /// Work-items in a sub-group; 0 where there are no sub-groups.
    pub sub_group_size: u32,
    /// The most sub-groups in a work-group.
    pub sub_groups: u32,
    /// The most bytes of work-group memory that arguments may ask for.
    pub local_memory: u64,
    #[serde(skip)]
    limits: Limits,
}

impl LaneLimits {
    /// The most work-groups that are sure to run at once, when each has `size` work-items and
    /// arguments ask for `local_memory` bytes. At least 1 if such a launch is supported, else 0.
    pub fn concurrent_groups(&self, size: u64, local_memory: u64) -> u64 {
        self.limits.concurrent_groups(size, local_memory)
    }
}

impl Kernel {
    /// The limits of each lane that has the kernel loaded, and of each that is known to be unable
    /// to run it.
    pub fn limits(&self) -> Vec<LaneLimits> {
        let shared = &self.0.runtime.shared;
        let topology = &shared.layout().topology;
        let nothing = Limits { group_size: 0, local_memory: 0, ..Limits::NONE };
        shared.with(|driver, _| {
            let describe = |lane: &tercet_core::Lane| {
                let found = driver.engine().limits(self.id(), lane.id)?;
                let limits = found.unwrap_or(&nothing).clone();
                Some(LaneLimits {
                    lane: topology.name(Unit::Lane(lane.id)).into(),
                    device: topology.name(Unit::Device(lane.device)).into(),
                    backend: topology.backend(lane).into(),
                    unsupported: found.err().map(String::from),
                    work_group_size: limits.group_size,
                    sub_group_size: limits.sub_group_size,
                    sub_groups: limits.sub_groups,
                    local_memory: limits.local_memory,
                    limits,
                })
            };
            topology.lanes.iter().filter_map(describe).collect()
        })
    }

    /// How many work-items each work-group of a launch of this shape has; `None` if no size suits
    /// the lanes.
    pub fn work_group_size(&self, shape: Shape) -> Option<u64> {
        let common = self.loaded().fold(Limits::NONE, |all, lane| all.and(&lane.limits));
        Some(shape.fit(&common).ok()?.local.map(u64::from).iter().product())
    }

    fn loaded(&self) -> impl Iterator<Item = LaneLimits> {
        self.limits().into_iter().filter(|lane| lane.unsupported.is_none())
    }

    /// The most such work-groups that run at once on every lane that has the kernel loaded: the
    /// limit for a kernel that needs them concurrent.
    pub fn concurrent_groups(&self, size: u64, local_memory: u64) -> u64 {
        self.loaded().map(|lane| lane.concurrent_groups(size, local_memory)).min().unwrap_or(0)
    }
}
