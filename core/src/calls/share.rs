//! Has one lane copy a value to the caller's memory on its device.
//!
//! This is only a short cut. If it fails or is slow, the caller reads the value through the host.

use crate::operations::{SchedulerState, transfer};
use crate::protocol::{Command, Done, QueueId, Reply, SharedDevice, Task, Ticket, Version};
use crate::workers::{Purpose, ReplyKey};
use core::time::Duration;

#[derive(Debug)]
pub(super) struct DeviceRead {
    version: Version,
    key: ReplyKey,
    given_up_at: Duration,
}

impl DeviceRead {
    /// `None` if none of the device's lanes holds the value.
    pub fn begin(
        state: &mut SchedulerState,
        ticket: Ticket,
        version: Version,
        device: SharedDevice,
    ) -> Option<Self> {
        let value = state.store.get(version.value)?;
        let lane_of = |queue: QueueId| Some((queue, state.topology.lane(queue.lane)?));
        let reachable =
            value.verified_holders().filter_map(lane_of).filter(|(_, it)| device.has(it));
        let (queue, _) = reachable.min_by_key(|&(queue, lane)| {
            (!state.health.is_serving(lane), state.queues.len(queue))
        })?;
        let given_up_at = state.timer.after(transfer::hedge_delay(value, &state.budget));
        let (len, key) = (value.len(), state.queues.new_key());
        let pending = state.pending(Purpose::Share, Some(key), len);
        state.queues.push(queue, pending, state.now());
        state.out.push(Command::Share(queue, Task::Fetch(version, len), ticket));
        Some(Self { version, key, given_up_at })
    }

    pub fn poll(&self, state: &mut SchedulerState) -> Option<Done> {
        match state.queues.collect(self.key) {
            Some(Reply::Fetched) => Some(Done::Shared(self.version)),
            Some(_) => Some(Done::Finished),
            None => state.timer.reached(self.given_up_at).then_some(Done::Finished),
        }
    }

    pub fn end(self, state: &mut SchedulerState) {
        state.queues.abandon(self.key);
    }
}
