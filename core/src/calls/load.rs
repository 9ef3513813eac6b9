//! Loads a kernel: plans where it runs, and builds it there before any launch has to wait for that.

use crate::operations::{SchedulerState, builds, planning};
use crate::protocol::{Error, Failure, KernelId, Lane, QueueId};
use crate::store::{Build, LaunchPolicy, SharedPolicy};
use crate::timer::{LEAST_LATE, late_after};
use crate::workers::{LaneList, Plan};
use alloc::format;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::time::Duration;
use tercet_policies::{ErrorKind, Priority};

/// Builds that may die with their workers before the load fails.
const MOST_CRASHED_BUILDS: u32 = 6;
/// Once a quorum has built the kernel, the other lanes get at most 1 / `PATIENCE_DIVISOR` of the
/// time that the load has left.
const PATIENCE_DIVISOR: u32 = 4;
/// The least wait for a lane that is unlike those of the quorum, and so may have no cache.
const COLD_BUILD: Duration = Duration::from_secs(10);

/// A load succeeds only once a quorum of lanes has built the kernel.
#[derive(Debug)]
pub(super) struct KernelLoad {
    kernel: KernelId,
    /// The index of the queues that build it. An urgent kernel is compiled on normal queues, where
    /// that holds up no urgent work, and then loaded on the urgent ones.
    queue: u8,
    began: Duration,
    deadline: Duration,
    /// The plan so far, and how many lanes the topology had then.
    planned: Option<(SharedPolicy, usize)>,
    crashed_builds: u32,
    /// Lanes whose builds failed. Their hosts are passed over, to see what the other hosts do.
    failed: Vec<(Lane, Failure)>,
    /// The load's error, if too few hosts are left.
    first_failure: Option<Failure>,
    /// When enough lanes for a quorum had built the kernel.
    quorum_at: Option<Duration>,
}

/// What one step of a load leads to.
enum Next {
    Wait,
    /// The lanes must be chosen again.
    Again,
    Loaded(SharedPolicy),
}

impl KernelLoad {
    pub fn new(kernel: KernelId, queue: u8, began: Duration, deadline: Duration) -> Self {
        let (planned, crashed_builds, failed, first_failure, quorum_at) = Default::default();
        Self {
            kernel,
            queue,
            began,
            deadline,
            planned,
            crashed_builds,
            failed,
            first_failure,
            quorum_at,
        }
    }

    /// The index of the queues that it works on, and the backends that they have.
    pub fn place(&self) -> (u8, u32) {
        (self.queue, self.planned.as_ref().map_or(0, |(policy, _)| policy.plan.backends()))
    }

    pub fn poll(&mut self, state: &mut SchedulerState) -> Option<Result<(), Error>> {
        // A build that crashes must not be taken for the fault of a launch that runs alone.
        state.suspects.is_empty().then_some(())?;
        loop {
            match self.step(state) {
                Ok(Next::Wait) => return None,
                Ok(Next::Again) => {}
                Ok(Next::Loaded(policy))
                    if policy.rules.schedule.priority == Priority::Urgent
                        && state.policy.queue.overlap
                        && self.queue != QueueId::URGENT
                        && !state.lanes.is_refused(&policy.plan, QueueId::URGENT) =>
                {
                    (self.queue, self.quorum_at) = (QueueId::URGENT, None);
                    // Other calls may be waiting for the queues that this load leaves.
                    state.timer.wake_now();
                }
                Ok(Next::Loaded(policy)) => {
                    if let Some(kernel) = state.kernels.get_mut(self.kernel) {
                        kernel.mark_loaded(policy);
                    }
                    return Some(Ok(()));
                }
                Err(error) => return Some(Err(error)),
            }
        }
    }

    fn step(&mut self, state: &mut SchedulerState) -> Result<Next, Error> {
        let policy = self.plan(state)?;
        if self.queue > 0 && state.lanes.is_refused(&policy.plan, self.queue) {
            (self.queue, self.quorum_at) = (0, None);
        }
        let lanes = self.choose_lanes(state, &policy)?;
        let mut building = LaneList::new();
        for lane in &lanes {
            match builds::bring_kernel(state, lane, lane.queue(self.queue), self.kernel) {
                Ok(built) => building.extend((!built).then_some(*lane)),
                Err(failure) => {
                    self.note_failure(state, &policy.plan, lane, failure);
                    return Ok(Next::Again);
                }
            }
        }
        let awaits_probation = self.prepare_probation(state, &policy.plan);
        if lanes.len() - building.len() < policy.rules.redundancy.quorum() {
            self.quorum_at = None;
            return Ok(Next::Wait);
        }
        let waits = awaits_probation
            || building.iter().any(|lane| !state.lanes.is_behind(lane.queue(self.queue)));
        let is_done = !waits || self.gives_up_on(state, &building, &policy);
        Ok(if is_done { Next::Loaded(policy) } else { Next::Wait })
    }

