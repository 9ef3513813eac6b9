//! One private copy of a buffer on the host, and its digest.

use super::parallel::{PIECE_LEN, cores, merged_digest};
use memmap2::{Advice, MmapMut};
use rayon::prelude::*;
use std::sync::{Arc, LazyLock};
use tercet_core::Failure;
use tercet_policies::{Blame, ErrorKind};
use tercet_voter::{Digest, checksum, parity, subtree};
use tercet_worker::{ForkGuard, UrgentService};

/// From this size on, memory comes straight from the kernel, in huge pages where it has them, and
/// several threads move and hash it. Below it a copy is hashed by whoever fills it, which allocates
/// nothing.
pub(crate) const LARGE: usize = 16 << 20;
/// Up to this size, hashing a whole copy takes too little time to hand to another thread.
pub(crate) const QUICK_TO_HASH: usize = 1 << 20;

/// This many bytes stay in a core's cache from one pass over them to the next.
pub(crate) const CACHED_LEN: usize = 128 << 10;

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
    /// The checksum of its address and length. After a flip in those, a write would land on other
    /// memory, which may be the caller's.
    place: u64,
    /// Ties the bytes to their digest, for checks that cost far less than a hash.
    checksum: u64,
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
        let copy = Self { storage, len, place: 0, checksum: 0 };
        Ok(Self { place: copy.present_place(), ..copy })
    }

    fn present_place(&self) -> u64 {
        checksum((self.as_ref().as_ptr().addr(), self.as_ref().len(), self.len))
    }

    pub(super) fn is_in_place(&self) -> bool {
        self.present_place() == self.place
    }

    /// Copies `bytes` in, and gives the digest of the copy. The original is read only once, since
    /// another thread of a C or Python caller may be changing it.
    pub fn fill(&mut self, bytes: &[u8]) -> Result<Digest, Failure> {
        let (digest, parity) = if let Some(pool) = threads_for(bytes.len()) {
            let pieces = self.as_mut().par_chunks_mut(PIECE_LEN).zip(bytes.par_chunks(PIECE_LEN));
            let hashes = pieces.enumerate().map(|(number, (to, from))| {
                let mut parity = None;
                let hash = subtree::hash_with(number * PIECE_LEN, |hasher| {
                    parity = copy_and_hash(hasher, to, from);
                });
                (hash, parity)
            });
            let (hashes, parities): (Vec<_>, Vec<_>) = pool.install(|| hashes.unzip());
            let parity = parities.into_iter().try_fold(0, |all, own| Some(all ^ own?));
            (merged_digest(self.as_ref(), &hashes), parity)
        } else {
            let mut hasher = blake3::Hasher::new();
            let parity = copy_and_hash(&mut hasher, self.as_mut(), bytes);
            (hasher.finalize().into(), parity)
        };
        Ok(self.seal(digest, parity.ok_or_else(changed_on_arrival)?, bytes.len()))
    }

    /// Hashes a copy that is all zeros.
    pub fn hash_zeros(&mut self) -> Result<Digest, Failure> {
        let bytes = self.as_ref();
        let (digest, is_intact, len) = (digest(bytes), parity_of(bytes) == 0, bytes.len());
        is_intact.then(|| self.seal(digest, 0, len)).ok_or_else(changed_on_arrival)
    }

    /// Hashes a copy that has just been filled, and whose right digest is known.
    pub fn hash_filled(&mut self) -> Digest {
        let bytes = self.as_ref();
        let (parity, len) = (parity_of(bytes), bytes.len());
        self.seal(digest(bytes), parity, len)
    }

    /// Notes the digest of the contents, and gives it back. Their parity must have been taken before
    /// the digest, so that there is no moment in which a flip escapes both. `len` is how many bytes
    /// were hashed: further zeros would not change the parity.
    pub fn seal(&mut self, digest: Digest, parity: u64, len: usize) -> Digest {
        self.checksum = checksum((digest, parity, len));
        digest
    }

    /// Whether bytes of this parity and length are those that had this digest.
    pub(super) fn is_sealed_as(&self, digest: Digest, parity: u64, len: usize) -> bool {
        self.checksum == checksum((digest, parity, len)) && self.is_in_place()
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
pub(super) fn threads_for(len: usize) -> Option<&'static rayon::ThreadPool> {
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

/// Data changed between its copy and its hash.
pub(crate) fn changed_on_arrival() -> Failure {
    let message = "the data changed while it was being copied in; nothing was written";
    Failure::new(ErrorKind::Mismatch, Blame::Host, message)
}

/// A little at a time, so that the bytes are still in the cache when they are hashed. Gives their
/// parity, unless a bit has flipped meanwhile.
fn copy_and_hash(hasher: &mut blake3::Hasher, to: &mut [u8], from: &[u8]) -> Option<u64> {
    to.chunks_mut(CACHED_LEN).zip(from.chunks(CACHED_LEN)).try_fold(0, |all, (to, from)| {
        let given = parity::copy(to, from);
        hasher.update(to);
        (parity::of(std::hint::black_box(to), 0) == given).then_some(all ^ given)
    })
}

pub(super) fn parity_of(bytes: &[u8]) -> u64 {
    let pieces = || bytes.par_chunks(PIECE_LEN).map(|piece| parity::of(piece, 0));
    match threads_for(bytes.len()) {
        Some(pool) => pool.install(|| pieces().reduce(|| 0, |a, b| a ^ b)),
        None => parity::of(bytes, 0),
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_made_in_pieces_has_the_plain_digest() {
        let mut noise = vec![0; 2 * LARGE + 1];
        blake3::Hasher::new().finalize_xof().fill(&mut noise);
        for len in [LARGE - 1, LARGE, LARGE + 1, LARGE + 3 * PIECE_LEN - 5, 2 * LARGE + 1] {
            let (bytes, mut copy) = (&noise[..len], HostBytes::zeroed(len as u64).unwrap());
            assert_eq!(copy.fill(bytes), Ok(Digest::of(bytes)), "{len}");
            assert!(copy.is_sealed_as(Digest::of(bytes), parity::of(bytes, 0), len), "{len}");
            assert!(copy.as_ref() == bytes, "{len}");
        }
    }
}
