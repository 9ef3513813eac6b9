//! Moves the host's copies that lie on a device to the host, so that they outlast the device.

use crate::operations::state::SchedulerState;
use crate::operations::transfer;
use crate::protocol::ValueId;
use crate::store::HostCopy;
use alloc::collections::VecDeque;
use core::time::Duration;

/// Most values that are written from a device are dropped sooner than this, and never move.
const STAY: Duration = Duration::from_millis(100);

/// The values that were written from a device, and when each is to move, in that order.
#[derive(Debug, Default)]
pub(crate) struct Evictor(VecDeque<(ValueId, Duration)>);

impl Evictor {
    pub fn add(&mut self, value: ValueId, now: Duration) {
        self.0.push_back((value, now.saturating_add(STAY)));
    }

    pub fn advance(&mut self, state: &mut SchedulerState) {
        while let Some(&(id, due)) = self.0.front() {
            let copy = state.store.get(id).map(|value| value.host());
            if matches!(copy, Some(HostCopy::OnDevice(_))) && !state.timer.reached(due) {
                return;
            }
            transfer::move_to_host(&mut state.store, &mut state.out, id);
            self.0.pop_front();
        }
    }
}
