//! One private copy of a buffer on the host, and its digest.

use super::parallel::{PIECE_LEN, cores, merged_digest};
use memmap2::{Advice, MmapMut};
use rayon::prelude::*;
use std::ops::Deref;
use std::sync::{Arc, LazyLock};
use tercet_core::Failure;
use tercet_voter::{Digest, subtree};
use tercet_worker::{ForkGuard, UrgentService};

/// From this size on, memory comes straight from the kernel, in huge pages where it has them, and
/// several threads move and hash it. Below it a copy is hashed by whoever fills it, which allocates
/// nothing.
pub(crate) const LARGE: usize = 16 << 20;
/// Up to this size, hashing a whole copy takes too little time to hand to another thread.
pub(crate) const QUICK_TO_HASH: usize = 1 << 20;

#[derive(Debug)]
enum Storage {
    /// `u128` aligns it for any element.
    Heap(Box<[u128]>),
    Mapped(MmapMut),
}

#[derive(Debug)]
pub(crate) struct HostBytes {
    storage: Storage,
    len: usize,
}

impl HostBytes {
    pub fn zeroed(len: u64) -> Result<Self, Failure> {
        let refusal = |why: String| {
            Failure::resources(format!("a buffer of {len} bytes does not fit in memory: {why}"))
        };
        let len = usize::try_from(len).map_err(|cause| refusal(cause.to_string()))?;
        let storage = if len < LARGE {
            let words = bytemuck::try_zeroed_slice_box(len.div_ceil(size_of::<u128>()));
            Storage::Heap(words.map_err(|()| refusal("the allocator refused".into()))?)
        } else {
            // The kernel would grant far more than it has, and kill some process later.
            let available = tercet_backends::available_host_memory();
            if len as u64 > available {
                return Err(refusal(format!("the host has {available} bytes available")));
            }
            // Only a whole number of huge pages starts on the boundary of one.
            let mapping = MmapMut::map_anon(len.next_multiple_of(PIECE_LEN));
            let mapping = mapping.map_err(|cause| refusal(cause.to_string()))?;
            let _ = mapping.advise(Advice::HugePage);
            Storage::Mapped(mapping)
        };
        Ok(Self { storage, len })
    }

    /// Copies `bytes` in, and gives the digest of the copy. The original is read only once, since
    /// another thread of a C or Python caller may be changing it.
    pub fn fill(&mut self, bytes: &[u8]) -> Digest {
        if let Some(pool) = threads_for(bytes.len()) {
            let pieces = self.as_mut().par_chunks_mut(PIECE_LEN).zip(bytes.par_chunks(PIECE_LEN));
            let hashes = pieces.enumerate().map(|(number, (to, from))| {
                subtree::hash_with(number * PIECE_LEN, |hasher| copy_and_hash(hasher, to, from))
            });
            let hashes: Vec<_> = pool.install(|| hashes.collect());
            return merged_digest(self.as_ref(), &hashes);
        }
        let mut hasher = blake3::Hasher::new();
        copy_and_hash(&mut hasher, self.as_mut(), bytes);
        hasher.finalize().into()
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn as_mut(&mut self) -> &mut [u8] {
        let all = match &mut self.storage {
            Storage::Heap(words) => bytemuck::cast_slice_mut(words),
            Storage::Mapped(mapping) => &mut mapping[..],
        };
        all.get_mut(..self.len).unwrap_or_default()
    }
}

impl AsRef<[u8]> for HostBytes {
    fn as_ref(&self) -> &[u8] {
        let all = match &self.storage {
            Storage::Heap(words) => bytemuck::cast_slice(words),
            Storage::Mapped(mapping) => &mapping[..],
        };
        all.get(..self.len).unwrap_or_default()
    }
}

/// Threads for a job of this size. Rayon's global pool would panic if it could not start.
fn threads_for(len: usize) -> Option<&'static rayon::ThreadPool> {
    type Pool = Option<(rayon::ThreadPool, ForkGuard)>;
    static WIDE: LazyLock<Pool> = LazyLock::new(|| start(cores(false)));
    static NARROW: LazyLock<Pool> = LazyLock::new(|| start(cores(true)));
    fn start(threads: usize) -> Pool {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads);
        Some((pool.thread_name(|_| "tercet-hash".into()).build().ok()?, ForkGuard::here()))
    }
    let pool = if UrgentService::exists() { &NARROW } else { &WIDE };
    let (pool, made_in) = (len >= LARGE).then(|| pool.as_ref())??;
    (!made_in.has_forked()).then_some(pool)
}

/// A little at a time, so that the bytes are still in the cache when they are hashed.
fn copy_and_hash(hasher: &mut blake3::Hasher, to: &mut [u8], from: &[u8]) {
    for (to, from) in to.chunks_mut(QUICK_TO_HASH / 8).zip(from.chunks(QUICK_TO_HASH / 8)) {
        to.copy_from_slice(from);
        hasher.update(to);
    }
}

fn digest(bytes: &[u8]) -> Digest {
    match threads_for(bytes.len()) {
        Some(pool) => pool.install(|| blake3::Hasher::new().update_rayon(bytes).finalize().into()),
        None => Digest::of(bytes),
    }
}

/// A private copy, and the digest that it really has.
pub(crate) type Hashed = (Arc<HostBytes>, Digest);

pub(crate) fn hashed(copy: Arc<HostBytes>) -> Hashed {
    let digest = digest((*copy).as_ref());
    (copy, digest)
}

/// A buffer's contents, just verified against their digest. They are aligned for any element.
#[derive(Clone, Debug)]
pub struct Bytes {
    bytes: Arc<HostBytes>,
    digest: Digest,
    shape: Option<Arc<[u64]>>,
}

impl Bytes {
    pub(crate) fn new(bytes: Arc<HostBytes>, digest: Digest) -> Self {
        Self { bytes, digest, shape: None }
    }

    pub(crate) fn with_shape(self, shape: Option<&[u64]>) -> Self {
        Self { shape: shape.map(Arc::from), ..self }
    }

    /// The shape that a resizable buffer had at this read. `None` for any other buffer.
    pub fn shape(&self) -> Option<&[u64]> {
        self.shape.as_deref()
    }

    /// The digest that was voted on, or that was taken at the upload.
    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// Fills `to`, which the caller has checked to be as long.
    pub(crate) fn fill(&self, to: &mut [u8]) {
        match threads_for(to.len()) {
            Some(pool) => pool.install(|| {
                let pieces = to.par_chunks_mut(PIECE_LEN).zip(self.par_chunks(PIECE_LEN));
                pieces.for_each(|(to, from)| to.copy_from_slice(from));
            }),
            None => to.copy_from_slice(self),
        }
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        (*self.bytes).as_ref()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_made_in_pieces_has_the_plain_digest() {
        let mut noise = vec![0; 2 * LARGE + 1];
        blake3::Hasher::new().finalize_xof().fill(&mut noise);
        for len in [LARGE - 1, LARGE, LARGE + 1, LARGE + 3 * PIECE_LEN - 5, 2 * LARGE + 1] {
            let (bytes, mut copy) = (&noise[..len], HostBytes::zeroed(len as u64).unwrap());
            assert_eq!(copy.fill(bytes), Digest::of(bytes), "{len}");
            assert!(copy.as_ref() == bytes, "{len}");
        }
    }
}
