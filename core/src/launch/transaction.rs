//! The writes and reads that commit or roll back with a launch.
//!
//! A write's value is an input of the launch, but becomes its buffer's only at the commit. That
//! waits until the host has verified every read, so no failure can follow it.

use super::outputs::Outputs;
use crate::operations::{SchedulerState, transfer};
use crate::protocol::{BufferId, Failure, Transfers, Version};

/// Refuses a write or a read that could not be made on its own either.
pub(super) fn check(
    state: &SchedulerState,
    transfers: &Transfers,
    is_output: impl Fn(BufferId) -> bool,
) -> Result<(), Failure> {
    for &(buffer, _) in &transfers.writes {
        state.buffers.get(buffer)?;
    }
    for &buffer in &transfers.reads {
        if transfers.written(buffer).is_none() && !is_output(buffer) {
            state.buffers.get(buffer)?.require_version(&state.store)?;
        }
    }
    Ok(())
}

/// What the buffer will hold after the commit.
fn final_version(
    state: &SchedulerState,
    transfers: &Transfers,
    outputs: &Outputs,
    buffer: BufferId,
) -> Result<Version, Failure> {
    let new = outputs.value_of(buffer).or_else(|| transfers.written(buffer));
    match new.and_then(|value| state.store.version(value)) {
        Some(version) => Ok(version),
        None => state.buffers.get(buffer)?.require_version(&state.store),
    }
}

/// Has each read's copy hashed again, if it has lain on the host.
pub(super) fn check_reads(state: &mut SchedulerState, transfers: &Transfers, outputs: &Outputs) {
    for &buffer in &transfers.reads {
        if let Ok(version) = final_version(state, transfers, outputs, buffer) {
            transfer::check_host_copy(&mut state.store, &mut state.out, version.value);
        }
    }
}

/// Works towards the host holding every read. True once it does.
pub(super) fn bring_reads(
    state: &mut SchedulerState,
    transfers: &Transfers,
    outputs: &Outputs,
) -> Result<bool, Failure> {
    let mut on_host = true;
    for &buffer in &transfers.reads {
        let version = final_version(state, transfers, outputs, buffer)?;
        on_host &= transfer::bring_to_caller(state, version.value)?;
    }
    Ok(on_host)
}

/// Commits the writes, and then the outputs, which may replace them.
pub(super) fn commit(state: &mut SchedulerState, transfers: &Transfers, outputs: &Outputs) {
    let SchedulerState { buffers, store, out, .. } = state;
    transfers.writes.iter().for_each(|&(buffer, value)| buffers.commit(buffer, value, store, out));
    outputs.commit(buffers, store, out);
}
