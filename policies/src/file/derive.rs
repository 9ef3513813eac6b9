//! Fits the values that were left out, or only inherited, around those that were written.

use crate::validate::{ATTEMPT, BACKENDS, CYCLE, KeyName, LAUNCH, MAX_BACKOFF, MAX_REPLICAS};
use crate::validate::{MAX_DURATION, REPLICAS};
use crate::{ErrorKind, Rules};
use core::time::Duration;

/// Where a value comes from. The more particular source compares greater.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Source {
    Default,
    General,
    Kernel,
}

/// A launch deadline that is left out holds at least this many attempts, as the default does.
const ATTEMPTS_PER_LAUNCH: u32 = 5;

/// A written quorum, list of backends or launch deadline is never changed: those are promises,
/// so a conflict with one is left for validation to report.
pub(super) fn fill_in(rules: &mut Rules, source: impl Fn(KeyName) -> Source) {
    let Rules { redundancy, deadline, recovery, .. } = rules;
    if !redundancy.backends.is_empty() && source(REPLICAS) < source(BACKENDS) {
        redundancy.replicas = redundancy.backends.len();
    }
    if source(MAX_REPLICAS) < source(REPLICAS).max(source(BACKENDS)) {
        redundancy.max_replicas = redundancy.max_replicas.map(|most| most.max(redundancy.replicas));
    }
    if source(MAX_BACKOFF) == Source::Default {
        recovery.max_backoff = recovery.max_backoff.max(recovery.backoff.min(MAX_DURATION));
    }

    // One share for each attempt, and one more for the pauses and restarts between them.
    let shares = match recovery.retries(ErrorKind::Timeout).len() as u32 {
        0 => 1,
        retries => retries + 2,
    };
    if source(LAUNCH) == Source::Default {
        let room = deadline.attempt.saturating_mul(shares.max(ATTEMPTS_PER_LAUNCH));
        deadline.launch = deadline.launch.max(room.min(MAX_DURATION));
    }
    let limit = deadline.limit();
    let limit_source = source(if limit < deadline.launch { CYCLE } else { LAUNCH });
    if limit <= deadline.attempt && source(ATTEMPT) < limit_source {
        deadline.attempt = (limit / shares).max(Duration::from_nanos(1));
    }
}
