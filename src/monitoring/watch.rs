//! The thread that keeps a monitor on each device, and what it has heard from them.

use super::post::{Latest, Post};
use crate::driver::Shared;
use crate::inventory::Health;
use crate::layout::VIRTUAL;
use crossbeam::channel::{Receiver, bounded};
use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use tercet_backends::{Bell, Bells, DeviceKind, MonitorSpec, Sensors};
use tercet_core::{DeviceId, Event};
use tercet_policies::Assessment;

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

#[derive(Debug)]
struct Board {
    latest: Mutex<BTreeMap<DeviceId, Latest>>,
    changed: Condvar,
    bells: Bells,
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
        let (rules, mut posts, mut cards) = (&shared.policy.health, Vec::new(), Vec::new());
        for (device, sensors) in sensors(shared, sources) {
            let assessment = Assessment::UNKNOWN;
            shared.with(|driver, now| driver.handle(Event::Assessed { device, assessment }, now));
            let Some(interval) = rules.interval else { continue };
            cards.extend((sensors != Sensors::Host).then_some(device));
            let (nvml, root) = (sources.nvml.clone(), sources.root.clone().unwrap_or("/".into()));
            posts.push(Post::new(device, MonitorSpec { sensors, interval, nvml, root }));
        }
        if posts.is_empty() {
            return Ok(None);
        }
        let board = Arc::new(Board {
            latest: Mutex::new(posts.iter().map(|post| (post.device, Latest::NOTHING)).collect()),
            changed: Condvar::new(),
            bells: Bells::new()?,
            stopping: AtomicBool::new(false),
        });
        let (alive, ended) = bounded(0);
        let first_readings = Instant::now() + rules.timeout + BURIAL_LIMIT;
        let (watch, shared) =
            (Self { board: Arc::clone(&board), ended, first_readings }, Arc::clone(shared));
        std::thread::Builder::new().name("tercet-health".into()).spawn(move || {
            run(&shared, &board, posts);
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
        self.board.bells.ring(Bell::Caller);
        let _ = self.ended.recv_timeout(2 * BURIAL_LIMIT);
    }
}

/// A virtual device has no sensors, but borrows those of a card of an NVML that was named.
fn sensors(shared: &Shared, sources: &Sources) -> Vec<(DeviceId, Sensors)> {
    let of = |id: &str| match id.strip_prefix(VIRTUAL) {
        Some(index) => sources.nvml.as_ref().and(index.parse().ok()).map(Sensors::NvmlIndex),
        None if shared.layout.offers_of(id).next()?.1.kind == DeviceKind::Cpu => {
            Some(Sensors::Host)
        }
        None => Some(Sensors::Card(shared.layout.native_ids(id))),
    };
    let devices = (0..).map(DeviceId).zip(&shared.layout.topology.devices);
    devices.filter_map(|(at, device)| Some((at, of(&device.name)?))).collect()
}

fn run(shared: &Shared, board: &Board, mut posts: Vec<Post>) {
    while !board.stopping.load(Ordering::Relaxed) {
        let mut pause = shared.policy.health.interval.unwrap_or(GLANCE).max(GLANCE);
        for post in &mut posts {
            pause = pause.min(post.tend(shared, &board.bells));
            pause = pause.min(if post.latest.is_awaited() { GLANCE } else { pause });
            board.lock().insert(post.device, post.latest.clone());
        }
        board.changed.notify_all();
        board.bells.wait(Bell::Caller, pause);
    }
    board.changed.notify_all();
    posts.iter_mut().for_each(Post::dismiss);
    let began = Instant::now();
    while posts.iter_mut().map(Post::reap).sum::<usize>() > 0 && began.elapsed() < BURIAL_LIMIT {
        std::thread::sleep(Duration::from_micros(200));
    }
}
