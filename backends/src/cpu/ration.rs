//! Keeps buffers from using up a process's memory mappings, without which its allocator aborts.

use crate::HostLimit;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use tercet_core::Failure;

/// A view of a buffer, and the margin that it keeps if it could not be placed apart.
const MAPPINGS_OF_A_VIEW: usize = 2;
/// The mappings that are left to everything else.
const HEADROOM: usize = 2048;

static VIEWS_LEFT: LazyLock<AtomicUsize> = LazyLock::new(|| {
    let setting = std::fs::read_to_string("/proc/sys/vm/max_map_count").ok();
    let most = setting.and_then(|text| text.trim().parse().ok()).unwrap_or(usize::MAX);
    AtomicUsize::new(most.saturating_sub(HEADROOM) / MAPPINGS_OF_A_VIEW)
});

/// The right to map one view of a buffer.
pub(super) struct Ration(&'static AtomicUsize);

impl Ration {
    pub fn take() -> Result<Self, Failure> {
        Self::out_of(&VIEWS_LEFT)
    }

    fn out_of(left: &'static AtomicUsize) -> Result<Self, Failure> {
        let taken = left.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1));
        taken.map(|_| Self(left)).map_err(|_| {
            HostLimit::MAPPINGS.failure("the lane holds as many buffers as a process may map")
        })
    }
}

impl Drop for Ration {
    fn drop(&mut self) {
        self.0.fetch_add(1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_one_is_followed_by_a_refusal_until_one_is_given_back() {
        static LEFT: AtomicUsize = AtomicUsize::new(1);
        let only = Ration::out_of(&LEFT).unwrap();
        assert!(Ration::out_of(&LEFT).is_err_and(|why| why.message.contains("vm.max_map_count")));
        drop(only);
        assert!(Ration::out_of(&LEFT).is_ok());
    }
}
