//! What the end of each kind of task changes in the state.

use super::state::SchedulerState;
use super::{builds, sanctions, transfer};
use crate::protocol::{Command, Failure, Lane, Notice, QueueId, Reply, Task, ValueId};
use crate::workers::{Pending, Purpose};
use alloc::format;
use tercet_policies::{Blame, ErrorKind, Finding};

/// Takes in the reply to a task, and keeps it for the task's sender if that will collect it.
pub(crate) fn end_task(
    state: &mut SchedulerState,
    (lane, queue): (&Lane, QueueId),
    task: Pending,
    reply: Reply,
) {
    let wrong_answers =
        matches!(&reply, Reply::Failed(f) if f.kind == ErrorKind::Mismatch && !f.fatal);
    match (task.purpose, &reply) {
        (Purpose::Start, _) if wrong_answers => {
            sanctions::incident(state, lane, Finding::PERSISTENT)
        }
        (Purpose::Open, Reply::Failed(failure)) if !failure.fatal => {
            state.lanes.note_refusal(queue, failure.clone());
            state.out.notify(Notice::QueueRefused(lane.id, failure.message.clone()));
            // Under a common cause no test would take the lane out, so one would follow another.
            if wrong_answers && !state.health.has_common_cause(state.now()) {
                sanctions::retest(state, lane, true);
            }
        }
        (Purpose::Open, Reply::Passed) => {
            state.lanes.mark_ready(queue);
            builds::rebuild_kernels(state, queue);
        }
        (Purpose::SelfTest, _) if wrong_answers && task.key.is_none() => {
            sanctions::retest(state, lane, true);
        }
        (Purpose::Start, Reply::Salvaged(digests)) => {
            state.store.adopt_salvage(queue, digests, &mut state.out);
        }
        (Purpose::Run(_), Reply::Ran(_)) => state.workers.note_run(lane.worker),
        (Purpose::Build(kernel), _) => {
            builds::end_build(&mut state.kernels, &state.topology, (lane, queue), kernel, &reply);
        }
        // The value was dropped and sent again meanwhile, so the later reply says what the queue has.
        (Purpose::Load(id) | Purpose::Copy(id), _) if is_coming(state, queue, id) => {}
        (Purpose::Load(id) | Purpose::Copy(id), Reply::Loaded(_)) => {
            state.store.update(id, |value| value.upload_succeeded(queue));
        }
        (Purpose::Load(id), _) => upload_failed(state, (lane, queue), id, &reply),
        // The other queue may have moved the value meanwhile, so this says nothing against the lane.
        (Purpose::Copy(id), _) => _ = state.store.update(id, |value| value.copy_failed(queue)),
        // `host_hashed` follows.
        (Purpose::Fetch(_), Reply::Fetched) => {}
        (Purpose::Fetch(id), _) => fetch_failed(state, (lane, queue), id, &reply),
        (Purpose::Hash(id), _) => lane_hashed(state, (lane, queue), id, &reply, task.key.is_some()),
        _ => {}
    }
    let passed = matches!(reply, Reply::Passed | Reply::Salvaged(_));
    if task.purpose == Purpose::Start && (wrong_answers || passed) {
        lane_started(state, lane);
    }
    if let Some(key) = task.key {
        state.queues.deliver(key, reply);
    }
}

fn is_coming(state: &SchedulerState, queue: QueueId, id: ValueId) -> bool {
    state.queues.has_task(queue, |it| [Purpose::Load(id), Purpose::Copy(id)].contains(&it.purpose))
}

fn lane_started(state: &mut SchedulerState, lane: &Lane) {
    state.lanes.mark_ready(lane.id.into());
    state.workers.note_ready(lane.worker, state.timer.now());
    state.topology.workers_of(lane.device).for_each(|it| state.workers.note_device_back(it));
    builds::rebuild_kernels(state, lane.id.into());
}

