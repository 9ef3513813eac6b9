//! A `loom` model of the hand-over. It runs the production [`DriverLock`] over a small driver and
//! one lane. Time stands still and no sleep has a limit, so a lost wake-up is a deadlock.

use super::{Driven, DriverLock, Guarded, Threads};
use loom::sync::{Condvar, Mutex};
use loom::thread;
use smallvec::SmallVec;
use std::ops::DerefMut;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Wake, Waker};
use std::time::Duration;
use tercet_worker::{Spinner, Wakeup};

/// How often threads are pre-empted in one interleaving, unless `LOOM_MAX_PREEMPTIONS` says.
const PREEMPTIONS: usize = 2;

/// An eventfd, or a parked thread: a ring is kept until one wait takes it.
#[derive(Default)]
struct Signal(Mutex<bool>, Condvar);

impl Signal {
    fn ring(&self) {
        *self.0.lock().unwrap() = true;
        self.1.notify_one();
    }

    fn wait(&self) {
        let mut rung = self.0.lock().unwrap();
        while !std::mem::take(&mut *rung) {
            rung = self.1.wait(rung).unwrap();
        }
    }
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.ring();
    }
}

struct Sleeper(Arc<Signal>, Waker);

impl Sleeper {
    fn new() -> Self {
        let signal = Arc::new(Signal::default());
        Self(Arc::clone(&signal), signal.into())
    }
}

impl AsRef<Waker> for Sleeper {
    fn as_ref(&self) -> &Waker {
        &self.1
    }
}

/// The link's own protocol has its own model, so here a mutex stands for it.
#[derive(Default)]
struct Link {
    /// Whether a reply waits, and whom the lane is to ring for the next.
    state: Mutex<(bool, Option<Wakeup>)>,
    request: Signal,
    caller: Signal,
    supervisor: Signal,
}

impl Link {
    fn ring(&self, wakeup: Wakeup) {
        if wakeup == Wakeup::Caller { &self.caller } else { &self.supervisor }.ring();
    }

    fn serve(&self, requests: usize) {
        for _ in 0..requests {
            self.request.wait();
            let armed = std::mem::replace(&mut *self.state.lock().unwrap(), (true, None)).1;
            armed.into_iter().for_each(|wakeup| self.ring(wakeup));
        }
    }
}

/// Serves its calls one at a time, each with one request to the lane.
struct Driver {
    link: Arc<Link>,
    /// For each call so far, whom to wake.
    calls: Vec<Option<Waker>>,
    sent: usize,
    answered: usize,
    /// News that comes from another thread and not from the lane, as an acceptance check does.
    is_reviewed: bool,
    to_wake: SmallVec<[Waker; 8]>,
}

impl Driver {
    fn step(&mut self, call: &mut Option<usize>, waker: Option<&Waker>) -> Option<()> {
        let call = *call.get_or_insert_with(|| {
            self.calls.push(None);
            self.calls.len() - 1
        });
        self.calls[call] = waker.cloned();
        (call < self.answered).then_some(())
    }

    fn can_send(&self) -> bool {
        self.sent == self.answered && self.sent < self.calls.len()
    }
}

impl Driven for Driver {
    fn has_work(&self, _: Duration) -> bool {
        self.can_send() || self.link.state.lock().unwrap().0
    }

    fn pump(&mut self, _: Duration) {
        if std::mem::take(&mut self.link.state.lock().unwrap().0) {
            self.to_wake.extend(self.calls[self.answered].take());
            self.answered += 1;
        }
        if self.can_send() {
            self.sent += 1;
            self.link.request.ring();
        }
    }

    fn arm(&self, wakeup: Wakeup) {
        self.link.state.lock().unwrap().1 = Some(wakeup);
    }

    fn next_wake(&self) -> Duration {
        Duration::MAX
    }

    fn is_urgent(&self) -> bool {
        self.answered < self.calls.len()
    }

