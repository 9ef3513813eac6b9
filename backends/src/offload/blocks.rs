//! Where a lane's buffers lie on its device.
//!
//! A kernel only gets memory that lies apart, so that a stray store cannot reach another buffer.
//! That takes megabytes. A large buffer always lies apart. Small ones lie packed together, and move
//! into one of a limited number of slots when a kernel needs them. They stay there until the slot
//! is wanted for another, so work that repeats moves nothing.

use super::helpers::{bind, queue_reset};
use super::{PADDED, Queue};
use crate::lane::{FIRST_PADDING, GUARD_LEN, Memory};
use std::collections::{BTreeMap, BTreeSet};
use tercet_core::Failure;
use tercet_policies::{Blame, ErrorKind};

const GUARD: u64 = GUARD_LEN as u64;

/// With its padding, a slot is the least that CUDA maps.
const SLOT_LEN: u64 = (2 << 20) - 2 * PADDED;
const LEAST_SLOTS: u64 = 8;
const MOST_SLOTS: u64 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Place {
    Packed,
    /// In a slot, with the number of the launch that last had it.
    Slot(u64),
    Apart,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Block {
    /// Without its guard.
    pub len: u64,
    pub padding: u8,
    place: Place,
}

impl Block {
    pub fn has_padding_before(&self) -> bool {
        self.place != Place::Packed
    }
}

pub(super) struct Blocks {
    blocks: BTreeMap<Memory, Block>,
    in_slots: BTreeSet<Memory>,
    vacant_slots: Vec<Memory>,
    /// Only a launch that needs more at once gets more.
    most_slots: usize,
    launches: u64,
}

pub(super) fn misuse(message: &str) -> Failure {
    Failure::new(ErrorKind::Internal, Blame::Runtime, message)
}

pub(super) fn is_lack_of_room(failure: &Failure) -> bool {
    failure.kind == ErrorKind::Resources && !failure.fatal
}

impl Blocks {
    /// `allowance` is about how many bytes the slots may take.
    pub fn new(allowance: u64) -> Self {
        let (blocks, in_slots, vacant_slots) = Default::default();
        let most_slots = (allowance / SLOT_LEN).clamp(LEAST_SLOTS, MOST_SLOTS) as usize;
        Self { blocks, in_slots, vacant_slots, most_slots, launches: 0 }
    }

    pub fn get(&self, memory: Memory) -> Result<Block, Failure> {
        self.blocks.get(&memory).copied().ok_or_else(|| misuse("the lane has no such buffer"))
    }

    fn set(&mut self, memory: Memory, block: Block) {
        match block.place {
            Place::Slot(_) => self.in_slots.insert(memory),
            _ => self.in_slots.remove(&memory),
        };
        self.blocks.insert(memory, block);
    }

    pub fn allocate(&mut self, queue: &mut impl Queue, len: u64) -> Result<Memory, Failure> {
        let (memory, place) = match len + GUARD <= SLOT_LEN {
            true => (queue.allocate(len + GUARD)?, Place::Packed),
            false => (queue.allocate_apart(len + GUARD)?, Place::Apart),
        };
        queue.pad(memory, len, FIRST_PADDING).inspect_err(|_| queue.free(memory))?;
        self.set(memory, Block { len, padding: FIRST_PADDING, place });
        Ok(memory)
    }

    pub fn free(&mut self, queue: &mut impl Queue, memory: Memory) {
        self.blocks.remove(&memory);
        match self.in_slots.remove(&memory) && self.slots() < self.most_slots {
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

    /// Makes each of two buffers of one length stand for the other's memory.
    pub fn exchange(&mut self, queue: &mut impl Queue, [a, b]: [Memory; 2]) -> Result<(), Failure> {
        let exchanged = [(a, self.get(b)?), (b, self.get(a)?)];
        queue.exchange([a, b])?;
        exchanged.into_iter().for_each(|(memory, block)| self.set(memory, block));
        Ok(())
    }

    /// Frees the slots of the last launch's buffers to be taken.
    pub fn begin_launch(&mut self) {
        self.launches += 1;
    }

    /// Has a buffer lie apart, with this padding, until the next launch begins.
    pub fn set_apart(
        &mut self,
        queue: &mut impl Queue,
        memory: Memory,
        padding: u8,
    ) -> Result<(), Failure> {
        let block = self.blocks.get_mut(&memory);
        let block = block.ok_or_else(|| misuse("the lane has no such buffer"))?;
        match &mut block.place {
            Place::Packed => return self.move_to_slot(queue, memory, padding),
            Place::Slot(launch) => *launch = self.launches,
            Place::Apart => {}
        }
        if block.padding != padding {
            queue.pad(memory, block.len, padding)?;
            block.padding = padding;
        }
        Ok(())
    }

    fn move_to_slot(
        &mut self,
        queue: &mut impl Queue,
        memory: Memory,
        padding: u8,
    ) -> Result<(), Failure> {
        let (block, slot) = (self.get(memory)?, self.vacant_slot(queue)?);
        // The guard goes along, with any damage that an earlier launch of the sequence did to it.
        let len = block.len + if block.padding == padding { GUARD } else { 0 };
        let moved =
            queue.pad(slot, block.len, padding).and_then(|()| relocate(queue, memory, slot, len));
        moved.inspect_err(|_| self.vacant_slots.push(slot))?;
        queue.free(slot);
        self.set(memory, Block { padding, place: Place::Slot(self.launches), ..block });
        Ok(())
    }

    fn vacant_slot(&mut self, queue: &mut impl Queue) -> Result<Memory, Failure> {
        if let Some(slot) = self.vacant_slots.pop() {
            return Ok(slot);
        }
        let last_use = |memory: &Memory| match self.get(*memory).ok()?.place {
            Place::Slot(launch) if launch < self.launches => Some((launch, *memory)),
            _ => None,
        };
        let Some((_, oldest)) = self.in_slots.iter().filter_map(last_use).min() else {
            return queue.allocate_apart(SLOT_LEN);
        };
        if self.slots() < self.most_slots {
            match queue.allocate_apart(SLOT_LEN) {
                Err(failure) if is_lack_of_room(&failure) => {}
                made => return made,
            }
        }
        let block = self.get(oldest)?;
        let packed = queue.allocate(block.len + GUARD)?;
        relocate(queue, oldest, packed, block.len + GUARD).inspect_err(|_| queue.free(packed))?;
        self.set(oldest, Block { place: Place::Packed, ..block });
        Ok(packed)
    }
}

/// Moves the first `len` bytes of `memory` to the memory of `other`, which gets the old in return.
fn relocate(
    queue: &mut impl Queue,
    memory: Memory,
    other: Memory,
    len: u64,
) -> Result<(), Failure> {
    queue_reset(queue, other, bind(memory, false), len, true)?;
    queue.exchange([memory, other])
}
