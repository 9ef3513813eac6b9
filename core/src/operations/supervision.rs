//! Watches the workers: checks that each reply fits its task, ends a worker that fails, hangs or
//! sends nonsense, and starts it again.

use super::state::SchedulerState;
use super::{builds, quarantine, replies};
use crate::protocol::{
    Command, DeviceId, Failure, Lane, MOST_SALVAGED, Notice, QueueId, Reply, Unit, WorkerId,
};
use crate::timer::Timer;
use crate::workers::{Purpose, TaskQueues, WorkerTable};
use alloc::format;
use alloc::string::ToString;
use alloc::vec::Vec;
use tercet_policies::{Advice, Assessment, Blame, ErrorKind};

/// Kills the workers whose tasks ran out of time, and starts those that are due.
pub(crate) fn supervise(state: &mut SchedulerState) {
    while let Some((at, queue, &task)) = state.queues.next_expiry()
        && state.timer.reached(at)
        && let Some(&lane) = state.topology.lane(queue.lane)
    {
        let doing = match task.purpose {
            Purpose::Start | Purpose::Open => "start",
            Purpose::Build(_) => "build the kernel",
            Purpose::Run(_) => "finish the kernel",
            _ => "answer",
        };
        let message = format!("{} did not {doing} within {:?}", state.lane_name(&lane), task.limit);
        let failure = Failure::fatal(ErrorKind::Timeout, Blame::Unknown, message);
        end_for(state, lane.worker, failure, Some((queue, task.purpose)));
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
    queue: QueueId,
    generation: u32,
    reply: Reply,
) {
    let Some(&lane) = state.topology.lane(queue.lane) else { return };
    if !state.workers.is_current(lane.worker, generation) {
        return;
    }
    let fatal = match (state.queues.current(queue), &reply) {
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
    } else if let Some(task) = state.queues.pop(queue, state.timer.now()) {
        replies::end_task(state, (&lane, queue), task, reply);
    }
}

fn fits(purpose: Purpose, reply: &Reply) -> bool {
    matches!(
        (purpose, reply),
        (_, Reply::Failed(_))
            | (Purpose::Start | Purpose::Open | Purpose::SelfTest, Reply::Passed)
            | (Purpose::Build(_), Reply::Built(_))
            | (Purpose::Load(_), Reply::Loaded(_) | Reply::Damaged)
            | (Purpose::Fetch(_) | Purpose::Share, Reply::Fetched | Reply::Missing)
            | (Purpose::Copy(_), Reply::Loaded(_) | Reply::Damaged | Reply::Missing)
            | (Purpose::Run(_), Reply::Ran(_) | Reply::Altered(_) | Reply::Missing)
            | (Purpose::Hash(_), Reply::Hashed(_) | Reply::Missing)
            | (Purpose::Compare, Reply::Compared(_) | Reply::Missing)
    )
}

/// Ends a worker that has failed. If its device is lost, so are the device's other workers.
pub(crate) fn end_worker(state: &mut SchedulerState, id: WorkerId, failure: Failure) {
    end_for(state, id, failure, None);
}

/// A task that a queue is doing.
type Running = (QueueId, Purpose);

/// `overdue` is the task whose time ran out, if that is the failure.
fn end_for(state: &mut SchedulerState, id: WorkerId, failure: Failure, overdue: Option<Running>) {
    if !stop_worker(state, id, Some(&failure), overdue) {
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
    overdue: Option<Running>,
) -> bool {
    if !state.workers.is_running(id) {
        return false;
    }
    let now = state.now();
    let lanes = state.workers.lanes(id).iter().filter_map(|&lane| state.topology.lane(lane));
    let lanes: Vec<Lane> = lanes.copied().collect();
    let never_ready = !lanes.iter().all(|lane| state.lanes.is_ready(lane.id));
    let queues = lanes.iter().flat_map(Lane::all_queues);
    let running: Vec<Running> =
        queues.filter_map(|queue| Some((queue, state.queues.current(queue)?))).collect();
    if running.iter().any(|(_, purpose)| purpose.is_run()) {
        state.workers.note_run(id);
    }
    state.workers.stop(id, failure, never_ready, running.len(), now);
    state.out.push(Command::Kill(id));
    // Calls that have had their turn in this pass must collect what their tasks end with.
    state.timer.wake_now();
    let interrupted = match failure {
        Some(failure) if failure.kind != ErrorKind::DeviceLost => {
            find_interrupted(state, id, &running, overdue)
        }
        _ => Vec::new(),
    };
    for lane in &lanes {
        for queue in lane.all_queues() {
            // Only the first task had begun. The others may simply be sent again.
            let mut reply = failure.cloned().map_or(Reply::Missing, Reply::Failed);
            while let Some(task) = state.queues.pop(queue, now) {
                if let (Some(key), Reply::Failed(_)) = (task.key, &reply)
                    && interrupted.contains(&queue)
                {
                    state.suspects.note_interrupted(key);
                }
                let reply = core::mem::replace(&mut reply, Reply::Missing);
                replies::end_task(state, (lane, queue), task, reply);
            }
            if queue.index == 0 || state.lanes.is_ready(queue) {
                state.store.forget_queue(queue);
            }
        }
        state.lanes.mark_down(lane.id);
        state.kernels.reload_on(lane.id);
    }
    if !never_ready && failure.is_some_and(|failure| !failure.is_host_limit()) {
        state.health.note_worker_loss(id, state.timer.after(state.policy.rules.quarantine.window));
    }
    true
}

/// The queues whose runs are not to be blamed for a worker's end, and are sent again. If a task was
/// `overdue`, those are the runs of other work. After a crash beside other work they are all runs,
/// and their launches become suspects.
fn find_interrupted(
    state: &mut SchedulerState,
    worker: WorkerId,
    running: &[Running],
    overdue: Option<Running>,
) -> Vec<QueueId> {
    let suspects = &mut state.suspects;
    let undecided = |purpose| suspects.launch_of(purpose);
    let is_interrupted = |&&(queue, purpose): &&Running| match overdue {
        Some((late, cause)) => {
            late.index != queue.index
                || cause.vote().zip(purpose.vote()).is_some_and(|(its, own)| its != own)
        }
        None => {
            let own = undecided(purpose);
            let ran_alone = own.is_some_and(|launch| suspects.contains(launch, worker));
            running.iter().any(|&(other, doing)| {
                (other.index != queue.index && !ran_alone)
                    || undecided(doing).zip(own).is_some_and(|(its, own)| its != own)
            })
        }
    };
    let runs = running.iter().filter(|(_, purpose)| purpose.is_run()).filter(is_interrupted);
    let runs: Vec<_> = runs.map(|&(queue, purpose)| (queue, undecided(purpose))).collect();
    let launches = runs.iter().filter_map(|&(_, launch)| launch).filter(|_| overdue.is_none());
    launches.for_each(|launch| suspects.add(launch, worker));
    runs.into_iter().map(|(queue, _)| queue).collect()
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
