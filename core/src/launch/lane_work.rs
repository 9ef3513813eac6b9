//! The parts of a launch that give lanes work. They go on after the caller has its result.

use super::attempts::Attempts;
use super::examination::PaddingExperiment;
use super::probation_runs::ProbationRuns;
use super::reconciliation::Reconciliation;
use crate::operations::SchedulerState;
use crate::operations::execution::Execution;
use crate::protocol::Lane;
use crate::store::LaunchSpec;
use crate::workers::BusyQueues;
use alloc::boxed::Box;

/// The fields are open so that several parts can be borrowed at once. Each part guards its own
/// contents.
#[derive(Debug)]
pub(super) struct LaneWork {
    pub attempts: Attempts,
    pub reconciliation: Reconciliation,
    pub probation_runs: ProbationRuns,
    /// The experiment that the launch waits for, or last waited for in this attempt.
    pub experiment: Option<Box<PaddingExperiment>>,
}

impl LaneWork {
    pub fn new(attempts: Attempts, reconciliation: Reconciliation) -> Self {
        Self {
            attempts,
            reconciliation,
            probation_runs: ProbationRuns::default(),
            experiment: None,
        }
    }

    /// Drives the votes' runs and the probation runs. True if a vote's run got its result.
    pub fn poll(
        &mut self,
        state: &mut SchedulerState,
        spec: &LaunchSpec,
        busy: &BusyQueues,
    ) -> bool {
        let has_result = self.attempts.poll(state, spec, busy);
        self.probation_runs.poll(state, (spec, self.attempts.record()), busy);
        has_result
    }

    /// The lanes that have yet to answer.
    pub fn busy(&self) -> impl Iterator<Item = Lane> {
        let voting = self.attempts.pending().map(Execution::lane);
        let comparing = self.reconciliation.unfinished().map(|comparison| comparison.lane());
        let tested = self.experiment.as_ref().and_then(|experiment| experiment.busy_lane());
        voting.chain(self.probation_runs.lanes()).chain(comparing).chain(tested)
    }

    /// Gives up the runs that their lanes have not been sent.
    pub fn withdraw_unsent(&mut self) {
        self.attempts.withdraw_unsent();
        self.probation_runs.withdraw_unsent();
    }
}
