//! The host's private copies of buffers.

use memmap2::{Advice, MmapMut};
use std::ops::Deref;
use std::sync::{Arc, LazyLock};
use tercet_backends::Lineage;
use tercet_core::Failure;
use tercet_voter::Digest;

/// From this size on, memory comes straight from the kernel, in huge pages where it has them, and
/// several threads hash it. Below it a copy is hashed by whoever fills it, which allocates nothing.
pub(crate) const LARGE: usize = 16 << 20;
/// Up to this size, hashing a whole copy takes too little time to hand to another thread.
pub(crate) const QUICK: usize = 1 << 20;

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
            let mapping = MmapMut::map_anon(len).map_err(|cause| refusal(cause.to_string()))?;
            let _ = mapping.advise(Advice::HugePage);
            Storage::Mapped(mapping)
        };
        Ok(Self { storage, len })
    }

    /// Copies `bytes` in, and gives the digest of the original: a copy that went wrong then fails
    /// its next check.
    pub fn fill(&mut self, bytes: &[u8]) -> Digest {
        if let Some(pool) = pool(bytes.len()) {
            return pool.join(|| digest(bytes), || copy_in_parallel(self.as_mut(), bytes)).0;
        }
        // Piece by piece, so that each is still in the cache when it is copied.
        let mut hasher = blake3::Hasher::new();
        for (to, from) in self.as_mut().chunks_mut(QUICK / 8).zip(bytes.chunks(QUICK / 8)) {
            hasher.update(from);
            to.copy_from_slice(from);
        }
        hasher.finalize().into()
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
fn pool(len: usize) -> Option<&'static rayon::ThreadPool> {
    static POOL: LazyLock<Option<(rayon::ThreadPool, Lineage)>> = LazyLock::new(|| {
        let pool = rayon::ThreadPoolBuilder::new().thread_name(|_| "tercet-hash".into()).build();
        Some((pool.ok()?, Lineage::here()))
    });
    let (pool, made_in) = (len >= LARGE).then(|| POOL.as_ref())??;
    (!made_in.has_forked()).then_some(pool)
}

fn copy_in_parallel(to: &mut [u8], from: &[u8]) {
    use rayon::prelude::*;
    to.par_chunks_mut(2 * QUICK)
        .zip(from.par_chunks(2 * QUICK))
        .for_each(|(to, from)| to.copy_from_slice(from));
}

pub(crate) fn digest(bytes: &[u8]) -> Digest {
    match pool(bytes.len()) {
        Some(pool) => pool.install(|| blake3::Hasher::new().update_rayon(bytes).finalize().into()),
        None => Digest::of(bytes),
    }
}

/// A buffer's contents, just verified against their digest. They are aligned for any element.
#[derive(Clone, Debug)]
pub struct Bytes {
    pub(crate) bytes: Arc<HostBytes>,
    pub(crate) digest: Digest,
}

impl Bytes {
    /// The digest that was voted on, or that was taken at the upload.
    pub fn digest(&self) -> Digest {
        self.digest
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        (*self.bytes).as_ref()
    }
}
