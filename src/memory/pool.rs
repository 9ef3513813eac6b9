//! Host copies that are kept for reuse, so that a steady cycle allocates nothing.

use super::copy::{HostBytes, LARGE};
use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, PoisonError};
use tercet_core::Failure;

/// What one copy is taken to cost besides its bytes.
const OVERHEAD: u64 = 256;
/// By default, the log and these copies each take at most one part in this many of the memory.
const DEFAULT_SHARE: u64 = 8;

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
}

impl CopyPool {
    /// A checkpoint frees up to `log_memory` at once, all of which the next launches want again.
    pub fn new(log_memory: u64, host_memory: u64) -> Self {
        let least = (4 * LARGE as u64).min(host_memory / DEFAULT_SHARE);
        Self { kept: Mutex::default(), most_bytes: log_memory.max(least) }
    }

    /// A copy of `len` bytes, with any contents, that nobody else holds.
    pub fn take(&self, len: u64) -> Result<Arc<HostBytes>, Failure> {
        let mut kept = self.kept.lock().unwrap_or_else(PoisonError::into_inner);
        // One that is still being sent to a lane, or that the caller holds, is passed over.
        let free = kept.by_len.get_mut(&len).and_then(|copies| {
            copies.remove(copies.iter().position(|copy| Arc::strong_count(copy) == 1)?)
        });
        kept.bytes -= free.as_ref().map_or(0, |_| len + OVERHEAD);
        drop(kept);
        match free {
            Some(copy) if copy.len() as u64 == len && copy.is_in_place() => Ok(copy),
            damaged => {
                // Its address cannot be trusted, even to free it.
                let _ = std::mem::ManuallyDrop::new(damaged);
                HostBytes::zeroed(len).map(Arc::new)
            }
        }
    }

    /// Keeps a copy, or gives back whatever is to be freed instead.
    pub fn keep(&self, bytes: Arc<HostBytes>) -> Option<Box<dyn Send>> {
        let len = bytes.len() as u64;
        if len >= LARGE as u64 {
            return Some(Box::new(bytes));
        }
        let mut kept = self.kept.lock().unwrap_or_else(PoisonError::into_inner);
        // Starting afresh also clears out the sizes that are no longer in use.
        let surplus = (kept.bytes + len > self.most_bytes).then(|| std::mem::take(&mut *kept));
        kept.bytes += len + OVERHEAD;
        kept.by_len.entry(len).or_default().push_back(bytes);
        surplus.map(|surplus| Box::new(surplus) as _)
    }

    pub fn clear(&self) {
        *self.kept.lock().unwrap_or_else(PoisonError::into_inner) = FreeCopies::default();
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
}
