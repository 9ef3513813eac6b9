//! Compares one lane's answer with the nominee, on that lane and output by output.

use crate::operations::{SchedulerState, transfer};
use crate::protocol::{Answer, Comparison, Digests, Lane, QueueId, Reply, Task, ValueId, Version};
use crate::store::LaunchSpec;
use crate::workers::ReplyKey;
use alloc::vec::Vec;
use smallvec::SmallVec;
use tercet_voter::Difference;

/// One comparison task is on the lane at a time, and its reply must be collected.
#[derive(Debug)]
pub(super) struct LaneComparison {
    /// The answer's place among the record's entries.
    entry: usize,
    lane: Lane,
    queue: QueueId,
    digests: Digests,
    lens: SmallVec<[u64; 3]>,
    /// The names that the lane now has its outputs under.
    values: Vec<ValueId>,
    /// How many outputs have been compared.
    compared: usize,
    sent: Option<ReplyKey>,
    difference: Difference,
    /// An output could not be compared, which says nothing against the lane.
    abandoned: bool,
}

impl LaneComparison {
    pub fn new(entry: usize, lane: Lane, answer: &Answer, spec: &LaunchSpec) -> Self {
        let work = &spec.work;
        Self {
            entry,
            lane,
            queue: spec.queue_on(&lane),
            digests: answer.digests.clone(),
            lens: work.output_sizes(&answer.shapes).map(|(len, _)| len).collect(),
            values: work.outputs().map(|(shadow, _)| shadow).collect(),
            compared: 0,
            sent: None,
            difference: Difference::default(),
            abandoned: false,
        }
    }

    pub fn entry(&self) -> usize {
        self.entry
    }

    pub fn lane(&self) -> Lane {
        self.lane
    }

    /// The lane's own answer.
    pub fn digests(&self) -> &Digests {
        &self.digests
    }

    /// The length of one of the lane's own outputs.
    pub fn len_of(&self, output: usize) -> u64 {
        self.lens.get(output).copied().unwrap_or_default()
    }

    /// Whether the lane's own answer is the nominee.
    pub fn gave(&self, nominee: &[Version]) -> bool {
        self.digests.iter().eq(nominee.iter().map(|version| &version.digest))
    }

    pub fn is_sent(&self) -> bool {
        self.sent.is_some()
    }

    pub fn is_abandoned(&self) -> bool {
        self.abandoned
    }

    pub fn is_unfinished(&self, nominee: &[Version]) -> bool {
        !self.abandoned && self.compared < nominee.len()
    }

    pub fn abandon_if_idle(&mut self, nominee: &[Version]) {
        self.abandoned |= !self.is_sent() && self.is_unfinished(nominee);
    }

    /// Starts again, for a new nominee.
    pub fn restart(&mut self) {
        (self.compared, self.difference, self.abandoned) = (0, Difference::default(), false);
    }

    /// Has the lane hold one of its outputs under the name `new`.
    pub fn rename(&mut self, state: &mut SchedulerState, output: usize, new: ValueId) {
        if let Some(name) = self.values.get_mut(output) {
            transfer::rename(state, self.queue, core::mem::replace(name, new), new);
        }
    }

    /// Gives the difference when the last output has been compared.
    pub fn poll(
        &mut self,
        state: &mut SchedulerState,
        nominee: &[Version],
        criteria: &[Option<Comparison>],
    ) -> Option<Difference> {
        let queue = self.queue;
        while let Some((&other, &own)) =
            nominee.get(self.compared).zip(self.values.get(self.compared))
        {
            match (self.sent, criteria.get(self.compared).and_then(Option::as_ref)) {
                (Some(key), _) => {
                    let reply = state.queues.collect(key)?;
                    self.sent = None;
                    match reply {
                        Reply::Compared(difference) => self.difference.merge(&difference),
                        _ => self.abandoned = true,
                    }
                }
                _ if self.digests.get(self.compared) == Some(&other.digest) => {
                    self.rename(state, self.compared, other.value);
                }
                (None, None) => self.difference.unbridgeable += 1,
                (None, Some(comparison)) => {
                    let still_held = state.store.holding(own, queue).is_some();
                    match still_held.then(|| transfer::bring_to_lane(state, queue, other)) {
                        Some(Ok(false)) => return None,
                        Some(Ok(true)) => {
                            let task = Task::Compare(own, other.value, comparison.clone());
                            self.sent = Some(state.ask(queue, task));
                            return None;
                        }
                        None | Some(Err(_)) => self.abandoned = true,
                    }
                }
            }
            if self.abandoned {
                return None;
            }
            self.compared += 1;
        }
        Some(self.difference)
    }
}
