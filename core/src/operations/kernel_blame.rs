//! Blames a kernel whose answers vary on sound lanes, and takes back the strikes that it caused.

use super::quarantine;
use super::state::SchedulerState;
use crate::health::Flaw;
use crate::protocol::{Evidence, Lane, Notice, Unit};
use crate::store::{Kernel, LaunchSpec};
use alloc::vec::Vec;
use tercet_policies::Recent;
use tercet_voter::Digest;

/// A flaw is written to the ledger again at most this often in one window.
const RENEWALS_PER_WINDOW: u32 = 10;

pub(crate) fn is_flawed(state: &SchedulerState, spec: &LaunchSpec) -> bool {
    state.flaws.find(spec, &state.kernels, state.now()).is_some()
}

/// Notes that the lane dissented on the launch's kernel, and gives all who lately have.
pub(crate) fn note_dissent(
    state: &mut SchedulerState,
    spec: &LaunchSpec,
    lane: &Lane,
) -> Recent<Unit> {
    let (kernel, unit) = (state.kernels.digest_of(spec), state.lanes.unit_of(lane));
    let expires = state.timer.after(spec.rules().quarantine.window);
    state.flaws.note_dissent(kernel, unit, expires, state.timer.now());
    state.flaws.dissents(spec, &state.kernels)
}

/// Blames the launch's kernel for one window. Only dissent that moves on to another lane prolongs
/// the blame, so a faulty lane cannot hide behind a kernel for good.
pub(crate) fn blame(state: &mut SchedulerState, spec: &LaunchSpec, dissenter: Option<&Lane>) {
    let window = spec.rules().quarantine.window;
    let dissenter = dissenter.map(|lane| state.lanes.unit_of(lane));
    let flaw = Flaw { expires: state.timer.after(window), dissenter };
    let known = state.flaws.find(spec, &state.kernels, state.now());
    let kernel = known.map_or_else(|| state.kernels.digest_of(spec), |(kernel, _)| kernel);
    let is_new = known.is_none_or(|(_, known)| {
        (dissenter.is_none() || dissenter != known.dissenter)
            && flaw.expires.saturating_sub(known.expires) >= window / RENEWALS_PER_WINDOW
    });
    if is_new {
        state.out.persist(Evidence::TakeBack(kernel));
        state.out.persist(Evidence::FlawedKernel(kernel, dissenter));
        note_flaw(state, kernel, flaw);
    }
}

/// Blames the launch's kernel for reading memory that nothing wrote. A padding experiment can show
/// that anew for each dissent, so no flaw is kept, except for work-group memory, whose contents
/// change from run to run.
pub(crate) fn blame_undefined_read(
    state: &mut SchedulerState,
    spec: &LaunchSpec,
    dissenter: Option<&Lane>,
) {
    if state.kernels.any(spec, Kernel::has_uncleared_local) {
        return blame(state, spec, dissenter);
    }
    let kernel = state.kernels.digest_of(spec);
    state.out.persist(Evidence::TakeBack(kernel));
    take_back_strikes(state, kernel);
}

pub(crate) fn note_flaw(state: &mut SchedulerState, kernel: Digest, flaw: Flaw) {
    state.flaws.insert(kernel, flaw, state.timer.now());
    take_back_strikes(state, kernel);
}

/// Also ends the quarantines that rested on the kernel.
fn take_back_strikes(state: &mut SchedulerState, kernel: Digest) {
    for unit in state.health.records().map(|(unit, _)| unit).collect::<Vec<_>>() {
        let Some(record) = state.health.record_mut(unit) else { continue };
        let (taken, is_refuted) = record.take_back_strikes(kernel, state.timer.now());
        (0..taken).for_each(|_| state.out.notify(Notice::StrikeTakenBack(unit)));
        if is_refuted {
            quarantine::release(state, unit);
        }
    }
}
