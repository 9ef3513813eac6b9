//! Keeps buffers from using up the process's `vm.max_map_count`, at which its allocator aborts.

use crate::HostLimit;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use tercet_core::Failure;

/// A view of a buffer takes one mapping, and another if it has to keep its margins reserved.
const MAPPINGS_PER_VIEW: usize = 2;
/// The mappings that are left to everything else.
const HEADROOM: usize = 2048;

static VIEWS_LEFT: LazyLock<AtomicUsize> = LazyLock::new(|| {
    let setting = std::fs::read_to_string("/proc/sys/vm/max_map_count").ok();
    let most = setting.and_then(|text| text.trim().parse().ok()).unwrap_or(usize::MAX);
    AtomicUsize::new(most.saturating_sub(HEADROOM) / MAPPINGS_PER_VIEW)
});

/// The right to map one view of a buffer.
pub(super) struct MappingPermit(&'static AtomicUsize);

impl MappingPermit {
    pub fn acquire() -> Result<Self, Failure> {
        Self::take_from(&VIEWS_LEFT)
    }

    fn take_from(left: &'static AtomicUsize) -> Result<Self, Failure> {
        let taken = left.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1));
        taken.map(|_| Self(left)).map_err(|_| {
            HostLimit::MAPPINGS.failure("the lane holds as many buffers as a process may map")
        })
    }
}

impl Drop for MappingPermit {
    fn drop(&mut self) {
        self.0.fetch_add(1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn with_no_permit_left_a_view_is_refused_until_one_is_dropped() {
        static LEFT: AtomicUsize = AtomicUsize::new(1);
        let only = MappingPermit::take_from(&LEFT).unwrap();
        assert!(
            MappingPermit::take_from(&LEFT)
                .is_err_and(|why| why.message.contains("vm.max_map_count"))
        );
        drop(only);
        assert!(MappingPermit::take_from(&LEFT).is_ok());
    }
}
