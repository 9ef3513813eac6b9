//! What the threads of one runtime share: the locked driver, the clock and the policy.

use super::lock::{DriverLock, Guarded, Sleeper, Threads};
use super::order::{Order, Orders};
use super::state::{Driver, Handle};
use crate::devices::LaneLayout;
use crate::memory::{CopyPool, HostBytes, log_memory_within};
use crate::telemetry::{EventDispatcher, Telemetry};
use crossbeam::channel::{Receiver, bounded};
use crossbeam::queue::SegQueue;
use std::ffi::OsString;
use std::io;
use std::ops::DerefMut;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, RwLock, TryLockError};
use std::task::Waker;
use std::time::{Duration, Instant};
use tercet_backends::{AddressSpace, SlabPool, WorkerSpec};
use tercet_core::{Engine, Failure, Topology};
use tercet_policies::Policy;
use tercet_voter::Checksummed;
use tercet_worker::{ForkGuard, Spinner, Wakeup, Wakeups};
use tokio::sync::mpsc::UnboundedReceiver;

/// A caller that can be interrupted asks this often whether it is.
const INTERRUPT_POLL: Duration = Duration::from_millis(50);
/// The lock is usually held for less time than this, and waking a thread takes longer.
const BRIEF_HOLD: Duration = Duration::from_micros(30);
/// A leader that calls again within this time stays the leader, and keeps the scheduler's state in
/// its cache.
const LEADER_GRACE: Duration = Duration::from_micros(10);

pub(crate) struct SharedDriver {
    lock: DriverLock<HostThreads>,
    policy: Checksummed<Policy>,
    /// It only grows, so the numbers of lanes and devices keep their meaning.
    layout: RwLock<Arc<LaneLayout>>,
    pool: Arc<CopyPool>,
    orders: Orders,
    dropped: Arc<SegQueue<Handle>>,
    pub interrupt: Option<fn() -> bool>,
    pub slabs: SlabPool,
    /// The command of the workers that may get a Python callable, once there is one: of those whose
    /// buffers lie on the host, and of those on a GPU.
    interpreters: [OnceLock<Vec<OsString>>; 2],
}

impl std::fmt::Debug for SharedDriver {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Runtime")
    }
}

impl SharedDriver {
    /// Also gives the orders that the supervisor must carry out. `spare_cores` is how many callers
    /// can spin, each on a core that no lane needs.
    pub fn new(
        policy: Policy,
        mut layout: LaneLayout,
        dispatcher: EventDispatcher,
        spare_cores: usize,
        interrupt: Option<fn() -> bool>,
    ) -> io::Result<(Arc<Self>, UnboundedReceiver<Order>)> {
        if !policy.queue.overlap {
            layout.keep_first_queues();
        }
        let (mut in_force, memory) = (policy.clone(), tercet_backends::total_host_memory());
        in_force.checkpoint.log_memory = log_memory_within(memory, policy.checkpoint.log_memory);
        let pool = Arc::new(CopyPool::new(in_force.checkpoint.log_memory, memory));
        let (layout, dropped, (orders, inbox)) = (Arc::new(layout), Arc::default(), Orders::new());
        let driver = Driver::new(
            Engine::new(in_force, layout.topology.clone()),
            Arc::clone(&layout),
            Arc::clone(&pool),
            Telemetry::new(dispatcher),
            orders.clone(),
            Arc::clone(&dropped),
        );
        let lock = DriverLock::new(HostThreads {
            driver: Mutex::new(Guarded::new(driver)),
            after_fork: OnceLock::new(),
            layout_at_start: Arc::clone(&layout),
            fork_guard: ForkGuard::here(),
            wakeups: Arc::new(Wakeups::new()?),
            epoch: Instant::now(),
            spare_cores,
        });
        let layout = RwLock::new(layout);
        Ok((
            Arc::new(Self {
                lock,
                policy: Checksummed::new(policy),
                layout,
                pool,
                orders,
                dropped,
                interrupt,
                slabs: SlabPool::default(),
                interpreters: Default::default(),
            }),
            inbox,
        ))
    }

