//! The health state machine. Times are durations since any fixed moment.

use crate::{Quarantine, named_enum};
use core::time::Duration;

named_enum! {
    /// How a device or lane stands, the best first.
    pub enum HealthState {
        /// It has passed its checks, and nothing counts against it.
        Healthy = "healthy",
        /// Nothing is known about it.
        Unknown = "unknown",
        /// It has strikes, and still votes.
        Suspect = "suspect",
        /// It runs beside the others without voting, to earn its way back.
        Probation = "probation",
        /// It gets no work.
        Quarantined = "quarantined",
        /// It went away, or its worker does not start.
        Lost = "lost",
    }
}

/// The latest events of one sort, each of which stops counting when it expires.
#[derive(Clone, Debug)]
pub struct Recent<T> {
    events: heapless::Vec<(T, Duration), { Quarantine::MAX_STRIKES }>,
}

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self { events: heapless::Vec::new() }
    }
}

impl<T: Copy + PartialEq> Recent<T> {
    /// Records an event. When there is no room, the oldest is forgotten.
    pub fn push(&mut self, event: T, expires: Duration) {
        if self.events.is_full() {
            self.events.remove(0);
        }
        let _ = self.events.push((event, expires));
    }

    /// The events that still count.
    pub fn live(&self, now: Duration) -> impl Iterator<Item = T> + Clone {
        self.events.iter().filter(move |(_, expires)| *expires > now).map(|(event, _)| *event)
    }

    /// Forgets the chosen events, and says how many there were.
    pub fn forget(&mut self, chosen: impl Fn(&T) -> bool) -> usize {
        let before = self.events.len();
        self.events.retain(|(event, _)| !chosen(event));
        before - self.events.len()
    }

    /// Whether `suspect` has at least three events, and over three times as many as all others.
    pub fn stands_out(&self, suspect: T, now: Duration) -> bool {
        let own = self.live(now).filter(|event| *event == suspect).count();
        own >= 3 && own > 3 * (self.live(now).count() - own)
    }

    /// Whether most of `candidates` have an event.
    pub fn is_spread(&self, candidates: usize, now: Duration) -> bool {
        let live = self.live(now);
        let is_first = |&(at, event): &(usize, T)| live.clone().take(at).all(|e| e != event);
        2 * live.clone().enumerate().filter(is_first).count() > candidates.max(2)
    }

    /// Whether there are at least four events, spread over most of `candidates`, with no
    /// candidate holding more than two thirds.
    pub fn keeps_moving(&self, candidates: usize, now: Duration) -> bool {
        let live = self.live(now);
        let total = live.clone().count();
        let most = live.clone().map(|event| live.clone().filter(|e| *e == event).count()).max();
        total >= 4 && self.is_spread(candidates, now) && 3 * most.unwrap_or(0) <= 2 * total
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Serving,
    Quarantined {
        probation_at: Option<Duration>,
    },
    Probation {
        runs_left: u32,
    },
}

/// The health record of one lane or device: its strikes, and whether it is serving, quarantined or
/// on probation. `K` says what a strike was for.
#[derive(Clone, Debug)]
pub struct Standing<K> {
    strikes: Recent<K>,
    phase: Phase,
    quarantines: u32,
}

impl<K> Default for Standing<K> {
    fn default() -> Self {
        Self { strikes: Recent::default(), phase: Phase::Serving, quarantines: 0 }
    }
}

impl<K: Copy + PartialEq> Standing<K> {
    /// Its state. `Healthy` here means only that nothing counts against it.
    pub fn state(&self, now: Duration) -> HealthState {
        match self.phase {
            Phase::Serving if self.strikes(now) == 0 => HealthState::Healthy,
            Phase::Serving => HealthState::Suspect,
            Phase::Quarantined { .. } => HealthState::Quarantined,
            Phase::Probation { .. } => HealthState::Probation,
        }
    }

    /// Whether it may vote.
    pub fn is_serving(&self) -> bool {
        self.phase == Phase::Serving
    }

    /// The strikes that still count.
    pub fn strikes(&self, now: Duration) -> usize {
        self.strikes.live(now).count()
    }

    /// Whether a strike that still counts is `chosen`.
    pub fn has_strike(&self, chosen: impl Fn(K) -> bool, now: Duration) -> bool {
        self.strikes.live(now).any(chosen)
    }

    /// Adds a strike that counts until `expires`.
    pub fn strike(&mut self, strike: K, expires: Duration) {
        self.strikes.push(strike, expires);
    }

    /// Withdraws the chosen strikes, and says how many there were.
    pub fn take_back(&mut self, chosen: impl Fn(&K) -> bool) -> usize {
        self.strikes.forget(chosen)
    }

    /// How often it was quarantined before its latest quarantine, or has failed probation.
    pub fn relapses(&self) -> u32 {
        self.quarantines.saturating_sub(1)
    }

    /// Continues a quarantine that an earlier runtime imposed,
    /// which began or last relapsed `age` ago.
    pub fn resume(&mut self, wait: Option<Duration>, relapses: u32, age: Duration, now: Duration) {
        self.quarantines = relapses;
        self.quarantine(wait, now);
        if let Phase::Quarantined { probation_at: Some(due) } = &mut self.phase {
            *due = due.saturating_sub(age);
        }
    }

