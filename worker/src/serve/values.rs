//! The values that one queue holds, and the spare buffers that save it from allocating per launch.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use tercet_backends::{Lane, Memory};
use tercet_core::{Failure, QueueId, ValueId};
use tercet_policies::ErrorKind;
use tercet_voter::Digest;

/// A smaller value is not exported for the next worker, since loading it again is quick.
const LEAST_EXPORTED: u64 = 4 << 20;
const MOST_SPARES: usize = 256;
/// Spares may take as much as the stored values, so that each can have a shadow, and this much
/// more.
const SPARE_ALLOWANCE: u64 = 32 << 20;

#[derive(Clone, Copy, Debug)]
pub(super) struct StoredValue {
    pub memory: Memory,
    pub len: u64,
    /// Its digest when it was written.
    pub digest: Digest,
}

type Values = BTreeMap<ValueId, StoredValue>;

#[derive(Debug, Default)]
pub(super) struct ValueCache {
    /// The values of each of the lane's queues. A queue changes only its own.
    by_queue: Arc<[Mutex<Values>; QueueId::PER_LANE as usize]>,
    index: u8,
    /// Each with its length, the most recently used last.
    spares: Vec<(Memory, u64)>,
    stored_bytes: u64,
    spare_bytes: u64,
}

fn mark(lane: &mut dyn Lane, memory: Memory, len: u64, holds_value: bool) {
    if len >= LEAST_EXPORTED {
        lane.mark(memory, holds_value);
    }
}

impl ValueCache {
    /// An empty cache for the queue with this index on the same lane.
    pub fn for_queue(&self, index: u8) -> Self {
        Self { by_queue: Arc::clone(&self.by_queue), index, ..Self::default() }
    }

    fn values_of(&self, index: u8) -> Option<MutexGuard<'_, Values>> {
        Some(self.by_queue.get(usize::from(index))?.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn get(&self, value: ValueId) -> Option<StoredValue> {
        self.get_from(self.index, value)
    }

    /// A value of the lane's queue with this index. Its memory is a handle of that queue.
    pub fn get_from(&self, index: u8, value: ValueId) -> Option<StoredValue> {
        self.values_of(index)?.get(&value).copied()
    }

    pub fn put(&mut self, lane: &mut dyn Lane, value: ValueId, stored: StoredValue) {
        self.stored_bytes += stored.len;
        let old = self.values_of(self.index).and_then(|mut own| own.insert(value, stored));
        if let Some(old) = old {
            self.stored_bytes -= old.len;
            self.give_back(lane, old.memory, old.len);
        }
        mark(lane, stored.memory, stored.len, true);
    }

    /// Removes a value. The caller must give its memory back.
    pub fn take(&mut self, value: ValueId) -> Option<StoredValue> {
        let removed = self.values_of(self.index)?.remove(&value);
        removed.inspect(|stored| self.stored_bytes -= stored.len)
    }

    pub fn rename(&mut self, lane: &mut dyn Lane, old: ValueId, new: ValueId) {
        if let Some(stored) = self.take(old) {
            self.put(lane, new, stored);
        }
    }

    pub fn discard(&mut self, lane: &mut dyn Lane, value: ValueId) {
        if let Some(stored) = self.take(value) {
            self.give_back(lane, stored.memory, stored.len);
        }
    }

    /// A spare or new buffer, which the caller must store as a value or give back.
    pub fn borrow(&mut self, lane: &mut dyn Lane, len: u64) -> Result<Memory, Failure> {
        if let Some(at) = self.spares.iter().rposition(|&(_, spare)| spare == len) {
            self.spare_bytes -= len;
            return Ok(self.spares.remove(at).0);
        }
        match lane.allocate(len) {
            Err(failure)
                if failure.kind == ErrorKind::Resources
                    && !failure.fatal
                    && !self.spares.is_empty() =>
            {
                self.trim(lane, 0, 0);
                lane.allocate(len)
            }
            allocated => allocated,
        }
    }

    pub fn give_back(&mut self, lane: &mut dyn Lane, memory: Memory, len: u64) {
        mark(lane, memory, len, false);
        self.spares.push((memory, len));
        self.spare_bytes += len;
        self.trim(lane, MOST_SPARES, self.stored_bytes + SPARE_ALLOWANCE);
    }

    /// Frees the oldest spares until at most `count` of them and `bytes` are left.
    fn trim(&mut self, lane: &mut dyn Lane, count: usize, bytes: u64) {
        while self.spares.len() > count || self.spare_bytes > bytes {
            let (memory, len) = self.spares.remove(0);
            self.spare_bytes -= len;
            lane.free(memory);
        }
    }
}
