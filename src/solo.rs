//! One lane on its own, for tools that examine a lane or a kernel.

use crate::driver::{Owner, Setup};
use crate::layout::Layout;
use crate::selection::Selection;
use crate::{Error, ErrorKind, Operand, Policy, Result, Runtime};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use tercet_core::{LaneId, Share, Unit};
use tercet_policies::{Actions, Deadline};

/// What [`Launch::probe`](crate::Launch::probe) does. A sound kernel gives its usual answer.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub enum Probe<'a> {
    /// Fills work-group memory, and what lies around every buffer, with this byte.
    Everywhere(u8),
    /// Fills work-group memory alone.
    LocalMemory(u8),
    /// Fills what lies around this buffer alone.
    Around(&'a dyn Operand, u8),
    /// Fails the launch with `kernel_fault` if it changes a native library's static memory.
    State,
}

impl Runtime {
    /// The ids of the lanes that a vote could use: one per device and backend if there are enough
    /// devices to outvote one, and else the parts of each. An instance counts as a device if its
    /// card has enough of them.
    pub fn lanes(&self) -> Vec<String> {
        let topology = &self.0.shared.layout().topology;
        let mut devices = BTreeMap::<_, BTreeSet<_>>::new();
        for lane in &topology.lanes {
            devices.entry(lane.device).or_default().insert(lane.instance);
        }
        let lanes = topology.lanes.iter().filter(|lane| {
            let members = devices.len().max(devices.get(&lane.device).map_or(0, BTreeSet::len));
            (lane.share == Share::Whole)
                == (members >= self.policy().rules.redundancy.lanes_wanted())
        });
        lanes.map(|lane| topology.name(Unit::Lane(lane.id)).to_owned()).collect()
    }

    /// A second runtime that has only this lane, even if it is quarantined, in a worker of its own.
    /// **Its results are not verified:** there is no vote, no second try and no checkpoint.
    pub fn solo(&self, lane: &str) -> Result<Self> {
        match self.unit(lane)? {
            Unit::Lane(lane) => alone(&self.0.shared.layout(), lane, self.policy().rules.deadline),
            Unit::Device(_) => Err(Error::invalid(format!("`{lane}` is a device, not a lane"))),
        }
    }
}

pub(crate) fn alone(layout: &Layout, lane: LaneId, deadline: Deadline) -> Result<Runtime> {
    let mut layout = layout.clone();
    layout.topology.exclusions.clear();
    layout.selection = Arc::new(Selection::only(lane));

    let mut policy = Policy::default();
    let rules = &mut policy.rules;
    (rules.redundancy.replicas, rules.redundancy.max_replicas) = (1, Some(1));
    ErrorKind::ALL.iter().for_each(|&kind| rules.recovery.set(kind, Actions::new()));
    rules.deadline = deadline;
    (policy.checkpoint.enabled, policy.scrub.buffers, policy.scrub.hasher) = (false, None, None);
    Ok(Runtime(Arc::new(Owner::start(Setup { policy, layout, ..Setup::default() })?)))
}
