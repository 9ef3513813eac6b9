//! How inspecting a buffer is split between launches, work-groups and the host.
//!
//! A small buffer is copied whole to the result buffer, since the host hashes it sooner than one
//! work-item hashes a chunk. A larger buffer is hashed on the device, in one or more passes that
//! each merge some levels of BLAKE3's tree. In the last pass each work-group writes a *record* to
//! the result buffer, with the hash of its subtree, and the host merges those hashes.

use super::dialect::GROUP;
use crate::lane::Hashing;
use smallvec::SmallVec;
use tercet_voter::{Digest, subtree};

/// Buffers that one launch can inspect.
pub(crate) const MAX_TASKS: usize = 6;

/// Bytes in a record: a subtree's hash, a word that is set if the guard is damaged, and the tag.
pub(crate) const RECORD_LEN: usize = 64;
const DAMAGED_AT: usize = 32;
/// The offset of a record's completion tag: a `u32` that the work-group writes after all else.
pub(crate) const TAG_AT: usize = 48;

/// The longest buffer that the host hashes.
const MAX_HOST_HASHED: u64 = 32 << 10;
/// Merging a node costs the host a tenth of what a level of the tree costs the device.
const PREFERRED_RECORDS: u32 = 16;
/// Up to here, merging more records is quicker than another launch.
const MAX_RECORDS: u32 = 32;
/// A long buffer's first pass merges only the levels that keep 32 work-items busy.
const FIRST_PASS_LEVELS: u32 = (GROUP / 32).ilog2();

/// The longest buffer whose chunks a `u32` counts with room to spare.
pub(super) const MAX_BUFFER_LEN: u64 = 1 << 41;

/// Bytes of the result buffer.
pub(crate) const RESULTS_LEN: usize =
    MAX_TASKS * (MAX_RECORDS as usize * RECORD_LEN + MAX_HOST_HASHED as usize);

/// What a task's inputs are, and what the task does with them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Mode {
    /// The buffer's quads, of 16 bytes, are copied to the result buffer.
    #[default]
    Copy,
    /// Chunks of the buffer are hashed and merged.
    Chunks,
    /// Nodes from an earlier pass are merged.
    Nodes,
}

/// What a task that reads its buffer also writes to a spare of the same length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fill {
    Zeros = 1,
    /// The bytes as they are hashed.
    Copy,
}

/// What one launch does for one buffer.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct InspectTask {
    len: u64,
    mode: Mode,
    /// How many inputs there are.
    count: u32,
    /// How many inputs each work-group takes: a power of two.
    span: u32,
    /// How many levels of the tree each work-group merges.
    levels: u32,
    /// The index in scratch memory of the first node read.
    from: u32,
    /// The index of the first node written; for a copy, of the first quad in the result buffer.
    to: u32,
    fill: Option<Fill>,
    /// The byte that the buffer's guard must hold.
    pub padding: u8,
    /// The buffer has a guard before its start too.
    pub guarded_before: bool,
}

impl InspectTask {
    /// The early passes, each a launch of its own, and the last one, which writes records.
    pub fn plan(len: u64, hashing: Hashing, fill: Option<Fill>) -> (SmallVec<[Self; 3]>, Self) {
        let mut task = Self { len, span: GROUP, fill, ..Self::default() };
        let mut passes = SmallVec::new();
        if hashing == Hashing::Skip {
            return (passes, task);
        }
        if len <= MAX_HOST_HASHED {
            return (passes, Self { count: len.div_ceil(16) as u32, ..task });
        }
        task.mode = Mode::Chunks;
        task.count = len.div_ceil(blake3::CHUNK_LEN as u64) as u32;
        while task.groups() > MAX_RECORDS {
            task.levels = if task.mode == Mode::Chunks { FIRST_PASS_LEVELS } else { GROUP.ilog2() };
            passes.push(task);
            let count = task.count.div_ceil(1 << task.levels);
            task = Self { mode: Mode::Nodes, count, from: task.to, to: task.to + count, ..task };
        }
        task.span = task.count.div_ceil(PREFERRED_RECORDS).next_power_of_two().min(GROUP);
        task.levels = task.span.ilog2();
        (passes, task)
    }

