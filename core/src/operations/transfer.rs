//! Moves values between the host and the lanes. Every move is checked against the value's digest.

use super::state::SchedulerState;
use crate::protocol::{Command, Failure, LaneId, Outbox, Task, ValueId, Version, Work};
use crate::store::{Holding, HostCopy, Store, Value, contents_lost};
use crate::timer::{TimeBudget, time_for};
use core::time::Duration;

/// A second lane is asked for a value when the first takes `HEDGE_AFTER` plus the time at
/// `HEDGE_RATE`, or sooner if that is more than 1 / `HEDGE_DIVISOR` of the callers' time.
const HEDGE_AFTER: Duration = Duration::from_millis(50);
const HEDGE_RATE: u64 = 200_000_000;
const HEDGE_DIVISOR: u32 = 8;

/// Works towards the lane holding `version`. True once a task sent now will find it.
pub(crate) fn bring_to_lane(
    state: &mut SchedulerState,
    lane: LaneId,
    version: Version,
) -> Result<bool, Failure> {
    if let Some(Holding::Verified | Holding::Loading) = state.store.holding(version.value, lane) {
        return Ok(true);
    }
    let on_host = can_upload(state, lane, version.value) || bring_to_host(state, version.value)?;
    if on_host {
        let upload = begin_upload(&mut state.store, lane, version);
        state.send(lane, upload);
    }
    Ok(on_host)
}

/// Whether the lane can take the host's copy from where that lies now.
pub(crate) fn can_upload(state: &SchedulerState, lane: LaneId, value: ValueId) -> bool {
    match state.store.get(value).map(Value::host) {
        Some(HostCopy::OnDevice(device)) => {
            state.topology.lane(lane).is_some_and(|it| device.has(it))
        }
        copy => copy == Some(HostCopy::Present),
    }
}

/// Notes that the host's copy is on its way to the lane, and gives the task to send.
pub(crate) fn begin_upload(store: &mut Store, lane: LaneId, version: Version) -> Task {
    store.update(version.value, |value| value.begin_upload(lane));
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
    let (len, patience) = (value.len(), hedge_delay(value, &state.budget));
    let due = value.last_asked_at().map_or(Duration::ZERO, |at| at.saturating_add(patience));
    if let (Some(lane), Some(version)) = (best_source(state, value), state.store.version(id))
        && state.timer.reached(due)
    {
        state.store.update(id, |value| value.begin_fetch(lane, state.timer.now()));
        state.send(lane, Task::Fetch(version, len));
        state.timer.wake_at(state.timer.after(patience));
    }
    Ok(false)
}

/// The lane to ask next. After a failure the turn passes on, so one bad lane cannot hold up a read.
fn best_source(state: &SchedulerState, value: &Value) -> Option<LaneId> {
    let (count, failed) = (value.unasked_holders().count(), value.failed_fetches() as usize);
    let best = value.unasked_holders().enumerate().min_by_key(|&(at, lane)| {
        let distrusted = state.topology.lane(lane).is_none_or(|it| !state.health.is_serving(it));
        let failures = state.lanes.repeated_fetch_failures(lane);
        (failures, state.queues.len(lane), distrusted, (at + failed) % count)
    });
    best.map(|(_, lane)| lane)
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
pub(crate) fn rename(state: &mut SchedulerState, lane: LaneId, old: ValueId, new: ValueId) {
    if old != new && state.store.holding(old, lane).is_some() {
        state.store.rename_verified(lane, old, new, &mut state.out);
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
pub(crate) fn rehash_inputs(state: &mut SchedulerState, lane: LaneId, work: &Work) {
    for input in work.inputs() {
        if state.store.is_verified_on(input.value, lane) {
            state.send(lane, Task::Hash(input.value));
        }
    }
}

/// If the host's copy of a value lies on a device, has it moved to the host.
pub(crate) fn move_to_host(store: &mut Store, out: &mut Outbox, value: ValueId) {
    if store.get(value).is_some_and(|it| matches!(it.host(), HostCopy::OnDevice(_))) {
        check_host_copy(store, out, value);
    }
}
