//! How sealing a buffer is split between launches, work-groups and the host.
//!
//! The last launch leaves one record per work-group on the board, which the host reads. A small
//! buffer is copied there whole, since the host hashes it sooner than one work-item hashes a chunk.
//! Of a larger one, each record holds a subtree's chaining value, and the host merges those.

use super::GROUP;
use crate::lane::Hashing;
use smallvec::SmallVec;
use tercet_voter::{Digest, subtree};

/// Buffers that one launch can seal.
pub(super) const JOBS: usize = 6;

/// Bytes in a record: a chaining value, a word that tells of a damaged guard, and the mark.
pub(crate) const RECORD_LEN: usize = 64;
const DAMAGED_AT: usize = 32;
/// Where a record has its mark, a `u32` that is written after all else that its work-group writes.
pub(crate) const MARK_AT: usize = 48;

/// The longest buffer that the host hashes.
const MOST_COPIED: u64 = 32 << 10;
/// Merging a node costs the host a tenth of what a level of the tree costs the device.
const PREFERRED_RECORDS: u32 = 16;
/// Up to here, merging more records is quicker than another launch.
const MOST_RECORDS: u32 = 32;
/// A long buffer's first pass folds only the levels that keep 32 work-items busy.
const FULL_LEVELS: u32 = (GROUP / 32).ilog2();

/// The longest buffer whose chunks a `u32` counts with room to spare.
pub(super) const MOST_LEN: u64 = 1 << 41;

/// Bytes of the board.
pub(crate) const BOARD_LEN: usize =
    JOBS * (MOST_RECORDS as usize * RECORD_LEN + MOST_COPIED as usize);

/// What a job's inputs are, and what happens to them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Task {
    /// 16-byte pieces of the buffer go to the board.
    #[default]
    Copy,
    /// Chunks of the buffer are hashed and folded.
    Chunks,
    /// Nodes from an earlier pass are folded.
    Nodes,
}

/// What a job that reads its buffer also writes to a spare of the same length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fill {
    Zeros = 1,
    /// The bytes as they are hashed.
    Copy,
}

/// What one launch does for one buffer.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Job {
    len: u64,
    task: Task,
    /// How many inputs there are.
    count: u32,
    /// How many of them each work-group takes: a power of two.
    span: u32,
    /// How many levels of the tree each work-group folds.
    levels: u32,
    /// The first node read.
    from: u32,
    /// The first node written; for a copy, its place on the board, in 16-byte units.
    to: u32,
    fill: Option<Fill>,
    /// What its guard must hold.
    pub padding: u8,
    /// It has a guard before its start too.
    pub guarded_before: bool,
}

impl Job {
    /// The passes that come first, one launch each, and the job that writes records.
    pub fn plan(len: u64, hashing: Hashing, fill: Option<Fill>) -> (SmallVec<[Self; 3]>, Self) {
        let mut job = Self { len, span: GROUP, fill, ..Self::default() };
        let mut passes = SmallVec::new();
        if hashing == Hashing::Skip {
            return (passes, job);
        }
        if len <= MOST_COPIED {
            return (passes, Self { count: len.div_ceil(16) as u32, ..job });
        }
        job.task = Task::Chunks;
        job.count = len.div_ceil(blake3::CHUNK_LEN as u64) as u32;
        while job.groups() > MOST_RECORDS {
            job.levels = if job.task == Task::Chunks { FULL_LEVELS } else { GROUP.ilog2() };
            passes.push(job);
            let count = job.count.div_ceil(1 << job.levels);
            job = Self { task: Task::Nodes, count, from: job.to, to: job.to + count, ..job };
        }
        job.span = job.count.div_ceil(PREFERRED_RECORDS).next_power_of_two().min(GROUP);
        job.levels = job.span.ilog2();
        (passes, job)
    }

    /// Bytes of scratch memory that hashing `len` bytes needs.
    pub fn scratch_len(len: u64) -> u64 {
        u64::from(Self::plan(len, Hashing::AsIs, None).1.to) * size_of::<subtree::Hash>() as u64
    }

    /// At least one, which checks the guard.
    fn groups(&self) -> u32 {
        self.count.div_ceil(self.span).max(1)
    }

    /// The digest, from the job's own records and the whole board.
    fn digest(&self, records: &[[u8; RECORD_LEN]], board: &[u8]) -> Option<Digest> {
        if self.task == Task::Copy {
            let len = if self.count == 0 { 0 } else { self.len as usize };
            return board.get(self.to as usize * 16..)?.get(..len).map(Digest::of);
        }
        let hash = |at: usize| records.get(at)?.first_chunk().copied();
        subtree::merge(records.len(), |at| hash(at).unwrap_or_default())
    }
}

/// The jobs of one launch.
pub(super) struct Plan {
    jobs: SmallVec<[Job; JOBS]>,
    /// Work-groups, and so records.
    pub groups: u32,
    /// Bytes of the board that the launch may write.
    pub board_len: usize,
}

impl Plan {
    /// Lays out at most [`JOBS`] jobs: all records first, then the copies.
    pub fn new(mut jobs: SmallVec<[Job; JOBS]>) -> Self {
        let groups = jobs.iter().map(Job::groups).sum();
        let mut board_len = groups as usize * RECORD_LEN;
        for job in jobs.iter_mut().filter(|job| job.task == Task::Copy) {
            job.to = (board_len / 16) as u32;
            board_len += (job.count as usize * 16).next_multiple_of(RECORD_LEN);
        }
        Self { jobs, groups, board_len }
    }

    /// The kernel's `Plan`. With a `mark` of 0 it writes nodes, not records.
    pub fn words(&self, mark: u32) -> SmallVec<[u32; 96]> {
        let mut words = SmallVec::new();
        let mut first_group = 0;
        for at in 0..JOBS {
            // An unused job starts after the last work-group, so none takes it.
            let used = self.jobs.get(at);
            let Job { len, task, count, span, levels, from, to, fill, padding, guarded_before } =
                used.copied().unwrap_or_default();
            words.extend_from_slice(&[len as u32, (len >> 32) as u32, first_group, task as u32]);
            words.extend_from_slice(&[count, span, levels, from, to]);
            words.push(fill.map_or(0, |fill| fill as u32));
            words.push(u32::from(padding) | u32::from(guarded_before) << 8);
            first_group += used.map_or(0, Job::groups);
        }
        words.extend_from_slice(&[mark, 1]);
        words
    }

    /// Each job's digest and whether its guard is intact; `None` if a record lacks the mark.
    pub fn read(&self, board: &[u8], mark: u32) -> Option<SmallVec<[(Digest, bool); JOBS]>> {
        let mut rest = board.as_chunks::<RECORD_LEN>().0;
        let word = |record: &[u8; RECORD_LEN], at| {
            record.get(at..)?.first_chunk().copied().map(u32::from_le_bytes)
        };
        let read = |job: &Job| {
            let records = rest.split_off(..job.groups() as usize)?;
            records.iter().all(|record| word(record, MARK_AT) == Some(mark)).then_some(())?;
            Some((job.digest(records, board)?, word(records.first()?, DAMAGED_AT)? == 0))
        };
        self.jobs.iter().map(read).collect()
    }
}