    /// Keeps the plan until the topology grows, or one of the plan's lanes proves unsuitable.
    fn plan(&mut self, state: &SchedulerState) -> Result<SharedPolicy, Error> {
        let (kernel, lanes) = (state.kernels.get(self.kernel), state.topology.lanes.len());
        if let Some((policy, lanes_then)) = &self.planned
            && *lanes_then == lanes
            && kernel.is_none_or(|kernel| policy.plan.lanes().all(|lane| kernel.suits(lane)))
        {
            return Ok(Arc::clone(policy));
        }
        let policy = planning::plan(state, &[self.kernel])?;
        self.planned = Some((Arc::clone(&policy), lanes));
        Ok(policy)
    }

    fn choose_lanes(
        &mut self,
        state: &mut SchedulerState,
        policy: &LaunchPolicy,
    ) -> Result<LaneList, Error> {
        self.failed.retain(|(lane, why)| {
            builds::blame_host(state, (lane, lane.queue(self.queue)), self.kernel, why).is_none()
        });
        let (plan, rules) = (&policy.plan, &policy.rules.redundancy);
        let host_failed =
            |lane: &Lane| self.failed.iter().any(|(other, _)| other.host == lane.host);
        let usable = |lane: &Lane| state.is_usable(lane, &policy.kernels) && !host_failed(lane);
        let preferred = |lane: &Lane| usable(lane) && state.health.should_wait(lane).is_none();
        let pool =
            plan.pool(rules.quorum(), preferred).or_else(|| plan.pool(rules.quorum(), usable));
        let shortage = || planning::shortage(state, policy);
        let pool =
            pool.ok_or_else(|| self.first_failure.take().map_or_else(shortage, Error::from))?;
        // The third lane of a pair is made ready too, so that a tie does not wait for a compiler.
        let wanted = if rules.replicas == 2 { rules.max_replicas().min(3) } else { rules.replicas };
        let mut lanes = LaneList::new();
        plan.top_up(pool, &mut lanes, wanted, preferred);
        plan.top_up(pool, &mut lanes, wanted, usable);
        Ok(lanes)
    }

    fn note_failure(
        &mut self,
        state: &SchedulerState,
        plan: &Plan,
        lane: &Lane,
        mut failure: Failure,
    ) {
        match failure.kind {
            // The lane is already barred or lost, and will not be chosen again.
            ErrorKind::Unsupported | ErrorKind::DeviceLost => return,
            ErrorKind::WorkerLost | ErrorKind::KernelFault
                if self.crashed_builds < MOST_CRASHED_BUILDS =>
            {
                self.crashed_builds += 1;
                return;
            }
            ErrorKind::KernelFault => {
                let why = "it crashed while loading the kernel; an image from another tool may be damaged";
                failure.message = state.topology.refusal(lane, why);
            }
            _ => {}
        }
        let mut reported = failure.clone();
        if plan.lanes().any(|other| other.host != lane.host) {
            reported.message =
                format!("{}\n(on {})", failure.message.trim_end(), state.lane_name(lane));
        }
        self.first_failure.get_or_insert(reported);
        self.failed.push((*lane, failure));
    }

    /// Builds the kernel on the lanes whose probation is due. True while one is not ready: a short
    /// program would end before that lane could join any of its launches.
    fn prepare_probation(&self, state: &mut SchedulerState, plan: &Plan) -> bool {
        let (now, mut is_pending) = (state.now(), false);
        for lane in plan.lanes() {
            let build = state
                .kernels
                .get(self.kernel)
                .and_then(|kernel| kernel.build(lane.queue(self.queue)));
            if !matches!(build, Some(Build::Failed(_)))
                && state.health.offer_probation_lane(lane, now)
            {
                is_pending |=
                    builds::bring_kernel(state, lane, lane.queue(self.queue), self.kernel)
                        == Ok(false)
                        || state.health.is_taking_probation_tests(lane, now);
            }
        }
        is_pending
    }

    /// True once the lanes that are still `building` have had twice the quorum's time again.
    /// Launches then go on without those lanes until they have caught up.
    fn gives_up_on(
        &mut self,
        state: &mut SchedulerState,
        building: &[Lane],
        policy: &LaunchPolicy,
    ) -> bool {
        let quorum_at = *self.quorum_at.get_or_insert(state.now());
        let took = quorum_at.saturating_sub(self.began);
        // Another compiler or another host may have no cache where the quorum had one.
        let kernel = state.kernels.get(self.kernel);
        let has_built = |lane: &&Lane| kernel.is_some_and(|it| it.lane_limits(lane.id).is_some());
        let has_cache = |lane: &Lane| {
            policy.plan.lanes().filter(has_built).any(|it| it.host == lane.host && it.is_like(lane))
        };
        let have_caches = building.iter().all(has_cache);
        let patience =
            took.saturating_mul(2).max(if have_caches { LEAST_LATE } else { COLD_BUILD });
        let patience = patience.min(self.deadline.saturating_sub(quorum_at) / PATIENCE_DIVISOR);
        if !state.timer.reached(quorum_at.saturating_add(patience)) {
            return false;
        }
        for lane in building {
            state.lanes.leave_behind(lane.queue(self.queue));
            if have_caches {
                state.queues.limit_build(
                    lane.queue(self.queue),
                    late_after(took).max(policy.rules.deadline.attempt),
                );
            }
        }
        true
    }
}
