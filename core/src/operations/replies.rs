//! What the end of each kind of task changes in the state.

use super::state::SchedulerState;
use super::{builds, sanctions, transfer};
use crate::protocol::{Command, Failure, Lane, LaneId, Reply, Task, ValueId};
use crate::workers::{Pending, Purpose};
use alloc::format;
use tercet_policies::{Blame, ErrorKind, Finding};

/// Takes in the reply to a task, and keeps it for the task's sender if that will collect it.
pub(crate) fn end_task(state: &mut SchedulerState, lane: &Lane, task: Pending, reply: Reply) {
    let wrong_answers =
        matches!(&reply, Reply::Failed(f) if f.kind == ErrorKind::Mismatch && !f.fatal);
    match (task.purpose, &reply) {
        (Purpose::Start, _) if wrong_answers => {
            sanctions::incident(state, lane, Finding::PERSISTENT)
        }
        (Purpose::SelfTest, _) if wrong_answers && task.key.is_none() => {
            sanctions::retest(state, lane, true);
        }
        (Purpose::Start, Reply::Salvaged(digests)) => {
            state.store.adopt_salvage(lane.id, digests, &mut state.out);
        }
        (Purpose::Run, Reply::Ran(_)) => state.workers.note_run(lane.worker),
        (Purpose::Build(kernel), _) => {
            builds::end_build(&mut state.kernels, &state.topology, lane, kernel, &reply);
        }
        (Purpose::Load(id), Reply::Loaded(_)) => {
            state.store.update(id, |value| value.upload_succeeded(lane.id));
        }
        (Purpose::Load(id), _) => upload_failed(state, lane, id, &reply),
        // `host_hashed` follows.
        (Purpose::Fetch(_), Reply::Fetched) => {}
        (Purpose::Fetch(id), _) => fetch_failed(state, lane, id, &reply),
        (Purpose::Hash(id), _) => lane_hashed(state, lane, id, &reply, task.key.is_some()),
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

fn lane_started(state: &mut SchedulerState, lane: &Lane) {
    state.lanes.mark_ready(lane.id);
    state.workers.note_ready(lane.worker, state.timer.now());
    state.topology.workers_of(lane.device).for_each(|it| state.workers.note_device_back(it));
    builds::rebuild_kernels(state, lane);
}

fn upload_failed(state: &mut SchedulerState, lane: &Lane, id: ValueId, reply: &Reply) {
    state.store.update(id, |value| value.upload_failed(lane.id, *reply == Reply::Damaged));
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
    state.lanes.note_upload_failure(lane.id, failure);
}

fn fetch_failed(state: &mut SchedulerState, lane: &Lane, id: ValueId, reply: &Reply) {
    let (now, worker_alive) = (state.now(), state.workers.is_running(lane.worker));
    state.store.update(id, |value| value.fetch_failed(lane.id, worker_alive, now));
    state.store.request_replay_plan();
    state.lanes.note_fetch(lane.id, false);
    match reply {
        _ if !worker_alive || !state.store.is_verified_on(id, lane.id) => {}
        // Either the lane's copy or the transfer is at fault. Hashing the copy tells which.
        Reply::Damaged => {
            state.health.note_damaged_fetch(lane.id, id);
            state.send(lane.id, Task::Hash(id));
        }
        Reply::Missing => state.store.discard(id, lane.id, &mut state.out),
        _ => {}
    }
}

/// Takes in the result of hashing a lane's copy again. If an examination asked for that, the
/// examination gives the strike.
fn lane_hashed(
    state: &mut SchedulerState,
    lane: &Lane,
    id: ValueId,
    reply: &Reply,
    examined: bool,
) {
    let after_damaged_fetch = state.health.take_damaged_fetch(lane.id, id);
    let (Reply::Hashed(digest), Some(version)) = (reply, state.store.version(id)) else { return };
    if *digest != version.digest {
        // A copy that is no longer trusted was found out by an earlier hash.
        let was_trusted = state.store.is_verified_on(id, lane.id);
        state.store.discard(id, lane.id, &mut state.out);
        if was_trusted && !examined {
            state.store.update(id, |value| value.note_strike(lane.id, state.timer.now()));
            sanctions::incident(state, lane, Finding::MEMORY);
        }
    } else if after_damaged_fetch {
        sanctions::incident(state, lane, Finding::TRANSFER);
        // A copy that cannot leave its lane must not stand in the way of a replay.
        let can_be_replayed = state.store.get(id).is_some_and(|value| value.producer().is_some());
        if can_be_replayed && state.lanes.repeated_fetch_failures(lane.id) > 0 {
            state.store.discard(id, lane.id, &mut state.out);
        }
    }
}

/// Takes in the host's hash of a copy that it has just fetched `from` a lane, or that it held.
pub(crate) fn host_hashed(
    state: &mut SchedulerState,
    id: ValueId,
    from: Option<LaneId>,
    intact: bool,
) {
    match from.and_then(|lane| state.topology.lane(lane)).copied() {
        Some(lane) if intact => {
            let is_wanted = state.store.update(id, |it| it.fetch_succeeded(lane.id)).is_some();
            state.lanes.note_fetch(lane.id, true);
            state.store.cut_lineage(id);
            if !is_wanted {
                state.out.push(Command::ReleaseHost(id));
            }
        }
        Some(lane) => fetch_failed(state, &lane, id, &Reply::Damaged),
        None => {
            if !intact {
                state.store.request_replay_plan();
            }
            let at_fault = state.store.update(id, |value| value.end_host_check(intact));
            for lane in at_fault.unwrap_or_default() {
                if let Some(&lane) = state.topology.lane(lane) {
                    sanctions::incident(state, &lane, Finding::TRANSFER);
                }
            }
        }
    }
}
