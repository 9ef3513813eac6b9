//! Waiting without sleeping, for as long as that is cheaper than being woken.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// A thread that offers its core to busy work gets it back only after that work's time slice,
/// where a sleeper would be run as soon as it was woken.
const LOST_SLICE: Duration = Duration::from_micros(500);
/// How long each such loss is held against yielding, once the earlier ones have lapsed.
const GRUDGE: Duration = Duration::from_millis(100);
/// A quiet machine has this many now and then.
const FORGIVEN: u32 = 2;

thread_local!(static GRUDGES_END: Cell<Option<Instant>> = const { Cell::new(None) });

fn note_lost_slice(now: Instant) {
    GRUDGES_END.set(Some(GRUDGES_END.get().map_or(now, |end| end.max(now)) + GRUDGE));
}

/// Whether other work keeps taking this thread's core.
fn is_crowded(now: Instant) -> bool {
    GRUDGES_END.get().is_some_and(|end| end > now + FORGIVEN * GRUDGE)
}

/// One wait.
#[derive(Debug)]
pub struct Spinner {
    began: Instant,
    busy_for: Duration,
    yield_for: Duration,
}

impl Spinner {
    /// With a core to itself a thread spins through one period of a 1 kHz loop. Without, it only
    /// offers its core to the thread that it waits for, a few times. While other work keeps
    /// taking its core, it sleeps rather than offer it.
    pub fn new(own_core: bool) -> Self {
        Self::at(Instant::now(), own_core, 2500)
    }

    /// For a thread that is owed an answer. Being woken takes some 50 µs, so with a core to itself
    /// it stays awake until that no longer matters.
    pub fn expectant(own_core: bool) -> Self {
        Self::at(Instant::now(), own_core, 20_000)
    }

    fn at(began: Instant, own_core: bool, micros_awake: u64) -> Self {
        let (busy_for, yield_for) = if own_core { (100, micros_awake) } else { (0, 50) };
        let yield_for = if is_crowded(began) { busy_for } else { yield_for };
        Self {
            began,
            busy_for: Duration::from_micros(busy_for),
            yield_for: Duration::from_micros(yield_for),
        }
    }

    /// Whether it is still too early to sleep.
    pub fn is_patient(&self) -> bool {
        self.began.elapsed() < self.yield_for
    }

    /// Lets a moment pass. False once it is time to sleep instead.
    pub fn pause(&self) -> bool {
        let waited = self.began.elapsed();
        if waited < self.busy_for {
            std::hint::spin_loop();
        } else if waited < self.yield_for {
            std::thread::yield_now();
            let now = Instant::now();
            if now > self.began + waited + LOST_SLICE {
                note_lost_slice(now);
            }
        }
        waited < self.yield_for
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_that_keeps_losing_its_core_stops_offering_it_for_a_while() {
        let start = Instant::now();
        let yields_after = |wait| {
            let [own, shared] =
                [true, false].map(|own_core| Spinner::at(start + wait, own_core, 2500));
            let yields = own.yield_for > own.busy_for;
            assert_eq!(yields, shared.yield_for > shared.busy_for);
            yields
        };
        (0..FORGIVEN).for_each(|_| note_lost_slice(start));
        assert!(yields_after(Duration::ZERO));
        note_lost_slice(start);
        assert!(!yields_after(Duration::ZERO) && !yields_after(GRUDGE / 2));
        assert!(yields_after(GRUDGE));
        // One more loss soon after is enough, and one long after is not.
        note_lost_slice(start + GRUDGE);
        assert!(!yields_after(GRUDGE));
        note_lost_slice(start + 10 * GRUDGE);
        assert!(yields_after(10 * GRUDGE));
    }
}
