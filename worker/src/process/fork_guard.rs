//! Telling a process from the children that `fork` makes of it, with no system call.

use std::sync::Once;
use std::sync::atomic::{AtomicU32, Ordering};

static FORKS: AtomicU32 = AtomicU32::new(0);

/// The process in which something was made. A forked child has its memory, but not its threads.
#[derive(Clone, Copy, Debug)]
pub struct ForkGuard(u32);

impl ForkGuard {
    /// Remembers the calling process.
    pub fn here() -> Self {
        extern "C" fn count() {
            FORKS.fetch_add(1, Ordering::Relaxed);
        }
        static COUNTING: Once = Once::new();
        // SAFETY: the handler only touches an atomic, which is allowed in a forked child.
        COUNTING.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(count)) });
        Self(FORKS.load(Ordering::Relaxed))
    }

    /// Whether the caller is a child of that process.
    pub fn has_forked(self) -> bool {
        FORKS.load(Ordering::Relaxed) != self.0
    }
}
