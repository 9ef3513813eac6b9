//! Sends an outvoted lane the right outputs, which also shows where its own were wrong.

use crate::operations::{SchedulerState, transfer};
use crate::protocol::{ByteRanges, Digests, QueueId, Reply, Version};
use crate::store::{Holding, LaunchSpec};
use crate::workers::ReplyKey;
use alloc::vec::Vec;

/// A repair that fails is harmless: the lane's copy stays unproven, so no launch uses it.
#[derive(Debug, Default)]
pub(super) struct Repair {
    /// The place of the output that is being repaired.
    output: usize,
    sent: Option<ReplyKey>,
    differences: Vec<(usize, ByteRanges)>,
}

impl Repair {
    /// When all is repaired, gives where the lane's `own` outputs differed from the winner.
    pub fn poll(
        &mut self,
        state: &mut SchedulerState,
        spec: &LaunchSpec,
        queue: QueueId,
        own: &Digests,
        winner: &Digests,
    ) -> Option<Vec<(usize, ByteRanges)>> {
        // After a vote with a tolerance, the lane already got the winner in order to compare it.
        let outputs = spec.work.outputs().zip(winner).filter(|_| !spec.tolerant);
        for ((value, _), &digest) in outputs.skip(self.output) {
            let still_held =
                matches!(state.store.holding(value, queue), Some(Holding::Unproven(_)));
            if let Some(key) = self.sent {
                if let Reply::Loaded(ranges) = state.queues.collect(key)? {
                    self.differences.push((self.output, ranges));
                }
                self.sent = None;
            } else if own.get(self.output) == Some(&digest) {
                state.store.prove(value, queue);
                // Another lane's repair may be waiting for a lane to ask.
                state.timer.wake_now();
            } else if still_held && let Ok(on_host) = transfer::bring_to_host(state, value) {
                if on_host {
                    let upload =
                        transfer::begin_upload(&mut state.store, queue, Version { value, digest });
                    self.sent = Some(state.ask(queue, upload));
                }
                return None;
            }
            self.output += 1;
        }
        Some(core::mem::take(&mut self.differences))
    }
}
