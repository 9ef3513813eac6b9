//! Host copies that are kept for reuse, so that a steady cycle allocates nothing.
//!
//! A large copy is kept only briefly. Its pages take longer to get from Linux than to fill.

use super::copy::{HostBytes, LARGE};
use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use tercet_core::Failure;

/// What one copy is taken to cost besides its bytes.
const OVERHEAD: u64 = 256;
/// By default, the log and these copies each take at most one part in this many of the memory.
const DEFAULT_SHARE: u64 = 8;
/// How long a large copy is kept, and how many are.
const LARGE_KEPT_FOR: Duration = Duration::from_secs(1);
const MOST_LARGE: usize = 2;

/// The log's limit. Its default shrinks where a machine or a container has little memory.
pub(crate) fn log_memory_within(host_memory: u64, wanted: u64) -> u64 {
    let is_default = wanted == tercet_policies::Policy::default().checkpoint.log_memory;
    if is_default { wanted.min(host_memory / DEFAULT_SHARE) } else { wanted }
}

#[derive(Debug, Default)]
struct FreeCopies {
    by_len: HashMap<u64, VecDeque<Arc<HostBytes>>>,
    bytes: u64,
}

#[derive(Debug)]
pub(crate) struct CopyPool {
    kept: Mutex<FreeCopies>,
    most_bytes: u64,
    /// Each with when it was given up, the oldest first.
    large: Mutex<VecDeque<(Arc<HostBytes>, Instant)>>,
    /// The most bytes that those take.
    most_large_bytes: u64,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A copy that is still being sent to a lane, or that the caller holds, cannot be reused.
fn is_free(copy: &Arc<HostBytes>) -> bool {
    Arc::strong_count(copy) == 1
}

impl CopyPool {
    /// A checkpoint frees up to `log_memory` at once, all of which the next launches want again.
    pub fn new(log_memory: u64, host_memory: u64) -> Self {
        let (share, (kept, large)) = (host_memory / DEFAULT_SHARE, Default::default());
        let most_bytes = log_memory.max(share.min(4 * LARGE as u64));
        Self { kept, most_bytes, large, most_large_bytes: share }
    }

    /// A copy of `len` bytes, with any contents, that nobody else holds.
    pub fn take(&self, len: u64) -> Result<Arc<HostBytes>, Failure> {
        match if len < LARGE as u64 { self.take_small(len) } else { self.take_large(len) } {
            Some(copy) if copy.len() as u64 == len && copy.is_in_place() => Ok(copy),
            damaged => {
                // Its address cannot be trusted, even to free it.
                let _ = std::mem::ManuallyDrop::new(damaged);
                HostBytes::zeroed(len).or_else(|_| self.make_room_for(len)).map(Arc::new)
            }
        }
    }

    fn take_small(&self, len: u64) -> Option<Arc<HostBytes>> {
        let mut kept = lock(&self.kept);
        let copies = kept.by_len.get_mut(&len)?;
        let copy = copies.remove(copies.iter().position(is_free)?)?;
        kept.bytes -= len + OVERHEAD;
        Some(copy)
    }

    fn take_large(&self, len: u64) -> Option<Arc<HostBytes>> {
        let mut large = lock(&self.large);
        let at = large.iter().position(|(copy, _)| copy.len() as u64 == len && is_free(copy))?;
        large.remove(at).map(|(copy, _)| copy)
    }

    /// What is only kept for reuse must not be why a buffer does not fit.
    fn make_room_for(&self, len: u64) -> Result<HostBytes, Failure> {
        self.clear();
        HostBytes::zeroed(len)
    }

    /// Keeps a copy, and gives back whatever is to be freed instead.
    pub fn keep(&self, bytes: Arc<HostBytes>) -> Option<Box<dyn Send>> {
        let len = bytes.len() as u64;
        if len >= LARGE as u64 {
            let now = Instant::now();
            lock(&self.large).push_back((bytes, now));
            return self.take_unused(now);
        }
        let mut kept = lock(&self.kept);
        // Starting afresh also clears out the sizes that are no longer in use.
        let surplus = (kept.bytes + len > self.most_bytes).then(|| std::mem::take(&mut *kept));
        kept.bytes += len + OVERHEAD;
        kept.by_len.entry(len).or_default().push_back(bytes);
        surplus.map(|surplus| Box::new(surplus) as _)
    }

    /// Gives up the large copies that are too old or too many, to be freed.
    pub fn take_unused(&self, now: Instant) -> Option<Box<dyn Send>> {
        let (mut large, mut unused) = (lock(&self.large), Vec::new());
        while let Some(&(_, since)) = large.front()
            && (now >= since + LARGE_KEPT_FOR
                || large.len() > MOST_LARGE
                || large.iter().map(|it| it.0.len() as u64).sum::<u64>() > self.most_large_bytes)
        {
            unused.extend(large.pop_front());
        }
        (!unused.is_empty()).then(|| Box::new(unused) as _)
    }

    pub fn clear(&self) {
        let _freed_off_the_locks =
            (std::mem::take(&mut *lock(&self.kept)), std::mem::take(&mut *lock(&self.large)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_defaults_shrink_in_a_small_container() {
        let limits = |memory: u64, wanted: u64| {
            let log = log_memory_within(memory << 20, wanted << 20);
            [log >> 20, CopyPool::new(log, memory << 20).most_bytes >> 20]
        };
        assert_eq!([limits(4096, 64), limits(4096, 1)], [[64, 64], [1, 64]]);
        assert_eq!([limits(128, 64), limits(128, 100)], [[16, 16], [100, 100]]);
    }

    #[test]
    fn large_copies_are_reused_but_few_are_kept_and_not_for_long() {
        let (len, pool) = (LARGE as u64, CopyPool::new(0, 3 * DEFAULT_SHARE * LARGE as u64));
        let (first, other_len) = (pool.take(len).unwrap(), pool.take(len + 1).unwrap());
        let (address, held) = (Arc::as_ptr(&first), Arc::clone(&first));
        assert!(pool.keep(other_len).is_none() && pool.keep(first).is_none());
        let second = pool.take(len).unwrap();
        assert_ne!(Arc::as_ptr(&second), address, "its last user still holds it");
        drop(held);
        assert!(pool.keep(second).is_some(), "three are too many");
        assert_eq!(Arc::as_ptr(&pool.take(len).unwrap()), address);
        assert!(pool.take_unused(Instant::now() + LARGE_KEPT_FOR).is_some());
        assert!(lock(&pool.large).is_empty());
        assert!(pool.keep(pool.take(3 * len + 1).unwrap()).is_some(), "it takes too much memory");
    }
}