    /// From now on, the workers of this host's lanes that call functions in `space` are interpreters.
    pub fn use_interpreter(&self, command: Vec<OsString>, space: AddressSpace) {
        if self.interpreter(space).set(command).is_ok() {
            let layout = self.layout();
            let takes_python = |lane: &&tercet_core::Lane| {
                let functions = layout.offer(lane.id).and_then(|it| it.capabilities.functions);
                lane.host == 0 && functions == Some(space)
            };
            let lanes = layout.topology.lanes.iter().filter(takes_python);
            self.with(|driver, _| lanes.for_each(|lane| driver.engine_mut().replace_worker(lane)));
        }
    }

    fn interpreter(&self, space: AddressSpace) -> &OnceLock<Vec<OsString>> {
        let [on_host, on_gpu] = &self.interpreters;
        if space == AddressSpace::Host { on_host } else { on_gpu }
    }

    pub(super) fn interpreter_for(&self, spec: &WorkerSpec) -> &[OsString] {
        let command = spec.offer.capabilities.functions.and_then(|it| self.interpreter(it).get());
        command.map_or(&[], |command| command)
    }

    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    pub fn layout(&self) -> Arc<LaneLayout> {
        Arc::clone(&self.layout.read().unwrap_or_else(PoisonError::into_inner))
    }

    /// The time since the runtime was opened.
    pub fn now(&self) -> Duration {
        self.lock.threads().now()
    }

    pub fn moment(&self, instant: Instant) -> Duration {
        instant.saturating_duration_since(self.lock.threads().epoch)
    }

    /// Whether this process is a forked child of the one that opened the runtime.
    pub fn has_forked(&self) -> bool {
        self.lock.threads().fork_guard.has_forked()
    }

    pub(super) fn wakeups(&self) -> &Arc<Wakeups> {
        &self.lock.threads().wakeups
    }

    /// Room for `len` bytes, with any contents, that nobody else holds.
    pub fn new_copy(&self, len: u64) -> Result<Arc<HostBytes>, Failure> {
        // In a forked child the pool's lock may be held for ever. The call is refused later.
        if self.has_forked() { HostBytes::zeroed(len).map(Arc::new) } else { self.pool.take(len) }
    }

    /// The large copies that have been kept for reuse for long enough, to be freed.
    pub(super) fn take_unused_copies(&self) -> Option<Box<dyn Send>> {
        self.pool.take_unused(Instant::now())
    }

    /// Frees all that is large. Receipts may keep the rest for long.
    pub fn free_resources(&self) {
        drop(self.with(|driver, _| driver.take_resources()));
        self.pool.clear();
    }

    /// Does something to the driver, and then whatever follows from it.
    pub fn with<T>(&self, action: impl FnOnce(&mut Driver, Duration) -> T) -> T {
        self.lock.with(action)
    }

    /// Blocks until `step` gives a result, which it must by `until`. If `step` is given a waker, it
    /// must leave that with the driver, to be woken when there may be a result.
    pub fn block_on<T>(
        &self,
        until: Duration,
        step: impl FnMut(&mut Driver, Duration, Option<&Waker>) -> Option<T>,
    ) -> T {
        self.lock.block_on(until, step)
    }

    /// [`block_on`](Self::block_on), for a wait that began at `called`. The caller's `interrupt` is
    /// asked only while this thread is not the leader, since it may take long or make calls itself.
    pub fn block_unless_interrupted<T>(
        &self,
        called: Duration,
        until: Duration,
        mut step: impl FnMut(&mut Driver, Duration, Option<&Waker>) -> Option<T>,
    ) -> Option<T> {
        let mut ask_at = self.interrupt.map_or(Duration::MAX, |_| called + INTERRUPT_POLL);
        loop {
            let result = self.block_on(until.min(ask_at), |driver, now, waker| {
                let result = step(driver, now, waker);
                (result.is_some() || now >= ask_at).then_some(result)
            });
            if result.is_some() || self.interrupt.is_some_and(|is_interrupted| is_interrupted()) {
                return result;
            }
            ask_at = self.now() + INTERRUPT_POLL;
        }
    }

    pub(super) fn supervise(&self) -> Duration {
        self.lock.supervise()
    }

