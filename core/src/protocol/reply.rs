//! What a lane replies to its tasks.

use super::comparison::ByteRanges;
use super::dims::Dims;
use super::failure::Failure;
use super::range::Limits;
use super::signature::Signature;
use alloc::vec::Vec;
use core::time::Duration;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use tercet_voter::{Difference, Digest, Subject};

/// What a lane says about a sequence that it ran to the end. A ballot is made of this.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Answer {
    /// What the lane ran, by its own account.
    pub subject: Subject,
    /// Its worker's generation.
    pub generation: u32,
    /// The digest of each output.
    pub digests: SmallVec<[Digest; 3]>,
    /// The code in the status operand; 0 if there is none.
    pub status: u32,
    /// The shape of each [resizable](super::Operand::resizable) operand.
    pub shapes: Vec<Dims>,
    /// The lane was asked to [repeat](super::Run::repeats) the run, and then gave other outputs.
    pub is_unsteady: bool,
    /// How long the lane took.
    pub elapsed: Duration,
}

/// What a lane learned by building a kernel.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Built {
    /// `None` for a closure, which checks its arguments as it takes them.
    pub signature: Option<Signature>,
    /// What launches of the kernel may ask for.
    pub limits: Limits,
    /// The kernel may have work-group memory that does not start as zeros.
    pub uncleared_local: bool,
    /// The source names an atomic operation, so the answer may depend on the order of work-items.
    pub uses_atomics: bool,
    /// Its work-items may share memory, so a rare wrong answer could be the kernel's own.
    pub may_race: bool,
}

/// The most buffers that a lane takes over from its last worker.
pub const MOST_SALVAGED: usize = 16;

/// A lane's reply. Every task gets exactly one, in order.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reply {
    /// The lane started, opened a queue, or passed its known-answer test.
    Passed,
    /// The lane started, and has copied buffers that its last worker left on the device. These are
    /// the copies' digests. The lane holds each under the name that
    /// [`ValueId::salvaged`](super::ValueId::salvaged) gives its place.
    Salvaged(Vec<Digest>),
    /// The kernel is ready to launch.
    Built(Built),
    /// The value arrived and has its digest. If the lane already held other bytes under that
    /// name, this says where they differed.
    Loaded(ByteRanges),
    /// The value's bytes were sent.
    Fetched,
    /// The sequence ran.
    Ran(Answer),
    /// The digest of the lane's copy, computed anew.
    Hashed(Digest),
    /// How the two values differ.
    Compared(Difference),
    /// The bytes that were moved, in either direction, do not have the value's digest.
    Damaged,
    /// The inputs in these operands no longer had their digests after the run, and were dropped.
    Altered(Vec<u32>),
    /// The lane does not hold a value or a kernel that the task needs, and did nothing.
    Missing,
    /// The task failed.
    Failed(Failure),
}
