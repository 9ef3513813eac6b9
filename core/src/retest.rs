//! Known-answer tests, and trying a lane in a fresh worker before it is quarantined.

use crate::lanes::Claim;
use crate::replacement::FreshWorker;
use crate::site::Site;
use crate::{Failure, Lane, LaneId, Reply, Task};
use core::time::Duration;
use tercet_policies::{ErrorKind, Finding};

/// One known-answer test, on a lane that may have to start first.
#[derive(Debug)]
pub(crate) struct KnownAnswers {
    pub lane: Lane,
    fresh_worker: Option<FreshWorker>,
    claim: Option<Claim>,
}

impl KnownAnswers {
    pub fn new(lane: Lane) -> Self {
        Self { lane, fresh_worker: None, claim: None }
    }

    /// See [`FreshWorker`].
    pub fn in_fresh_worker(lane: Lane, at_any_cost: bool) -> Self {
        Self { fresh_worker: Some(FreshWorker::new(lane, at_any_cost)), ..Self::new(lane) }
    }

    pub fn is_sent(&self) -> bool {
        self.claim.is_some()
    }

    pub fn poll(&mut self, site: &mut Site) -> Option<Result<(), Failure>> {
        if let Some(fresh_worker) = &mut self.fresh_worker {
            fresh_worker.poll(site)?;
            self.fresh_worker = None;
        }
        let Some(claim) = self.claim else {
            match site.bring_up(&self.lane) {
                Ok(up) => self.claim = up.then(|| site.ask(self.lane.id, Task::SelfTest)),
                Err(failure) => return Some(Err(failure)),
            }
            return None;
        };
        let reply = site.lanes.collect(claim)?;
        self.claim = None;
        Some(match reply {
            Reply::Passed => Ok(()),
            Reply::Failed(failure) => Err(failure),
            _ => Err(site.nonsense(&self.lane, "no result of its known-answer test")),
        })
    }
}

/// A lane in service that gets no launches until it has been tested in a fresh worker.
#[derive(Debug)]
pub(crate) struct Retest {
    test: KnownAnswers,
    asked_at: Duration,
    has_begun: bool,
    /// It failed the test in its old worker.
    failed_before: bool,
}

impl Site {
    pub fn retest(&mut self, lane: &Lane, failed_before: bool) {
        if self.health.is_serving(lane) && !self.is_retesting(lane) {
            let test = KnownAnswers::in_fresh_worker(*lane, false);
            self.health.retests.push(Retest {
                test,
                asked_at: self.now,
                has_begun: false,
                failed_before,
            });
            self.wake = self.now;
        }
    }

    /// Each such lane, and since when.
    pub fn retested(&self) -> impl Iterator<Item = (LaneId, Duration)> {
        self.health.retests.iter().map(|retest| (retest.test.lane.id, retest.asked_at))
    }

    pub fn is_retesting(&self, lane: &Lane) -> bool {
        self.retested().any(|(other, _)| other == lane.id)
    }

    /// A lane keeps its worker for as long as it `is_examined`, since that holds the evidence.
    pub fn advance_retests(&mut self, is_examined: impl Fn(&Lane) -> bool) {
        // One at a time, so that the others still count as under way.
        for at in (0..self.health.retests.len()).rev() {
            let mut retest = self.health.retests.swap_remove(at);
            let lane = retest.test.lane;
            retest.has_begun |= !is_examined(&lane);
            let result = retest.has_begun.then(|| retest.test.poll(self)).flatten();
            let finding = match result {
                None => {
                    self.health.retests.push(retest);
                    continue;
                }
                Some(Ok(())) => retest.failed_before.then(|| self.note_cure(&lane)),
                Some(Err(why)) => (why.kind == ErrorKind::Mismatch).then_some(Finding::PERSISTENT),
            };
            // Launches that wait for the lane have had their turn in this pass.
            self.wake = self.now;
            finding.into_iter().for_each(|finding| self.incident(&lane, finding));
        }
    }
}
