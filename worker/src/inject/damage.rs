//! Which bits an injection changes, in a lane's memory or in a ballot.

use super::{FaultKind, Injection, random};
use crate::link::DATA_FRAME_LEN;
use std::ops::Range;
use tercet_backends::{Lane, Memory};
use tercet_core::{Answer, Failure};

const WORD: u64 = 4;
/// The threads of a warp, which write neighbouring words.
const WARP: u64 = 32;

/// A buffer, and its length.
pub(super) type Extent = (Memory, u64);

/// Changes the bytes `range` where they lie. `change` gets each piece, and its offset.
fn rewrite(
    lane: &mut dyn Lane,
    memory: Memory,
    range: Range<u64>,
    change: impl Fn(u64, &mut [u8]),
) -> Result<(), Failure> {
    range.clone().step_by(DATA_FRAME_LEN).try_for_each(|offset| {
        let mut piece = vec![0; (range.end - offset).min(DATA_FRAME_LEN as u64) as usize];
        lane.read(memory, offset, &mut piece)?;
        change(offset, &mut piece);
        lane.write(memory, offset, &piece)
    })
}

/// The buffer that holds unit number `draw` of them all, and the unit's offset in it.
pub(super) fn locate(buffers: &[Extent], unit: u64, draw: u64) -> Option<(Extent, u64)> {
    let mut at = draw.checked_rem(buffers.iter().map(|(_, len)| len.div_ceil(unit)).sum())?;
    buffers.iter().find_map(|&(memory, len)| match at.checked_sub(len.div_ceil(unit)) {
        Some(beyond) => {
            at = beyond;
            None
        }
        None => Some(((memory, len), at * unit)),
    })
}

impl Injection {
    /// A further random number for each `choice`, independent of the place.
    pub(super) fn pick(&self, choice: u64) -> u64 {
        random([self.draw, choice, 0, 0])
    }

    /// Flips one of the bits of `bytes`.
    pub(super) fn flip_in(&self, bytes: &mut [u8]) {
        let at = (self.draw / 8).checked_rem(bytes.len() as u64);
        if let Some(byte) = at.and_then(|at| bytes.get_mut(at as usize)) {
            *byte ^= 1 << (self.draw % 8);
        }
    }

    /// Flips one bit of one of the fields that a vote depends on.
    pub(super) fn garble(&self, answer: &mut Answer) {
        let (bit, outputs) = (1u32 << (self.draw % 32), answer.digests.len() as u64);
        match self.pick(0) % (5 + outputs) {
            0 => answer.subject.launch ^= u64::from(bit),
            1 => answer.subject.attempt ^= bit,
            2 => self.flip_in(&mut answer.subject.work.0),
            3 => answer.generation ^= bit,
            4 => answer.status ^= bit,
            field => {
                let digest = answer.digests.get_mut(field as usize - 5);
                digest.into_iter().for_each(|digest| self.flip_in(&mut digest.0));
            }
        }
    }

    /// Damages one of `buffers`, chosen in proportion to its length. False if they hold no byte.
    pub(super) fn damage(&self, lane: &mut dyn Lane, buffers: &[Extent]) -> Result<bool, Failure> {
        use FaultKind::{Bits, Stripe, Stuck, Word, Zero};
        let by_word = matches!(self.kind, Bits | Word | Zero | Stuck | Stripe);
        let place = if by_word {
            locate(buffers, WORD, self.draw)
        } else {
            locate(buffers, 1, self.draw / 8)
        };
        let Some(((memory, len), at)) = place else { return Ok(false) };
        let range = match self.kind {
            Stuck | Stripe => 0..len,
            _ if by_word => at..len.min(at + WORD),
            _ => at..at + 1,
        };
        let (noise, stuck_bit) =
            (self.pick(0) as u32 | 1 << (self.draw % 32), 1 << (self.draw % 32));
        let (clear, toggle) = match self.kind {
            Bits => (0, self.several_bits()),
            Word => (u32::MAX, noise),
            Zero => (u32::MAX, 0),
            Stuck => (stuck_bit, stuck_bit * (self.pick(1) % 2) as u32),
            Stripe => (0, noise),
            _ => (0, 1 << (self.draw % 8)),
        };
        rewrite(lane, memory, range, |offset, piece| {
            for (number, word) in (offset / WORD..).zip(piece.chunks_mut(WORD as usize)) {
                if self.kind != Stripe || number % WARP == at / WORD % WARP {
                    let masks = clear.to_le_bytes().into_iter().zip(toggle.to_le_bytes());
                    word.iter_mut()
                        .zip(masks)
                        .for_each(|(b, (clear, toggle))| *b = *b & !clear ^ toggle);
                }
            }
        })?;
        Ok(true)
    }

    /// A mask of two to eight bits. An odd stride visits each of a word's bits once.
    fn several_bits(&self) -> u32 {
        let (count, first, stride) =
            (2 + self.pick(1) % 7, self.pick(2) % 32, (self.pick(3) % 32) | 1);
        (0..count).fold(0, |mask, at| mask | 1 << ((first + at * stride) % 32))
    }

    /// The bytes of a buffer that one of `groups` work-groups would write, if each wrote an equal
    /// and unbroken share.
    pub(super) fn share_of_group(&self, len: u64, groups: u64) -> Range<u64> {
        let groups = groups.clamp(1, len.max(1));
        let edge = |group: u64| (u128::from(len) * u128::from(group) / u128::from(groups)) as u64;
        edge(self.draw % groups)..edge(self.draw % groups + 1)
    }
}
