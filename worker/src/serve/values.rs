//! The values that one lane holds, and the spare buffers that save it from allocating per launch.

use std::collections::BTreeMap;
use tercet_backends::{Lane, Memory};
use tercet_core::{Failure, ValueId};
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

#[derive(Debug, Default)]
pub(super) struct ValueCache {
    by_id: BTreeMap<ValueId, StoredValue>,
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
    pub fn get(&self, value: ValueId) -> Option<StoredValue> {
        self.by_id.get(&value).copied()
    }

    pub fn put(&mut self, lane: &mut dyn Lane, value: ValueId, stored: StoredValue) {
        self.stored_bytes += stored.len;
        self.discard(lane, value);
        self.by_id.insert(value, stored);
        mark(lane, stored.memory, stored.len, true);
    }

    /// Removes a value. The caller must give its memory back.
    pub fn take(&mut self, value: ValueId) -> Option<StoredValue> {
        self.by_id.remove(&value).inspect(|stored| self.stored_bytes -= stored.len)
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
