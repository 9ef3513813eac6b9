//! Finds out whether a lane's outputs differ from the winner only in the NaNs that its device
//! makes.

use crate::launch::criteria;
use crate::launch::criteria::OutputFields;
use crate::operations::{SchedulerState, transfer};
use crate::protocol::{Comparison, Digests, Lane, QueueId, Record, Reply, Task, Version};
use crate::store::{Holding, LaunchSpec, ValuePin};
use crate::workers::ReplyKey;
use alloc::vec::Vec;
use tercet_voter::Digest;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::launch) enum Differs {
    OnlyInNans,
    Otherwise,
    /// A copy was lost before it could be compared.
    Unknown,
}

/// Once polled, a check must be polled until it gives its result, since it holds a pin meanwhile.
#[derive(Debug)]
pub(in crate::launch) struct NanCheck {
    queue: QueueId,
    own: Digests,
    criteria: Vec<Option<Comparison>>,
    /// The place of the output that is being compared.
    output: usize,
    /// The name under which the lane holds that output meanwhile, since the winner takes its name.
    moved: Option<ValuePin>,
    sent: Option<ReplyKey>,
}

impl NanCheck {
    /// The check that could clear a lane whose `own` answer lost an exact vote. `None` if the
    /// outputs have no floats, or a like lane, which makes the same NaNs, gave the winner.
    pub fn new(
        spec: &LaunchSpec,
        record: &Record,
        fields: &OutputFields,
        lane: Lane,
        own: &[Digest],
    ) -> Option<Self> {
        if spec.tolerant || record.like_lane_won(&lane) {
            return None;
        }
        let (queue, own, criteria) =
            (spec.queue_on(&lane), own.into(), criteria::for_nans(&spec.work, fields));
        (!criteria.is_empty()).then_some(Self {
            queue,
            own,
            criteria,
            output: 0,
            moved: None,
            sent: None,
        })
    }

    pub fn poll(
        &mut self,
        state: &mut SchedulerState,
        spec: &LaunchSpec,
        winner: &Digests,
    ) -> Option<Differs> {
        for ((value, operand), &digest) in spec.work.outputs().zip(winner).skip(self.output) {
            let own = self.own.get(self.output).copied().unwrap_or_default();
            if own == digest {
                state.store.prove(value, self.queue);
            } else {
                let (own, won) = (Version { value, digest: own }, Version { value, digest });
                match self.compare(state, own, won, operand.len)? {
                    Differs::OnlyInNans => {}
                    other => return Some(other),
                }
            }
            self.output += 1;
        }
        Some(Differs::OnlyInNans)
    }

    fn compare(
        &mut self,
        state: &mut SchedulerState,
        own: Version,
        won: Version,
        len: u64,
    ) -> Option<Differs> {
        let queue = self.queue;
        let Some(Some(comparison)) = self.criteria.get(self.output) else {
            return Some(Differs::Otherwise);
        };
        let moved = match &self.moved {
            Some(pin) => pin.id(),
            None if state.store.holding(own.value, queue)
                == Some(Holding::Unproven(own.digest)) =>
            {
                let moved = self.moved.insert(state.store.create(len, Some(own.digest))).id();
                transfer::rename(state, queue, own.value, moved);
                moved
            }
            None => return Some(Differs::Unknown),
        };
        if self.sent.is_none()
            && state.store.holding(moved, queue).is_some()
            && let Ok(there) = transfer::bring_to_lane(state, queue, won)
        {
            there.then_some(())?;
            self.sent = Some(state.ask(queue, Task::Compare(moved, won.value, comparison.clone())));
        }
        let differs =
            match self.sent.map_or(Some(Reply::Missing), |key| state.queues.collect(key))? {
                // Either side may have lost a NaN's payload: the winner has its quorum already.
                Reply::Compared(difference) if difference.unbridgeable == 0 => Differs::OnlyInNans,
                Reply::Compared(_) => Differs::Otherwise,
                _ => Differs::Unknown,
            };
        // A queued run may be a replay of this launch. Its output will be trusted, so the lane's
        // wrong one must not be put back over it.
        let is_running = state.queues.has_task(queue, |task| task.purpose.is_run());
        if differs == Differs::Otherwise
            && !is_running
            && state.store.holding(moved, queue).is_some()
        {
            // The lane gets its own output back, so that the repair shows which bytes were wrong.
            state.store.rename(queue, moved, own.value, &mut state.out);
            state.store.written(own, queue, &mut state.out);
        }
        self.sent = None;
        if let Some(pin) = self.moved.take() {
            state.store.unpin(pin, &mut state.out);
        }
        Some(differs)
    }
}
