//! Takes lanes and devices out of service, and puts them back.

use super::state::SchedulerState;
use crate::health::{KeptLaunch, KernelFlaws, Suspicion};
use crate::protocol::{DeviceId, Digests, Evidence, Lane, Notice, QuarantineBasis, Unit};
use crate::store::LaunchSpec;
use alloc::string::String;
use tercet_policies::Quarantine;

/// The launch that a finding arose from.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FindingContext<'a> {
    pub spec: &'a LaunchSpec,
    pub winner: Option<&'a Digests>,
    /// See [`StrikeReason::repeatable`](crate::protocol::StrikeReason::repeatable).
    pub repeatable: bool,
    /// The kernel may yet prove to be at fault, so a strike is no reason to quarantine.
    pub inconclusive: bool,
}

/// Quarantines the smallest unit that the evidence supports, unless a common cause is likelier.
pub(crate) fn impose(
    state: &mut SchedulerState,
    lane: &Lane,
    rules: Quarantine,
    reason: String,
    refutable: bool,
    context: Option<FindingContext<'_>>,
) {
    let now = state.now();
    if !state.health.is_serving(lane) {
        return;
    }
    if !state.health.admit_quarantine(&rules, now) {
        return state.out.notify(Notice::CommonCause);
    }
    let replayable = context.filter(|it| rules.probation_after.is_some() && !it.spec.tolerant);
    let failed_launch = replayable.and_then(|context| {
        let right_answer = context.winner?.clone();
        Some(KeptLaunch { spec: state.pin(context.spec.clone()), right_answer })
    });
    let kernel = context.map(|context| state.kernels.digest_of(context.spec));
    let repeatable = context.is_some_and(|context| context.repeatable);
    let suspicion = Suspicion { lane: *lane, kernel, refutable, repeatable, failed_launch };
    let unit = state.lanes.unit_of(lane);
    let basis = state.health.record_or_new(unit).quarantine(suspicion, rules, now);
    // Calls that this pass has served may be waiting for the unit.
    state.timer.wake_now();
    state.out.notify(Notice::Quarantined(unit, reason.clone()));
    state.out.persist(Evidence::Quarantine(unit, reason, basis));
}

/// Quarantines a device whose sensors report its failure. Such a device may well pass known
/// answers, so it gets no probation. It counts towards a common cause, but stays out in any case.
pub(crate) fn remove_device(state: &mut SchedulerState, device: DeviceId, reason: String) {
    let (unit, now) = (Unit::Device(device), state.now());
    let record = state.health.record_or_new(unit);
    let was_serving = record.is_serving();
    if !record.quarantine_for_good(now) {
        return;
    }
    state.timer.wake_now();
    state.out.notify(Notice::Quarantined(unit, reason.clone()));
    state.out.persist(Evidence::Quarantine(unit, reason, QuarantineBasis::default()));
    if was_serving && !state.health.admit_quarantine(&state.policy.rules.quarantine, now) {
        state.out.notify(Notice::CommonCause);
    }
}

/// Ends a quarantine on this runtime's own evidence, and so tells the ledger.
pub(crate) fn release(state: &mut SchedulerState, unit: Unit) {
    if reinstate(state, unit) {
        state.out.persist(Evidence::Release(unit));
    }
}

/// Puts a unit back in service. False if it already was.
pub(crate) fn reinstate(state: &mut SchedulerState, unit: Unit) -> bool {
    let Some(record) = state.health.record_mut(unit).filter(|record| !record.is_serving()) else {
        return false;
    };
    if let Some(failed) = record.reinstate() {
        state.unpin(failed.spec);
    }
    state.out.notify(Notice::Released(unit));
    true
}

/// Drops all strikes, quarantines, advice and bars, and has lost workers started at once.
#[allow(dead_code, reason = "only fault injection calls it")]
pub(crate) fn reset_health(state: &mut SchedulerState) {
    for failed in state.health.reset() {
        state.unpin(failed.spec);
    }
    state.flaws = KernelFlaws::default();
    state.kernels.iter_mut().for_each(|(_, kernel)| kernel.reset_builds());
    state.workers.reset(state.timer.now());
}
