//! The lock around the driver, and the rules by which threads hand over watching the lanes.
//!
//! The first caller that blocks is the *leader*: it watches the lanes and pumps for everyone. Later
//! ones are *followers*, which queue their calls and sleep until they are woken. With no leader, the
//! supervisor thread watches.
//!
//! The invariant: whenever the lock is released and someone waits for a reply, a thread is awake,
//! has been woken, or has asked the lanes to wake it. `model` checks that with no timeouts.

#[cfg(test)]
mod model;
mod sleeper;

pub(super) use sleeper::Sleeper;

use smallvec::SmallVec;
use std::ops::DerefMut;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::Waker;
use std::time::Duration;
use tercet_worker::{Spinner, Wakeup};

/// While calls keep coming, the supervisor looks this often for late ballots. Having lanes wake it
/// instead would cost every launch a system call.
const TICK: Duration = Duration::from_millis(5);
/// The supervisor keeps that up for this long after the last call.
const BUSY_FOR: Duration = Duration::from_millis(50);
/// The supervisor is not woken to gain less time than this.
const TIMER_SLACK: Duration = Duration::from_millis(1);
/// Nobody sleeps longer, so that a wake-up lost to a damaged link costs little.
const LONGEST_SLEEP: Duration = Duration::from_millis(250);

/// What the lock guards.
pub(super) trait Driven {
    /// Whether a pump would do anything.
    fn has_work(&self, now: Duration) -> bool;
    fn pump(&mut self, now: Duration);
    /// Has the lanes ring `wakeup` when they next have news.
    fn arm(&self, wakeup: Wakeup);
    /// When to pump even if no lane has news.
    fn next_wake(&self) -> Duration;
    /// Whether a reply must be acted on at once, and cannot wait for the next tick.
    fn is_urgent(&self) -> bool;
    /// Whether a call is under way, though its caller may not be waiting yet.
    fn has_calls(&self) -> bool;
    fn is_closed(&self) -> bool;
    /// The callers that the pumps so far have something for.
    fn take_wakers(&mut self) -> SmallVec<[Waker; 8]>;
}

/// How threads lock, sleep and wake. The model has its own.
pub(super) trait Threads {
    type Driver: Driven;
    /// What one thread sleeps on as a follower.
    type Sleeper: AsRef<Waker>;

    fn lock(&self) -> impl DerefMut<Target = Guarded<Self::Driver>>;
    fn now(&self) -> Duration;
    fn ring(&self, wakeup: Wakeup);
    /// `None` if the leader should sleep at once.
    fn spinner(&self) -> Option<Spinner>;
    /// Sleeps until [`Wakeup::Caller`] is rung.
    fn wait_as_leader(&self, limit: Duration);
    fn sleeper(&self) -> Self::Sleeper;
    /// Sleeps until the sleeper is woken. There are this many `followers`, this one included.
    fn wait_as_follower(
        &self,
        sleeper: &Self::Sleeper,
        limit: Duration,
        followers: usize,
        has_leader: &AtomicBool,
    );
}

/// The driver, and who is watching its lanes.
pub(super) struct Guarded<D> {
    driver: D,
    is_leader_asleep: bool,
    /// The latest last. While there is no leader, one of them has been woken to lead.
    followers: Vec<Waker>,
    supervisor_wakes_at: Duration,
    last_call: Duration,
    leader_seen: Duration,
}

impl<D: Driven> Guarded<D> {
    pub fn new(driver: D) -> Self {
        let leader_seen = Duration::ZERO;
        let (is_leader_asleep, followers, supervisor_wakes_at, last_call) = Default::default();
        Self { driver, is_leader_asleep, followers, supervisor_wakes_at, last_call, leader_seen }
    }

    /// Has the lanes ring `wakeup`. False if there is work already, so that nobody may sleep.
    fn arm(&self, wakeup: Wakeup, now: Duration) -> bool {
        self.driver.arm(wakeup);
        !self.driver.has_work(now)
    }

    /// With no leader, has the lanes wake the supervisor if anything `is_urgent`. Gives the time by
    /// which the supervisor must look anyway.
    fn leave_to_supervisor(&self, is_urgent: bool, now: Duration) -> Duration {
        let is_due = is_urgent && !self.arm(Wakeup::Supervisor, now);
        if is_due { now } else { self.driver.next_wake() }
    }
}

pub(super) struct DriverLock<T> {
    threads: T,
    /// Changed only under the lock. A follower that spins reads it without.
    has_leader: AtomicBool,
}

impl<T: Threads> DriverLock<T> {
    pub fn new(threads: T) -> Self {
        Self { threads, has_leader: false.into() }
    }

    pub fn threads(&self) -> &T {
        &self.threads
    }

    /// Does something to the driver, and then whatever follows from it.
    pub fn with<R>(&self, action: impl FnOnce(&mut T::Driver, Duration) -> R) -> R {
        self.with_guard(self.threads.lock(), action)
    }

    /// [`with`](Self::with), for a thread that has taken the lock in its own way.
    pub fn with_guard<R>(
        &self,
        mut guard: impl DerefMut<Target = Guarded<T::Driver>>,
        action: impl FnOnce(&mut T::Driver, Duration) -> R,
    ) -> R {
        let now = self.threads.now();
        let result = action(&mut guard.driver, now);
        guard.driver.pump(now);
        self.hand_over(guard, now);
        result
    }

