//! Waiting without sleeping, for as long as that is cheaper than being woken.

use super::urgent::{CpuTask, UrgentService};
use std::cell::Cell;
use std::time::{Duration, Instant};

/// A yield that takes longer than this gave a whole time slice to other work. Sleeping is better
/// then, since Linux runs a woken thread at once.
const LOST_SLICE: Duration = Duration::from_micros(500);
/// Each lost slice adds this much to a penalty that runs down in real time.
const PENALTY: Duration = Duration::from_millis(100);
/// Even a quiet machine loses this many slices now and then.
const TOLERATED_LOSSES: u32 = 2;

thread_local!(static PENALTIES_END: Cell<Option<Instant>> = const { Cell::new(None) });

fn note_lost_slice(now: Instant) {
    PENALTIES_END.set(Some(PENALTIES_END.get().map_or(now, |end| end.max(now)) + PENALTY));
}

/// Whether other work keeps taking this thread's core.
fn is_core_contended(now: Instant) -> bool {
    PENALTIES_END.get().is_some_and(|end| end > now + TOLERATED_LOSSES * PENALTY)
}

/// The first part of one wait: spinning, then yielding, until it is time to sleep.
#[derive(Debug)]
pub struct Spinner {
    began: Instant,
    busy_for: Duration,
    yield_for: Duration,
    /// A yield can cost a time slice, which urgent work cannot afford even once.
    never_yields: bool,
}

impl Spinner {
    /// A thread with its own core stays awake through one period of a 1 kHz loop. Any other only
    /// yields a few times, to the thread that it waits for. Neither yields a contended core.
    pub fn new(own_core: bool) -> Self {
        Self::at(Instant::now(), own_core, 2500)
    }

    /// For a thread that waits for a reply. A wake-up takes some 50 µs, so a thread with its own
    /// core stays awake until that delay is negligible.
    pub fn for_reply(own_core: bool) -> Self {
        Self::at(Instant::now(), own_core, 20_000)
    }

    fn at(began: Instant, own_core: bool, micros_awake: u64) -> Self {
        let (busy_for, yield_for) = if own_core { (100, micros_awake) } else { (0, 50) };
        let never_yields = own_core && UrgentService::exists();
        let yield_for =
            if !never_yields && is_core_contended(began) { busy_for } else { yield_for };
        Self {
            began,
            busy_for: Duration::from_micros(busy_for),
            yield_for: Duration::from_micros(yield_for),
            never_yields,
        }
    }

    /// Whether it is still too early to sleep.
    pub fn is_spinning(&self) -> bool {
        self.spins_after(self.began.elapsed())
    }

    fn spins_after(&self, waited: Duration) -> bool {
        // Linux runs a thread that wakes at once, but makes one that has been spinning take turns.
        let must_make_room = self.never_yields && waited >= self.busy_for && CpuTask::exists();
        waited < self.yield_for && !must_make_room
    }

    /// Lets a moment pass. False once it is time to sleep instead.
    pub fn pause(&self) -> bool {
        let waited = self.began.elapsed();
        if !self.spins_after(waited) {
            return false;
        }
        if self.never_yields || waited < self.busy_for {
            std::hint::spin_loop();
        } else {
            std::thread::yield_now();
            let now = Instant::now();
            if now > self.began + waited + LOST_SLICE {
                note_lost_slice(now);
            }
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_that_never_yields_sleeps_early_beside_a_task() {
        let spinner = Spinner { never_yields: true, ..Spinner::at(Instant::now(), true, 2500) };
        let task = CpuTask::begin();
        assert!(spinner.spins_after(spinner.busy_for / 2));
        assert!(!spinner.spins_after(spinner.busy_for));
        drop(task);
        assert!(!spinner.spins_after(spinner.yield_for));
    }

    #[test]
    fn a_thread_that_keeps_losing_its_core_stops_yielding_for_a_while() {
        let start = Instant::now();
        let yields_after = |wait| {
            let [own, shared] =
                [true, false].map(|own_core| Spinner::at(start + wait, own_core, 2500));
            let yields = own.yield_for > own.busy_for;
            assert_eq!(yields, shared.yield_for > shared.busy_for);
            yields
        };
        (0..TOLERATED_LOSSES).for_each(|_| note_lost_slice(start));
        assert!(yields_after(Duration::ZERO));
        note_lost_slice(start);
        assert!(!yields_after(Duration::ZERO) && !yields_after(PENALTY / 2));
        assert!(yields_after(PENALTY));
        // One more loss soon after is enough, and one long after is not.
        note_lost_slice(start + PENALTY);
        assert!(!yields_after(PENALTY));
        note_lost_slice(start + 10 * PENALTY);
        assert!(yields_after(10 * PENALTY));
    }
}
