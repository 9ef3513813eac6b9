//! What the scheduler and a lane say to each other, whatever carries it.

use crate::{Element, Failure, Limits, Padding, Signature, ValueId, Work};
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::time::Duration;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use tercet_voter::{Difference, Digest, Subject, Tolerance};

/// An order to run a sequence.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    /// The launch's number, to be repeated in the answer.
    pub launch: u64,
    /// The attempt, to be repeated in the answer. 0 for a run that does not vote.
    pub attempt: u32,
    /// Whether the lane keeps the outputs. A diagnostic rerun only hashes them.
    pub keep: bool,
    /// Whether the lane runs on its half of the device, not on its own partition.
    pub on_half: bool,
    /// What lies around its buffers.
    pub padding: Padding,
    /// The sequence.
    pub work: Arc<Work>,
}

/// What a lane says about a sequence that it ran to the end: the makings of a ballot.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Answer {
    /// What it ran, by its own account.
    pub subject: Subject,
    /// Its worker's generation.
    pub generation: u32,
    /// The digest of each output.
    pub digests: SmallVec<[Digest; 3]>,
    /// The code in the status operand; 0 if there is none.
    pub status: u32,
    /// How long the lane took.
    pub elapsed: Duration,
}

/// What a lane learned by building a kernel.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Built {
    /// `None` for a closure, which checks its arguments as it takes them.
    pub signature: Option<Signature>,
    /// What launches of it may ask for.
    pub limits: Limits,
    /// It may have work-group memory that does not start as zeros.
    pub uncleared_local: bool,
    /// Its source names an atomic operation, so its answer may depend on the order of work-items.
    pub uses_atomics: bool,
}

/// A run of numbers of one type inside a struct.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Field {
    /// Where it starts, in bytes.
    pub offset: u32,
    /// What it holds.
    pub element: Element,
    /// How many: 1, or the length of an array member.
    pub count: u32,
}

impl Field {
    /// Its bytes within the struct.
    pub fn bytes(&self) -> core::ops::Range<usize> {
        let len = (self.count as usize).saturating_mul(self.element.size() as usize);
        self.offset as usize..len.saturating_add(self.offset as usize)
    }
}

/// How two values of one buffer are to be compared.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Comparison {
    /// What the buffer holds.
    pub element: Element,
    /// For structs, their fields. Bytes between those are padding, and may differ.
    pub fields: Option<Arc<[Field]>>,
    /// How far floats may differ. With `None`, only in the NaNs that unlike devices make.
    pub tolerance: Option<Tolerance>,
}

impl Comparison {
    /// Adds to `difference` how two runs of whole elements differ.
    pub fn apply(&self, difference: &mut Difference, a: &[u8], b: &[u8]) {
        let compare = |difference: &mut Difference, element: Element, a: &[u8], b: &[u8]| match self
            .tolerance
        {
            Some(tolerance) => difference.compare(tolerance, element.format(), a, b),
            None => difference.compare_but_for_nans(element.format(), a, b),
        };
        let Some(fields) = &self.fields else { return compare(difference, self.element, a, b) };
        let size = (self.element.size() as usize).max(1);
        for (a, b) in a.chunks(size).zip(b.chunks(size)) {
            for field in fields.iter() {
                match a.get(field.bytes()).zip(b.get(field.bytes())) {
                    Some((a, b)) => compare(difference, field.element, a, b),
                    None => difference.unbridgeable += 1,
                }
            }
        }
    }
}

/// The places where two buffers differ.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ByteRanges {
    /// Half-open byte ranges, in order; at most [`Self::MOST`]. If there are more, the last one
    /// is stretched to cover them.
    pub ranges: Vec<[u64; 2]>,
    /// How many bytes differ.
    pub bytes: u64,
}

impl ByteRanges {
    /// The most ranges listed.
    pub const MOST: usize = 16;

    /// Adds the differences between two pieces that start `offset` bytes into their buffers.
    /// Pieces must come in order.
    pub fn compare(&mut self, offset: u64, a: &[u8], b: &[u8]) {
        if a == b {
            return;
        }
        for (at, _) in (offset..).zip(a.iter().zip(b)).filter(|(_, (a, b))| a != b) {
            self.bytes += 1;
            let full = self.ranges.len() >= Self::MOST;
            match self.ranges.last_mut() {
                Some([_, end]) if *end == at || full => *end = at + 1,
                _ => self.ranges.push([at, at + 1]),
            }
        }
    }
}

/// The most buffers that a lane takes over from its last worker.
pub const MOST_SALVAGED: usize = 16;

impl ValueId {
    /// A name that no value has, for the buffer at this place in [`Reply::Salvaged`].
    pub fn salvaged(place: usize) -> Self {
        Self(u64::MAX - place as u64)
    }
}

/// A lane's reply. Every task gets exactly one, in order.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reply {
    /// The lane started, or passed its known-answer test.
    Passed,
    /// The lane started, and has copied buffers that its last worker left on the device. These are
    /// the copies' digests. It holds each under the name that [`ValueId::salvaged`] gives its place.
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
