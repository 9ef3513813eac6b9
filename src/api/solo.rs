//! One lane on its own, for tools that examine a lane or a kernel.

use super::inner::{RuntimeInner, Setup};
use super::kernel::Kernel;
use super::runtime::Runtime;
use crate::devices::{LaneLayout, Selection};
use crate::error::{Error, Result};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use tercet_core::{LaneId, Share, Unit, WorkerId};
use tercet_policies::{Actions, Deadline, ErrorKind, Policy, Rules};

impl Runtime {
    /// The ids of the lanes that a vote on these kernels could use now, the best first: those of a
    /// first attempt, and all that it could fail over or widen to. Give one kernel for a launch, and
    /// all of them in their order for a sequence, which has one placement.
    pub fn lanes_for(&self, kernels: &[&Kernel]) -> Result<Vec<String>> {
        if kernels.is_empty() || kernels.iter().any(|it| !Arc::ptr_eq(&it.0.runtime, &self.0)) {
            return Err(Error::invalid("`lanes_for` needs one or more kernels of this runtime"));
        }
        let mut ids = Vec::new();
        for kernel in kernels {
            ids.extend(Some(kernel.id()).filter(|id| !ids.contains(id)));
        }
        let lanes = self.0.shared.with(|driver, _| driver.engine().candidates(&ids))?;
        let topology = &self.0.shared.layout().topology;
        Ok(lanes.iter().map(|lane| topology.name(Unit::Lane(lane.id)).to_owned()).collect())
    }

    /// The ids of lanes that cover every device, whatever its health: one per device and backend if
    /// there are enough devices to outvote one, and else the parts of each. An instance counts as a
    /// device if its card has enough of them. [`lanes_for`](Self::lanes_for) says where a kernel runs.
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
            Unit::Lane(lane) => {
                let quarantined =
                    self.0.shared.with(|driver, _| driver.ledger().quarantined_cores().clone());
                let mut layout = LaneLayout::clone(&self.0.shared.layout());
                let workers = (0..).map_while(|id| layout.spec_without(WorkerId(id), &quarantined));
                layout.workers = workers.collect();
                one_lane_runtime(self.policy(), &layout, lane)
            }
            Unit::Device(_) => Err(Error::invalid(format!("`{lane}` is a device, not a lane"))),
        }
    }
}

pub(crate) fn alone(layout: &LaneLayout, lane: LaneId, deadline: Deadline) -> Result<Runtime> {
    let rules = Rules { deadline, ..Rules::default() };
    one_lane_runtime(&Policy { rules, ..Policy::default() }, layout, lane)
}

/// A runtime that uses only `lane`, and takes only the deadlines from the `given` policy.
fn one_lane_runtime(given: &Policy, layout: &LaneLayout, lane: LaneId) -> Result<Runtime> {
    let mut layout = layout.clone();
    layout.topology.exclusions.clear();
    layout.selection = Arc::new(Selection::only(lane));

    let mut policy =
        Policy { rules: given.rules.clone(), kernels: given.kernels.clone(), ..Policy::default() };
    for rules in [&mut policy.rules].into_iter().chain(policy.kernels.values_mut()) {
        *rules = Rules { deadline: rules.deadline, ..Rules::default() };
        (rules.redundancy.replicas, rules.redundancy.max_replicas) = (1, Some(1));
        ErrorKind::ALL.iter().for_each(|&kind| rules.recovery.set(kind, Actions::new()));
    }
    (policy.checkpoint.enabled, policy.scrub.buffers, policy.scrub.hasher) = (false, None, None);
    Ok(Runtime(RuntimeInner::start(Setup { policy, layout, ..Setup::default() })?))
}
