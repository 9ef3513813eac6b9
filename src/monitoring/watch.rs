//! The thread that keeps a monitor on each device, and what it has heard from them.

use super::monitor::Subject;
use super::post::{Latest, Post};
use crate::driver::Shared;
use crate::inventory::Health;
use crate::layout::{Layout, VIRTUAL};
use crate::split_id;
use crossbeam::channel::{Receiver, bounded};
use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use tercet_backends::{DeviceKind, MonitorSpec, Sensors};
use tercet_core::{DeviceId, Event, Unit};
use tercet_policies::Assessment;
use tercet_worker::{Wakeup, Wakeups};

/// How often a monitor that has yet to answer is checked for having died.
const GLANCE: Duration = Duration::from_millis(5);
/// How long shutting down waits for killed monitors to end.
const BURIAL_LIMIT: Duration = Duration::from_secs(1);

/// Where readings come from.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sources {
    pub nvml: Option<PathBuf>,
    pub root: Option<PathBuf>,
}

impl Sources {
    /// A virtual device has no sensors, but borrows those of a card of an NVML that was named.
    pub fn monitor(&self, layout: &Layout, id: &str, interval: Duration) -> Option<MonitorSpec> {
        let sensors = match split_id(id).1.strip_prefix(VIRTUAL) {
            Some(index) => Sensors::NvmlIndex(self.nvml.as_ref().and(index.parse().ok())?),
            None if layout.offers_of(id).next()?.1.kind == DeviceKind::Cpu => Sensors::Host,
            None => Sensors::Card(layout.native_ids(id)),
        };
        let (nvml, root) = (self.nvml.clone(), self.root.clone().unwrap_or("/".into()));
        Some(MonitorSpec { sensors, interval, nvml, root })
    }

    fn is_card(&self, layout: &Layout, device: DeviceId) -> bool {
        let spec = self.monitor(layout, layout.topology.name(Unit::Device(device)), Duration::ZERO);
        spec.is_some_and(|spec| spec.sensors != Sensors::Host)
    }
}

#[derive(Debug)]
struct Board {
    latest: Mutex<BTreeMap<DeviceId, Latest>>,
    changed: Condvar,
    wakeups: Arc<Wakeups>,
    stopping: AtomicBool,
}

impl Board {
    fn lock(&self) -> MutexGuard<'_, BTreeMap<DeviceId, Latest>> {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Debug)]
pub(crate) struct Watch {
    board: Arc<Board>,
    /// Disconnects when the thread has ended.
    ended: Receiver<()>,
    /// By when every first reading has come or been given up on.
    first_readings: Instant,
}

impl Watch {
    /// Starts the monitors, and waits for the cards' first readings, so that no launch is ever
    /// placed on one that is known to be broken. `None` if there is nothing to read.
    pub fn start(shared: &Arc<Shared>, sources: &Sources) -> io::Result<Option<Self>> {
        let (rules, layout, sources) = (&shared.policy.health, shared.layout(), sources.clone());
        let posts = posts(shared, &layout, &sources, 0);
        if rules.interval.is_none() || (posts.is_empty() && layout.remote.is_none()) {
            return Ok(None);
        }
        let is_card = |post: &&Post| sources.is_card(&layout, post.device);
        let cards: Vec<_> = posts.iter().filter(is_card).map(|post| post.device).collect();
        let board = Arc::new(Board {
            latest: Mutex::new(posts.iter().map(|post| (post.device, Latest::NOTHING)).collect()),
            changed: Condvar::new(),
            wakeups: Arc::new(Wakeups::new()?),
            stopping: AtomicBool::new(false),
        });
        let (alive, ended) = bounded(0);
        let first_readings = Instant::now() + rules.timeout + BURIAL_LIMIT;
        let (watch, shared) =
            (Self { board: Arc::clone(&board), ended, first_readings }, Arc::clone(shared));
        std::thread::Builder::new().name("tercet-health".into()).spawn(move || {
            run(&shared, &board, posts, &sources, layout.topology.devices.len());
            drop(alive);
        })?;
        watch.await_first(|device| cards.contains(&device));
        Ok(Some(watch))
    }

    /// Waits until each of these devices has been read once, or has failed to be.
    pub fn await_first(&self, wanted: impl Fn(DeviceId) -> bool) {
        let limit = self.first_readings.saturating_duration_since(Instant::now());
        drop(self.board.changed.wait_timeout_while(self.board.lock(), limit, |all| {
            !self.board.stopping.load(Ordering::Relaxed)
                && all.iter().any(|(device, latest)| wanted(*device) && latest.is_awaited())
        }));
    }

    /// Adds what the device's sensors say.
    pub fn describe(&self, device: DeviceId, health: &mut Health, now: Duration) {
        self.board.lock().get(&device).into_iter().for_each(|latest| latest.describe(health, now));
    }

    pub fn stop(&self) {
        self.board.stopping.store(true, Ordering::Relaxed);
        self.board.wakeups.ring(Wakeup::Caller);
        let _ = self.ended.recv_timeout(2 * BURIAL_LIMIT);
    }
}

/// A post for each device from the `first` on that has sensors.
fn posts(shared: &Shared, layout: &Layout, sources: &Sources, first: usize) -> Vec<Post> {
    let mut posts = Vec::new();
    for (device, id) in (0..).map(DeviceId).zip(&layout.topology.devices).skip(first) {
        let interval = shared.policy.health.interval;
        let Some(spec) = sources.monitor(layout, &id.name, interval.unwrap_or_default()) else {
            continue;
        };
        let assessment = Assessment::UNKNOWN;
        shared.with(|driver, now| driver.handle(Event::Assessed { device, assessment }, now));
        let subject = match split_id(&id.name) {
            (Some(host), own) => Subject::Remote(host.into(), own.into()),
            (None, _) => Subject::Here(spec),
        };
        posts.extend(interval.map(|interval| Post::new(device, subject, interval)));
    }
    posts
}

/// `known` is how many devices have been given their posts.
fn run(shared: &Shared, board: &Board, mut all: Vec<Post>, sources: &Sources, mut known: usize) {
    while !board.stopping.load(Ordering::Relaxed) {
        let layout = shared.layout();
        all.extend(posts(shared, &layout, sources, known));
        known = layout.topology.devices.len();
        let mut pause = shared.policy.health.interval.unwrap_or(GLANCE).max(GLANCE);
        for post in &mut all {
            pause = pause.min(post.tend(shared, &board.wakeups));
            pause = pause.min(if post.latest.is_awaited() { GLANCE } else { pause });
            board.lock().insert(post.device, post.latest.clone());
        }
        board.changed.notify_all();
        board.wakeups.wait(Wakeup::Caller, pause);
    }
    board.changed.notify_all();
    all.iter_mut().for_each(Post::dismiss);
    let began = Instant::now();
    while all.iter_mut().map(Post::reap).sum::<usize>() > 0 && began.elapsed() < BURIAL_LIMIT {
        std::thread::sleep(Duration::from_micros(200));
    }
}
