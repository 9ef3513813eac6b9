//! The thread that keeps a monitor on each device, and what it has heard from them.

mod monitor;
mod process;

use crate::devices::inventory::Health;
use crate::devices::{LaneLayout, VIRTUAL, split_id};
use crate::driver::{SensorReport, SharedDriver};
use crate::wait::wait_while;
use crossbeam::channel::{Receiver, bounded};
use monitor::{Latest, Monitor};
use process::Target;
use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use tercet_backends::{DeviceKind, MonitorSpec, Sensors};
use tercet_core::{DeviceId, Unit};
use tercet_policies::Assessment;
use tercet_worker::{Wakeup, Wakeups};

/// How often a monitor that has yet to answer is checked for having died.
const STARTUP_POLL: Duration = Duration::from_millis(5);
/// How long shutting down waits for killed monitors to end.
const REAPING_LIMIT: Duration = Duration::from_secs(1);

/// Where readings come from.
#[derive(Clone, Debug, Default)]
pub(crate) struct SensorPaths {
    pub nvml: Option<PathBuf>,
    pub root: Option<PathBuf>,
}

impl SensorPaths {
    /// The folder that holds `sys` and `proc`.
    pub fn sysroot(&self) -> PathBuf {
        self.root.clone().unwrap_or_else(|| "/".into())
    }

    /// A virtual device has no sensors, but borrows those of a card of an NVML that was named.
    pub fn monitor(
        &self,
        layout: &LaneLayout,
        id: &str,
        interval: Duration,
    ) -> Option<MonitorSpec> {
        let sensors = match split_id(id).1.strip_prefix(VIRTUAL) {
            Some(index) => Sensors::NvmlIndex(self.nvml.as_ref().and(index.parse().ok())?),
            None if layout.offers_of(id).next()?.1.kind == DeviceKind::Cpu => Sensors::Host,
            None => Sensors::Card(layout.native_ids(id)),
        };
        Some(MonitorSpec { sensors, interval, nvml: self.nvml.clone(), root: self.sysroot() })
    }

    fn is_card(&self, layout: &LaneLayout, device: DeviceId) -> bool {
        let spec = self.monitor(layout, layout.topology.name(Unit::Device(device)), Duration::ZERO);
        spec.is_some_and(|spec| spec.sensors != Sensors::Host)
    }
}

/// What the thread shares with the runtime.
#[derive(Debug)]
struct Readings {
    latest: Mutex<BTreeMap<DeviceId, Latest>>,
    changed: Condvar,
    wakeups: Arc<Wakeups>,
    stopping: AtomicBool,
}

impl Readings {
    fn lock(&self) -> MutexGuard<'_, BTreeMap<DeviceId, Latest>> {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Debug)]
pub(crate) struct SensorThread {
    readings: Arc<Readings>,
    /// Disconnects when the thread has ended.
    ended: Receiver<()>,
    /// By when every first reading has come or been given up on.
    first_readings: Instant,
}

impl SensorThread {
    /// Starts the monitors, and waits for the cards' first readings, so that no launch is ever
    /// placed on one that is known to be broken. `None` if there is nothing to read.
    pub fn start(shared: &Arc<SharedDriver>, paths: &SensorPaths) -> io::Result<Option<Self>> {
        let (rules, layout, paths) = (&shared.policy().health, shared.layout(), paths.clone());
        let monitors = monitors(shared, &layout, &paths, 0);
        if rules.interval.is_none() || (monitors.is_empty() && layout.remote.is_none()) {
            return Ok(None);
        }
        let is_card = |monitor: &&Monitor| paths.is_card(&layout, monitor.device);
        let cards: Vec<_> = monitors.iter().filter(is_card).map(|monitor| monitor.device).collect();
        let readings = Arc::new(Readings {
            latest: Mutex::new(
                monitors.iter().map(|monitor| (monitor.device, Latest::NOTHING)).collect(),
            ),
            changed: Condvar::new(),
            wakeups: Arc::new(Wakeups::new()?),
            stopping: AtomicBool::new(false),
        });
        let (alive, ended) = bounded(0);
        let first_readings = Instant::now() + rules.timeout + REAPING_LIMIT;
        let (thread, shared) =
            (Self { readings: Arc::clone(&readings), ended, first_readings }, Arc::clone(shared));
        std::thread::Builder::new().name("tercet-health".into()).spawn(move || {
            run(&shared, &readings, monitors, &paths, layout.topology.devices.len());
            drop(alive);
        })?;
        thread.await_first(|device| cards.contains(&device));
        Ok(Some(thread))
    }

    /// Waits until each of these devices has been read once, or has failed to be.
    pub fn await_first(&self, wanted: impl Fn(DeviceId) -> bool) {
        let limit = self.first_readings.saturating_duration_since(Instant::now());
        drop(self.readings.changed.wait_timeout_while(self.readings.lock(), limit, |all| {
            !self.readings.stopping.load(Ordering::Relaxed)
                && all.iter().any(|(device, latest)| wanted(*device) && latest.is_awaited())
        }));
    }

    /// Adds what the device's sensors say.
    pub fn describe(&self, device: DeviceId, health: &mut Health, now: Duration) {
        self.readings
            .lock()
            .get(&device)
            .into_iter()
            .for_each(|latest| latest.describe(health, now));
    }

    pub fn stop(&self) {
        self.readings.stopping.store(true, Ordering::Relaxed);
        self.readings.wakeups.notify(Wakeup::Caller);
        let _ = self.ended.recv_timeout(2 * REAPING_LIMIT);
    }
}

/// A monitor for each device from the `first` on that has sensors.
fn monitors(
    shared: &SharedDriver,
    layout: &LaneLayout,
    paths: &SensorPaths,
    first: usize,
) -> Vec<Monitor> {
    let mut monitors = Vec::new();
    for (device, id) in (0..).map(DeviceId).zip(&layout.topology.devices).skip(first) {
        let interval = shared.policy().health.interval;
        let Some(spec) = paths.monitor(layout, &id.name, interval.unwrap_or_default()) else {
            continue;
        };
        let unread = SensorReport { device, assessment: Assessment::UNKNOWN, events: Vec::new() };
        shared.with(|driver, now| driver.report_sensors(unread, now));
        let target = match split_id(&id.name) {
            (Some(host), own) => Target::Remote(host.into(), own.into()),
            (None, _) => Target::Here(spec),
        };
        monitors.extend(interval.map(|interval| Monitor::new(device, target, interval)));
    }
    monitors
}

/// `known` is how many devices have been given their monitors.
fn run(
    shared: &SharedDriver,
    readings: &Readings,
    mut all: Vec<Monitor>,
    paths: &SensorPaths,
    mut known: usize,
) {
    while !readings.stopping.load(Ordering::Relaxed) {
        let layout = shared.layout();
        all.extend(monitors(shared, &layout, paths, known));
        known = layout.topology.devices.len();
        let mut pause = shared.policy().health.interval.unwrap_or(STARTUP_POLL).max(STARTUP_POLL);
        for monitor in &mut all {
            pause = pause.min(monitor.poll(shared, &readings.wakeups));
            pause = pause.min(if monitor.latest.is_awaited() { STARTUP_POLL } else { pause });
            readings.lock().insert(monitor.device, monitor.latest.clone());
        }
        readings.changed.notify_all();
        readings.wakeups.wait(Wakeup::Caller, pause);
    }
    readings.changed.notify_all();
    all.iter_mut().for_each(Monitor::stop);
    wait_while(REAPING_LIMIT, || all.iter_mut().map(Monitor::reap).sum::<usize>() > 0);
}
