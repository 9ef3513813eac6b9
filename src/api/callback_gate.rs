//! Ending the calls of a callback whose context is about to go away.

use crate::wait::wait_while;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

/// How long closing waits for the calls that have begun.
const CLOSE_LIMIT: Duration = Duration::from_secs(1);

/// Lets callbacks run until it is closed.
#[derive(Debug, Default)]
pub struct CallbackGate {
    is_closed: AtomicBool,
    running: AtomicUsize,
}

impl CallbackGate {
    /// An open gate.
    pub const fn new() -> Self {
        Self { is_closed: AtomicBool::new(false), running: AtomicUsize::new(0) }
    }

    /// Runs `callback`, unless the gate is closed.
    pub fn pass<T>(&self, callback: impl FnOnce() -> T) -> Option<T> {
        // Counted first, so that `close` either sees this call or is seen by it.
        self.running.fetch_add(1, SeqCst);
        let result = (!self.is_closed.load(SeqCst)).then(callback);
        self.running.fetch_sub(1, SeqCst);
        result
    }

    /// Lets no more callbacks begin, and waits up to a second for those that have.
    pub fn close(&self) {
        self.is_closed.store(true, SeqCst);
        wait_while(CLOSE_LIMIT, || self.running.load(SeqCst) > 0);
    }
}
