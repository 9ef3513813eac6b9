//! Keeps the driver's own waits from holding up urgent launches.
//!
//! To load code, the driver waits for every kernel on the device, and holds back all
//! launches meanwhile. So Tercet does that waiting itself, and calls the driver once only urgent
//! kernels can be running. Other calls hold launches back only while they last, and are spaced out.

use super::stream::poll;
use crate::sync::{lock, read_lock, write_lock};
use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, RwLock, RwLockReadGuard};
use std::time::{Duration, Instant};

/// Read-locked while a normal stream has work on the device, and write-locked during a pause.
static DEVICE: RwLock<()> = RwLock::new(());
static STREAMS: Mutex<Vec<Activity>> = Mutex::new(Vec::new());
static HAS_URGENT_STREAM: AtomicBool = AtomicBool::new(false);

/// Time enough for an urgent cycle that was held back to end.
const GAP: Duration = Duration::from_micros(400);

/// Counts how often a normal stream has begun or ended work, so it is odd during work.
#[derive(Clone)]
pub(super) struct Activity(Arc<AtomicU64>);

/// The time for which a normal stream has work on the device.
pub(super) struct Busy {
    activity: Activity,
    _device: RwLockReadGuard<'static, ()>,
}

impl Activity {
    /// `None` for an urgent stream, which no pause holds back.
    pub fn of_new_stream(is_urgent: bool) -> Option<Self> {
        HAS_URGENT_STREAM.fetch_or(is_urgent, Relaxed);
        (!is_urgent).then(Self::new)
    }

    fn new() -> Self {
        let activity = Self(Arc::default());
        lock(&STREAMS).push(activity.clone());
        activity
    }

    /// Waits for any pause to end. A thread may be busy only once at a time.
    pub fn begin(&self) -> Busy {
        let _device = read_lock(&DEVICE);
        self.0.fetch_add(1, Relaxed);
        Busy { activity: self.clone(), _device }
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.activity.0.fetch_add(1, Relaxed);
    }
}

/// Runs `action` while no normal stream has work.
pub(super) fn paused<T>(action: impl FnOnce() -> T) -> T {
    // The other streams go on until the work that is running now has ended, however long that is.
    let mut running: Vec<_> = {
        let streams = lock(&STREAMS);
        streams.iter().map(|it| (it.clone(), it.0.load(Relaxed))).collect()
    };
    let Ok(()) = poll::<Infallible>(false, |_| {
        running.retain(|(stream, count)| count % 2 == 1 && stream.0.load(Relaxed) == *count);
        Ok(running.is_empty())
    });
    let _device = write_lock(&DEVICE);
    action()
}

/// Runs `action` only if no normal stream has work now.
pub(super) fn if_idle(action: impl FnOnce()) {
    if let Ok(_device) = DEVICE.try_write() {
        action();
    }
}

/// Makes a driver call that holds back all launches for up to a millisecond or so. Once there is an
/// urgent stream such calls go one at a time, with a gap, so that a launch waits for only one.
pub(super) fn spaced<T>(call: impl FnOnce() -> T) -> T {
    static LAST_END: Mutex<Option<Instant>> = Mutex::new(None);
    if !HAS_URGENT_STREAM.load(Relaxed) {
        return call();
    }
    let mut last_end = lock(&LAST_END);
    std::thread::sleep(last_end.map_or(Duration::ZERO, |end| GAP.saturating_sub(end.elapsed())));
    let result = call();
    *last_end = Some(Instant::now());
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_waits_for_long_work_and_lets_short_work_pass_meanwhile() {
        let (long, short, has_run) = (Activity::new(), Activity::new(), AtomicBool::new(false));
        std::thread::scope(|scope| {
            let busy = long.begin();
            scope.spawn(|| paused(|| has_run.store(true, Relaxed)));
            for _ in 0..20 {
                std::thread::sleep(Duration::from_millis(1));
                // On its own thread, so that a pause that held it back would fail the test.
                let passing = scope.spawn(|| drop(short.begin()));
                let has_passed = |waited| match waited < Duration::from_secs(10) {
                    true => Ok(passing.is_finished()),
                    false => Err("short work was held back"),
                };
                poll(false, has_passed).unwrap();
                if_idle(|| has_run.store(true, Relaxed));
            }
            assert!(!has_run.load(Relaxed));
            drop(busy);
        });
        assert!(has_run.load(Relaxed));
    }
}
