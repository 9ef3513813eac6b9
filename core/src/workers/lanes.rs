//! What the scheduler knows about each lane, besides its tasks and its health.

use super::queues::TaskQueues;
use crate::protocol::{Failure, Lane, LaneId, Padding, Share, Topology, Unit};
use alloc::vec::Vec;
use smallvec::SmallVec;
use tercet_policies::MAX_LANES;
use tercet_voter::Separation;

/// The lanes that are still at work for an earlier launch or a retest, and so get no new run yet.
pub(crate) type BusyLanes = SmallVec<[LaneId; 8]>;

#[derive(Debug)]
struct LaneStatus {
    /// The lane has started, and takes tasks.
    ready: bool,
    /// Why the last upload to the lane failed.
    upload_failure: Option<Failure>,
    /// Read-backs in a row that brought no good copy.
    failed_fetches: u32,
    /// What the lane's faults count against: its device, if it last voted as a device.
    unit: Unit,
    /// The byte around the lane's buffers.
    padding: u8,
}

/// A lane is ready from its reply to its worker's start until that worker ends.
#[derive(Debug, Default)]
pub(crate) struct LaneTable {
    lanes: Vec<LaneStatus>,
    /// Lanes that launches stopped waiting for, and leave out until they have caught up.
    behind: Vec<LaneId>,
}

fn unit(lane: &Lane, as_device: bool) -> Unit {
    if as_device { Unit::Device(lane.instance) } else { Unit::Lane(lane.id) }
}

impl LaneTable {
    /// Adds the lanes that are new in `topology`.
    pub fn grow(&mut self, topology: &Topology) {
        let new = topology.lanes.iter().skip(self.lanes.len());
        self.lanes.extend(new.map(|lane| LaneStatus {
            ready: false,
            upload_failure: None,
            failed_fetches: 0,
            unit: unit(lane, lane.share == Share::Whole),
            padding: Padding::nth_byte(0),
        }));
    }

    fn get(&self, lane: LaneId) -> Option<&LaneStatus> {
        self.lanes.get(lane.0 as usize)
    }

    fn update(&mut self, lane: LaneId, change: impl FnOnce(&mut LaneStatus)) {
        if let Some(status) = self.lanes.get_mut(lane.0 as usize) {
            change(status);
        }
    }

    pub fn is_ready(&self, lane: LaneId) -> bool {
        self.get(lane).is_some_and(|status| status.ready)
    }

    pub fn mark_ready(&mut self, lane: LaneId) {
        self.update(lane, |status| status.ready = true);
    }

    pub fn mark_down(&mut self, lane: LaneId) {
        self.update(lane, |status| (status.ready, status.upload_failure) = (false, None));
    }

    /// What the lane's faults count against.
    pub fn unit_of(&self, lane: &Lane) -> Unit {
        self.get(lane.id).map_or(Unit::Lane(lane.id), |status| status.unit)
    }

    pub fn note_vote(&mut self, lane: &Lane, separation: Separation) {
        self.update(lane.id, |status| status.unit = unit(lane, separation >= Separation::Device));
    }

    pub fn padding(&self, lane: LaneId) -> u8 {
        self.get(lane).map_or(0, |status| status.padding)
    }

    /// Gives `lane` a padding that is none of `others`. The lane keeps its own if it can, since a
    /// change costs a pass over the surroundings of each buffer.
    pub fn pad_apart(
        &mut self,
        lane: LaneId,
        others: impl Iterator<Item = u8> + Clone,
        is_first_launch: bool,
    ) -> u8 {
        let is_free = |byte: &u8| others.clone().all(|other| other != *byte);
        let thirds = [Padding::LATER_THIRD, Padding::nth_byte(2)];
        let third = if is_first_launch { Padding::nth_byte(2) } else { Padding::LATER_THIRD };
        let all = (0..=MAX_LANES as u8).map(Padding::nth_byte);
        let bytes = core::iter::once(self.padding(lane)).chain(all);
        let mut bytes = bytes.map(|byte| if thirds.contains(&byte) { third } else { byte });
        if let Some(byte) = bytes.find(is_free) {
            self.update(lane, |status| status.padding = byte);
        }
        self.padding(lane)
    }

    pub fn note_upload_failure(&mut self, lane: LaneId, failure: Failure) {
        self.update(lane, |status| status.upload_failure = Some(failure));
    }

    pub fn upload_failure(&self, lane: LaneId) -> Option<&Failure> {
        self.get(lane)?.upload_failure.as_ref()
    }

    pub fn take_upload_failure(&mut self, lane: LaneId) -> Option<Failure> {
        self.lanes.get_mut(lane.0 as usize)?.upload_failure.take()
    }

    pub fn note_fetch(&mut self, lane: LaneId, succeeded: bool) {
        self.update(lane, |status| {
            status.failed_fetches =
                if succeeded { 0 } else { status.failed_fetches.saturating_add(1) }
        });
    }

    /// How many of the lane's read-backs have failed in a row, not counting the first.
    pub fn repeated_fetch_failures(&self, lane: LaneId) -> u32 {
        self.get(lane).map_or(0, |status| status.failed_fetches.saturating_sub(1))
    }

    pub fn is_behind(&self, lane: LaneId) -> bool {
        self.behind.contains(&lane)
    }

    pub fn leave_behind(&mut self, lane: LaneId) {
        self.behind.extend((!self.is_behind(lane)).then_some(lane));
    }

    /// Lets the lanes that are up, idle and no longer `busy` take part in launches again.
    pub fn catch_up(&mut self, busy: &[LaneId], queues: &TaskQueues) {
        let Self { behind, lanes } = self;
        let is_down = |lane: LaneId| lanes.get(lane.0 as usize).is_some_and(|status| !status.ready);
        behind.retain(|&lane| busy.contains(&lane) || is_down(lane) || queues.len(lane) > 0);
    }
}
