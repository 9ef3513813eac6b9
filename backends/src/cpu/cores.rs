//! The cores of one lane, and the copies and hashes that it spreads over them.

use crate::WorkerSpec;
use crate::host_limit::thread_failure;
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use tercet_core::Failure;
use tercet_voter::{Digest, subtree};

/// Fewer bytes than this are done before another thread would wake.
const LEAST_SPREAD: usize = 1 << 20;
/// What one thread takes at a time.
const PIECE: usize = 256 << 10;

pub(crate) struct Cores {
    pool: Option<ThreadPool>,
    /// Empty if the lane has no cores of its own.
    ids: Vec<usize>,
}

impl Cores {
    /// For one of a worker's lanes, which share its cores.
    pub fn new(spec: &WorkerSpec) -> Result<Self, Failure> {
        let count = spec.threads_per_lane();
        let builder =
            ThreadPoolBuilder::new().num_threads(count).thread_name(|_| "tercet-core".into());
        let pool = (count > 1).then(|| builder.build()).transpose();
        pool.map(|pool| Self { pool, ids: spec.cores.clone() })
            .map_err(|cause| thread_failure("a lane's threads", &cause))
    }

    /// `None` if the lane has only its own thread.
    pub fn pool(&self) -> Option<&ThreadPool> {
        self.pool.as_ref()
    }

    pub fn count(&self) -> usize {
        self.pool().map_or(1, ThreadPool::current_num_threads)
    }

    /// How often [`on_each`](Self::on_each) calls its work.
    pub fn visits(&self) -> usize {
        self.ids.len().max(1)
    }

    /// Calls `work` on each core, with the core's position. A thread is held to its core meanwhile,
    /// since Linux might never choose the faulty one.
    pub fn on_each(&self, work: impl Fn(usize) + Sync) {
        if self.visits() == 1 {
            return work(0);
        }
        let visit = |thread| {
            let home = sched_getaffinity(None);
            for (at, &id) in self.ids.iter().enumerate().skip(thread).step_by(self.count()) {
                if home.is_ok_and(|home| id < CpuSet::MAX_CPU && home.is_set(id)) {
                    let mut only = CpuSet::new();
                    only.set(id);
                    let _ = sched_setaffinity(None, &only);
                }
                work(at);
            }
            let _ = home.and_then(|home| sched_setaffinity(None, &home));
        };
        match self.pool() {
            Some(pool) => drop(pool.broadcast(|thread| visit(thread.index()))),
            None => visit(0),
        }
    }

    fn pool_for(&self, bytes: &[u8]) -> Option<&ThreadPool> {
        self.pool().filter(|_| bytes.len() >= LEAST_SPREAD)
    }

    pub fn copy(&self, to: &mut [u8], from: &[u8]) -> Result<(), Failure> {
        if to.len() != from.len() {
            return Err(super::misused("a copy between buffers of different lengths"));
        }
        match self.pool_for(to) {
            Some(pool) => pool.install(|| {
                let pieces = to.par_chunks_mut(PIECE).zip(from.par_chunks(PIECE));
                pieces.for_each(|(to, from)| to.copy_from_slice(from));
            }),
            None => to.copy_from_slice(from),
        }
        Ok(())
    }

    pub fn zero(&self, bytes: &mut [u8]) {
        match self.pool_for(bytes) {
            Some(pool) => {
                pool.install(|| bytes.par_chunks_mut(PIECE).for_each(|piece| piece.fill(0)))
            }
            None => bytes.fill(0),
        }
    }

    pub fn hash(&self, bytes: &[u8]) -> Digest {
        let pieces = bytes.len().div_ceil(PIECE);
        let hash_of = |at| subtree::hash(bytes.chunks(PIECE).nth(at).unwrap_or(&[]), at * PIECE);
        let in_parallel = || subtree::merge_with(pieces, hash_of, |a, b| rayon::join(a, b));
        let merged = self.pool_for(bytes).and_then(|pool| pool.install(in_parallel));
        merged.unwrap_or_else(|| Digest::of(bytes))
    }
}
