//! The shared memory that large values cross in: a few slots, which a value's pieces use in turn.
//!
//! Several of the parent's threads fill or empty slots at once, and a lane's device copies straight
//! from and to them. Each slot has a counter of how often it has been filled or emptied in this
//! transfer, which tells each piece when its turn has come.

use super::frame::pieces;
use super::region::{LinkMemory, STAGING_LEN, STAGING_SLOT_LEN, STAGING_SLOTS};
use rustix::thread::futex;
use std::sync::atomic::Ordering::{Acquire, Release};
use tercet_backends::MappedMemory;

/// How often a waiting thread checks whether its transfer is still wanted.
const RECHECK_AFTER: futex::Timespec = futex::Timespec { tv_sec: 0, tv_nsec: 20_000_000 };

/// The state of its slot that a piece waits for.
#[derive(Clone, Copy)]
enum SlotState {
    Empty = 0,
    Full = 1,
}

/// A transfer stopped being wanted before a piece's turn came.
#[derive(Debug)]
pub struct Cancelled;

/// One lane's staging area. Each piece of a value must be put once and taken once, by any thread.
#[derive(Clone, Debug)]
pub struct StagingArea {
    memory: LinkMemory,
}

// SAFETY: `of` has checked that the region has this range, and `memory` keeps the region mapped.
unsafe impl MappedMemory for StagingArea {
    fn span(&self) -> std::ops::Range<*const u8> {
        let start = self.memory.staging().unwrap_or_default().cast_const();
        start..start.wrapping_add(STAGING_LEN)
    }
}

impl StagingArea {
    /// The size of every piece but the last: a huge page, and a whole subtree of BLAKE3.
    pub const SLOT_LEN: usize = STAGING_SLOT_LEN;

    pub(super) fn of(memory: &LinkMemory) -> Option<Self> {
        memory.staging().map(|_| Self { memory: memory.clone() })
    }

    /// Copies in the piece with this number. It waits for its turn as long as `wanted` is true.
    pub fn put(
        &self,
        number: usize,
        piece: &[u8],
        wanted: impl Fn() -> bool,
    ) -> Result<(), Cancelled> {
        // SAFETY: a slot has room for a piece, and no reference to shared bytes is made.
        let copy = |slot: *mut u8| unsafe {
            slot.copy_from_nonoverlapping(piece.as_ptr(), piece.len().min(Self::SLOT_LEN));
        };
        self.with_slot(number, SlotState::Empty, wanted, copy).ok_or(Cancelled)
    }

    /// Copies out the piece with this number, as far as `piece` has room. It waits as `put` does.
    pub fn take(
        &self,
        number: usize,
        piece: &mut [u8],
        wanted: impl Fn() -> bool,
    ) -> Result<(), Cancelled> {
        // SAFETY: as in `put`. A worker that writes here meanwhile can change which bytes arrive,
        // and the private copy is what gets hashed.
        let copy = |slot: *mut u8| unsafe {
            slot.copy_to_nonoverlapping(piece.as_mut_ptr(), piece.len().min(Self::SLOT_LEN));
        };
        self.with_slot(number, SlotState::Full, wanted, copy).ok_or(Cancelled)
    }

    /// The lane's side of a transfer of `len` bytes, once [`clear`](Self::clear) has been called
    /// and the parent told. `work` gets each piece where it lies, with its offset: one that the
    /// parent has put if `incoming`, and else one to fill. `None` if the parent hangs up.
    pub(super) fn serve(
        &self,
        len: u64,
        incoming: bool,
        mut work: impl FnMut(u64, &mut [u8]),
    ) -> Option<()> {
        let (open, mut count) = (|| !self.memory.is_closed(), 0);
        let needed = if incoming { SlotState::Full } else { SlotState::Empty };
        for (offset, size) in pieces(len, Self::SLOT_LEN) {
            // SAFETY: `size` bytes fit a slot, and the parent, which a lane trusts, stays out of
            // it until the turn is passed on.
            let piece = |slot| unsafe { std::slice::from_raw_parts_mut(slot, size) };
            self.with_slot(count, needed, open, |slot| work(offset, piece(slot)))?;
            count += 1;
        }
        // Wait until every slot is empty, so that no thread is still copying when the next begins.
        (count..count + STAGING_SLOTS)
            .try_for_each(|next| self.wait(next, SlotState::Empty, open).map(drop))
    }

    /// Resets the counters for a new transfer.
    pub(super) fn clear(&self) {
        self.memory.staging_turns().iter().for_each(|counter| counter.0.store(0, Release));
    }

    /// Waits for a piece's turn, and gives its slot's counter.
    fn wait(&self, number: usize, needed: SlotState, wanted: impl Fn() -> bool) -> Option<u32> {
        let counter = &self.memory.staging_turns().get(number % STAGING_SLOTS)?.0;
        let turn = (2 * (number / STAGING_SLOTS) + needed as usize) as u32;
        loop {
            match counter.load(Acquire) {
                count if count == turn => return Some(turn),
                _ if !wanted() => return None,
                count => {
                    _ = futex::wait(counter, futex::Flags::empty(), count, Some(&RECHECK_AFTER))
                }
            }
        }
    }

    fn with_slot(
        &self,
        number: usize,
        needed: SlotState,
        wanted: impl Fn() -> bool,
        work: impl FnOnce(*mut u8),
    ) -> Option<()> {
        let (turn, at) = (self.wait(number, needed, wanted)?, number % STAGING_SLOTS);
        work(self.memory.staging()?.wrapping_add(at * Self::SLOT_LEN));
        let counter = &self.memory.staging_turns().get(at)?.0;
        counter.store(turn.wrapping_add(1), Release);
        let _ = futex::wake(counter, futex::Flags::empty(), i32::MAX as u32);
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Link, Region};
    use super::*;

    fn link() -> Link {
        Link::all(&Region::create(1, true).unwrap().0, None).remove(0)
    }

    #[test]
    fn pieces_cross_in_order_whichever_threads_carry_them() {
        let link = link();
        let staging = link.staging().unwrap();
        let (count, threads) = (2 * STAGING_SLOTS + 3, 5);
        let len = ((count - 1) * StagingArea::SLOT_LEN + 7) as u64;
        let number = |offset: u64| (offset / StagingArea::SLOT_LEN as u64) as u8;
        for incoming in [true, false, true] {
            staging.clear();
            let carry = |first| {
                for at in (first..count).step_by(threads) {
                    let (right, mut found) = (vec![at as u8; 7], vec![0xff; 7]);
                    match incoming {
                        true => staging.put(at, &right, || true).unwrap(),
                        false => {
                            assert!(staging.take(at, &mut found, || true).is_ok() && found == right)
                        }
                    }
                }
            };
            let mut bytes = 0;
            std::thread::scope(|scope| {
                (0..threads).for_each(|first| _ = scope.spawn(move || carry(first)));
                staging.serve(len, incoming, |offset, piece| {
                    assert!(!incoming || piece[..7] == [number(offset); 7]);
                    piece[..7].fill(number(offset));
                    bytes += piece.len() as u64;
                })
            })
            .unwrap();
            assert_eq!(bytes, len);
        }
    }

    #[test]
    fn nobody_waits_for_a_side_that_is_gone() {
        let link = link();
        let staging = link.staging().unwrap();
        staging.take(0, &mut [0], || false).unwrap_err();
        staging.put(STAGING_SLOTS, &[0], || false).unwrap_err();
        drop(link);
        assert_eq!(staging.serve(1, true, |_, _| panic!("nothing was put")), None);
    }
}
