//! A bounded wait for something that wakes nobody when it happens.

use std::time::{Duration, Instant};

const POLL_INTERVAL: Duration = Duration::from_micros(200);

/// Sleeps until `is_pending` gives false, or `limit` has passed.
pub(crate) fn wait_while(limit: Duration, mut is_pending: impl FnMut() -> bool) {
    let began = Instant::now();
    while is_pending() && began.elapsed() < limit {
        std::thread::sleep(POLL_INTERVAL);
    }
}
