//! Carries out what a finding calls for, and takes in the evidence of other runtimes.

use super::quarantine::FindingContext;
use super::state::SchedulerState;
use super::{kernel_blame, quarantine};
use crate::health::Flaw;
use crate::protocol::{Evidence, Failure, Lane, LaneId, Notice, StrikeReason, Task, Work};
use crate::store::{LaunchSpec, Store};
use crate::workers::Purpose;
use alloc::format;
use core::time::Duration;
use tercet_policies::{Cause, Finding, Quarantine, Sanction};

/// Acts on a finding that arose outside any vote.
pub(crate) fn incident(state: &mut SchedulerState, lane: &Lane, finding: Finding) {
    state.health.note_incident(lane, finding);
    apply(state, lane, finding, None);
}

pub(crate) fn apply(
    state: &mut SchedulerState,
    lane: &Lane,
    finding: Finding,
    context: Option<FindingContext<'_>>,
) {
    state.out.notify(Notice::Found(lane.id, finding));
    let spec = context.map(|context| context.spec);
    let rules = spec.map_or(&state.policy.rules, LaunchSpec::rules).quarantine;
    match (finding.sanction, spec) {
        (Sanction::Strike, _) => strike(state, lane, finding, rules, context),
        (Sanction::Quarantine, _) => {
            let reason = "it failed its known-answer test".into();
            quarantine::impose(state, lane, rules, reason, false, context);
        }
        (Sanction::BarKernel, Some(spec)) => {
            let why = format!("this kernel keeps going wrong on {}", state.lane_name(lane));
            let bar = Failure::unsupported(why);
            state.kernels.update_each(spec.kernels(), |it| it.bar_from(lane.id, bar.clone()));
            // A replay that waits for this lane has had its turn, and must choose another.
            state.timer.wake_now();
        }
        (_, Some(spec)) if finding == Finding::UNDEFINED_READ => {
            kernel_blame::blame_undefined_read(state, spec, Some(lane));
        }
        (Sanction::TakeBackStrikes, Some(spec)) => kernel_blame::blame(state, spec, Some(lane)),
        _ => {}
    }
}

fn strike(
    state: &mut SchedulerState,
    lane: &Lane,
    finding: Finding,
    rules: Quarantine,
    context: Option<FindingContext<'_>>,
) {
    let unit = state.lanes.unit_of(lane);
    let of_kernel = context.filter(|_| could_be_the_kernel(finding));
    let reason = StrikeReason {
        cause: Some(finding.cause),
        kernel: of_kernel.map(|context| state.kernels.digest_of(context.spec)),
        repeatable: of_kernel.is_some_and(|context| context.repeatable),
    };
    state.health.record_or_new(unit).strike(reason, state.timer.after(rules.window));
    state.out.notify(Notice::Strike(unit));
    state.out.persist(Evidence::Strike(unit, reason));
    let strikes = strikes(state, lane);
    let is_undecided = state.retests.contains(lane) || context.is_some_and(|it| it.inconclusive);
    if strikes >= rules.strikes && !is_undecided {
        let (window, cause) = (rules.window, finding.cause);
        let reason = format!("{strikes} strikes within {window:?}; the last cause: {cause}");
        quarantine::impose(state, lane, rules, reason, true, of_kernel);
    } else if strikes + 1 == rules.strikes && !has_repeatable_fault(state, lane) {
        // The strike that quarantines the lane must be earned in a fresh worker.
        retest(state, lane, false);
    } else if of_kernel.is_none() {
        test_known_answers(state, lane);
    }
}

/// A damaged copy is found by the lane's own hasher, which may be what is broken. And if the damage
/// lasts, the lane should not go on voting until its strikes have added up.
fn test_known_answers(state: &mut SchedulerState, lane: &Lane) {
    for queue in lane.all_queues() {
        let is_testing = state.queues.has_task(queue, |task| task.purpose == Purpose::SelfTest);
        if state.health.is_serving(lane) && state.lanes.is_ready(queue) && !is_testing {
            state.send(queue, Task::SelfTest);
        }
    }
}

/// Has a lane that is in service take the known-answer test in a fresh worker.
pub(crate) fn retest(state: &mut SchedulerState, lane: &Lane, failed_before: bool) {
    if state.health.is_serving(lane) {
        state.retests.request(lane, failed_before, &mut state.timer);
    }
}

/// Follows evidence that an operator or another runtime put in the ledger, `age` ago.
pub(crate) fn inherit(state: &mut SchedulerState, evidence: Evidence, age: Duration) {
    let (rules, now) = (state.policy.rules.quarantine, state.now());
    let expires = state.timer.after(rules.window.saturating_sub(age));
    match evidence {
        Evidence::Strike(unit, reason) => {
            state.health.record_or_new(unit).strike(reason, expires);
            if let Some(kernel) = reason.kernel.filter(|_| reason.cause != Some(Cause::WorkerLost))
            {
                state.flaws.note_dissent(kernel, unit, expires, now);
            }
        }
        Evidence::Quarantine(unit, _, basis) => {
            state.health.record_or_new(unit).inherit_quarantine(basis, rules, age, now);
        }
        Evidence::Release(unit) => _ = quarantine::reinstate(state, unit),
        Evidence::FlawedKernel(kernel, dissenter) if expires > now => {
            kernel_blame::note_flaw(state, kernel, Flaw { expires, dissenter });
        }
        Evidence::FlawedKernel(..) | Evidence::TakeBack(_) | Evidence::Probation(..) => {}
    }
}

pub(crate) fn strikes(state: &SchedulerState, lane: &Lane) -> usize {
    state.health.record(state.lanes.unit_of(lane)).map_or(0, |record| record.strikes(state.now()))
}

/// Whether the lane has a strike for a fault that a fresh worker did not cure.
pub(crate) fn has_repeatable_fault(state: &SchedulerState, lane: &Lane) -> bool {
    let record = state.health.record(state.lanes.unit_of(lane));
    record.is_some_and(|record| record.has_repeatable_fault(state.now()))
}

/// Damaged memory and transfers are the lane's doing, whichever kernel ran.
pub(crate) fn could_be_the_kernel(finding: Finding) -> bool {
    finding.sanction == Sanction::Strike
        && !matches!(finding.cause, Cause::Memory | Cause::Transfer)
}

/// The finding for a dissenter that got a strike for a damaged input since the launch `began`.
/// That explains the dissent, and one fault must not cost two strikes.
pub(crate) fn already_explained(
    store: &Store,
    lane: LaneId,
    work: &Work,
    began: Duration,
) -> Option<Finding> {
    let mut inputs = work.inputs().filter_map(|input| store.get(input.value));
    let has_strike = inputs.any(|value| value.has_strike_since(lane, began));
    has_strike.then_some(Finding { sanction: Sanction::None, ..Finding::MEMORY })
}
