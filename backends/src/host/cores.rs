//! The cores of one lane, and the copies and hashes that it spreads over them.

use super::nan::unify_nans;
use blake3::Hasher;
use blake3::hazmat::{
    ChainingValue, HasherExt, Mode, left_subtree_len, merge_subtrees_non_root, merge_subtrees_root,
};
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use tercet_core::{Element, Failure};
use tercet_voter::Digest;

/// Fewer bytes than this are done before another thread would wake.
const LEAST_SPREAD: usize = 1 << 20;
/// What one thread takes at a time.
const PIECE: usize = 256 << 10;
/// What is scanned for NaNs and then hashed while it is still in cache.
const BLOCK: usize = 64 << 10;

pub(crate) struct Cores(Option<ThreadPool>);

impl Cores {
    pub fn new(count: usize) -> Result<Self, Failure> {
        let builder =
            ThreadPoolBuilder::new().num_threads(count).thread_name(|_| "tercet-core".into());
        let pool = (count > 1).then(|| builder.build()).transpose();
        pool.map(Self)
            .map_err(|error| Failure::resources(format!("cannot start a lane's threads: {error}")))
    }

    /// `None` if the lane has only its own thread.
    pub fn pool(&self) -> Option<&ThreadPool> {
        self.0.as_ref()
    }

    pub fn count(&self) -> usize {
        self.pool().map_or(1, ThreadPool::current_num_threads)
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

    /// The digest of `bytes`, after their NaNs are rewritten if they are of a `float` type.
    pub fn hash(&self, bytes: &mut [u8], float: Option<Element>) -> Digest {
        let Some(pool) = self.pool_for(bytes) else {
            return absorb(bytes, 0, float).finalize().into();
        };
        let (left, right) = pool.install(|| children(bytes, 0, float));
        merge_subtrees_root(&left, &right, Mode::Hash).into()
    }
}

pub(super) fn absorb(bytes: &mut [u8], offset: u64, float: Option<Element>) -> Hasher {
    let mut hasher = Hasher::new();
    hasher.set_input_offset(offset);
    for block in bytes.chunks_mut(BLOCK) {
        if let Some(float) = float {
            unify_nans(block, float);
        }
        hasher.update(block);
    }
    hasher
}

/// The digest of two or more pieces, from the hash of each. All but the last have one length,
/// which is a power of two and at least a chunk of BLAKE3's.
pub(super) fn root(pieces: usize, hash: &impl Fn(usize) -> ChainingValue) -> Digest {
    fn halves(
        first: usize,
        count: usize,
        hash: &impl Fn(usize) -> ChainingValue,
    ) -> [ChainingValue; 2] {
        let left = count.next_power_of_two() / 2;
        [(first, left), (first + left, count - left)].map(|(first, count)| match count {
            0 | 1 => hash(first),
            _ => {
                let [left, right] = halves(first, count, hash);
                merge_subtrees_non_root(&left, &right, Mode::Hash)
            }
        })
    }
    let [left, right] = halves(0, pieces, hash);
    merge_subtrees_root(&left, &right, Mode::Hash).into()
}

/// The two halves of BLAKE3's tree over `bytes`, which lie at `offset` in the buffer.
fn children(
    bytes: &mut [u8],
    offset: u64,
    float: Option<Element>,
) -> (ChainingValue, ChainingValue) {
    let subtree = |bytes: &mut [u8], offset| {
        if bytes.len() <= PIECE {
            return absorb(bytes, offset, float).finalize_non_root();
        }
        let (left, right) = children(bytes, offset, float);
        merge_subtrees_non_root(&left, &right, Mode::Hash)
    };
    let middle = left_subtree_len(bytes.len() as u64);
    let (left, right) = bytes.split_at_mut(middle as usize);
    rayon::join(|| subtree(left, offset), || subtree(right, offset + middle))
}
