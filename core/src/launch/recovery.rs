//! Does what the policy says about an attempt that failed.

use super::attempts::Attempts;
use super::placer::Placer;
use crate::operations::quarantine::FindingContext;
use crate::operations::{SchedulerState, kernel_blame, quarantine, sanctions};
use crate::protocol::{Error, Notice, Record};
use crate::store::{Kernel, LaunchSpec};
use crate::workers::LaneList;
use alloc::format;
use core::time::Duration;
use tercet_policies::{Action, Blame, ErrorKind};

/// What follows a failed attempt.
pub(super) enum Remedy {
    /// Another attempt, after this pause. With `waits_for_lanes`, a lack of lanes does not fail it.
    Retry {
        pause: Duration,
        waits_for_lanes: bool,
    },
    Fail,
}

/// The policy's action for the launch's next failure of this kind.
pub(super) fn next_action(spec: &LaunchSpec, record: &Record, kind: ErrorKind) -> Action {
    let earlier = record.recovery.iter().filter(|(_, other, _)| *other == kind).count();
    spec.rules().recovery.action(kind, earlier)
}

/// Chooses the action for `error`, records it, and carries it out.
pub(super) fn apply_policy(
    state: &mut SchedulerState,
    spec: &LaunchSpec,
    attempts: &mut Attempts,
    placer: &mut Placer,
    error: &Error,
) -> Remedy {
    let recovery = &spec.rules().recovery;
    // An explained split keeps using the actions for `mismatch`, unless it has its own.
    let is_explained = matches!(error.kind, ErrorKind::Nondeterministic | ErrorKind::Numerics);
    let has_own = !recovery.actions(error.kind).is_empty();
    let kind = if is_explained && !has_own { ErrorKind::Mismatch } else { error.kind };
    let action = match next_action(spec, attempts.record(), kind) {
        // Other lanes cannot cure a bad kernel, and must not be taken out for it.
        Action::Failover | Action::Quarantine if error.blame == Blame::Kernel => Action::Fail,
        action => action,
    };
    let mut pause = recovery.pause(attempts.record().recovery.len() as u32);
    attempts.note_recovery(kind, action);
    state.out.notify(Notice::Recovering { launch: spec.number, kind, action });
    match action {
        Action::Retry | Action::Wait => {}
        Action::Failover => {
            pause = Duration::ZERO;
            match suspects(attempts.record()) {
                none if none.is_empty() => placer.avoid(attempts.record().placed()),
                suspects => placer.avoid(suspects),
            }
        }
        Action::Quarantine => quarantine_suspects(state, spec, attempts, kind),
        Action::Fail => {
            if error.kind == ErrorKind::Nondeterministic {
                kernel_blame::blame(state, spec, None);
            }
            return Remedy::Fail;
        }
    }
    Remedy::Retry { pause, waits_for_lanes: action == Action::Wait }
}

fn quarantine_suspects(
    state: &mut SchedulerState,
    spec: &LaunchSpec,
    attempts: &Attempts,
    kind: ErrorKind,
) {
    let (record, suspects) = (attempts.record(), suspects(attempts.record()));
    let stand_out = suspects.len() < record.placed().count();
    for lane in suspects.iter().filter(|lane| stand_out && !attempts.is_blameless(lane)) {
        // A lane that only changed its answer may have been unlucky with a race.
        let mut own = record.last_attempt().filter(|entry| entry.lane == *lane);
        let refutable = own.all(|entry| entry.failure().is_none());
        if refutable && record.follows_padding(lane) {
            continue;
        }
        let reason = format!("the policy quarantines a lane after `{kind}`");
        let context = FindingContext { spec, winner: None, repeatable: false, inconclusive: false };
        let context = refutable.then_some(context);
        quarantine::impose(state, lane, spec.rules().quarantine, reason, refutable, context);
    }
}

/// The lanes that the latest attempt singles out: those that failed, and the only one that changes
/// its answer while another holds steady.
fn suspects(record: &Record) -> LaneList {
    let failed = record.last_attempt().filter(|entry| entry.failure().is_some());
    let mut suspects: LaneList = failed.map(|entry| entry.lane).collect();
    let (steady, unsteady) = record.steady_and_unsteady_lanes();
    if let [lane] = unsteady[..]
        && !steady.is_empty()
        && !suspects.contains(&lane)
    {
        suspects.push(lane);
    }
    suspects
}

/// Has the voters of a launch that failed on a split vote retested. With no winner no lane is
/// examined, so one damaged worker would otherwise fail every later launch.
pub(super) fn retest_after_split(
    state: &mut SchedulerState,
    spec: &LaunchSpec,
    record: &Record,
    error: &Error,
) {
    let is_split = matches!(error.kind, ErrorKind::Mismatch | ErrorKind::Numerics)
        && record.voters().any(|a| record.voters().any(|b| a.digests() != b.digests()));
    let kernel = spec.kernels().first().and_then(|&id| state.kernels.get_mut(id));
    if is_split && kernel.is_some_and(Kernel::note_split_vote) {
        record.voters().for_each(|entry| sanctions::retest(state, &entry.lane, false));
    }
}
