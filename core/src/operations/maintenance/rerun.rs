//! Scrubs functions. A model's runtime keeps its own copy of the weights, which Tercet cannot hash.
//! So an idle lane runs a verified launch again, and gets a fresh worker if its answer has changed.

use crate::health::KeptLaunch;
use crate::operations::execution::Execution;
use crate::operations::{SchedulerState, sanctions, transfer};
use crate::protocol::{Digests, KernelId, Lane};
use crate::store::{Build, Kernel, LaunchSpec};
use alloc::vec::Vec;
use core::time::Duration;
use tercet_policies::ErrorKind;

/// A rerun begins only after this long without a call, or after the scrub's period if that is less.
const QUIET_TIME: Duration = Duration::from_secs(1);

/// Keeps a launch that has just won its vote as the sample of each function in it that needs one.
pub(crate) fn remember(state: &mut SchedulerState, spec: &LaunchSpec, winner: &Digests) {
    if spec.tolerant || state.policy.scrub.buffers.is_none() {
        return;
    }
    for &id in spec.kernels() {
        if (spec.repeats || state.samples.wants(id))
            && state.kernels.get(id).is_some_and(Kernel::is_function)
            && spec.kernels().iter().all(|&kernel| state.kernels.has_handle(kernel))
        {
            let launch = KeptLaunch { spec: state.pin(spec.clone()), right_answer: winner.clone() };
            if let Some(old) = state.samples.insert(id, launch) {
                state.unpin(old.spec);
            }
        }
    }
}

/// Lets go of the samples that hold this kernel.
pub(crate) fn forget(state: &mut SchedulerState, kernel: KernelId) {
    for launch in state.samples.remove_with(kernel) {
        state.unpin(launch.spec);
    }
}

/// One lane runs one sample at a time, so a call that comes meanwhile still finds a quorum free.
#[derive(Debug, Default)]
pub(crate) struct Rerunner {
    round_began: Duration,
    /// What is left of the present round.
    due: Vec<(KernelId, Lane)>,
    /// The rerun has its own pin, since the sample may be replaced meanwhile.
    running: Option<(KernelId, Execution, KeptLaunch)>,
    /// The functions that some lane has got wrong in this round.
    failed: Vec<KernelId>,
}

impl Rerunner {
    pub fn advance(&mut self, state: &mut SchedulerState) {
        let Some(period) = state.policy.scrub.buffers else { return };
        loop {
            if self.poll(state).is_none() {
                return;
            }
            if self.due.is_empty() {
                self.plan_round(state, period);
            }
            let quiet_at = state.budget.last_call().saturating_add(period.min(QUIET_TIME));
            if self.due.is_empty() || !state.timer.reached(quiet_at) {
                return;
            }
            self.running = self.due.pop().and_then(|(id, lane)| begin(state, id, lane));
        }
    }

    fn plan_round(&mut self, state: &mut SchedulerState, period: Duration) {
        if state.samples.functions().next().is_some()
            && state.timer.reached(self.round_began.saturating_add(period))
        {
            self.round_began = state.now();
            state.timer.wake_at(state.timer.after(period));
            self.failed.clear();
            for id in state.samples.functions() {
                self.due.extend(state.topology.lanes.iter().map(|&lane| (id, lane)));
            }
        }
    }

    /// `None` while a rerun is under way.
    fn poll(&mut self, state: &mut SchedulerState) -> Option<()> {
        let Some((_, execution, launch)) = &mut self.running else { return Some(()) };
        let result = execution.poll(state, &launch.spec)?;
        let (id, execution, KeptLaunch { spec, right_answer }) = self.running.take()?;
        // A crash or a timeout has already cost the lane its worker.
        let is_wrong = match result {
            Ok(answer) => answer.digests != right_answer,
            Err(failure) => failure.kind == ErrorKind::KernelReported,
        };
        if is_wrong {
            let lane = execution.lane();
            transfer::rehash_inputs(state, spec.queue_on(&lane), &spec.work);
            sanctions::retest(state, &lane, true);
            // Hidden state looks the same as damage. The next launches will tell them apart.
            state.kernels.update_each(&[id], Kernel::doubt_repeats);
            if self.failed.contains(&id) {
                forget(state, id);
            }
            self.failed.push(id);
        }
        state.unpin(spec);
        state.timer.wake_now();
        Some(())
    }
}

/// `None` unless the lane is in service, and has the launch's kernels loaded.
fn begin(
    state: &mut SchedulerState,
    function: KernelId,
    lane: Lane,
) -> Option<(KernelId, Execution, KeptLaunch)> {
    let sample = state.samples.take_for_test(function)?;
    let (spec, right_answer) = (sample.spec.clone(), sample.right_answer.clone());
    let is_loaded = |kernel: &Kernel| kernel.build(spec.queue_on(&lane)) == Some(&Build::Ready);
    let can_run = state.kernels.each(spec.kernels()).all(is_loaded)
        && spec.plan().lanes().any(|planned| *planned == lane)
        && state.health.is_serving(&lane)
        && !state.retests.contains(&lane);
    can_run.then(|| {
        let launch = KeptLaunch { spec: state.pin(spec), right_answer };
        (function, Execution::digests_only(lane, None), launch)
    })
}
