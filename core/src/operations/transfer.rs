//! Moves values between the host and the lanes. Every move is checked against the value's digest.

use super::builds;
use super::state::SchedulerState;
use crate::protocol::{Command, Failure, Outbox, QueueId, Task, ValueId, Version, Work};
use crate::store::{Holding, HostCopy, Store, Value, contents_lost};
use crate::timer::{TimeBudget, time_for};
use crate::workers::Purpose;
use core::time::Duration;

/// A second lane is asked for a value when the first takes `HEDGE_AFTER` plus the time at
/// `HEDGE_RATE`, or sooner if that is more than 1 / `HEDGE_DIVISOR` of the callers' time.
const HEDGE_AFTER: Duration = Duration::from_millis(50);
const HEDGE_RATE: u64 = 200_000_000;
const HEDGE_DIVISOR: u32 = 8;
/// A fetch goes around a task that has run for this long.
const HELD_UP: Duration = Duration::from_millis(2);
/// The most bytes that a call copies to another queue to get around other work. The copies take
/// memory for as long as their values live.
pub(crate) const LARGEST_COPY: u64 = 64 << 20;

/// Works towards the queue holding `version`. True once a task sent now will find it.
pub(crate) fn bring_to_lane(
    state: &mut SchedulerState,
    queue: QueueId,
    version: Version,
) -> Result<bool, Failure> {
    if let Some(Holding::Verified | Holding::Loading) = state.store.holding(version.value, queue) {
        return Ok(true);
    }
    if copy_within_lane(state, queue, version) {
        return Ok(true);
    }
    let on_host = can_upload(state, queue, version.value) || bring_to_host(state, version.value)?;
    if on_host {
        let upload = begin_upload(&mut state.store, queue, version);
        state.send(queue, upload);
    }
    Ok(on_host)
}

/// Has the queue copy the value from another queue of its lane, however busy that is. False if it
/// cannot.
fn copy_within_lane(state: &mut SchedulerState, queue: QueueId, version: Version) -> bool {
    let source = state.store.get(version.value).and_then(|value| value.copy_source(queue));
    let Some(source) = source else { return false };
    state.store.update(version.value, |value| value.begin_upload(queue));
    state.send(queue, Task::CopyFrom(version, state.store.len_of(version.value), source.index));
    true
}

/// Whether the lane can take the host's copy from where that lies now.
pub(crate) fn can_upload(state: &SchedulerState, queue: QueueId, value: ValueId) -> bool {
    match state.store.get(value).map(Value::host) {
        Some(HostCopy::OnDevice(device)) => {
            state.topology.lane(queue.lane).is_some_and(|it| device.has(it))
        }
        copy => copy == Some(HostCopy::Present),
    }
}

/// Notes that the host's copy is on its way to the lane, and gives the task to send.
pub(crate) fn begin_upload(store: &mut Store, queue: QueueId, version: Version) -> Task {
    store.update(version.value, |value| value.begin_upload(queue));
    Task::Load(version, store.len_of(version.value))
}

/// Works towards the host holding a value. True once it does.
pub(crate) fn bring_to_host(state: &mut SchedulerState, id: ValueId) -> Result<bool, Failure> {
    let value = state.store.get(id).filter(|value| !value.is_lost()).ok_or_else(contents_lost)?;
    match value.host() {
        HostCopy::Absent => {}
        HostCopy::OnDevice(_) => {
            check_host_copy(&mut state.store, &mut state.out, id);
            return Ok(false);
        }
        copy => return Ok(copy == HostCopy::Present),
    }
    if !value.is_available() {
        // The replay is already at work on the value.
        return state.store.replay_stall().cloned().map_or(Ok(false), Err);
    }
    value.check_fetch_pause(&mut state.timer)?;
    let patience = hedge_delay(value, &state.budget);
    let due = value.last_asked_at().map_or(Duration::ZERO, |at| at.saturating_add(patience));
    if let (Some(queue), Some(version)) = (best_source(state, value), state.store.version(id))
        && state.timer.reached(due)
    {
        fetch(state, queue, version);
    }
    Ok(false)
}

