//! What the scheduler knows about each lane, besides its tasks and its health.

use super::placement::Plan;
use super::queues::TaskQueues;
use crate::protocol::{Failure, Lane, LaneId, Padding, QueueId, Share, Topology, Unit};
use alloc::vec::Vec;
use smallvec::SmallVec;
use tercet_policies::MAX_LANES;
use tercet_voter::Separation;

pub(crate) type QueueList = SmallVec<[QueueId; 8]>;

/// The queues that are still at work for launches whose callers have their result.
#[derive(Debug, Default)]
pub(crate) struct BusyQueues {
    /// These have yet to answer.
    pub running: QueueList,
    /// These are being examined or retested.
    pub examined: QueueList,
}

impl BusyQueues {
    pub fn contains(&self, queue: QueueId) -> bool {
        self.running.contains(&queue) || self.examined.contains(&queue)
    }
}

#[derive(Debug, Default)]
struct QueueStatus {
    /// The queue is open, and takes tasks.
    ready: bool,
    /// Why this worker could not open the queue.
    refusal: Option<Failure>,
    /// Why the last upload to the queue failed.
    upload_failure: Option<Failure>,
}

#[derive(Debug)]
struct LaneStatus {
    queues: [QueueStatus; QueueId::PER_LANE as usize],
    /// Read-backs in a row that brought no good copy.
    failed_fetches: u32,
    /// What the lane's faults count against: its device, if it last voted as a device.
    unit: Unit,
    /// The byte around the lane's buffers.
    padding: u8,
}

/// A lane's first queue is ready from its reply to its worker's start, and each other queue from
/// its reply to [`Task::Open`](crate::Task::Open), until that worker ends.
#[derive(Debug, Default)]
pub(crate) struct LaneTable {
    lanes: Vec<LaneStatus>,
    /// Queues that launches stopped waiting for, and leave out until they have caught up.
    behind: Vec<QueueId>,
}

fn unit(lane: &Lane, as_device: bool) -> Unit {
    if as_device { Unit::Device(lane.instance) } else { Unit::Lane(lane.id) }
}

impl LaneTable {
    /// Adds the lanes that are new in `topology`.
    pub fn grow(&mut self, topology: &Topology) {
        let new = topology.lanes.iter().skip(self.lanes.len());
        self.lanes.extend(new.map(|lane| LaneStatus {
            queues: Default::default(),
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

    fn queue(&self, queue: QueueId) -> Option<&QueueStatus> {
        self.get(queue.lane)?.queues.get(usize::from(queue.index))
    }

    fn queue_mut(&mut self, queue: QueueId) -> Option<&mut QueueStatus> {
        self.lanes.get_mut(queue.lane.0 as usize)?.queues.get_mut(usize::from(queue.index))
    }

    /// A lane is ready if its first queue is.
    pub fn is_ready(&self, queue: impl Into<QueueId>) -> bool {
        self.queue(queue.into()).is_some_and(|status| status.ready)
    }

    pub fn mark_ready(&mut self, queue: QueueId) {
        self.queue_mut(queue).into_iter().for_each(|status| status.ready = true);
    }

    pub fn mark_down(&mut self, lane: LaneId) {
        self.update(lane, |status| status.queues = Default::default());
    }

    pub fn note_refusal(&mut self, queue: QueueId, failure: Failure) {
        if let Some(status) = self.queue_mut(queue) {
            status.refusal = Some(failure);
        }
    }

    /// Whether some lane of the plan could not open its queue with this index.
    pub fn is_refused(&self, plan: &Plan, index: u8) -> bool {
        index > 0 && plan.lanes().any(|lane| self.refusal(lane.queue(index)).is_some())
    }

    pub fn refusal(&self, queue: QueueId) -> Option<&Failure> {
        self.queue(queue)?.refusal.as_ref()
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

    pub fn note_upload_failure(&mut self, queue: QueueId, failure: Failure) {
        if let Some(status) = self.queue_mut(queue) {
            status.upload_failure = Some(failure);
        }
    }

    pub fn upload_failure(&self, queue: QueueId) -> Option<&Failure> {
        self.queue(queue)?.upload_failure.as_ref()
    }

    pub fn take_upload_failure(&mut self, queue: QueueId) -> Option<Failure> {
        self.queue_mut(queue)?.upload_failure.take()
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

    pub fn is_behind(&self, queue: QueueId) -> bool {
        self.behind.contains(&queue)
    }

    pub fn leave_behind(&mut self, queue: QueueId) {
        self.behind.extend((!self.is_behind(queue)).then_some(queue));
    }

    /// Lets the queues that are idle and no longer `busy` take part in launches again, if their
    /// lanes are up.
    pub fn catch_up(&mut self, busy: &BusyQueues, queues: &TaskQueues) {
        let mut behind = core::mem::take(&mut self.behind);
        behind.retain(|&it| busy.contains(it) || !self.is_ready(it.lane) || queues.len(it) > 0);
        self.behind = behind;
    }
}
