//! Watches the workers: checks that each reply fits its task, ends a worker that fails, hangs or
//! sends nonsense, and starts it again.

use super::state::SchedulerState;
use super::{builds, quarantine, replies};
use crate::protocol::{
    Command, DeviceId, Failure, Lane, LaneId, MOST_SALVAGED, Notice, Reply, Unit, WorkerId,
};
use crate::timer::Timer;
use crate::workers::{Purpose, TaskQueues, WorkerTable};
use alloc::format;
use alloc::string::ToString;
use alloc::vec::Vec;
use tercet_policies::{Advice, Assessment, Blame, ErrorKind};

/// Kills the workers whose tasks ran out of time, and starts those that are due.
pub(crate) fn supervise(state: &mut SchedulerState) {
    while let Some((at, lane, task)) = state.queues.next_expiry()
        && state.timer.reached(at)
    {
        let doing = match task.purpose {
            Purpose::Start => "start",
            Purpose::Build(_) => "build the kernel",
            Purpose::Run => "finish the kernel",
            _ => "answer",
        };
        let message = format!("{} did not {doing} within {:?}", state.lane_name(&lane), task.limit);
        end_worker(state, lane.worker, Failure::fatal(ErrorKind::Timeout, Blame::Unknown, message));
    }
    while let Some(worker) = state.workers.pop_due_restart(&mut state.timer) {
        builds::start_worker(state, worker);
    }
}

/// Has the engine woken for the next restart, and for the next task that runs out of time.
pub(crate) fn set_wake_ups(workers: &WorkerTable, queues: &TaskQueues, timer: &mut Timer) {
    let expiry = queues.next_expiry().map(|(at, ..)| at);
    workers.next_restart().into_iter().chain(expiry).for_each(|at| timer.wake_at(at));
}

pub(crate) fn handle_reply(
    state: &mut SchedulerState,
    lane: LaneId,
    generation: u32,
    reply: Reply,
) {
    let Some(&lane) = state.topology.lane(lane) else { return };
    if !state.workers.is_current(lane.worker, generation) {
        return;
    }
    let fatal = match (state.queues.current(lane.id), &reply) {
        (_, Reply::Failed(failure)) if failure.fatal => Some(failure.clone()),
        (Some(Purpose::Start), Reply::Failed(failure)) if failure.kind != ErrorKind::Mismatch => {
            Some(failure.clone())
        }
        (Some(Purpose::Start), Reply::Salvaged(found)) if found.len() <= MOST_SALVAGED => None,
        (Some(purpose), reply) if fits(purpose, reply) => None,
        _ => Some(state.invalid_reply(&lane, "a reply that fits no task")),
    };
    if let Some(failure) = fatal {
        end_worker(state, lane.worker, failure);
    } else if let Some(task) = state.queues.pop(lane.id, state.timer.now()) {
        replies::end_task(state, &lane, task, reply);
    }
}

fn fits(purpose: Purpose, reply: &Reply) -> bool {
    matches!(
        (purpose, reply),
        (_, Reply::Failed(_))
            | (Purpose::Start | Purpose::SelfTest, Reply::Passed)
            | (Purpose::Build(_), Reply::Built(_))
            | (Purpose::Load(_), Reply::Loaded(_) | Reply::Damaged)
            | (Purpose::Fetch(_) | Purpose::Share, Reply::Fetched | Reply::Missing)
            | (Purpose::Run, Reply::Ran(_) | Reply::Altered(_) | Reply::Missing)
            | (Purpose::Hash(_), Reply::Hashed(_) | Reply::Missing)
            | (Purpose::Compare, Reply::Compared(_) | Reply::Missing)
    )
}

/// Ends a worker that has failed. If its device is lost, so are the device's other workers.
pub(crate) fn end_worker(state: &mut SchedulerState, id: WorkerId, failure: Failure) {
    if !stop_worker(state, id, Some(&failure)) {
        return;
    }
    state.out.notify(Notice::WorkerLost(id, failure.clone()));
    let lane = state.topology.lanes.iter().find(|lane| lane.worker == id);
    if let Some(lane) = lane.filter(|_| failure.kind == ErrorKind::DeviceLost) {
        for worker in state.topology.workers_of(lane.device).collect::<Vec<_>>() {
            state.workers.note_device_lost(worker, &failure);
            end_worker(state, worker, failure.clone());
        }
    }
}

/// Kills a worker: its lanes lose what they held, and each of their tasks ends. With no `failure`,
/// nothing is held against the worker. False if it was not running.
pub(crate) fn stop_worker(
    state: &mut SchedulerState,
    id: WorkerId,
    failure: Option<&Failure>,
) -> bool {
    if !state.workers.is_running(id) {
        return false;
    }
    let now = state.now();
    let lanes = state.workers.lanes(id).iter().filter_map(|&lane| state.topology.lane(lane));
    let lanes: Vec<Lane> = lanes.copied().collect();
    let never_ready = !lanes.iter().all(|lane| state.lanes.is_ready(lane.id));
    let doing = || lanes.iter().filter_map(|lane| state.queues.current(lane.id));
    if doing().any(|purpose| purpose == Purpose::Run) {
        state.workers.note_run(id);
    }
    state.workers.stop(id, failure, never_ready, doing().count(), now);
    state.out.push(Command::Kill(id));
    for lane in &lanes {
        // Only the first task had begun. The others may simply be sent again.
        let mut reply = failure.cloned().map_or(Reply::Missing, Reply::Failed);
        while let Some(task) = state.queues.pop(lane.id, now) {
            replies::end_task(state, lane, task, core::mem::replace(&mut reply, Reply::Missing));
        }
        state.lanes.mark_down(lane.id);
        state.store.forget_lane(lane.id);
        state.kernels.reload_on(lane.id);
    }
    if !never_ready && failure.is_some_and(|failure| !failure.is_host_limit()) {
        state.health.note_worker_loss(id, state.timer.after(state.policy.rules.quarantine.window));
    }
    true
}

/// Acts on what a device's own sensors say.
pub(crate) fn follow_advice(state: &mut SchedulerState, device: DeviceId, assessment: Assessment) {
    state.health.assess(device, assessment);
    let reason = || assessment.concern.map(|why| why.to_string()).unwrap_or_default();
    match assessment.advice {
        Advice::Use | Advice::Wait => {}
        Advice::Restart => {
            let name = state.topology.name(Unit::Device(device));
            let message = format!("the workers of {name} were replaced: {}", reason());
            let failure = Failure::fatal(ErrorKind::WorkerLost, Blame::Driver, message);
            for worker in state.topology.workers_of(device).collect::<Vec<_>>() {
                end_worker(state, worker, failure.clone());
            }
        }
        Advice::Remove => quarantine::remove_device(state, device, reason()),
    }
}
