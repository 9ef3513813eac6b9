//! Where large values cross a link: a few berths of shared memory, which the pieces take in turn.
//!
//! Many of the parent's threads work at a dock at once, and a lane's device copies straight from
//! and to it. A berth's word counts its fillings and emptyings since the transfer began.

use super::ring::View;
use rustix::thread::futex;
use std::sync::atomic::Ordering::{Acquire, Release};

pub(super) const BERTHS: usize = 8;
pub(super) const STAGING_LEN: usize = BERTHS * StagingArea::PIECE;

/// How often one who waits asks whether that is still wanted.
const GLANCE: futex::Timespec = futex::Timespec { tv_sec: 0, tv_nsec: 20_000_000 };

/// What a piece needs of its berth.
#[derive(Clone, Copy)]
enum Berth {
    Empty = 0,
    Full = 1,
}

/// A piece stopped being wanted before its turn came.
#[derive(Debug)]
pub struct GivenUp;

/// One lane's dock. Each piece of a value must be put once and taken once, by any thread.
#[derive(Clone, Debug)]
pub struct StagingArea {
    view: View,
}

impl StagingArea {
    /// The size of every piece but the last: a huge page, and a whole subtree of BLAKE3.
    pub const PIECE: usize = 2 << 20;

    pub(super) fn of(view: &View) -> Option<Self> {
        view.staging().map(|_| Self { view: view.clone() })
    }

    /// Its addresses, which are mapped for as long as it lives.
    pub(crate) fn span(&self) -> std::ops::Range<*const u8> {
        let start = self.view.staging().unwrap_or_default().cast_const();
        start..start.wrapping_add(STAGING_LEN)
    }

    /// Copies in the piece with this number. It waits for its turn while it is `wanted`.
    pub fn put(
        &self,
        number: usize,
        piece: &[u8],
        wanted: impl Fn() -> bool,
    ) -> Result<(), GivenUp> {
        // SAFETY: a berth has room for a piece, and no reference to shared bytes is made.
        let copy = |berth: *mut u8| unsafe {
            berth.copy_from_nonoverlapping(piece.as_ptr(), piece.len().min(Self::PIECE));
        };
        self.in_turn(number, Berth::Empty, wanted, copy).ok_or(GivenUp)
    }

    /// Copies out the piece with this number, as far as `piece` has room. It waits as `put` does.
    pub fn take(
        &self,
        number: usize,
        piece: &mut [u8],
        wanted: impl Fn() -> bool,
    ) -> Result<(), GivenUp> {
        // SAFETY: as in `put`. A worker that writes here meanwhile can change which bytes arrive,
        // and the private copy is what gets hashed.
        let copy = |berth: *mut u8| unsafe {
            berth.copy_to_nonoverlapping(piece.as_mut_ptr(), piece.len().min(Self::PIECE));
        };
        self.in_turn(number, Berth::Full, wanted, copy).ok_or(GivenUp)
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
        let (open, mut count) = (|| !self.view.is_closed(), 0);
        let needed = if incoming { Berth::Full } else { Berth::Empty };
        for (offset, size) in super::pieces(len, Self::PIECE) {
            // SAFETY: `size` bytes fit a berth, and the parent, which a lane trusts, stays out of
            // it until the turn is passed on.
            let piece = |berth| unsafe { std::slice::from_raw_parts_mut(berth, size) };
            self.in_turn(count, needed, open, |berth| work(offset, piece(berth)))?;
            count += 1;
        }
        // The next transfer must find nobody at work here.
        (count..count + BERTHS).try_for_each(|next| self.wait(next, Berth::Empty, open).map(drop))
    }

    pub(super) fn clear(&self) {
        self.view.header().berths.iter().for_each(|word| word.0.store(0, Release));
    }

    /// Gives the count at which the piece's turn came.
    fn wait(&self, number: usize, needed: Berth, wanted: impl Fn() -> bool) -> Option<u32> {
        let word = &self.view.header().berths.get(number % BERTHS)?.0;
        let turn = (2 * (number / BERTHS) + needed as usize) as u32;
        loop {
            match word.load(Acquire) {
                count if count == turn => return Some(turn),
                _ if !wanted() => return None,
                count => _ = futex::wait(word, futex::Flags::empty(), count, Some(&GLANCE)),
            }
        }
    }

    fn in_turn(
        &self,
        number: usize,
        needed: Berth,
        wanted: impl Fn() -> bool,
        work: impl FnOnce(*mut u8),
    ) -> Option<()> {
        let (turn, at) = (self.wait(number, needed, wanted)?, number % BERTHS);
        work(self.view.staging()?.wrapping_add(at * Self::PIECE));
        let word = &self.view.header().berths.get(at)?.0;
        word.store(turn.wrapping_add(1), Release);
        let _ = futex::wake(word, futex::Flags::empty(), i32::MAX as u32);
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Link, Region};
    use super::*;

    fn link() -> Link {
        Link::all(&Region::create(1, true).unwrap().0).remove(0)
    }

    #[test]
    fn pieces_cross_in_order_whichever_threads_carry_them() {
        let link = link();
        let staging = link.staging().unwrap();
        let (count, threads) = (2 * BERTHS + 3, 5);
        let len = ((count - 1) * StagingArea::PIECE + 7) as u64;
        let number = |offset: u64| (offset / StagingArea::PIECE as u64) as u8;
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
        staging.put(BERTHS, &[0], || false).unwrap_err();
        drop(link);
        assert_eq!(staging.serve(1, true, |_, _| panic!("nothing was put")), None);
    }
}
