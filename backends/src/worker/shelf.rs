//! The values that one lane holds, and the spare buffers that save it from allocating per launch.

use crate::lane::{Lane, Memory};
use std::collections::BTreeMap;
use tercet_core::{Failure, ValueId};
use tercet_policies::ErrorKind;
use tercet_voter::Digest;

/// A smaller value is not kept for the next worker: it is loaded in no time.
const LEAST_KEPT: u64 = 4 << 20;
const MOST_SPARES: usize = 256;
/// Spares may take as much as the values held, so that each can have a shadow, and this much more.
const SPARE_ALLOWANCE: u64 = 32 << 20;

#[derive(Clone, Copy, Debug)]
pub(super) struct Held {
    pub memory: Memory,
    pub len: u64,
    /// Its digest when it was written.
    pub digest: Digest,
}

#[derive(Debug, Default)]
pub(super) struct Shelf {
    values: BTreeMap<ValueId, Held>,
    /// The most recently used last.
    spares: Vec<(Memory, u64)>,
    held_bytes: u64,
    spare_bytes: u64,
}

fn mark(lane: &mut dyn Lane, memory: Memory, len: u64, holds_value: bool) {
    if len >= LEAST_KEPT {
        lane.mark(memory, holds_value);
    }
}

impl Shelf {
    pub fn get(&self, value: ValueId) -> Option<Held> {
        self.values.get(&value).copied()
    }

    pub fn put(&mut self, lane: &mut dyn Lane, value: ValueId, held: Held) {
        self.held_bytes += held.len;
        self.discard(lane, value);
        self.values.insert(value, held);
        mark(lane, held.memory, held.len, true);
    }

    /// Takes a value off the shelf. Its memory is the caller's to give back.
    pub fn take(&mut self, value: ValueId) -> Option<Held> {
        self.values.remove(&value).inspect(|held| self.held_bytes -= held.len)
    }

    pub fn discard(&mut self, lane: &mut dyn Lane, value: ValueId) {
        if let Some(held) = self.take(value) {
            self.give_back(lane, held.memory, held.len);
        }
    }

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
        self.trim(lane, MOST_SPARES, self.held_bytes + SPARE_ALLOWANCE);
    }

    fn trim(&mut self, lane: &mut dyn Lane, count: usize, bytes: u64) {
        while self.spares.len() > count || self.spare_bytes > bytes {
            let (memory, len) = self.spares.remove(0);
            self.spare_bytes -= len;
            lane.free(memory);
        }
    }
}
