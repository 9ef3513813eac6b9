//! What a vote is on, who may vote, and what comes of it.

use crate::digest::Digest;
use serde::{Deserialize, Serialize};

/// What a ballot answers. Ballots on different subjects are never pooled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subject {
    /// The launch's number.
    pub launch: u64,
    /// The attempt, from 1. Runs that do not vote use 0.
    pub attempt: u32,
    /// The digest of the kernels, input versions, scalars and ranges.
    pub work: Digest,
}

/// One lane's answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ballot<'a> {
    /// The lane that cast it.
    pub lane: u32,
    /// The generation of that lane's worker.
    pub generation: u32,
    /// What the lane says that it ran.
    pub subject: Subject,
    /// One digest per written buffer.
    pub digests: &'a [Digest],
}

/// A lane that was placed, and so may cast a ballot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seat {
    /// The lane.
    pub lane: u32,
    /// The worker generation that was given the work.
    pub generation: u32,
    /// What the lane counts as at the launch's separation: its host, its device or itself.
    pub member: u32,
}

/// The rules of one attempt's vote.
#[derive(Clone, Copy, Debug)]
pub struct Vote<'a> {
    /// What is voted on.
    pub subject: Subject,
    /// Every lane placed, whether or not it answers.
    pub seats: &'a [Seat],
    /// The policy's quorum. A majority of the seats is needed whatever this says.
    pub quorum: usize,
    /// How many digests a ballot must hold.
    pub outputs: usize,
}

impl Vote<'_> {
    /// How many distinct members must agree.
    pub fn needed(&self) -> usize {
        self.quorum.max(self.seats.len() / 2 + 1)
    }
}

/// The result of a vote.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict<'a> {
    /// Every placed lane gave these digests.
    Unanimous(&'a [Digest]),
    /// A quorum gave these digests; some lane did not, or has not yet.
    Majority(&'a [Digest]),
    /// No answer has a quorum.
    None,
}

impl<'a> Verdict<'a> {
    /// The digests that won.
    pub fn winner(self) -> Option<&'a [Digest]> {
        match self {
            Self::Unanimous(digests) | Self::Majority(digests) => Some(digests),
            Self::None => None,
        }
    }
}
