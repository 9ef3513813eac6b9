//! What happened in one launch.

use super::comparison::ByteRanges;
use super::failure::Failure;
use super::reply::Answer;
use super::topology::Lane;
use super::work::Work;
use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::time::Duration;
use smallvec::SmallVec;
use tercet_policies::{Action, ErrorKind, Finding};
use tercet_voter::{Difference, Digest, Separation};

/// One digest per output.
pub type Digests = SmallVec<[Digest; 3]>;

/// What one lane did in one attempt.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Part {
    /// The lane has not answered.
    Silent,
    /// The lane cast a ballot.
    Voted(Answer),
    /// The lane failed, and cast none.
    Failed(Failure),
}

/// One lane's place in one attempt.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The attempt, from 1.
    pub attempt: u32,
    /// The lane.
    pub lane: Lane,
    /// The generation of the worker that was given the work; 0 if none was.
    pub generation: u32,
    /// The byte around its buffers.
    pub padding: u8,
    /// What the lane did.
    pub part: Part,
    /// Another lane's answer, which this lane voted for since it is within the tolerance of its
    /// own.
    pub endorsed: Option<Box<[Digest]>>,
    /// How its answer differs from the one that it was last compared with.
    pub difference: Option<Box<Difference>>,
}

impl Entry {
    /// What the lane said of its run, if it cast a ballot.
    pub(crate) fn answer(&self) -> Option<&Answer> {
        match &self.part {
            Part::Voted(answer) => Some(answer),
            _ => None,
        }
    }

    /// Its ballot's digests, if it cast one.
    pub fn digests(&self) -> Option<&[Digest]> {
        self.answer().map(|answer| &*answer.digests)
    }

    /// The digests that it votes for.
    pub fn choice(&self) -> Option<&[Digest]> {
        self.endorsed.as_deref().or(self.digests())
    }

    /// Why it failed, if it did.
    pub fn failure(&self) -> Option<&Failure> {
        match &self.part {
            Part::Failed(failure) => Some(failure),
            _ => None,
        }
    }
}

/// What experiments showed about one lane.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnosis {
    /// The lane.
    pub lane: Lane,
    /// The row of the blame table.
    pub finding: Finding,
    /// Where its outputs were wrong, by their place among the outputs.
    pub differences: Vec<(usize, ByteRanges)>,
}

/// The record of one launch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record {
    /// Its number, from 0.
    pub launch: u64,
    /// The names of its kernels, each once.
    pub kernels: SmallVec<[Arc<str>; 1]>,
    /// The names of the buffers that it wrote, in the order of a ballot's digests.
    pub outputs: SmallVec<[Arc<str>; 3]>,
    /// The digest that its ballots are bound to.
    pub work: Digest,
    /// The work itself and the digests of `kernels`, if the caller asked for them.
    pub kept_work: Option<Arc<(Work, Vec<Digest>)>>,
    /// The level at which lanes counted as members.
    pub separation: Separation,
    /// The policy's quorum.
    pub quorum: usize,
    /// The last attempt had fewer lanes than the policy asks for.
    pub degraded: bool,
    /// Some output was voted on with a tolerance.
    pub tolerant: bool,
    /// A step may have run as a closure, whose code no digest covers.
    pub has_closure: bool,
    /// A step accepts a device's own arithmetic in place of strict floats.
    pub device_floats: bool,
    /// Attempts made.
    pub attempts: u32,
    /// Every attempt's lanes, in placement order.
    pub entries: SmallVec<[Entry; 3]>,
    /// The answer that won the last attempt.
    pub winner: Option<Digests>,
    /// Each failed attempt, how it failed, and the action taken.
    pub recovery: Vec<(u32, ErrorKind, Action)>,
    /// What experiments showed.
    pub diagnoses: Vec<Diagnosis>,
    /// From the call until the launch was admitted.
    pub queued: Duration,
    /// From then until the launch committed or failed.
    pub to_quorum: Duration,
}

impl Record {
    /// The entries of the last attempt.
    pub fn last_attempt(&self) -> impl Iterator<Item = &Entry> + Clone {
        self.entries.iter().filter(|entry| entry.attempt == self.attempts)
    }

    /// Whether `entry` gave the answer that won.
    pub fn agreed(&self, entry: &Entry) -> bool {
        self.winner.is_some() && entry.choice() == self.winner.as_deref()
    }

    /// Whether `entry` cast a ballot that is not for the answer that won.
    pub(crate) fn dissented(&self, entry: &Entry) -> bool {
        entry.digests().is_some() && !self.agreed(entry)
    }

    /// Whether every lane of the last attempt agreed.
    pub fn is_unanimous(&self) -> bool {
        self.winner.is_some() && self.last_attempt().all(|entry| self.agreed(entry))
    }

    /// Whether every lane of the last attempt gave these very digests, with no need of a tolerance.
    pub(crate) fn all_gave(&self, answer: &[Digest]) -> bool {
        self.last_attempt().all(|entry| entry.digests() == Some(answer))
    }

    /// Whether its lanes all agreed at the first attempt, and nothing was found against any.
    pub fn is_uneventful(&self) -> bool {
        self.is_unanimous() && self.recovery.is_empty() && self.diagnoses.is_empty()
    }

    /// The lanes of the last attempt.
    pub(crate) fn placed(&self) -> impl Iterator<Item = Lane> {
        self.last_attempt().map(|entry| entry.lane)
    }

    /// The answers of the last attempt that agree with the winner.
    pub(crate) fn winning_answers(&self) -> impl Iterator<Item = &Answer> {
        self.last_attempt().filter(|entry| self.agreed(entry)).filter_map(Entry::answer)
    }

    /// The entries of the last attempt that have a ballot.
    pub(crate) fn voters(&self) -> impl Iterator<Item = &Entry> {
        self.last_attempt().filter(|entry| entry.digests().is_some())
    }

    /// Whether another lane of the same model and compiler gave the very answer that won.
    pub(crate) fn like_lane_won(&self, lane: &Lane) -> bool {
        let others = self.entries.iter().filter(|it| it.lane != *lane && it.lane.is_like(lane));
        others.filter_map(Entry::digests).any(|answer| Some(answer) == self.winner.as_deref())
    }

    /// The lanes that answered more than once: those whose answer held, and those whose changed.
    pub(crate) fn steady_and_unsteady_lanes(&self) -> (Vec<Lane>, Vec<Lane>) {
        let (mut steady, mut unsteady) = (Vec::new(), Vec::new());
        for Entry { lane, .. } in &self.entries {
            let own = self.entries.iter().filter(|entry| entry.lane == *lane);
            let answers: Vec<_> = own.filter_map(Entry::digests).collect();
            let held = answers.iter().all(|answer| Some(answer) == answers.first());
            let list = if held { &mut steady } else { &mut unsteady };
            if answers.len() > 1 && !list.contains(lane) {
                list.push(*lane);
            }
        }
        (steady, unsteady)
    }

    /// Whether the lane changed its answer only with its padding, as a kernel's stray read does.
    pub(crate) fn follows_padding(&self, lane: &Lane) -> bool {
        let own = || self.entries.iter().filter(|it| it.lane == *lane && it.digests().is_some());
        own().all(|a| own().all(|b| a.padding != b.padding || a.digests() == b.digests()))
    }
}
