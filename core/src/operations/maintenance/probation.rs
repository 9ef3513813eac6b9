//! The way back from quarantine: known answers in a fresh worker, then a replay of the launch that
//! the lane got wrong. The probation runs that follow belong to the launches that they accompany,
//! which report them here.

use crate::health::{HealthRecord, KeptLaunch, ProbationStep};
use crate::operations::execution::Execution;
use crate::operations::known_answers::KnownAnswerTest;
use crate::operations::quarantine;
use crate::operations::state::SchedulerState;
use crate::protocol::{Evidence, Notice, Unit};
use crate::store::LaunchSpec;
use alloc::format;
use alloc::vec::Vec;
use tercet_policies::HealthState;

#[derive(Debug)]
enum Test {
    KnownAnswers(KnownAnswerTest),
    /// The replay has its own pin, since the unit may be released meanwhile.
    Replay(Execution, KeptLaunch),
}

enum Outcome {
    Passed,
    Failed(ProbationStep),
    /// A limit of the host cut the test short, which says nothing against the lane.
    Postponed,
}

/// Each unit takes one test at a time.
#[derive(Debug, Default)]
pub(crate) struct ProbationTests {
    tests: Vec<(Unit, Test)>,
}

impl ProbationTests {
    pub fn advance(&mut self, state: &mut SchedulerState) {
        if !state.health.has_records() && self.tests.is_empty() {
            return;
        }
        for (unit, record) in state.health.records() {
            if let Some((due, lane)) = record.probation_due()
                && self.tests.iter().all(|(other, _)| *other != unit)
                && state.timer.reached(due)
            {
                let test = KnownAnswerTest::in_fresh_worker(lane, false);
                self.tests.push((unit, Test::KnownAnswers(test)));
            }
        }
        let mut at = 0;
        while let Some((unit, test)) = self.tests.get_mut(at) {
            let Some(outcome) = test.poll(state, *unit) else {
                at += 1;
                continue;
            };
            let (unit, test) = self.tests.remove(at);
            if let Test::Replay(_, failed) = test {
                state.unpin(failed.spec);
            }
            match outcome {
                Outcome::Passed => begin_runs(state, unit),
                Outcome::Failed(step) => relapse(state, unit, step),
                Outcome::Postponed => postpone(state, unit),
            }
            // A relapse has set a new time, which the next pass must see.
            state.timer.wake_now();
        }
    }
}

impl Test {
    fn poll(&mut self, state: &mut SchedulerState, unit: Unit) -> Option<Outcome> {
        Some(match self {
            Self::KnownAnswers(test) => match test.poll(state)? {
                Err(why) if why.is_host_limit() => Outcome::Postponed,
                Err(_) => Outcome::Failed(ProbationStep::KnownAnswers),
                Ok(()) => {
                    let failed = state.health.record(unit).and_then(HealthRecord::failed_launch);
                    let Some(failed) = failed else { return Some(Outcome::Passed) };
                    let (spec, right_answer) = (failed.spec.clone(), failed.right_answer.clone());
                    let failed = KeptLaunch { spec: state.pin(spec), right_answer };
                    *self = Self::Replay(Execution::digests_only(test.lane(), None), failed);
                    self.poll(state, unit)?
                }
            },
            Self::Replay(execution, failed) => match execution.poll(state, &failed.spec)? {
                Ok(answer) if answer.digests == failed.right_answer => Outcome::Passed,
                Err(why) if why.is_host_limit() => Outcome::Postponed,
                _ => Outcome::Failed(ProbationStep::Replay),
            },
        })
    }
}

fn begin_runs(state: &mut SchedulerState, unit: Unit) {
    let Some(record) = state.health.record_on_probation(unit) else { return };
    record.begin_probation_runs();
    state.out.notify(Notice::Probation(unit));
    release_if_served(state, unit);
}

/// Counts a probation run that gave the answer that won.
pub(crate) fn run_agreed(state: &mut SchedulerState, unit: Unit, spec: &LaunchSpec) {
    let Some(record) = state.health.record_on_probation(unit) else { return };
    if record.state(state.timer.now()) != HealthState::Probation {
        return;
    }
    if let Some(basis) = record.probation_run_agreed(state.kernels.digest_of(spec)) {
        state.out.persist(Evidence::Probation(unit, basis));
    }
    release_if_served(state, unit);
}

/// Sends a unit on probation back to quarantine.
pub(crate) fn relapse(state: &mut SchedulerState, unit: Unit, failed: ProbationStep) {
    let Some(record) = state.health.record_on_probation(unit) else { return };
    let basis = record.relapse(failed, state.timer.now());
    let failed = match failed {
        ProbationStep::KnownAnswers => "its known-answer test",
        ProbationStep::Replay => "the replay of the launch that it got wrong",
        // Users know probation runs by the policy key `shadow_runs`.
        ProbationStep::Run => "a shadow run",
    };
    state.out.notify(Notice::Quarantined(unit, format!("on probation, it failed {failed}")));
    state.out.persist(Evidence::Probation(unit, basis));
}

fn postpone(state: &mut SchedulerState, unit: Unit) {
    if let Some(record) = state.health.record_on_probation(unit) {
        record.postpone_probation(state.timer.now());
    }
}

fn release_if_served(state: &mut SchedulerState, unit: Unit) {
    if state.health.record(unit).is_some_and(HealthRecord::has_served_probation) {
        quarantine::release(state, unit);
    }
}
