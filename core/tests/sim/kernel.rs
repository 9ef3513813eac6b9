//! What the simulated kernels compute. A buffer's contents are one number, and every output
//! depends on every input, so a wrong or stale input gives a wrong output.

use std::ops::Range;
use tercet_core::{Access, Arg, KernelId};
use tercet_voter::Digest;

/// The code that a [`Behaviour::Reports`] kernel leaves in the status word.
pub const CODE: u32 = 7;

/// The low bits of a number, which kernels do not read and a tolerance lets differ.
pub const ROUNDING: u64 = 3;

/// How a kernel behaves, on every lane alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Behaviour {
    Good,
    /// Reports an error on half of all inputs.
    Reports,
    /// Has a tolerance, and rounds as the lane likes.
    Rounds,
    /// Has a tolerance, but gives the same bits everywhere.
    NeedsNoTolerance,
    /// Has none, and rounds as the lane's compiler likes. The low bits stand for NaNs.
    MakesNans,
    /// Its answer follows the padding of its first buffer.
    Overreads,
    /// The same, but only where that is negative. So a quorum is right.
    OverreadsForAMinimum,
    /// One run in four on each lane has an answer of its own. So a quorum is right.
    SeldomRaces,
    Traps,
    /// Takes its worker down without a word.
    Crashes,
    Hangs,
    /// Never gives the same answer twice.
    Racy,
    /// Each lane has its own steady answer.
    DiffersByLane,
    /// Writes to its inputs.
    WritesInputs,
    Unbuildable,
}

impl Behaviour {
    /// Whether a launch of it has one right answer.
    pub fn is_sound(self) -> bool {
        matches!(
            self,
            Self::Good
                | Self::Reports
                | Self::Rounds
                | Self::NeedsNoTolerance
                | Self::MakesNans
                | Self::OverreadsForAMinimum
                | Self::SeldomRaces
        )
    }
}

pub fn mix(a: u64, b: u64) -> u64 {
    let x = (a.rotate_left(23) ^ b).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    x ^ (x >> 29)
}

/// Small numbers are four bytes long, as the status word is.
pub fn digest(contents: u64) -> Digest {
    let bytes = contents.to_le_bytes();
    Digest::of(if contents >> 32 == 0 { &bytes[..4] } else { &bytes })
}

pub fn source(kernel: KernelId) -> Digest {
    Digest([kernel.number() as u8; 32])
}

/// Runs a sequence over its operands' contents.
pub fn run<'a>(
    behaviours: &[Behaviour],
    steps: impl Iterator<Item = (KernelId, &'a [Arg])> + Clone,
    iterations: Range<u64>,
    operands: &mut [u64],
    status: Option<usize>,
    [rounding, nans]: [u64; 2],
) {
    for (iteration, (kernel, args)) in iterations.flat_map(|i| steps.clone().map(move |s| (i, s))) {
        let buffers = || {
            args.iter().filter_map(|arg| match *arg {
                Arg::Buffer { operand, access } => Some((operand as usize, access)),
                _ => None,
            })
        };
        let read = buffers().filter(|&(at, access)| access != Access::Out && Some(at) != status);
        let sum = read.fold(mix(kernel.number(), iteration), |sum, (at, _)| {
            mix(sum, operands[at] & !ROUNDING)
        });
        for (at, _) in buffers().filter(|&(_, access)| access != Access::In) {
            if Some(at) != status {
                let low = match behaviours[kernel.number() as usize] {
                    Behaviour::Rounds => rounding,
                    Behaviour::MakesNans => nans,
                    _ => 0,
                };
                operands[at] = mix(sum, at as u64) & !ROUNDING | low & ROUNDING;
            } else if behaviours[kernel.number() as usize] == Behaviour::Reports && sum % 2 == 0 {
                operands[at] = CODE.into();
            }
        }
    }
}

/// Some kernels are functions, which have no range, are run twice at first, and are run when idle.
pub fn is_function(kernel: KernelId, behaviours: &[Behaviour]) -> bool {
    let behaviour = behaviours.get(kernel.number() as usize);
    kernel.number() % 3 == 2 && matches!(behaviour, Some(Behaviour::Good | Behaviour::Racy))
}
