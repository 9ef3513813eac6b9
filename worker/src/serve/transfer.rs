//! Moving values to and from a lane. A value is stored only if its bytes have the right digest.

use super::digest::hash;
use super::values::{StoredValue, ValueCache};
use crate::link::{Disconnected, LaneEnd, LaneExports, UrgentService};
use std::os::fd::AsFd;
use std::sync::Arc;
use tercet_backends::{Lane, Memory, Slab};
use tercet_core::{ByteRanges, Failure, Reply, ValueId, Version};
use tercet_policies::{Blame, ErrorKind};

/// Receives a value from the parent. If this repairs the lane's copy, the reply says which bytes
/// were wrong.
pub(super) fn load(
    lane: &mut dyn Lane,
    end: &mut LaneEnd,
    values: &mut ValueCache,
    version: Version,
    len: u64,
) -> Result<Result<Reply, Failure>, Disconnected> {
    // A function may have given this lane's copy another size.
    if values.get(version.value).is_some_and(|old| old.len != len) {
        values.discard(lane, version.value);
    }
    let old = values.take(version.value);
    let memory = old.map_or_else(|| values.borrow(lane, len), |old| Ok(old.memory));
    let (mut differences, mut old_piece) = (ByteRanges::default(), Vec::new());
    pin_staging(lane, end, len);
    let written = end.receive_value(len, |offset, piece| {
        let memory = memory.clone()?;
        if old.is_some() {
            old_piece.resize(piece.len(), 0);
            lane.read(memory, offset, &mut old_piece)?;
            differences.compare(offset, &old_piece, piece);
        }
        lane.write(memory, offset, piece)
    })?;
    let filled = written.map(|()| differences);
    Ok(memory.and_then(|memory| store_if_right(lane, values, version, memory, len, filled)))
}

/// A slab, and where its descriptor is kept.
type SentSlab<'a> = (Slab, Option<&'a LaneExports>);

fn copy_shared(
    lane: &mut dyn Lane,
    memory: Memory,
    (slab, exports): SentSlab<'_>,
) -> Result<(), Failure> {
    let descriptor = exports.and_then(|exports| exports.slab(slab.id));
    let descriptor = descriptor.ok_or_else(|| Failure::unsupported("the slab did not arrive"))?;
    lane.copy_shared(memory, (slab, descriptor.as_fd()))
}

/// Takes a value from a slab.
pub(super) fn load_shared(
    lane: &mut dyn Lane,
    values: &mut ValueCache,
    version: Version,
    len: u64,
    slab: SentSlab<'_>,
) -> Result<Reply, Failure> {
    values.discard(lane, version.value);
    let memory = values.borrow(lane, len)?;
    // As for a damaged upload, the scheduler tries again, and then through the host.
    let filled = copy_shared(lane, memory, slab).map(|()| ByteRanges::default()).map_err(|why| {
        if why.fatal { why } else { Failure::new(ErrorKind::Mismatch, Blame::Unknown, why.message) }
    });
    store_if_right(lane, values, version, memory, len, filled)
}

/// Puts a value in a slab.
pub(super) fn share(
    lane: &mut dyn Lane,
    values: &ValueCache,
    value: ValueId,
    slab: SentSlab<'_>,
) -> Result<Reply, Failure> {
    let Some(stored) = values.get(value) else { return Ok(Reply::Missing) };
    copy_shared(lane, stored.memory, slab).map(|()| Reply::Fetched)
}

/// Makes a value from another on the same lane that has the same digest.
pub(super) fn copy(
    lane: &mut dyn Lane,
    values: &mut ValueCache,
    from: ValueId,
    version: Version,
) -> Result<Reply, Failure> {
    let missing = "the value that was to be copied did not arrive";
    let missing = || Failure::new(ErrorKind::Mismatch, Blame::Unknown, missing);
    let from = values.get(from).ok_or_else(missing)?;
    let memory = values.borrow(lane, from.len)?;
    let filled = lane.reset(memory, Some(from.memory)).map(|()| ByteRanges::default());
    store_if_right(lane, values, version, memory, from.len, filled)
}

/// Takes a value from the lane's queue with this index, which may be in the middle of a task.
pub(super) fn copy_from_queue(
    lane: &mut dyn Lane,
    values: &mut ValueCache,
    index: u8,
    version: Version,
    len: u64,
) -> Result<Reply, Failure> {
    values.discard(lane, version.value);
    // An agent has counted `len` against the client's memory.
    let from = values.get_from(index, version.value).filter(|from| from.len == len);
    let Some(from) = from else { return Ok(Reply::Missing) };
    let memory = values.borrow(lane, from.len)?;
    let filled = lane.copy_from_queue(memory, index, from.memory).map(|()| ByteRanges::default());
    store_if_right(lane, values, version, memory, from.len, filled)
}

/// Sends a value to the parent.
pub(super) fn fetch(
    lane: &mut dyn Lane,
    end: &mut LaneEnd,
    values: &ValueCache,
    value: ValueId,
) -> Result<Result<Reply, Failure>, Disconnected> {
    let Some(stored) = values.get(value) else { return Ok(Ok(Reply::Missing)) };
    pin_staging(lane, end, stored.len);
    let sent = end.send_value(stored.len, |at, piece| lane.read(stored.memory, at, piece))?;
    Ok(sent.map(|()| Reply::Fetched))
}

fn pin_staging(lane: &mut dyn Lane, end: &LaneEnd, len: u64) {
    // Pinning stalls every launch of the process for over a millisecond.
    if let Some(staging) = end.staging_for(len).filter(|_| !UrgentService::exists()) {
        lane.pin(Arc::new(staging));
    }
}

/// Stores `memory` as the value if it was filled and has the value's digest, and else recycles it.
fn store_if_right(
    lane: &mut dyn Lane,
    values: &mut ValueCache,
    version: Version,
    memory: Memory,
    len: u64,
    filled: Result<ByteRanges, Failure>,
) -> Result<Reply, Failure> {
    match filled.and_then(|differences| Ok((differences, hash(lane, memory)?))) {
        Ok((differences, digest)) if digest == version.digest => {
            values.put(lane, version.value, StoredValue { memory, len, digest });
            Ok(Reply::Loaded(differences))
        }
        hashed => {
            values.give_back(lane, memory, len);
            hashed.map(|_| Reply::Damaged)
        }
    }
}