    /// Latches if a setting has changed, or the scheduler has lost a call.
    pub(super) fn check_memory(&self) {
        let is_intact = self.policy.is_intact();
        self.with(|driver, now| match is_intact {
            true => driver.check_memory(now),
            false => driver.latch_damaged("the policy has changed"),
        });
    }

    pub(super) fn is_leader_stuck(&self) -> bool {
        self.lock.is_leader_stuck()
    }

    /// Has the supervisor say whether the runtime is sound. A supervisor that is stuck never does.
    pub fn ask_if_sound(&self) -> Receiver<bool> {
        let (answer, answered) = bounded(1);
        self.orders.send(Order::ReportSoundness(answer));
        answered
    }

    /// Never waits for the lock. If that is held, a later pump frees what the handle stood for.
    pub fn drop_handle(&self, handle: Handle) {
        if !self.has_forked() {
            self.dropped.push(handle);
            if let Ok(guard) = self.lock.threads().driver.try_lock() {
                self.lock.with_guard(guard, |_, _| ());
            }
        }
    }

    /// Adds what an agent of this name offers. Only one thread may do this.
    #[cfg_attr(not(feature = "nats"), expect(dead_code))]
    pub fn add_agent(&self, name: &str, admit: impl FnOnce(&mut LaneLayout)) {
        let mut layout = LaneLayout::clone(&self.layout());
        admit(&mut layout);
        let layout = Arc::new(layout);
        self.with(|driver, now| {
            *self.layout.write().unwrap_or_else(PoisonError::into_inner) = Arc::clone(&layout);
            driver.grow(&layout, name, now);
        });
    }
}

/// The operating system's mutex, clock and ways to sleep.
struct HostThreads {
    driver: Mutex<Guarded<Driver>>,
    /// Takes the driver's place in a forked child. The real driver's links are the parent's, and
    /// its lock may be held by a thread that the child does not have.
    after_fork: OnceLock<Mutex<Guarded<Driver>>>,
    layout_at_start: Arc<LaneLayout>,
    fork_guard: ForkGuard,
    wakeups: Arc<Wakeups>,
    epoch: Instant,
    spare_cores: usize,
}

impl HostThreads {
    /// A driver that refuses every call.
    #[cold]
    fn after_fork(&self) -> &Mutex<Guarded<Driver>> {
        self.after_fork.get_or_init(|| {
            let mut driver = Driver::new(
                Engine::new(Policy::default(), Topology::clone(&self.layout_at_start.topology)),
                Arc::clone(&self.layout_at_start),
                Arc::new(CopyPool::new(0, 0)),
                Telemetry::new(EventDispatcher::mute()),
                Orders::new().0,
                Arc::default(),
            );
            let why = "the runtime belongs to the process that this one was forked from; open \
                       another one here";
            driver.close(&Failure::invalid(why).into());
            Mutex::new(Guarded::new(driver))
        })
    }
}

impl Threads for HostThreads {
    type Driver = Driver;
    type Sleeper = Sleeper;

    fn lock(&self) -> impl DerefMut<Target = Guarded<Driver>> {
        let driver = if self.fork_guard.has_forked() { self.after_fork() } else { &self.driver };
        let mut first_refused = None;
        loop {
            match driver.try_lock() {
                Ok(guard) => return guard,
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

    fn now(&self) -> Duration {
        self.epoch.elapsed()
    }

    fn ring(&self, wakeup: Wakeup) {
        self.wakeups.notify(wakeup);
    }

    fn spinner(&self) -> Option<Spinner> {
        Some(Spinner::for_reply(self.spare_cores > 0))
    }

    fn wait_as_leader(&self, limit: Duration) {
        self.wakeups.wait(Wakeup::Caller, limit);
    }

    fn sleeper(&self) -> Sleeper {
        Sleeper::of_this_thread()
    }

    fn wait_as_follower(
        &self,
        sleeper: &Sleeper,
        limit: Duration,
        followers: usize,
        has_leader: &AtomicBool,
    ) {
        let spins = followers < self.spare_cores;
        sleeper.wait(limit, spins);
        let woken = Instant::now();
        while spins && !has_leader.load(Relaxed) && woken.elapsed() < LEADER_GRACE {
            std::hint::spin_loop();
        }
    }
}
