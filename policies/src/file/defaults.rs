//! Defaults adapt to the keys that are set: with `replicas = 7`, `max_replicas` rises to 7. Values
//! that a kernel inherits adapt to its own keys in the same way.

use crate::validate::keys::{
    ATTEMPT, BACKENDS, CYCLE, KeyName, LAUNCH, MAX_BACKOFF, MAX_DURATION, MAX_REPLICAS, REPLICAS,
};
use crate::{ErrorKind, Rules};
use core::time::Duration;

/// Where a value comes from. The more specific origin compares greater, and wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Origin {
    Default,
    General,
    Kernel,
}

/// A launch deadline that is left out holds at least this many attempts, as the default does.
const ATTEMPTS_PER_LAUNCH: u32 = 5;

/// Never changes a quorum, a list of backends or a launch deadline that was written, even for a
/// kernel that inherits it. Users rely on those, so validation reports a conflict with one.
pub(super) fn fill_in(rules: &mut Rules, origin: impl Fn(KeyName) -> Origin) {
    let Rules { redundancy, deadline, recovery, .. } = rules;
    if !redundancy.backends.is_empty() && origin(REPLICAS) < origin(BACKENDS) {
        redundancy.replicas = redundancy.backends.len();
    }
    if origin(MAX_REPLICAS) < origin(REPLICAS).max(origin(BACKENDS)) {
        redundancy.max_replicas = redundancy.max_replicas.map(|most| most.max(redundancy.replicas));
    }
    if origin(MAX_BACKOFF) == Origin::Default {
        recovery.max_backoff = recovery.max_backoff.max(recovery.backoff.min(MAX_DURATION));
    }

    // One share for each attempt, and one more for the pauses and restarts between them.
    let shares = match recovery.retries(ErrorKind::Timeout).len() as u32 {
        0 => 1,
        retries => retries + 2,
    };
    if origin(LAUNCH) == Origin::Default {
        let room = deadline.attempt.saturating_mul(shares.max(ATTEMPTS_PER_LAUNCH));
        deadline.launch = deadline.launch.max(room.min(MAX_DURATION));
    }
    let limit = deadline.limit();
    let limit_origin = origin(if limit < deadline.launch { CYCLE } else { LAUNCH });
    if limit <= deadline.attempt && origin(ATTEMPT) < limit_origin {
        deadline.attempt = (limit / shares).max(Duration::from_nanos(1));
    }
}
