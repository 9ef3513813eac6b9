//! The cores of one lane, and the copies and hashes that it spreads over them.

use super::misuse::misuse;
use crate::WorkerSpec;
use crate::capability::AddressSpace;
use crate::function::CallSite;
use crate::host::thread_failure;
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use tercet_core::Failure;
use tercet_voter::{Digest, subtree};

/// One thread finishes fewer bytes than this before another would have woken.
const MIN_PARALLEL_BYTES: usize = 1 << 20;
/// What one thread copies or hashes at a time. A power of two, so that it is a subtree of BLAKE3.
const BYTES_PER_TASK: usize = 256 << 10;

pub(crate) struct Cores {
    pool: Option<ThreadPool>,
    /// Empty if the lane has no cores of its own.
    ids: Vec<usize>,
}

impl Cores {
    /// Starts the threads of one lane. A worker's lanes share the worker's cores.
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

    /// What a function may use of a lane on these cores.
    pub fn call_site(&self) -> CallSite {
        CallSite {
            space: AddressSpace::Host,
            stream: std::ptr::null_mut(),
            threads: self.count(),
            device: 0,
        }
    }

    /// How many calls [`on_each`](Self::on_each) makes.
    pub fn visits(&self) -> usize {
        self.ids.len().max(1)
    }

    /// Calls `work` on each core, with the core's position. The thread is pinned for the call,
    /// since Linux might otherwise never schedule it on a faulty core.
    pub fn on_each(&self, work: impl Fn(usize) + Sync) {
        if self.visits() == 1 {
            return work(0);
        }
        let visit = |thread| {
            let allowed = sched_getaffinity(None);
            for (at, &id) in self.ids.iter().enumerate().skip(thread).step_by(self.count()) {
                if allowed.is_ok_and(|allowed| id < CpuSet::MAX_CPU && allowed.is_set(id)) {
                    let mut only = CpuSet::new();
                    only.set(id);
                    let _ = sched_setaffinity(None, &only);
                }
                work(at);
            }
            let _ = allowed.and_then(|allowed| sched_setaffinity(None, &allowed));
        };
        match self.pool() {
            Some(pool) => drop(pool.broadcast(|thread| visit(thread.index()))),
            None => visit(0),
        }
    }

    fn pool_for(&self, bytes: &[u8]) -> Option<&ThreadPool> {
        self.pool().filter(|_| bytes.len() >= MIN_PARALLEL_BYTES)
    }

    pub fn copy(&self, to: &mut [u8], from: &[u8]) -> Result<(), Failure> {
        if to.len() != from.len() {
            return Err(misuse("a copy between buffers of different lengths"));
        }
        match self.pool_for(to) {
            Some(pool) => pool.install(|| {
                let pieces = to.par_chunks_mut(BYTES_PER_TASK).zip(from.par_chunks(BYTES_PER_TASK));
                pieces.for_each(|(to, from)| to.copy_from_slice(from));
            }),
            None => to.copy_from_slice(from),
        }
        Ok(())
    }

    pub fn zero(&self, bytes: &mut [u8]) {
        match self.pool_for(bytes) {
            Some(pool) => pool
                .install(|| bytes.par_chunks_mut(BYTES_PER_TASK).for_each(|piece| piece.fill(0))),
            None => bytes.fill(0),
        }
    }

    pub fn hash(&self, bytes: &[u8]) -> Digest {
        let pieces = bytes.len().div_ceil(BYTES_PER_TASK);
        let hash_of = |at| {
            subtree::hash(bytes.chunks(BYTES_PER_TASK).nth(at).unwrap_or(&[]), at * BYTES_PER_TASK)
        };
        let in_parallel = || subtree::merge_with(pieces, hash_of, |a, b| rayon::join(a, b));
        let merged = self.pool_for(bytes).and_then(|pool| pool.install(in_parallel));
        merged.unwrap_or_else(|| Digest::of(bytes))
    }
}