    /// Pumps, or waits for the leader to, until `step` gives a result, which it must by `until`.
    /// A follower's `step` is given the waker that ends its sleep.
    pub fn block_on<R>(
        &self,
        until: Duration,
        mut step: impl FnMut(&mut T::Driver, Duration, Option<&Waker>) -> Option<R>,
    ) -> R {
        let (mut is_leader, mut spinner) = (false, self.threads.spinner());
        let mut sleeper = None::<T::Sleeper>;
        loop {
            let mut guard = self.threads.lock();
            let now = self.threads.now();
            if let Some(own) = sleeper.take() {
                guard.followers.retain(|other| !other.will_wake(own.as_ref()));
                spinner = self.threads.spinner();
            }
            if !self.has_leader.load(Relaxed) {
                self.has_leader.store(true, Relaxed);
                is_leader = true;
            }
            if is_leader {
                (guard.is_leader_asleep, guard.leader_seen) = (false, now);
            } else {
                sleeper = Some(self.threads.sleeper());
            }
            let waker = sleeper.as_ref().map(AsRef::as_ref);
            let mut result = step(&mut guard.driver, now, waker);
            // A follower rarely pumps: the scheduler's state is in the leader's cache.
            let may_pump = is_leader || guard.is_leader_asleep || now >= until;
            if result.is_none() && may_pump && guard.driver.has_work(now) {
                guard.driver.pump(now);
                result = step(&mut guard.driver, now, waker);
                spinner = self.threads.spinner();
            }
            if let Some(result) = result {
                if is_leader {
                    self.has_leader.store(false, Relaxed);
                }
                guard.last_call = now;
                self.hand_over(guard, now);
                return result;
            }
            if let Some(sleeper) = &sleeper {
                guard.followers.push(sleeper.as_ref().clone());
                let followers = guard.followers.len();
                self.hand_over(guard, now);
                let limit = until.checked_sub(now).unwrap_or(TICK).min(LONGEST_SLEEP);
                self.threads.wait_as_follower(sleeper, limit, followers, &self.has_leader);
            } else if spinner.as_ref().is_some_and(Spinner::is_spinning)
                || !guard.arm(Wakeup::Caller, now)
            {
                release(guard, None);
                spinner.as_ref().map(Spinner::pause);
            } else {
                let limit = guard.driver.next_wake().min(until).saturating_sub(now);
                guard.is_leader_asleep = true;
                release(guard, None);
                self.threads.wait_as_leader(limit.min(LONGEST_SLEEP));
            }
        }
    }

    /// Whether a caller leads, and has not been back for longer than it would ever sleep.
    pub fn is_leader_stuck(&self) -> bool {
        let guard = self.threads.lock();
        self.has_leader.load(Relaxed) && self.threads.now() > guard.leader_seen + 4 * LONGEST_SLEEP
    }

    /// The supervisor's turn. Gives how long it may then sleep, unless it is rung.
    pub fn supervise(&self) -> Duration {
        let mut guard = self.threads.lock();
        let now = self.threads.now();
        let mut due = now + TICK;
        if !self.has_leader.load(Relaxed) {
            guard.driver.pump(now);
            if now > guard.last_call + BUSY_FOR && guard.arm(Wakeup::Supervisor, now) {
                due = now + LONGEST_SLEEP;
            }
            // A caller that has not come back for its result within a tick may stay away for long.
            let is_urgent = guard.driver.is_urgent() || guard.driver.has_calls();
            due = due.min(guard.leave_to_supervisor(is_urgent, now));
        }
        guard.supervisor_wakes_at = due;
        release(guard, None);
        due.saturating_sub(now)
    }

    /// Makes sure that another thread watches the lanes, and releases the lock.
    fn hand_over(&self, mut guard: impl DerefMut<Target = Guarded<T::Driver>>, now: Duration) {
        let mut next_leader = None;
        if self.has_leader.load(Relaxed) {
            // This thread may have set a timer or taken the lanes' news, so the leader looks again.
            if std::mem::take(&mut guard.is_leader_asleep) {
                self.threads.ring(Wakeup::Caller);
            }
        } else if let Some(latest) = guard.followers.last() {
            // The latest to call is served last, so it will lead longest.
            next_leader = Some(latest.clone());
        } else if !guard.driver.is_closed() {
            let due = guard.leave_to_supervisor(guard.driver.is_urgent(), now).min(now + TICK);
            if due + TIMER_SLACK < guard.supervisor_wakes_at || due <= now {
                guard.supervisor_wakes_at = now;
                self.threads.ring(Wakeup::Supervisor);
            }
        }
        release(guard, next_leader);
    }
}

/// Wakers are foreign code, so they are called only after the lock is released.
fn release<D: Driven>(mut guard: impl DerefMut<Target = Guarded<D>>, also: Option<Waker>) {
    let wakers = guard.driver.take_wakers();
    drop(guard);
    wakers.into_iter().chain(also).for_each(Waker::wake);
}
