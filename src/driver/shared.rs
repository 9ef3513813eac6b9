//! The lock around the driver, and the rules for who watches the lanes.

mod owner;
mod sleeper;

pub(crate) use owner::{Owner, Setup};

use super::Driver;
use super::supervisor::Order;
use crate::event::Herald;
use crate::layout::Layout;
use crate::monitoring::Metrics;
use crate::spares::{Spares, log_memory_within};
use crossbeam::channel::{Receiver, bounded};
use crossbeam::queue::SegQueue;
use sleeper::Sleeper;
use smallvec::SmallVec;
use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, RwLock, TryLockError};
use std::task::Waker;
use std::time::{Duration, Instant};
use tercet_core::{self as core, BufferId, Engine, KernelId, Table};
use tercet_policies::Policy;
use tercet_worker::{ForkGuard, Spinner, Wakeup, Wakeups};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

/// While calls keep coming, the supervisor looks this often for late ballots. Having lanes wake it
/// instead would cost every launch a system call.
const TICK: Duration = Duration::from_millis(5);
/// It keeps that up for this long after the last call.
const BUSY_FOR: Duration = Duration::from_millis(50);
/// Nobody sleeps longer, so that a wake-up lost to a scribbled link costs little.
const LONGEST_SLEEP: Duration = Duration::from_millis(250);
/// A caller that can be interrupted asks this often whether it is.
const GLANCE: Duration = Duration::from_millis(50);
/// The lock is usually held for less time than this, and waking a thread takes longer.
const BRIEF_HOLD: Duration = Duration::from_micros(30);
/// A leader that calls again within this time leads on, with the scheduler's state in its cache.
const INTERREGNUM: Duration = Duration::from_micros(10);

/// Who is watching the lanes.
#[derive(Debug, Default)]
pub(super) struct Watch {
    leader_asleep: bool,
    /// The other blocking callers, the latest last. While none leads, one has been woken to.
    followers: Vec<Waker>,
    supervisor_wakes_at: Duration,
    last_call: Duration,
}

/// Something that the caller has dropped.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Handle {
    Buffer(BufferId),
    Kernel(KernelId),
}

pub(crate) struct Shared {
    pub policy: Policy,
    /// It only grows, so the numbers of lanes and devices keep their meaning.
    pub(super) layout: RwLock<Arc<Layout>>,
    pub spares: Arc<Spares>,
    pub(super) wakeups: Arc<Wakeups>,
    driver: Mutex<Driver>,
    /// A blocking caller watches the lanes. It changes only under the lock.
    has_leader: AtomicBool,
    /// A drop never waits for the lock, since it may happen under it.
    dropped: SegQueue<Handle>,
    epoch: Instant,
    /// How many callers can spin, each on a core that no lane needs.
    spare_cores: usize,
    interrupt: Option<fn() -> bool>,
    fork_guard: ForkGuard,
    /// Takes the driver's place in a forked child. The real one's links are the parent's, and its
    /// lock may be held by a thread that the child does not have.
    orphan: OnceLock<Mutex<Driver>>,
}

impl std::fmt::Debug for Shared {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Runtime")
    }
}

impl Shared {
    pub fn now(&self) -> Duration {
        self.epoch.elapsed()
    }