fn upload_failed(
    state: &mut SchedulerState,
    (lane, queue): (&Lane, QueueId),
    id: ValueId,
    reply: &Reply,
) {
    state.store.update(id, |value| value.upload_failed(queue, *reply == Reply::Damaged));
    // A lane that cannot take the copy from its device can still take it from the host.
    transfer::move_to_host(&mut state.store, &mut state.out, id);
    let failure = match reply {
        Reply::Failed(failure) => failure.clone(),
        Reply::Damaged => {
            transfer::check_host_copy(&mut state.store, &mut state.out, id);
            let message = format!("uploads to {} keep arriving damaged", state.lane_name(lane));
            Failure::new(ErrorKind::Mismatch, Blame::Hardware, message)
        }
        _ => return,
    };
    state.lanes.note_upload_failure(queue, failure);
}

fn fetch_failed(
    state: &mut SchedulerState,
    (lane, queue): (&Lane, QueueId),
    id: ValueId,
    reply: &Reply,
) {
    let (now, worker_alive) = (state.now(), state.workers.is_running(lane.worker));
    state.store.update(id, |value| value.fetch_failed(queue, worker_alive, now));
    state.store.request_replay_plan();
    state.lanes.note_fetch(lane.id, false);
    match reply {
        _ if !worker_alive || !state.store.is_verified_on(id, queue) => {}
        // Either the lane's copy or the transfer is at fault. Hashing the copy tells which.
        Reply::Damaged => {
            state.health.note_damaged_fetch(queue, id);
            state.send(queue, Task::Hash(id));
        }
        Reply::Missing => state.store.discard(id, queue, &mut state.out),
        _ => {}
    }
}

/// Takes in the result of hashing a lane's copy again. If an examination asked for that, the
/// examination gives the strike.
fn lane_hashed(
    state: &mut SchedulerState,
    (lane, queue): (&Lane, QueueId),
    id: ValueId,
    reply: &Reply,
    examined: bool,
) {
    let after_damaged_fetch = state.health.take_damaged_fetch(queue, id);
    let (Reply::Hashed(digest), Some(version)) = (reply, state.store.version(id)) else { return };
    if state.store.get(id).is_some_and(|value| !value.is_intact()) {
        state.latch_damaged("a buffer's digest has changed");
    } else if *digest != version.digest {
        // A copy that is no longer trusted was found out by an earlier hash.
        let was_trusted = state.store.is_verified_on(id, queue);
        state.store.discard(id, queue, &mut state.out);
        if was_trusted && !examined {
            state.store.update(id, |value| value.note_strike(lane.id, state.timer.now()));
            sanctions::incident(state, lane, Finding::MEMORY);
        }
    } else if after_damaged_fetch {
        sanctions::incident(state, lane, Finding::TRANSFER);
        // A copy that cannot leave its lane must not stand in the way of a replay.
        let can_be_replayed = state.store.get(id).is_some_and(|value| value.producer().is_some());
        if can_be_replayed && state.lanes.repeated_fetch_failures(lane.id) > 0 {
            state.store.discard(id, queue, &mut state.out);
        }
    }
}

/// Takes in the host's hash of a copy that it has just fetched `from` a lane, or that it held.
pub(crate) fn host_hashed(
    state: &mut SchedulerState,
    id: ValueId,
    from: Option<QueueId>,
    intact: bool,
) {
    match from.and_then(|queue| Some((*state.topology.lane(queue.lane)?, queue))) {
        Some((lane, queue)) if intact => {
            let is_wanted = state.store.update(id, |it| it.fetch_succeeded(queue)).is_some();
            state.lanes.note_fetch(lane.id, true);
            state.store.cut_lineage(id);
            if !is_wanted {
                state.out.push(Command::ReleaseHost(id));
            }
        }
        Some((lane, queue)) => fetch_failed(state, (&lane, queue), id, &Reply::Damaged),
        None => {
            if !intact {
                state.store.request_replay_plan();
            }
            let at_fault = state.store.update(id, |value| value.end_host_check(intact));
            for queue in at_fault.unwrap_or_default() {
                if let Some(&lane) = state.topology.lane(queue.lane) {
                    sanctions::incident(state, &lane, Finding::TRANSFER);
                }
            }
        }
    }
}
