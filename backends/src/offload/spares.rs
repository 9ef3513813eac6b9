//! Takes resets off the critical path, for work that repeats.
//!
//! Hashing is bound by arithmetic, and leaves the memory system half idle. So while an output is
//! hashed, a *spare* buffer of its length is filled with what the next shadow will probably start
//! as. A reset that asks for just those contents swaps with the spare, and launches nothing.

use super::plan::Fill;
use crate::lane::Memory;
use std::collections::BTreeMap;

/// What a shadow starts as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Contents {
    Zeros,
    CopyOf(Memory),
}

/// What is known about the buffers of one length.
#[derive(Debug, Default)]
struct SizeClass {
    buffers: usize,
    spare: Option<Memory>,
    /// What the spare holds.
    ready: Option<Contents>,
    /// The buffer that was reset last and is not inspected yet, and its contents then.
    shadow: Option<(Memory, Contents)>,
    /// What the next reset will ask for, if the last launch is repeated.
    expected: Option<Contents>,
}

#[derive(Debug)]
pub(super) struct Spares {
    classes: BTreeMap<u64, SizeClass>,
    /// The most bytes that the spares may take.
    budget: u64,
}

impl Spares {
    pub fn new(budget: u64) -> Self {
        Self { classes: BTreeMap::new(), budget }
    }

    pub fn allocated(&mut self, len: u64) {
        self.classes.entry(len).or_default().buffers += 1;
    }

    /// Returns the spare to free, if `memory` was the last buffer of its length.
    pub fn freed(&mut self, memory: Memory, len: u64) -> Option<Memory> {
        self.changed(memory, len);
        let class = self.classes.get_mut(&len)?;
        class.buffers -= 1;
        (class.buffers == 0).then(|| self.classes.remove(&len)?.spare)?
    }

    /// Every change to a buffer must be reported here, or a stale copy of it could be used.
    pub fn changed(&mut self, memory: Memory, len: u64) {
        if let Some(class) = self.classes.get_mut(&len) {
            class.ready.take_if(|ready| *ready == Contents::CopyOf(memory));
        }
    }

    /// Records a reset. Returns the spare if `memory` can swap with it instead of being reset.
    pub fn reset(&mut self, memory: Memory, from: Option<Memory>, len: u64) -> Option<Memory> {
        self.changed(memory, len);
        let (class, start) =
            (self.classes.get_mut(&len)?, from.map_or(Contents::Zeros, Contents::CopyOf));
        class.shadow = Some((memory, start));
        class.ready.take_if(|ready| *ready == start).and(class.spare)
    }

    /// What to fill a spare with while `memory` is hashed: nothing until a pattern has repeated,
    /// since a wrong guess costs a pass over memory.
    pub fn hashing(&mut self, memory: Memory, len: u64) -> Option<Fill> {
        let class = self.classes.get_mut(&len)?;
        let (_, start) = class.shadow.take_if(|(shadow, _)| *shadow == memory)?;
        let (next, fill) = match start {
            Contents::Zeros => (Contents::Zeros, Fill::Zeros),
            Contents::CopyOf(_) => (Contents::CopyOf(memory), Fill::Copy),
        };
        let repeats = class.expected.replace(next) == Some(start);
        class.ready.take_if(|_| repeats);
        repeats.then_some(fill)
    }

    /// The spare of this length, which `allocate` makes if there is none and there is room.
    pub fn get_or_make<E>(
        &mut self,
        len: u64,
        allocate: impl FnOnce() -> Result<Option<Memory>, E>,
    ) -> Result<Option<Memory>, E> {
        if let Some(spare) = self.classes.get(&len).and_then(|class| class.spare) {
            return Ok(Some(spare));
        }
        let taken: u64 = self.classes.iter().filter_map(|(len, it)| it.spare.and(Some(len))).sum();
        let has_room = taken + len <= self.budget;
        let Some(class) = self.classes.get_mut(&len).filter(|_| has_room) else { return Ok(None) };
        class.spare = allocate()?;
        Ok(class.spare)
    }

    /// Records that the fill which [`Self::hashing`] asked for is done.
    pub fn filled(&mut self, len: u64) {
        if let Some(class) = self.classes.get_mut(&len) {
            class.ready = class.expected;
        }
    }

    /// Gives up every spare, to be freed.
    pub fn take_all(&mut self) -> impl Iterator<Item = Memory> {
        self.classes.values_mut().filter_map(|class| {
            class.ready = None;
            class.spare.take()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LEN: u64 = 100;
    const SPARE: Memory = Memory(9);

    /// Resets and hashes `memory` as a launch would. True if the spare saved the reset.
    fn launch(spares: &mut Spares, memory: usize, from: Option<usize>) -> bool {
        let saved = spares.reset(Memory(memory), from.map(Memory), LEN).is_some();
        if spares.hashing(Memory(memory), LEN).is_some()
            && spares.get_or_make(LEN, || Ok::<_, ()>(Some(SPARE))) == Ok(Some(SPARE))
        {
            spares.filled(LEN);
        }
        saved
    }

    fn of_two_buffers(budget: u64) -> Spares {
        let mut spares = Spares::new(budget);
        (0..2).for_each(|_| spares.allocated(LEN));
        spares
    }

    #[test]
    fn work_that_repeats_needs_no_reset_from_its_third_time() {
        for in_place in [false, true] {
            let spares = &mut of_two_buffers(LEN);
            let saved = [0, 1, 0, 1].map(|at| launch(spares, at, in_place.then_some(1 - at)));
            assert_eq!(saved, [false, false, true, true]);
            assert_eq!([0, 1].map(|at| spares.freed(Memory(at), LEN)), [None, Some(SPARE)]);
        }
    }

    #[test]
    fn no_spare_is_made_without_a_pattern_or_without_room() {
        for (budget, from) in [(LEN, [None, Some(0)]), (LEN - 1, [None, None])] {
            let spares = &mut of_two_buffers(budget);
            assert!((0..8).all(|round| !launch(spares, round % 2, from[round % 2])));
            assert_eq!(spares.take_all().next(), None);
        }
    }
}