    pub fn layout(&self) -> Arc<Layout> {
        Arc::clone(&self.layout.read().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn moment(&self, instant: Instant) -> Duration {
        instant.saturating_duration_since(self.epoch)
    }

    fn lock(&self) -> MutexGuard<'_, Driver> {
        let driver = if self.has_forked() { self.orphan() } else { &self.driver };
        let mut first_refused = None;
        loop {
            match driver.try_lock() {
                Ok(driver) => return driver,
                Err(TryLockError::WouldBlock)
                    if self.spare_cores > 1
                        && first_refused.get_or_insert_with(Instant::now).elapsed()
                            < BRIEF_HOLD =>
                {
                    std::hint::spin_loop();
                }
                Err(_) => return driver.lock().unwrap_or_else(PoisonError::into_inner),
            }
        }
    }

    pub fn has_forked(&self) -> bool {
        self.fork_guard.has_forked()
    }

    #[cold]
    fn orphan(&self) -> &Mutex<Driver> {
        self.orphan.get_or_init(|| {
            let why = "the runtime belongs to the process that this one was forked from; open \
                       another one here";
            let driver =
                Driver::new(&self.policy, &self.layout(), unbounded_channel().0, Herald::mute());
            Mutex::new(Driver { closed: Some(core::Failure::invalid(why).into()), ..driver })
        })
    }

    fn pump(&self, driver: &mut Driver, now: Duration) {
        while let Some(handle) = self.dropped.pop() {
            driver.tell(|engine| match handle {
                Handle::Buffer(buffer) => engine.drop_buffer(buffer),
                Handle::Kernel(kernel) => engine.drop_kernel(kernel),
            });
        }
        driver.pump_or_close(now);
    }

    /// Leaves the lanes to whoever else is watching, and releases the lock.
    fn hand_over(&self, mut driver: MutexGuard<'_, Driver>, now: Duration) {
        if self.has_leader.load(Relaxed) {
            if std::mem::take(&mut driver.watch.leader_asleep) {
                self.wakeups.ring(Wakeup::Caller);
            }
        } else if let Some(heir) = driver.watch.followers.last().cloned() {
            // The latest to call is served last, so it will lead longest.
            driver.to_wake.push(heir);
        } else if driver.closed.is_none() {
            let due = driver.watch_in_background(now).min(now + TICK);
            if due + Duration::from_millis(1) < driver.watch.supervisor_wakes_at || due <= now {
                driver.watch.supervisor_wakes_at = now;
                self.wakeups.ring(Wakeup::Supervisor);
            }
        }
        release(driver);
    }

    /// Does something to the driver, and then whatever follows from it.
    pub fn with<T>(&self, action: impl FnOnce(&mut Driver, Duration) -> T) -> T {
        let mut driver = self.lock();
        let now = self.now();
        let result = action(&mut driver, now);
        self.pump(&mut driver, now);
        self.hand_over(driver, now);
        result
    }

    /// Has the supervisor say whether the runtime is sound. One that is stuck never does.
    pub fn ask_if_sound(&self) -> Receiver<bool> {
        let (answer, answered) = bounded(1);
        self.lock().order(Order::Vouch(answer));
        answered
    }

    pub fn drop_handle(&self, handle: Handle) {
        if self.has_forked() {
            return;
        }
        self.dropped.push(handle);
        if let Ok(mut driver) = self.driver.try_lock() {
            let now = self.now();
            self.pump(&mut driver, now);
            self.hand_over(driver, now);
        }
    }

    /// Drives until `step` gives a result, which it must by `until`. The first thread to wait
    /// watches the lanes for all; the others wait to be woken.
    pub fn block_on<T>(
        &self,
        until: Duration,
        mut step: impl FnMut(&mut Driver, Duration, Option<&Waker>) -> Option<T>,
    ) -> T {
        let new_spinner = || Spinner::expectant(self.spare_cores > 0);
        let (mut leading, mut spinner, mut sleeper) = (false, new_spinner(), None::<Sleeper>);
        loop {
            let mut driver = self.lock();
            let now = self.now();
            if let Some(own) = sleeper.take() {
                driver.watch.followers.retain(|other| !other.will_wake(&own.waker));
                spinner = new_spinner();
            }
            if !self.has_leader.load(Relaxed) {
                self.has_leader.store(true, Relaxed);
                leading = true;
            }
            if leading {
                driver.watch.leader_asleep = false;
            } else {
                sleeper = Some(Sleeper::of_this_thread());
            }
            let waker = sleeper.as_ref().map(|sleeper| &sleeper.waker);
            let mut result = step(&mut driver, now, waker);
            // The scheduler's state is in the leader's cache, and slow to move to another.
            let pumps = leading || driver.watch.leader_asleep || now >= until;
            if result.is_none() && pumps && (driver.is_stirring(now) || !self.dropped.is_empty()) {
                self.pump(&mut driver, now);
                result = step(&mut driver, now, waker);
                spinner = new_spinner();
            }
            if let Some(result) = result {
                if leading {
                    self.has_leader.store(false, Relaxed);
                }
                driver.watch.last_call = now;
                self.hand_over(driver, now);
                return result;
            }
            let limit = driver.next_wake().min(until).saturating_sub(now).min(LONGEST_SLEEP);
            if let Some(sleeper) = &sleeper {
                driver.watch.followers.push(sleeper.waker.clone());
                let spins = driver.watch.followers.len() < self.spare_cores;
                self.hand_over(driver, now);
                sleeper.wait(until.checked_sub(now).unwrap_or(TICK).min(LONGEST_SLEEP), spins);
                let woken = Instant::now();
                while spins && !self.has_leader.load(Relaxed) && woken.elapsed() < INTERREGNUM {
                    std::hint::spin_loop();
                }
            } else if spinner.is_patient() || !driver.arm(Wakeup::Caller, now) {
                release(driver);
                spinner.pause();
            } else {
                driver.watch.leader_asleep = true;
                release(driver);
                self.wakeups.wait(Wakeup::Caller, limit);
            }
        }
    }

    /// [`block_on`](Self::block_on), for a wait that began at `called`. The caller is asked only
    /// while it does not watch the lanes, since its answer may take long, or make calls of its own.
    pub fn block_unless_interrupted<T>(
        &self,
        called: Duration,
        until: Duration,
        mut step: impl FnMut(&mut Driver, Duration, Option<&Waker>) -> Option<T>,
    ) -> Option<T> {
        let mut ask_at = self.interrupt.map_or(Duration::MAX, |_| called + GLANCE);
        loop {
            let result = self.block_on(until.min(ask_at), |driver, now, waker| {
                let result = step(driver, now, waker);
                (result.is_some() || now >= ask_at).then_some(result)
            });
            if result.is_some() || self.interrupt.is_some_and(|is_interrupted| is_interrupted()) {
                return result;
            }
            ask_at = self.now() + GLANCE;
        }
    }

    /// The supervisor's turn. Gives the time until its next.
    pub(super) fn supervise(&self) -> Duration {
        let mut driver = self.lock();
        let now = self.now();
        let mut due = now + TICK;
        if !self.has_leader.load(Relaxed) {
            self.pump(&mut driver, now);
            let is_quiet =
                now > driver.watch.last_call + BUSY_FOR && driver.arm(Wakeup::Supervisor, now);
            due = driver.watch_in_background(now).min(if is_quiet {
                now + LONGEST_SLEEP
            } else {
                due
            });
        }
        driver.watch.supervisor_wakes_at = due;
        release(driver);
        due.saturating_sub(now)
    }
}

fn release(mut driver: MutexGuard<'_, Driver>) {
    if driver.to_wake.is_empty() {
        return;
    }
    let wakers: SmallVec<[Waker; 8]> = driver.to_wake.drain(..).collect();
    drop(driver);
    wakers.into_iter().for_each(Waker::wake);
}

impl Driver {
    fn new(
        policy: &Policy,
        layout: &Arc<Layout>,
        orders: UnboundedSender<Order>,
        herald: Herald,
    ) -> Self {
        let (mut policy, memory) = (policy.clone(), tercet_backends::total_host_memory());
        policy.checkpoint.log_memory = log_memory_within(memory, policy.checkpoint.log_memory);
        let spares = Arc::new(Spares::new(policy.checkpoint.log_memory, memory));
        Self {
            engine: Engine::new(policy, layout.topology.clone()),
            kernels: BTreeMap::new(),
            quarantined: Vec::new(),
            metrics: Metrics::new(),
            #[cfg(feature = "inject")]
            injector: Default::default(),
            #[cfg(feature = "inject")]
            witness: None,
            layout: Arc::clone(layout),
            ledger: Default::default(),
            ports: Vec::new(),
            posts: BTreeMap::new(),
            host: Table::default(),
            slots: Table::default(),
            records: Table::default(),
            closed_records: VecDeque::new(),
            spares,
            onlookers: Vec::new(),
            to_wake: Vec::new(),
            stale: true,
            orders,
            herald,
            clerk: None,
            closed: None,
            watch: Watch::default(),
        }
    }

    /// Has the lanes ring `wakeup`. False if there is something to do already.
    fn arm(&self, wakeup: Wakeup, now: Duration) -> bool {
        self.ports.iter().for_each(|port| port.link.arm(wakeup));
        !self.is_stirring(now)
    }

    /// With no caller to watch them, has the lanes wake the supervisor if anything is urgent.
    /// Gives the time by which it must look anyway.
    fn watch_in_background(&self, now: Duration) -> Duration {
        let awaited =
            !self.onlookers.is_empty() || self.slots.values().any(|slot| slot.result.is_none());
        let urgent = awaited || self.engine.is_recovering();
        if urgent && !self.arm(Wakeup::Supervisor, now) { now } else { self.next_wake() }
    }

    /// Refuses every call from now on, those under way too.
    pub(super) fn close(&mut self, error: core::Error) {
        for slot in self.slots.values_mut() {
            slot.result.get_or_insert_with(|| Err(Box::new(error.clone())));
            self.to_wake.extend(slot.waker.take());
        }
        self.wake_onlookers();
        self.ports.clear();
        self.posts.clear();
        self.order(Order::Shutdown);
        self.closed.get_or_insert(error);
    }
}
