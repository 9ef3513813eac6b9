//! One known-answer test, on a lane that may have to start first.

use super::builds;
use super::replacement::FreshWorker;
use super::state::SchedulerState;
use crate::protocol::{Failure, Lane, QueueId, Reply, Task};
use crate::workers::ReplyKey;

/// How often a test is sent again because its worker was replaced first. Another launch that
/// examines the same lane may do that.
const MOST_RESENDS: u8 = 4;

#[derive(Debug)]
pub(crate) struct KnownAnswerTest {
    lane: Lane,
    queue: QueueId,
    fresh_worker: Option<FreshWorker>,
    sent: Option<ReplyKey>,
    resends: u8,
}

impl KnownAnswerTest {
    /// A test on the lane's queue with this index.
    pub fn new(lane: Lane, index: u8) -> Self {
        Self { lane, queue: lane.queue(index), fresh_worker: None, sent: None, resends: 0 }
    }

    /// See [`FreshWorker`].
    pub fn in_fresh_worker(lane: Lane, at_any_cost: bool) -> Self {
        Self { fresh_worker: Some(FreshWorker::new(lane, at_any_cost)), ..Self::new(lane, 0) }
    }

    pub fn lane(&self) -> Lane {
        self.lane
    }

    /// Whether the lane has the test. Until then the test may simply be dropped.
    pub fn is_sent(&self) -> bool {
        self.sent.is_some()
    }

    pub fn poll(&mut self, state: &mut SchedulerState) -> Option<Result<(), Failure>> {
        if let Some(fresh_worker) = &mut self.fresh_worker {
            fresh_worker.poll(state)?;
            self.fresh_worker = None;
        }
        let Some(key) = self.sent else {
            match builds::bring_up(state, &self.lane, self.queue) {
                Ok(up) => self.sent = up.then(|| state.ask(self.queue, Task::SelfTest)),
                Err(failure) => return Some(Err(failure)),
            }
            return None;
        };
        let reply = state.queues.collect(key)?;
        self.sent = None;
        Some(match reply {
            Reply::Passed => Ok(()),
            Reply::Failed(failure) => Err(failure),
            Reply::Missing if self.resends < MOST_RESENDS => {
                self.resends += 1;
                return self.poll(state);
            }
            _ => Err(state.invalid_reply(&self.lane, "no result of its known-answer test")),
        })
    }
}
