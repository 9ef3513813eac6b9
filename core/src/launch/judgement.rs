//! Judges a lane by its part in a decided vote.

use super::attempts::Attempts;
use super::examination::{Examination, NanCheck, PaddingExperiment};
use super::reconciliation::Reconciliation;
use crate::operations::{SchedulerState, kernel_blame, sanctions};
use crate::protocol::{Entry, Failure, Lane, Record};
use crate::store::{Kernel, LaunchSpec};
use tercet_policies::{Blame, Dissent, ErrorKind, Finding, Rerun};

/// Judges the lane whose last entry is at this place. Trusts the lane's outputs if it agreed, and
/// gives an examination if it went wrong in any attempt.
pub(super) fn judge_lane(
    state: &mut SchedulerState,
    spec: &LaunchSpec,
    attempts: &Attempts,
    reconciliation: &Reconciliation,
    at: usize,
) -> Option<Examination> {
    let (record, began) = (attempts.record(), attempts.launch_began());
    let last = record.entries.get(at)?;
    let lane = last.lane;
    if record.agreed(last) {
        state.store.prove_outputs(&spec.work, spec.queue_on(&lane));
    }
    let own = || record.entries.iter().filter(|entry| entry.lane == lane);
    // With a tolerance, only an answer that was compared with the winner is known to be wrong.
    let is_wrong = |entry: &&Entry| {
        let is_known =
            !spec.tolerant || (entry.attempt == last.attempt && reconciliation.was_compared(at));
        is_known && record.dissented(entry)
    };
    let is_crash = |f: &Failure| f.fatal && f.kind != ErrorKind::DeviceLost && !f.is_host_limit();
    let (wrong, crashed) =
        (own().rfind(is_wrong), own().find(|it| it.failure().is_some_and(is_crash)));
    let finding = if let Some(wrong) = wrong {
        let evidence = evidence_against(state, spec, record, &lane);
        if !record.agreed(last) {
            let fields = reconciliation.fields();
            let nan_check =
                last.digests().and_then(|own| NanCheck::new(spec, record, fields, lane, own));
            let won = record.last_attempt().find(|entry| record.agreed(entry));
            let experiment = won.and_then(|won| PaddingExperiment::new(spec, won, wrong));
            return Some(Examination::new(record, wrong, evidence, began, nan_check, experiment));
        }
        // The lane's next attempt was its rerun.
        let explained = sanctions::already_explained(&state.store, lane.id, &spec.work, began);
        explained.unwrap_or_else(|| Dissent { rerun: Rerun::Agreed, ..evidence }.judge())
    } else if attempts.altered_input(at) {
        // The other lanes ran the same kernel and left the input alone.
        Finding::MEMORY
    } else if crashed.is_some() {
        let is_alone = !state.workers.is_shared(lane.worker);
        Finding::of_loss(is_alone && state.health.keeps_being_lost(lane.worker, state.now()))
    } else {
        // A lane that alone refuses a request or lacks an input may have damaged tables, and one
        // on which a function fails may have damaged weights. Either would fail for good.
        let suggests_damage = |failure: &Failure| match (failure.kind, failure.blame) {
            (_, Blame::Host) => false,
            (ErrorKind::InvalidInput, _) | (ErrorKind::Mismatch, Blame::Unknown) => true,
            _ => state.kernels.any(spec, Kernel::is_function),
        };
        if last.failure().is_some_and(|failure| !failure.fatal && suggests_damage(failure)) {
            sanctions::retest(state, &lane, false);
        }
        return None;
    };
    Some(Examination::with_finding(record, wrong.or(crashed).unwrap_or(last), finding))
}

/// What the vote itself says about a lane that was wrong.
fn evidence_against(
    state: &mut SchedulerState,
    spec: &LaunchSpec,
    record: &Record,
    lane: &Lane,
) -> Dissent {
    let (dissents, now) = (kernel_blame::note_dissent(state, spec, lane), state.now());
    let most_were_wrong = |attempt| {
        let entries = || record.entries.iter().filter(move |entry| entry.attempt == attempt);
        2 * entries().filter(|entry| record.dissented(entry)).count() > entries().count()
    };
    Dissent {
        twin_was_right: record.like_lane_won(lane),
        kernel_unsteady: dissents.keeps_moving(record.placed().count(), now)
            || kernel_blame::is_flawed(state, spec)
            || (!spec.tolerant && (1..record.attempts).any(most_were_wrong)),
        stands_out: dissents.stands_out(state.lanes.unit_of(lane), now),
        ..Dissent::default()
    }
}
