//! Chooses a bit that is in use, and flips it. Most of a process's memory is free, stale or never
//! run, and flips there would only make the figures look good.

use super::child::UNWRITTEN;
use super::process::{Memory, Stopped, Thread};
use crate::inject::{Fault, FaultKind, Victim};
use std::fmt;
use std::ops::Range;
use tercet_backends::Mapping;
use tercet_worker::inject::{live_link_bytes, random};

/// Counts, lengths and ids lie below this.
const SMALL_INTEGERS: u64 = 1 << 20;
/// The frames of a call lie within this many bytes of the stack pointer.
const STACK_DEPTH: u64 = 16 << 10;
/// Code is struck within this many bytes of an instruction that a thread is at or returns to.
const CODE_REACH: u64 = 128;

/// One bit of the word at `address`, which held `before`.
pub(super) struct Flip {
    memory: Memory,
    address: u64,
    bit: u64,
    before: u64,
}

impl Flip {
    /// `None` if the process has nothing of that kind to strike now.
    pub fn make(fault: &Fault, process: &Stopped, memory: Memory) -> Option<Self> {
        let aim = Aim { fault, process, memory: &memory, mappings: process.mappings() };
        let in_bits = match fault.kind {
            FaultKind::CoordinatorHeap | FaultKind::WorkerHeap => aim.heap(false),
            FaultKind::CoordinatorInteger | FaultKind::WorkerInteger => aim.heap(true),
            FaultKind::CoordinatorStack | FaultKind::WorkerStack => aim.stack(),
            FaultKind::CoordinatorCode | FaultKind::WorkerCode => aim.code(),
            _ => aim.link(),
        }?;
        let (address, bit) = (in_bits / 64 * 8, in_bits % 64);
        let before = memory.word(address)?;
        memory.write(address, before ^ 1 << bit)?;
        Some(Self { memory, address, bit, before })
    }

    /// Puts the bit back, unless the word has changed since, so that flips do not add up.
    pub fn undo(self) {
        if self.memory.word(self.address) == Some(self.before ^ 1 << self.bit) {
            self.memory.write(self.address, self.before);
        }
    }

    /// What `bytes` would be if they had lain at `address` during the flip.
    pub fn apply_to(&self, bytes: &[u8], address: u64) -> Option<Vec<u8>> {
        let (mut bytes, offset) =
            (bytes.to_vec(), (self.address + self.bit / 8).checked_sub(address)?);
        *bytes.get_mut(offset as usize)? ^= 1 << (self.bit % 8);
        Some(bytes)
    }
}

impl fmt::Display for Flip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "bit {} of {:#x} at {:#x}", self.bit, self.before, self.address)
    }
}

/// Each method gives the address of a bit: eight times that of its byte, and its place there.
struct Aim<'a> {
    fault: &'a Fault,
    process: &'a Stopped,
    memory: &'a Memory,
    mappings: Vec<Mapping>,
}

impl Aim<'_> {
    fn below(&self, limit: u64, choice: u64) -> Option<u64> {
        random([self.fault.seed, choice, 0, 0]).checked_rem(limit)
    }

    fn one_of<T>(&self, all: impl IntoIterator<Item = T>, choice: u64) -> Option<T> {
        let all: Vec<_> = all.into_iter().collect();
        let at = self.below(all.len() as u64, choice)?;
        all.into_iter().nth(at as usize)
    }

    fn heap(&self, is_aimed: bool) -> Option<u64> {
        let heap = &self.mappings.iter().find(|it| it.name == "[heap]")?.addresses;
        let words = self.memory.words(heap.clone())?;
        let is_wanted = |&(_, word): &(usize, u64)| match is_aimed {
            true => (1..SMALL_INTEGERS).contains(&word),
            false => word != UNWRITTEN,
        };
        let live = |block: Range<usize>| {
            block.filter_map(|at| Some((at, *words.get(at)?))).filter(is_wanted)
        };
        // Half of the time each allocation counts alike, or one large buffer would take every flip.
        let mut blocks: Vec<_> = allocations(&words).collect();
        if self.below(2, 3)? == 0 {
            blocks.retain(|block| live(block.clone()).next().is_some());
            blocks = vec![self.one_of(blocks, 4)?];
        }
        let all = || blocks.iter().cloned().flat_map(live);
        let (at, word) = all().nth(self.below(all().count() as u64, 0)? as usize)?;
        // A small integer stays small, and so may still name something.
        let bits = if is_aimed { word.ilog2() + 2 } else { 64 };
        Some((heap.start + 8 * at as u64) * 8 + self.below(bits.into(), 1)?)
    }

    /// One of the threads that do the work, and the live part of its stack.
    fn thread(&self) -> Option<(Thread, Range<u64>)> {
        let is_coordinator = self.fault.kind.victim() == Victim::Coordinator;
        let works = |name: &str, is_main| {
            ["tercet-super", "tercet-lane"].contains(&name) || (is_main && is_coordinator)
        };
        let thread = self.one_of(self.process.threads(works), 2)?;
        let top = thread.stack_pointer / 8 * 8;
        let stack = self.mappings.iter().find(|it| it.addresses.contains(&top))?;
        Some((thread, top..stack.addresses.end.min(top + STACK_DEPTH)))
    }

    fn stack(&self) -> Option<u64> {
        let (_, stack) = self.thread()?;
        Some(stack.start * 8 + self.below((stack.end - stack.start) * 8, 0)?)
    }

    fn code(&self) -> Option<u64> {
        let (thread, stack) = self.thread()?;
        let is_code = |address: &u64| {
            self.mappings.iter().any(|it| it.is_code && it.addresses.contains(address))
        };
        let places = self.memory.words(stack)?.into_iter().chain([thread.program_counter]);
        let first = self.one_of(places.filter(is_code), 0)? - CODE_REACH;
        Some(first * 8 + self.below(2 * CODE_REACH * 8, 1)?).filter(|bit| is_code(&(bit / 8)))
    }

    fn link(&self) -> Option<u64> {
        let links = &self.mappings.iter().find(|it| it.name.contains("tercet-link"))?.addresses;
        let word_at = |offset| self.memory.word(links.start + offset).unwrap_or(0);
        let parts = live_link_bytes(links.end - links.start, word_at);
        let part = self.one_of(parts.into_iter().filter(|part| !part.is_empty()), 2)?;
        Some((links.start + self.one_of(part, 0)?) * 8 + self.below(8, 1)?)
    }
}

/// The places of the allocations in the C library's heap. A chunk's second word holds
/// its size in bytes, and in its lowest bit whether the chunk before it is in use.
fn allocations(heap: &[u64]) -> impl Iterator<Item = Range<usize>> {
    let next = |&chunk: &usize| {
        let words = *heap.get(chunk + 1)? as usize / 16 * 2;
        chunk.checked_add(words).filter(|&next| next > chunk && next < heap.len())
    };
    let chunks = std::iter::successors(Some(0), next);
    let ends = chunks.clone().zip(chunks.skip(1));
    let used = ends.filter(|&(_, end)| heap.get(end + 1).is_some_and(|size| size & 1 == 1));
    used.map(|(start, end)| start + 2..end + 1)
}

#[cfg(test)]
mod tests {
    #[test]
    fn free_chunks_sizes_and_the_top_of_the_heap_are_passed_over() {
        let heap = [0, 33, 1, 2, 3, 33, 7, 7, 32, 32, 4, 5, 6, 33, 8, 8];
        assert_eq!(super::allocations(&heap).collect::<Vec<_>>(), [2..5, 10..13]);
    }
}
