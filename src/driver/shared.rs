//! The lock around the driver, and the rules for who watches the lanes.

mod owner;

pub(crate) use owner::{Owner, Setup};

use super::Driver;
use super::supervisor::Order;
use crate::event::Herald;
use crate::layout::Layout;
use crate::monitoring::Metrics;
use crate::spares::Spares;
use crossbeam::channel::{Receiver, bounded};
use crossbeam::queue::SegQueue;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, RwLock};
use std::task::{Wake, Waker};
use std::time::{Duration, Instant};
use tercet_backends::{Bell, Bells, Lineage, Spinner};
use tercet_core::{self as core, BufferId, Engine, KernelId};
use tercet_policies::Policy;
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

/// Who is watching the lanes.
#[derive(Debug, Default)]
pub(super) struct Watch {
    /// A blocking caller is.
    has_leader: bool,
    leader_asleep: bool,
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
    pub(super) bells: Arc<Bells>,
    driver: Mutex<Driver>,
    /// A drop never waits for the lock, since it may happen under it.
    dropped: SegQueue<Handle>,
    epoch: Instant,
    /// There are cores enough for a caller to spin on one.
    spin: bool,
    interrupt: Option<fn() -> bool>,
    lineage: Lineage,
    /// Takes the driver's place in a forked child. The real one's links are the parent's, and its
    /// lock may be held by a thread that the child does not have.
    orphan: OnceLock<Mutex<Driver>>,
}

impl std::fmt::Debug for Shared {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Runtime")
    }
}

struct Unpark(std::thread::Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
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
        driver.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn has_forked(&self) -> bool {
        self.lineage.has_forked()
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

    /// Pumps. Should Tercet itself panic, the runtime latches and the caller lives on.
    fn pump(&self, driver: &mut Driver, now: Duration) {
        while let Some(handle) = self.dropped.pop() {
            match handle {
                Handle::Buffer(buffer) => driver.engine.drop_buffer(buffer),
                Handle::Kernel(kernel) => driver.engine.drop_kernel(kernel),
            }
            driver.stale = true;
        }
        if catch_unwind(AssertUnwindSafe(|| driver.pump(now))).is_err() {
            driver.close(core::Error::internal(
                "the runtime has stopped for good: its scheduler panicked",
            ));
        }
    }

    /// Leaves the lanes to whoever else is watching, and releases the lock.
    fn hand_over(&self, mut driver: MutexGuard<'_, Driver>, now: Duration) {
        if driver.watch.has_leader {
            if std::mem::take(&mut driver.watch.leader_asleep) {
                self.bells.ring(Bell::Caller);
            }
        } else if driver.closed.is_none() {
            let due = driver.watch_in_background(now).min(now + TICK);
            if due + Duration::from_millis(1) < driver.watch.supervisor_wakes_at || due <= now {
                driver.watch.supervisor_wakes_at = now;
                self.bells.ring(Bell::Supervisor);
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
    /// watches the lanes for all; the others park.
    pub fn block_on<T>(
        &self,
        until: Duration,
        mut step: impl FnMut(&mut Driver, Duration, Option<&Waker>) -> Option<T>,
    ) -> T {
        let (mut leading, mut spinner, mut parker) = (false, Spinner::expectant(self.spin), None);
        loop {
            let mut driver = self.lock();
            let now = self.now();
            leading |= !std::mem::replace(&mut driver.watch.has_leader, true);
            if leading {
                driver.watch.leader_asleep = false;
            }
            let unpark = || Waker::from(Arc::new(Unpark(std::thread::current())));
            let waker = (!leading).then(|| &*parker.get_or_insert_with(unpark));
            let mut result = step(&mut driver, now, waker);
            if result.is_none() && (driver.is_stirring(now) || !self.dropped.is_empty()) {
                self.pump(&mut driver, now);
                result = step(&mut driver, now, waker);
                spinner = Spinner::expectant(self.spin);
            }
            if let Some(result) = result {
                driver.watch.has_leader &= !leading;
                driver.watch.last_call = now;
                self.hand_over(driver, now);
                return result;
            }
            let limit = driver.next_wake().min(until).saturating_sub(now).min(LONGEST_SLEEP);
            if !leading {
                self.hand_over(driver, now);
                std::thread::park_timeout(
                    until.checked_sub(now).unwrap_or(TICK).min(LONGEST_SLEEP),
                );
            } else if spinner.is_patient() || !driver.arm(Bell::Caller, now) {
                release(driver);
                spinner.pause();
            } else {
                driver.watch.leader_asleep = true;
                release(driver);
                self.bells.wait(Bell::Caller, limit);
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
        if !driver.watch.has_leader {
            self.pump(&mut driver, now);
            let is_quiet =
                now > driver.watch.last_call + BUSY_FOR && driver.arm(Bell::Supervisor, now);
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
    let wakers = std::mem::take(&mut driver.to_wake);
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
        Self {
            engine: Engine::new(policy.clone(), layout.topology.clone()),
            kernels: BTreeMap::new(),
            quarantined: Vec::new(),
            metrics: Metrics::new(),
            #[cfg(feature = "inject")]
            injector: Default::default(),
            #[cfg(feature = "inject")]
            witness: None,
            layout: Arc::clone(layout),
            rulings_on_absent: Vec::new(),
            ports: Vec::new(),
            posts: BTreeMap::new(),
            host: HashMap::new(),
            slots: HashMap::new(),
            records: HashMap::new(),
            closed_records: VecDeque::new(),
            spares: Arc::new(Spares::new(policy.checkpoint.log_memory)),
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

    /// Has the lanes ring `bell`. False if there is something to do already.
    fn arm(&self, bell: Bell, now: Duration) -> bool {
        self.ports.iter().for_each(|port| port.link.arm(bell));
        !self.is_stirring(now)
    }

    /// With no caller to watch them, has the lanes wake the supervisor if anything is urgent.
    /// Gives the time by which it must look anyway.
    fn watch_in_background(&self, now: Duration) -> Duration {
        let awaited =
            !self.onlookers.is_empty() || self.slots.values().any(|slot| slot.result.is_none());
        let urgent = awaited || self.engine.is_recovering();
        if urgent && !self.arm(Bell::Supervisor, now) { now } else { self.next_wake() }
    }

    /// Refuses every call from now on, those under way too.
    fn close(&mut self, error: core::Error) {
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
