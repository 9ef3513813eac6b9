//! Starts workers, and builds kernels on their lanes.

use super::state::SchedulerState;
use crate::protocol::{
    Command, Failure, KernelId, Lane, Notice, QueueId, Reply, Task, Topology, WorkerId,
};
use crate::store::{Build, Kernel, Kernels};
use crate::workers::{Pending, Purpose};
use alloc::format;
use alloc::vec::Vec;
use tercet_policies::{Blame, ErrorKind};

pub(crate) fn start_worker(state: &mut SchedulerState, worker: WorkerId) {
    let now = state.now();
    let Some(generation) = state.workers.start(worker, now) else { return };
    state.out.push(Command::Start { worker, generation });
    let start = Pending { purpose: Purpose::Start, key: None, limit: state.policy.workers.start };
    state.workers.lanes(worker).iter().for_each(|&lane| state.queues.push(lane.into(), start, now));
}

/// Works towards one of the lane's queues being up. True once it is.
pub(crate) fn bring_up(
    state: &mut SchedulerState,
    lane: &Lane,
    queue: QueueId,
) -> Result<bool, Failure> {
    if state.lanes.is_ready(queue) {
        return Ok(true);
    }
    if state.lanes.is_ready(lane.id) {
        state.lanes.refusal(queue).cloned().map_or(Ok(()), Err)?;
        if state.queues.len(queue) == 0 {
            let open =
                Pending { purpose: Purpose::Open, key: None, limit: state.policy.workers.start };
            state.send_pending(queue, Task::Open, open);
        }
        return Ok(false);
    }
    if let Some(lost) = state.workers.lost(lane.worker) {
        return Err(Failure { fatal: false, ..lost.clone() });
    }
    // After its first start, a worker is restarted by `supervision`.
    if state.workers.generation(lane.worker) == 0 {
        start_worker(state, lane.worker);
    }
    Ok(false)
}

/// Works towards the queue being up with the kernel loaded. True once it is.
pub(crate) fn bring_kernel(
    state: &mut SchedulerState,
    lane: &Lane,
    queue: QueueId,
    id: KernelId,
) -> Result<bool, Failure> {
    let up = bring_up(state, lane, queue)?;
    match state.kernels.require(id)?.build(queue).cloned() {
        Some(Build::Ready) => return Ok(up),
        Some(Build::Barred(why)) => return Err(Failure { fatal: false, ..why }),
        // The worker that this failure ended has been replaced since.
        Some(Build::Failed(why)) if why.fatal && up => build(state, queue, id),
        Some(Build::Failed(why)) => {
            state.kernels.update_each(&[id], |kernel| kernel.forget_failed_build(queue));
            // Another launch may be waiting for the same build, and must now ask for it again.
            state.timer.wake_now();
            return Err(why);
        }
        None | Some(Build::Due) if up => build(state, queue, id),
        _ => {}
    }
    Ok(false)
}

/// Has a queue that has just started build the kernels that it had in its last worker.
pub(crate) fn rebuild_kernels(state: &mut SchedulerState, queue: QueueId) {
    let due = state.kernels.iter().filter(|(_, kernel)| kernel.build(queue) == Some(&Build::Due));
    for id in due.map(|(id, _)| id).collect::<Vec<_>>() {
        build(state, queue, id);
    }
}

fn build(state: &mut SchedulerState, queue: QueueId, id: KernelId) {
    let Some(kernel) = state.kernels.get_mut(id) else { return };
    kernel.begin_build(queue);
    let limit = state.policy.rules_for(kernel.name()).deadline.build;
    let pending = Pending { purpose: Purpose::Build(id), key: None, limit };
    state.send_pending(queue, Task::Build(id), pending);
}

/// Takes in a lane's reply to a build.
pub(crate) fn end_build(
    kernels: &mut Kernels,
    topology: &Topology,
    (lane, queue): (&Lane, QueueId),
    id: KernelId,
    reply: &Reply,
) {
    let Some(kernel) = kernels.get_mut(id) else { return };
    match reply {
        Reply::Failed(failure) if failure.kind == ErrorKind::Unsupported => {
            let bar = Failure::unsupported(topology.refusal(lane, &failure.message));
            kernel.forget_failed_build(queue);
            bar_from_device(kernel, topology, lane, &bar);
        }
        _ => kernel.end_build(queue, reply),
    }
}

/// Bars a kernel from a compiler that refused it, if another host has built it. Gives the bar.
pub(crate) fn blame_host(
    state: &mut SchedulerState,
    (lane, queue): (&Lane, QueueId),
    id: KernelId,
    failure: &Failure,
) -> Option<Failure> {
    let SchedulerState { topology, workers, lanes, kernels, timer, out, .. } = state;
    let is_refusal = matches!(failure.kind, ErrorKind::Build | ErrorKind::Resources)
        && !failure.fatal
        && !failure.is_host_limit()
        && lanes.refusal(queue).is_none()
        && workers.lost(lane.worker).is_none();
    let kernel = kernels.get_mut(id).filter(|_| is_refusal)?;
    let mut others = topology.lanes.iter().filter(|other| other.host != lane.host);
    others.find(|other| kernel.lane_limits(other.id).is_some())?;
    let (name, log) = (kernel.name(), failure.message.trim_end());
    let why = format!("it cannot build `{name}`, though another host can: {log}");
    let why = topology.refusal(lane, &why);
    out.notify(Notice::BuildFailed(lane.id, why.clone()));
    let bar = Failure::new(ErrorKind::Unsupported, Blame::Host, why);
    bar_from_device(kernel, topology, lane, &bar);
    // Other launches that wait for these lanes may have had their turn.
    timer.wake_now();
    Some(bar)
}

/// Bars a kernel from all lanes that have this lane's device and backend.
fn bar_from_device(kernel: &mut Kernel, topology: &Topology, lane: &Lane, bar: &Failure) {
    let alike = |other: &&Lane| (other.device, other.backend) == (lane.device, lane.backend);
    topology.lanes.iter().filter(alike).for_each(|lane| kernel.bar_from(lane.id, bar.clone()));
}
