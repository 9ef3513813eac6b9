//! Replaces a worker that still runs, to rule out damage to its own code or heap.

use crate::kernels::Build;
use crate::site::{Site, time_for};
use crate::store::{HostCopy, Value};
use crate::{Command, Lane, LaneId, Notice, ValueId, WorkerId};
use alloc::vec::Vec;
use core::time::Duration;

/// Launches are held up by a replacement for at most this part of their time.
const SHARE_OF_DEADLINE: u32 = 4;
/// With no call for this long, no loop is running whose deadline could be missed.
const IDLE_AFTER: Duration = Duration::from_secs(10);
/// About how long a spare worker takes to have its lanes at work.
const SPARE_START: Duration = Duration::from_millis(25);
/// About how many bytes a second go to the host and back.
const SAVING_RATE: u64 = 1_000_000_000;

/// A replacement that is waiting for its moment.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Replacement {
    worker: WorkerId,
    generation: u32,
    /// It holds several lanes, so launches must wait.
    is_shared: bool,
    given_up_at: Duration,
}

/// Gets one lane a fresh worker, or else at least fresh code.
#[derive(Debug)]
pub(crate) struct FreshWorker {
    lane: Lane,
    /// An operator asked, so it is done even if launches then miss their deadline.
    at_any_cost: bool,
    /// The generation that is to go, once that was asked for.
    old: Option<u32>,
}

impl FreshWorker {
    pub fn new(lane: Lane, at_any_cost: bool) -> Self {
        Self { lane, at_any_cost, old: None }
    }

    /// Gives `Some` once tasks that are sent to the lane will not reach the old code.
    pub fn poll(&mut self, site: &mut Site) -> Option<()> {
        let Lane { id, worker, .. } = self.lane;
        if self.old.is_none() && site.lanes.is_ready(id) {
            self.old = Some(site.lanes.generation(&self.lane));
            site.out.push_back(Command::ForgetCode(id));
            site.ask_for_replacement(&self.lane, self.at_any_cost);
        }
        site.replacements.iter().all(|it| it.worker != worker).then_some(())?;
        if self.old == Some(site.lanes.generation(&self.lane)) {
            site.reload_code(id);
            // A load that waits for this lane must ask for its kernel again.
            site.wake = site.now;
        }
        Some(())
    }
}

impl Site {
    /// Has the lane load each kernel again before its next run, from the cache or the source.
    pub fn reload_code(&mut self, lane: LaneId) {
        let builds = self.kernels.values_mut().filter_map(|kernel| kernel.builds.get_mut(&lane));
        builds.filter(|build| **build == Build::Ready).for_each(|build| *build = Build::Due);
    }

    /// Whether launches must wait, since the worker that would run them is about to go.
    pub fn is_replacing_shared_worker(&self) -> bool {
        self.replacements.iter().any(|it| it.is_shared)
    }

    pub fn ask_for_replacement(&mut self, lane: &Lane, at_any_cost: bool) {
        let Some(worker) = self.lanes.worker(lane.worker) else { return };
        let start = if self.policy.workers.spare { SPARE_START } else { worker.start_took };
        let unsaved = self.at_risk_without(lane.worker).map(|(_, value)| value.len);
        let pause =
            start.saturating_add(time_for(unsaved.fold(0, u64::saturating_add), SAVING_RATE));
        let deadline = self.policy.rules.deadline;
        let is_idle = self.now.saturating_sub(self.last_call) >= IDLE_AFTER;
        let allowed = if at_any_cost || is_idle { deadline.build } else { self.time_allowed };
        let (is_shared, room) = (worker.lanes.len() > 1, allowed / SHARE_OF_DEADLINE);
        let is_new = self.replacements.iter().all(|it| it.worker != lane.worker);
        if is_new && (!is_shared || at_any_cost || pause <= room) {
            let (generation, given_up_at) = (worker.generation, self.after(room));
            self.replacements.push(Replacement {
                worker: lane.worker,
                generation,
                is_shared,
                given_up_at,
            });
            self.wake = self.now;
        }
    }

    /// The wanted values that this worker holds, and of which it would leave one copy or none.
    fn at_risk_without(&self, worker: WorkerId) -> impl Iterator<Item = (ValueId, &Value)> {
        let is_its = move |lane| self.topology.lane(lane).is_some_and(|it| it.worker == worker);
        self.store.pinned().filter(move |(_, value)| {
            value.host == HostCopy::Absent
                && value.verified_holders().any(is_its)
                && value.verified_holders().filter(|&lane| !is_its(lane)).count() < 2
        })
    }

    /// Carries out the replacements whose moment has come.
    pub fn replace_workers(&mut self) {
        let mut waiting = core::mem::take(&mut self.replacements);
        waiting.retain(|replacement| {
            let is_over = self.try_replacement(replacement);
            if is_over {
                self.wake = self.now;
            }
            !is_over
        });
        self.replacements = waiting;
    }

    /// True once it is done, or given up. A replay may never give a racy kernel's answer again, so
    /// what depends on this worker goes to the host first.
    fn try_replacement(&mut self, it: &Replacement) -> bool {
        let is_there = |w: &crate::lanes::Worker| w.running && w.generation == it.generation;
        if !self.lanes.worker(it.worker).is_some_and(is_there) {
            return true;
        }
        let unsaved: Vec<_> = self.at_risk_without(it.worker).map(|(id, _)| id).collect();
        let is_busy = it.is_shared && self.lanes.busy().any(|state| state.lane.worker == it.worker);
        if unsaved.is_empty() && !is_busy {
            self.stop_worker(it.worker, None);
            self.notify(Notice::WorkerReplaced(it.worker));
            return true;
        }
        self.reached(it.given_up_at)
            || unsaved.into_iter().any(|id| self.bring_to_host(id).is_err())
    }
}