    /// Bytes of scratch memory that hashing `len` bytes needs.
    pub fn scratch_len(len: u64) -> u64 {
        u64::from(Self::plan(len, Hashing::AsIs, None).1.to) * size_of::<subtree::Hash>() as u64
    }

    /// The number of work-groups. There is at least one, which checks the guard.
    fn groups(&self) -> u32 {
        self.count.div_ceil(self.span).max(1)
    }

    /// The digest, from the task's own records and the whole result buffer.
    fn digest(&self, records: &[[u8; RECORD_LEN]], results: &[u8]) -> Option<Digest> {
        if self.mode == Mode::Copy {
            let len = if self.count == 0 { 0 } else { self.len as usize };
            return results.get(self.to as usize * 16..)?.get(..len).map(Digest::of);
        }
        let hash = |at: usize| records.get(at)?.first_chunk().copied();
        subtree::merge(records.len(), |at| hash(at).unwrap_or_default())
    }
}

/// The tasks of one launch.
pub(crate) struct InspectPlan {
    tasks: SmallVec<[InspectTask; MAX_TASKS]>,
    /// Work-groups, and so records.
    pub groups: u32,
    /// Bytes of the result buffer that the launch may write.
    pub results_len: usize,
}

impl InspectPlan {
    /// Lays out at most [`MAX_TASKS`] tasks: all records first, then the copies.
    pub fn new(mut tasks: SmallVec<[InspectTask; MAX_TASKS]>) -> Self {
        let groups = tasks.iter().map(InspectTask::groups).sum();
        let mut results_len = groups as usize * RECORD_LEN;
        for task in tasks.iter_mut().filter(|task| task.mode == Mode::Copy) {
            task.to = (results_len / 16) as u32;
            results_len += (task.count as usize * 16).next_multiple_of(RECORD_LEN);
        }
        Self { tasks, groups, results_len }
    }

    /// The `InspectPlan` of kernels.cl. With a `tag` of 0 the kernel writes nodes, not records.
    pub fn words(&self, tag: u32) -> SmallVec<[u32; 96]> {
        let mut words = SmallVec::new();
        let mut first_group = 0;
        for at in 0..MAX_TASKS {
            // An unused task starts after the last work-group, so none takes it.
            let used = self.tasks.get(at);
            let InspectTask {
                len,
                mode,
                count,
                span,
                levels,
                from,
                to,
                fill,
                padding,
                guarded_before,
            } = used.copied().unwrap_or_default();
            words.extend_from_slice(&[len as u32, (len >> 32) as u32, first_group, mode as u32]);
            words.extend_from_slice(&[count, span, levels, from, to]);
            words.push(fill.map_or(0, |fill| fill as u32));
            words.push(u32::from(padding) | u32::from(guarded_before) << 8);
            first_group += used.map_or(0, InspectTask::groups);
        }
        words.extend_from_slice(&[tag, 1]);
        words
    }

    /// Each task's digest and whether its guard is intact; `None` if a record lacks the tag.
    pub fn read(&self, results: &[u8], tag: u32) -> Option<SmallVec<[(Digest, bool); MAX_TASKS]>> {
        let mut rest = results.as_chunks::<RECORD_LEN>().0;
        let word = |record: &[u8; RECORD_LEN], at| {
            record.get(at..)?.first_chunk().copied().map(u32::from_le_bytes)
        };
        let read = |task: &InspectTask| {
            let records = rest.split_off(..task.groups() as usize)?;
            records.iter().all(|record| word(record, TAG_AT) == Some(tag)).then_some(())?;
            Some((task.digest(records, results)?, word(records.first()?, DAMAGED_AT)? == 0))
        };
        self.tasks.iter().map(read).collect()
    }
}