    /// Takes it out of service. With a `wait`, probation is due after it, doubled for each
    /// earlier quarantine.
    pub fn quarantine(&mut self, wait: Option<Duration>, now: Duration) {
        let wait = wait.map(|wait| wait.saturating_mul(1 << self.quarantines.min(10)));
        self.quarantines = self.quarantines.saturating_add(1);
        self.phase = Phase::Quarantined { probation_at: wait.map(|wait| now.saturating_add(wait)) };
    }

    /// When probation is due, if it is quarantined. Probation begins with the known-answer test
    /// and a replay of the launch that failed.
    pub fn probation_at(&self) -> Option<Duration> {
        match self.phase {
            Phase::Quarantined { probation_at } => probation_at,
            _ => None,
        }
    }

    /// Begins the probation runs (the policy's `shadow_runs`), after the known-answer test and the
    /// replay have passed.
    pub fn begin_shadowing(&mut self, runs: u32) {
        self.phase = Phase::Probation { runs_left: runs };
    }

    /// Counts a probation run that agreed with the vote.
    pub fn shadow_agreed(&mut self) {
        if let Phase::Probation { runs_left } = &mut self.phase {
            *runs_left = runs_left.saturating_sub(1);
        }
    }

    /// Whether every probation run is done.
    pub fn has_served_probation(&self) -> bool {
        self.phase == Phase::Probation { runs_left: 0 }
    }

    /// Puts it back in service, with no strikes.
    pub fn release(&mut self) {
        *self = Self { quarantines: self.quarantines, ..Self::default() };
    }
}

/// A circuit breaker: stops launches when quarantines come too fast to be independent faults.
#[derive(Clone, Debug, Default)]
pub struct Breaker {
    quarantines: Recent<()>,
    open_until: Duration,
}

impl Breaker {
    /// Asks for one more quarantine. A refusal opens the breaker for a window.
    pub fn admit(&mut self, rules: &Quarantine, now: Duration) -> bool {
        let expires = now.saturating_add(rules.window);
        let admitted = self.quarantines.live(now).count() < rules.limit;
        if admitted {
            self.quarantines.push((), expires);
        } else {
            self.open_until = expires;
        }
        admitted
    }

    /// Whether launches are stopped.
    pub fn is_open(&self, now: Duration) -> bool {
        now < self.open_until
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn secs(seconds: u64) -> Duration {
        Duration::from_secs(seconds)
    }

    fn recent(events: &[u8]) -> Recent<u8> {
        let mut recent = Recent::default();
        events.iter().for_each(|&event| recent.push(event, secs(10)));
        recent
    }

    #[test]
    fn strikes_decay_and_can_be_taken_back() {
        let mut standing = Standing::default();
        standing.strike('a', secs(10));
        standing.strike('b', secs(20));
        assert_eq!((standing.strikes(secs(9)), standing.strikes(secs(10))), (2, 1));
        assert_eq!(standing.state(secs(10)), HealthState::Suspect);
        assert_eq!(standing.take_back(|&it| it == 'b'), 1);
        assert_eq!(standing.state(secs(10)), HealthState::Healthy);
    }

    #[test]
    fn probation_takes_every_run_and_a_relapse_doubles_the_wait() {
        let mut standing = Standing::<()>::default();
        standing.quarantine(Some(secs(60)), secs(0));
        assert_eq!(standing.probation_at(), Some(secs(60)));
        standing.begin_shadowing(2);
        standing.shadow_agreed();
        assert!(!standing.has_served_probation() && !standing.is_serving());
        standing.shadow_agreed();
        assert!(standing.has_served_probation());
        standing.release();
        standing.quarantine(Some(secs(60)), secs(100));
        assert_eq!(standing.probation_at(), Some(secs(220)));
        standing.resume(Some(secs(60)), 2, secs(200), secs(1));
        assert_eq!((standing.probation_at(), standing.relapses()), (Some(secs(41)), 2));
    }

    #[test]
    fn the_breaker_opens_past_its_limit_and_closes_after_a_window() {
        let rules = Quarantine { limit: 2, window: secs(10), ..Quarantine::default() };
        let mut breaker = Breaker::default();
        assert!(breaker.admit(&rules, secs(0)) && breaker.admit(&rules, secs(1)));
        assert!(!breaker.is_open(secs(1)));
        assert!(!breaker.admit(&rules, secs(2)));
        assert!(breaker.is_open(secs(11)) && !breaker.is_open(secs(12)));
    }

    #[test]
    fn one_suspect_stands_out_and_scattered_ones_keep_moving() {
        assert!(recent(&[1, 1, 1]).stands_out(1, secs(0)));
        assert!(!recent(&[1, 1, 1]).stands_out(1, secs(10)));
        assert!(!recent(&[1, 1, 1, 2]).stands_out(1, secs(0)));
        assert!(recent(&[1, 2, 1, 2]).keeps_moving(3, secs(0)));
        assert!(!recent(&[1, 2, 1, 2]).keeps_moving(5, secs(0)));
        assert!(!recent(&[1, 1, 1, 2]).keeps_moving(3, secs(0)));
        assert!(!recent(&[1, 2]).keeps_moving(3, secs(0)));
    }
}
