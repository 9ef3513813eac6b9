//! Commits a write, and sends its contents to the lanes before a launch asks for them.

use crate::operations::{SchedulerState, transfer};
use crate::protocol::{BufferId, QueueId, Record, ValueId, Version};
use crate::store::{LaunchSpec, ValuePin};
use crate::workers::LaneList;
use alloc::collections::VecDeque;
use alloc::vec::Vec;

/// An upload of this many bytes keeps its queue for long enough that other calls go around it.
const LARGE_UPLOAD: u64 = 16 << 20;

#[derive(Debug, Default)]
pub(super) struct Writes {
    /// The new contents of buffers, until their writes are over.
    unwritten: VecDeque<ValuePin>,
    /// Where the last launch ran, and so where new data is likely to be wanted.
    recent_lanes: LaneList,
    /// The index of the queue of the last launch that was not urgent.
    recent_queue: u8,
    /// The large values that may still be on their way to the queues with this index.
    large_uploads: Vec<(ValueId, u8)>,
}

impl Writes {
    /// Keeps a value until the call that writes it is over.
    pub fn hold(&mut self, value: ValuePin) {
        self.unwritten.push_back(value);
    }

    pub fn release(&mut self, state: &mut SchedulerState, value: ValueId) {
        let at = self.unwritten.iter().position(|pin| pin.id() == value);
        if let Some(pin) = at.and_then(|at| self.unwritten.remove(at)) {
            state.store.unpin(pin, &mut state.out);
        }
    }

    pub fn note_launch(&mut self, spec: &LaunchSpec, record: &Record) {
        self.recent_lanes.clear();
        self.recent_lanes.extend(record.placed());
        if spec.queue != QueueId::URGENT {
            self.recent_queue = spec.queue;
        }
    }

    #[allow(dead_code, reason = "only fault injection calls it")]
    pub fn forget_recent_lanes(&mut self) {
        self.recent_lanes.clear();
    }

    pub fn commit(
        &mut self,
        state: &mut SchedulerState,
        buffer: BufferId,
        version: Version,
        eager: bool,
    ) {
        // The new contents are most likely wanted where the old ones were.
        let old = state.buffers.get(buffer).ok().and_then(|buffer| buffer.value());
        let holder = old.and_then(|old| state.store.get(old)?.usable_holders().last());
        let index = holder.map_or(self.recent_queue, |queue| queue.index);
        state.buffers.commit(buffer, version.value, &mut state.store, &mut state.out);
        self.release(state, version.value);
        for lane in self.recent_lanes.iter().filter(|_| eager) {
            let queue = lane.queue(index);
            // A caller who writes faster than a lane loads must not pile up copies behind the lane.
            if state.lanes.is_ready(queue)
                && state.queues.len(queue) < 2
                && state.health.is_serving(lane)
                && transfer::can_upload(state, queue, version.value)
            {
                _ = transfer::bring_to_lane(state, queue, version);
            }
        }
        if state.store.len_of(version.value) >= LARGE_UPLOAD {
            self.large_uploads.push((version.value, index));
            self.large_uploads(state);
        }
    }

    /// The large values that are on their way to some lane, each with the index of its queues.
    pub fn large_uploads(&mut self, state: &SchedulerState) -> &[(ValueId, u8)] {
        self.large_uploads.retain(|&(id, _)| state.store.get(id).is_some_and(|it| it.is_loading()));
        &self.large_uploads
    }
}