/// As `bring_to_host`, for a caller who waits. If each fetch is held up by a long task, the value
/// leaves through a queue that is idle.
pub(crate) fn bring_to_caller(state: &mut SchedulerState, id: ValueId) -> Result<bool, Failure> {
    if bring_to_host(state, id)? {
        return Ok(true);
    }
    let Some((value, version)) = state.store.get(id).zip(state.store.version(id)) else {
        return Ok(false);
    };
    let SchedulerState { queues, timer, topology, lanes, .. } = state;
    let is_held_up = |queue: QueueId| {
        queues.has_task(queue, |task| task.purpose == Purpose::Fetch(id))
            && queues.current(queue) != Some(Purpose::Fetch(id))
            && queues.busy_since(queue).is_some_and(|at| timer.reached(at.saturating_add(HELD_UP)))
    };
    let lane = value.asked_holders().next().and_then(|queue| topology.lane(queue.lane));
    let Some(&lane) = lane.filter(|lane| lane.queues > 1) else { return Ok(false) };
    if value.host() != HostCopy::Absent || !value.asked_holders().all(is_held_up) {
        return Ok(false);
    }
    let is_idle = |queue: &QueueId| queue.index != QueueId::URGENT && queues.len(*queue) == 0;
    let is_coming = |queue| {
        queues.current(queue).is_some_and(|it| it == Purpose::Open || it == Purpose::Copy(id))
    };
    let can_copy = |queue: &QueueId| {
        value.holding(*queue).is_none()
            && value.copy_source(*queue).is_some()
            && lanes.refusal(*queue).is_none()
    };
    let may_copy = state.policy.queue.overlap
        && value.len() <= LARGEST_COPY
        && !lane.all_queues().any(is_coming);
    let idle_holder = value.unasked_holders().find(is_idle);
    let target = lane.all_queues().filter(is_idle).find(can_copy).filter(|_| may_copy);
    if let Some(queue) = idle_holder {
        fetch(state, queue, version);
    } else if let Some(queue) = target
        && builds::bring_up(state, &lane, queue) == Ok(true)
    {
        copy_within_lane(state, queue, version);
    }
    Ok(false)
}

fn fetch(state: &mut SchedulerState, queue: QueueId, version: Version) {
    let Some(value) = state.store.get(version.value) else { return };
    let (len, patience) = (value.len(), hedge_delay(value, &state.budget));
    state.store.update(version.value, |value| value.begin_fetch(queue, state.timer.now()));
    state.send(queue, Task::Fetch(version, len));
    state.timer.wake_at(state.timer.after(patience));
}

/// The queue to ask next. After a failure the turn passes on, so one bad lane cannot hold up a read.
fn best_source(state: &SchedulerState, value: &Value) -> Option<QueueId> {
    let (count, failed) = (value.unasked_holders().count(), value.failed_fetches() as usize);
    let best = value.unasked_holders().enumerate().min_by_key(|&(at, queue)| {
        let distrusted =
            state.topology.lane(queue.lane).is_none_or(|it| !state.health.is_serving(it));
        let failures = state.lanes.repeated_fetch_failures(queue.lane);
        (failures, state.queues.len(queue), distrusted, (at + failed) % count)
    });
    best.map(|(_, queue)| queue)
}

pub(crate) fn hedge_delay(value: &Value, budget: &TimeBudget) -> Duration {
    let delay = HEDGE_AFTER.saturating_add(time_for(value.len(), HEDGE_RATE));
    delay.min(budget.allowed() / HEDGE_DIVISOR)
}

/// Whether every lane that holds a value has been asked for it, and has taken too long.
pub(crate) fn is_fetch_overdue(state: &mut SchedulerState, id: ValueId) -> bool {
    let Some(value) = state.store.get(id) else { return false };
    let delay = hedge_delay(value, &state.budget);
    value.host() == HostCopy::Absent
        && value.unasked_holders().next().is_none()
        && value.last_asked_at().is_some_and(|at| state.timer.reached(at.saturating_add(delay)))
}

/// Has a lane hold its copy of `old` as `new`, whose digest that copy has.
pub(crate) fn rename(state: &mut SchedulerState, queue: QueueId, old: ValueId, new: ValueId) {
    if old != new && state.store.holding(old, queue).is_some() {
        state.store.rename_verified(queue, old, new, &mut state.out);
        // Whoever waits for a slow fetch now has another lane to ask.
        if state.store.get(new).is_some_and(Value::is_being_fetched) {
            state.timer.wake_now();
        }
    }
}

/// Has the host hash its copy again, unless the host is already doing so.
pub(crate) fn check_host_copy(store: &mut Store, out: &mut Outbox, value: ValueId) {
    if let Some(digest) = store.update(value, Value::begin_host_check).flatten() {
        out.push(Command::CheckHost(Version { value, digest }));
    }
}

/// Has a lane hash its copies of a launch's inputs again. Damaged copies are then dropped.
pub(crate) fn rehash_inputs(state: &mut SchedulerState, queue: QueueId, work: &Work) {
    for input in work.inputs() {
        if state.store.is_verified_on(input.value, queue) {
            state.send(queue, Task::Hash(input.value));
        }
    }
}

/// If the host's copy of a value lies on a device, has it moved to the host.
pub(crate) fn move_to_host(store: &mut Store, out: &mut Outbox, value: ValueId) {
    if store.get(value).is_some_and(|it| matches!(it.host(), HostCopy::OnDevice(_))) {
        check_host_copy(store, out, value);
    }
}