    fn has_calls(&self) -> bool {
        false
    }

    fn is_closed(&self) -> bool {
        false
    }

    fn take_wakers(&mut self) -> SmallVec<[Waker; 8]> {
        std::mem::take(&mut self.to_wake)
    }
}

struct Model {
    driver: Mutex<Guarded<Driver>>,
    link: Arc<Link>,
}

impl Threads for Model {
    type Driver = Driver;
    type Sleeper = Sleeper;

    fn lock(&self) -> impl DerefMut<Target = Guarded<Driver>> {
        self.driver.lock().unwrap()
    }

    fn now(&self) -> Duration {
        Duration::ZERO
    }

    fn ring(&self, wakeup: Wakeup) {
        self.link.ring(wakeup);
    }

    fn spinner(&self) -> Option<Spinner> {
        None
    }

    fn wait_as_leader(&self, _: Duration) {
        self.link.caller.wait();
    }

    fn sleeper(&self) -> Sleeper {
        Sleeper::new()
    }

    fn wait_as_follower(&self, sleeper: &Sleeper, _: Duration, _: usize, _: &AtomicBool) {
        sleeper.0.wait();
    }
}

type Lock = DriverLock<Model>;
type Caller = fn(&Lock);

fn blocking(lock: &Lock) {
    let mut call = None;
    lock.block_on(Duration::MAX, |driver, _, waker| driver.step(&mut call, waker));
}

fn future(lock: &Lock) {
    let (mut call, executor) = (None, Sleeper::new());
    while lock.with(|driver, _| driver.step(&mut call, Some(&executor.1))).is_none() {
        executor.0.wait();
    }
}

fn awaiting_review(lock: &Lock) {
    lock.block_on(Duration::MAX, |driver, _, _| driver.is_reviewed.then_some(()));
}

fn reviewer(lock: &Lock) {
    lock.with(|driver, _| driver.is_reviewed = true);
}

/// Explores the interleavings of the callers, the supervisor and a lane that gets so many
/// `requests`. Every call must end.
fn explore(requests: usize, callers: &'static [Caller]) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound.get_or_insert(PREEMPTIONS);
    model.check(move || {
        let link = Arc::new(Link::default());
        let (calls, sent, answered, is_reviewed, to_wake) = Default::default();
        let driver =
            Driver { link: Arc::clone(&link), calls, sent, answered, is_reviewed, to_wake };
        let driver = Mutex::new(Guarded::new(driver));
        let lock = Arc::new(Lock::new(Model { driver, link: Arc::clone(&link) }));
        let spawn = |&caller: &Caller| {
            let lock = Arc::clone(&lock);
            thread::spawn(move || caller(&lock))
        };
        let threads: Vec<_> = callers.iter().map(spawn).collect();
        let is_over = Arc::new(AtomicBool::new(false));
        let supervisor = thread::spawn({
            let (lock, is_over) = (Arc::clone(&lock), Arc::clone(&is_over));
            move || supervise(&lock, &is_over)
        });
        link.serve(requests);
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        is_over.store(true, Relaxed);
        link.supervisor.ring();
        supervisor.join().unwrap();
    });
}

fn supervise(lock: &Lock, is_over: &AtomicBool) {
    while !is_over.load(Relaxed) {
        if !lock.supervise().is_zero() {
            lock.threads().link.supervisor.wait();
        }
    }
}

#[test]
fn a_leader_that_leaves_wakes_a_follower() {
    explore(2, &[blocking, blocking]);
}

#[test]
fn a_leader_that_leaves_hands_a_future_to_the_supervisor() {
    explore(2, &[blocking, future]);
}

#[test]
fn the_supervisor_alone_serves_futures() {
    explore(2, &[future, future]);
}

#[test]
fn a_sleeping_leader_hears_of_what_another_thread_did() {
    explore(0, &[awaiting_review, reviewer]);
}
