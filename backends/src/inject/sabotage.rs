//! One firing of a fault, as it travels to the lane.

use super::{FaultKind, random};
use serde::{Deserialize, Serialize};
use std::time::Duration;
use tercet_core::Answer;

/// One piece of damage, to be done during the next request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sabotage {
    /// The fault that it comes from, if any.
    pub(super) fault: Option<u64>,
    pub(super) kind: FaultKind,
    /// Chooses the place and the bits. Neighbouring values choose neighbouring places.
    pub(super) draw: u64,
    /// Which of a sequence's launches a skip strikes.
    pub(super) step: u64,
    pub(super) duration: Duration,
    /// An upload is damaged once its digest was checked, as if nothing checked it.
    pub(super) unchecked: bool,
}

impl Sabotage {
    /// A further choice, which has nothing to do with the place.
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
}
