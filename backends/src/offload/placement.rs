//! Where a lane's buffers lie on its device.
//!
//! A kernel gets only isolated buffers, so that a stray store cannot reach another buffer.
//! Isolation costs megabytes for each buffer, so only large buffers are always isolated. Small ones
//! are packed together, and move into one of a limited number of isolated *slots* when a kernel
//! needs them. A buffer stays in its slot until another needs it, so repeated work moves nothing.

use super::helpers::bind;
use super::queue::{MIN_PADDING, Queue, misuse, queue_reset};
use crate::lane::{FIRST_PADDING, GUARD_LEN, Memory};
use std::collections::{BTreeMap, BTreeSet};
use tercet_core::Failure;

const GUARD: u64 = GUARD_LEN as u64;

/// With its padding, a slot is 2 MiB: the smallest mapping that CUDA makes.
const SLOT_LEN: u64 = (2 << 20) - 2 * MIN_PADDING;
const MIN_SLOTS: u64 = 8;
const MAX_SLOTS: u64 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Location {
    /// Next to other small buffers.
    Packed,
    /// In a slot, with the number of the launch that last used the buffer.
    Slot(u64),
    /// In an isolated allocation of its own.
    Isolated,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Placement {
    /// Without the guard.
    pub len: u64,
    pub padding: u8,
    location: Location,
}

impl Placement {
    pub fn has_padding_before(&self) -> bool {
        self.location != Location::Packed
    }
}

pub(super) struct Placements {
    placements: BTreeMap<Memory, Placement>,
    in_slots: BTreeSet<Memory>,
    vacant_slots: Vec<Memory>,
    /// Exceeded only for a launch that needs more slots at once.
    max_slots: usize,
    launches: u64,
}

impl Placements {
    /// `budget` is about how many bytes the slots may take.
    pub fn new(budget: u64) -> Self {
        let (placements, in_slots, vacant_slots) = Default::default();
        let max_slots = (budget / SLOT_LEN).clamp(MIN_SLOTS, MAX_SLOTS) as usize;
        Self { placements, in_slots, vacant_slots, max_slots, launches: 0 }
    }

    pub fn get(&self, memory: Memory) -> Result<Placement, Failure> {
        self.placements.get(&memory).copied().ok_or_else(|| misuse("the lane has no such buffer"))
    }

    fn set(&mut self, memory: Memory, placement: Placement) {
        match placement.location {
            Location::Slot(_) => self.in_slots.insert(memory),
            _ => self.in_slots.remove(&memory),
        };
        self.placements.insert(memory, placement);
    }

    pub fn allocate(&mut self, queue: &mut impl Queue, len: u64) -> Result<Memory, Failure> {
        let (memory, location) = match len + GUARD <= SLOT_LEN {
            true => (queue.allocate(len + GUARD)?, Location::Packed),
            false => (queue.allocate_isolated(len + GUARD)?, Location::Isolated),
        };
        queue.pad(memory, len, FIRST_PADDING).inspect_err(|_| queue.free(memory))?;
        self.set(memory, Placement { len, padding: FIRST_PADDING, location });
        Ok(memory)
    }

    pub fn free(&mut self, queue: &mut impl Queue, memory: Memory) {
        self.placements.remove(&memory);
        match self.in_slots.remove(&memory) && self.slots() < self.max_slots {
            true => self.vacant_slots.push(memory),
            false => queue.free(memory),
        }
    }

    fn slots(&self) -> usize {
        self.in_slots.len() + self.vacant_slots.len()
    }

    pub fn free_vacant_slots(&mut self, queue: &mut impl Queue) {
        self.vacant_slots.drain(..).for_each(|slot| queue.free(slot));
    }

    /// Swaps the allocations of two buffers of the same length.
    pub fn swap(&mut self, queue: &mut impl Queue, [a, b]: [Memory; 2]) -> Result<(), Failure> {
        let swapped = [(a, self.get(b)?), (b, self.get(a)?)];
        queue.swap([a, b])?;
        swapped.into_iter().for_each(|(memory, placement)| self.set(memory, placement));
        Ok(())
    }

    /// Allows the last launch's buffers to be evicted from their slots.
    pub fn begin_launch(&mut self) {
        self.launches += 1;
    }

    /// Keeps a buffer isolated, with this padding, until the next launch begins.
    pub fn isolate(
        &mut self,
        queue: &mut impl Queue,
        memory: Memory,
        padding: u8,
    ) -> Result<(), Failure> {
        let placement = self.placements.get_mut(&memory);
        let placement = placement.ok_or_else(|| misuse("the lane has no such buffer"))?;
        match &mut placement.location {
            Location::Packed => return self.move_to_slot(queue, memory, padding),
            Location::Slot(launch) => *launch = self.launches,
            Location::Isolated => {}
        }
        if placement.padding != padding {
            queue.pad(memory, placement.len, padding)?;
            placement.padding = padding;
        }
        Ok(())
    }

    fn move_to_slot(
        &mut self,
        queue: &mut impl Queue,
        memory: Memory,
        padding: u8,
    ) -> Result<(), Failure> {
        let (placement, slot) = (self.get(memory)?, self.vacant_slot(queue)?);
        // The guard is copied too, with any damage from an earlier launch of the sequence.
        let len = placement.len + if placement.padding == padding { GUARD } else { 0 };
        let moved = queue
            .pad(slot, placement.len, padding)
            .and_then(|()| relocate(queue, memory, slot, len));
        moved.inspect_err(|_| self.vacant_slots.push(slot))?;
        queue.free(slot);
        self.set(
            memory,
            Placement { padding, location: Location::Slot(self.launches), ..placement },
        );
        Ok(())
    }

    /// A free slot, a new one, or else the least recently used, whose buffer is packed again.
    fn vacant_slot(&mut self, queue: &mut impl Queue) -> Result<Memory, Failure> {
        if let Some(slot) = self.vacant_slots.pop() {
            return Ok(slot);
        }
        let last_use = |memory: &Memory| match self.get(*memory).ok()?.location {
            Location::Slot(launch) if launch < self.launches => Some((launch, *memory)),
            _ => None,
        };
        let Some((_, oldest)) = self.in_slots.iter().filter_map(last_use).min() else {
            return queue.allocate_isolated(SLOT_LEN);
        };
        if self.slots() < self.max_slots {
            match queue.allocate_isolated(SLOT_LEN) {
                Err(failure) if failure.is_out_of_memory() => {}
                made => return made,
            }
        }
        let placement = self.get(oldest)?;
        let packed = queue.allocate(placement.len + GUARD)?;
        relocate(queue, oldest, packed, placement.len + GUARD)
            .inspect_err(|_| queue.free(packed))?;
        self.set(oldest, Placement { location: Location::Packed, ..placement });
        Ok(packed)
    }
}

/// Copies the first `len` bytes of `memory` to `other`, and then swaps their allocations.
fn relocate(
    queue: &mut impl Queue,
    memory: Memory,
    other: Memory,
    len: u64,
) -> Result<(), Failure> {
    queue_reset(queue, other, bind(memory, false), len, true)?;
    queue.swap([memory, other])
}
