//! Lanes on probation, which run a launch without voting. The policy calls these `shadow_runs`.

use super::attempts::Attempts;
use super::criteria::OutputFields;
use super::examination::{Differs, NanCheck};
use crate::health::{HealthRecord, ProbationStep};
use crate::operations::execution::Execution;
use crate::operations::maintenance::probation;
use crate::operations::{SchedulerState, kernel_blame};
use crate::protocol::{Answer, Failure, Lane, Record, Unit};
use crate::store::LaunchSpec;
use crate::workers::BusyQueues;
use alloc::vec::Vec;

#[derive(Debug)]
struct ProbationRun {
    unit: Unit,
    execution: Execution,
    result: Option<Result<Answer, Failure>>,
    nan_check: Option<NanCheck>,
}

/// A run counts for or against its unit at most once, and only if the vote was decided.
#[derive(Debug, Default)]
pub(super) struct ProbationRuns(Vec<ProbationRun>);

impl ProbationRuns {
    /// Adds a run for each unit on probation that this launch can test.
    pub fn begin(&mut self, state: &mut SchedulerState, spec: &LaunchSpec) {
        if !state.health.has_records() {
            return;
        }
        let now = state.now();
        // A quarantine or a lane may have come after the kernel's load.
        if state.health.records().any(|(_, record)| record.needs_probation_lane()) {
            spec.plan().lanes().for_each(|lane| _ = state.health.offer_probation_lane(lane, now));
        }
        let tests = |record: &HealthRecord| record.is_tested_by(state.kernels.digest_of(spec));
        for (unit, lane) in state.health.probationers(now) {
            if spec.plan().lanes().any(|planned| *planned == lane)
                && !state.lanes.is_behind(spec.queue_on(&lane))
                && state.health.record(unit).is_some_and(tests)
                && !kernel_blame::is_flawed(state, spec)
            {
                // Under a tolerance the run's outputs are never proven, so they need not be kept.
                let execution = match spec.tolerant {
                    true => Execution::digests_only(lane, None),
                    false => Execution::without_vote(lane),
                };
                self.0.push(ProbationRun { unit, execution, result: None, nan_check: None });
            }
        }
    }

    pub fn poll(
        &mut self,
        state: &mut SchedulerState,
        (spec, record): (&LaunchSpec, &Record),
        busy: &BusyQueues,
    ) {
        // A lane may have been released, and joined the vote. Its run would overwrite its answer.
        let votes = |lane: Lane| record.entries.iter().any(|entry| entry.lane == lane);
        self.0.retain(|it| {
            it.result.is_some() || it.execution.is_sent() || !votes(it.execution.lane())
        });
        for run in self.0.iter_mut().filter(|run| run.result.is_none()) {
            run.result = run.execution.poll_unless_busy(state, spec, busy);
        }
    }

    /// The lanes whose runs have yet to be judged.
    pub fn lanes(&self) -> impl Iterator<Item = Lane> {
        self.0.iter().map(|run| run.execution.lane())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Gives up the runs that their lanes have not been sent.
    pub fn withdraw_unsent(&mut self) {
        self.0.retain(|run| run.result.is_some() || run.execution.is_sent());
    }

    /// Judges the runs that have their results.
    pub fn judge(
        &mut self,
        state: &mut SchedulerState,
        spec: &LaunchSpec,
        attempts: &Attempts,
        fields: &OutputFields,
    ) {
        self.0.retain_mut(|run| run.judge(state, spec, attempts, fields).is_none());
    }
}

impl ProbationRun {
    /// Gives `Some` once the run is judged.
    fn judge(
        &mut self,
        state: &mut SchedulerState,
        spec: &LaunchSpec,
        attempts: &Attempts,
        fields: &OutputFields,
    ) -> Option<()> {
        let (lane, result, record) =
            (self.execution.lane(), self.result.as_ref()?, attempts.record());
        let Some(winner) = record.winner.as_ref().filter(|_| attempts.is_decided()) else {
            return Some(());
        };
        let differs = match result {
            Ok(answer) if answer.digests == *winner => {
                state.store.prove_outputs(&spec.work, spec.queue_on(&lane));
                // Whoever waits for a slow fetch of those outputs now has another lane to ask.
                state.timer.wake_now();
                probation::run_agreed(state, self.unit, spec);
                return Some(());
            }
            // Where answers may differ, or the kernel is at fault, another answer shows nothing.
            Ok(_)
                if self.nan_check.is_none()
                    && (spec.tolerant || kernel_blame::is_flawed(state, spec)) =>
            {
                Differs::Unknown
            }
            Ok(answer) => {
                let new = || NanCheck::new(spec, record, fields, lane, &answer.digests);
                self.nan_check = self.nan_check.take().or_else(new);
                let check = self.nan_check.as_mut();
                check.map_or(Some(Differs::Otherwise), |check| check.poll(state, spec, winner))?
            }
            Err(failure) if failure.is_host_limit() => Differs::Unknown,
            Err(_) => Differs::Otherwise,
        };
        match differs {
            Differs::OnlyInNans => probation::run_agreed(state, self.unit, spec),
            Differs::Otherwise => probation::relapse(state, self.unit, ProbationStep::Run),
            Differs::Unknown => {}
        }
        Some(())
    }
}
