//! The life cycle of the workers: started, ended, and started again after a pause.

use crate::protocol::{Failure, LaneId, Topology, WorkerId};
use crate::timer::Timer;
use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::time::Duration;
use tercet_policies::ErrorKind;

/// Failed starts in a row after which a worker's lanes count as lost.
const STARTS_BEFORE_LOST: u32 = 5;
const FIRST_RESTART_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_RESTART_PAUSE: Duration = Duration::from_secs(10);
/// A worker that ends sooner than this after its start, and began no run, is in a crash loop.
const SHORT_LIFE: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
struct Worker {
    lanes: Vec<LaneId>,
    /// 0 until the first start.
    generation: u32,
    running: bool,
    failed_starts: u32,
    /// When the worker was started, until it begins a run. After that a kernel may be what ends it.
    untried_since: Option<Duration>,
    short_lives: u32,
    start_took: Duration,
    ended_with_several_busy: bool,
    /// Why the worker's lanes count as lost. The worker is restarted now and then all the same.
    lost: Option<Failure>,
}

/// Each start has a new generation. A worker that was ever started is running or due to restart.
#[derive(Debug, Default)]
pub(crate) struct WorkerTable {
    workers: BTreeMap<WorkerId, Worker>,
    restarts: Vec<(WorkerId, Duration)>,
    known_lanes: usize,
}

impl WorkerTable {
    /// Adds the lanes that are new in `topology`, and their workers.
    pub fn grow(&mut self, topology: &Topology) {
        for lane in topology.lanes.iter().skip(self.known_lanes) {
            self.workers.entry(lane.worker).or_default().lanes.push(lane.id);
            self.known_lanes += 1;
        }
    }

    fn update(&mut self, id: WorkerId, change: impl FnOnce(&mut Worker)) {
        if let Some(worker) = self.workers.get_mut(&id) {
            change(worker);
        }
    }

    pub fn lanes(&self, id: WorkerId) -> &[LaneId] {
        self.workers.get(&id).map_or(&[], |worker| &worker.lanes)
    }

    /// Whether the worker holds several lanes.
    pub fn is_shared(&self, id: WorkerId) -> bool {
        self.lanes(id).len() > 1
    }

    pub fn generation(&self, id: WorkerId) -> u32 {
        self.workers.get(&id).map_or(0, |worker| worker.generation)
    }

    pub fn is_running(&self, id: WorkerId) -> bool {
        self.workers.get(&id).is_some_and(|worker| worker.running)
    }

    /// Whether this very generation of the worker is running.
    pub fn is_current(&self, id: WorkerId, generation: u32) -> bool {
        self.workers.get(&id).is_some_and(|it| it.running && it.generation == generation)
    }

    /// Why the worker's lanes count as lost, if they do.
    pub fn lost(&self, id: WorkerId) -> Option<&Failure> {
        self.workers.get(&id)?.lost.as_ref()
    }

    /// How long the worker's latest start took.
    pub fn start_took(&self, id: WorkerId) -> Duration {
        self.workers.get(&id).map_or(Duration::ZERO, |worker| worker.start_took)
    }

    /// Whether several queues were at work when the worker last ended, so any may be the cause.
    pub fn ended_with_several_busy(&self, id: WorkerId) -> bool {
        self.workers.get(&id).is_some_and(|worker| worker.ended_with_several_busy)
    }

    /// Notes a start, and gives the new generation. `None` if the worker is already running.
    pub fn start(&mut self, id: WorkerId, now: Duration) -> Option<u32> {
        let worker = self.workers.get_mut(&id).filter(|worker| !worker.running)?;
        (worker.running, worker.untried_since) = (true, Some(now));
        worker.generation = worker.generation.wrapping_add(1);
        Some(worker.generation)
    }

    /// One of the worker's lanes has started, so the worker is not lost.
    pub fn note_ready(&mut self, id: WorkerId, now: Duration) {
        self.update(id, |worker| {
            let took = worker.untried_since.map(|at| now.saturating_sub(at));
            (worker.start_took, worker.lost) = (took.unwrap_or(worker.start_took), None);
        });
    }

    pub fn note_run(&mut self, id: WorkerId) {
        self.update(id, |worker| worker.untried_since = None);
    }

    pub fn note_device_lost(&mut self, id: WorkerId, failure: &Failure) {
        self.update(id, |worker| worker.lost = Some(failure.clone()));
    }

    pub fn note_device_back(&mut self, id: WorkerId) {
        self.update(id, |worker| _ = worker.lost.take_if(|why| why.kind == ErrorKind::DeviceLost));
    }

    /// Notes a worker's end and schedules its next start. The pause grows each time that a start
    /// fails or does not last. With no `failure` there is no pause.
    pub fn stop(
        &mut self,
        id: WorkerId,
        failure: Option<&Failure>,
        never_ready: bool,
        busy_queues: usize,
        now: Duration,
    ) {
        let Some(worker) = self.workers.get_mut(&id) else { return };
        (worker.running, worker.ended_with_several_busy) = (false, busy_queues > 1);
        let Some(failure) = failure else { return self.restarts.push((id, now)) };
        worker.failed_starts = if never_ready { worker.failed_starts.saturating_add(1) } else { 0 };
        if worker.failed_starts >= STARTS_BEFORE_LOST {
            worker.lost.get_or_insert_with(|| failure.clone());
        }
        let was_short = worker.untried_since.is_some_and(|at| now.saturating_sub(at) < SHORT_LIFE);
        worker.short_lives = if was_short { worker.short_lives.saturating_add(1) } else { 0 };
        let doublings = worker.failed_starts.max(worker.short_lives.saturating_sub(2).min(8));
        let pause = FIRST_RESTART_PAUSE * ((1 << doublings.min(16)) - 1);
        self.restarts.push((id, now.saturating_add(pause.min(LONGEST_RESTART_PAUSE))));
    }

    /// Takes out a worker whose pause is over. The caller must start that worker.
    pub fn pop_due_restart(&mut self, timer: &mut Timer) -> Option<WorkerId> {
        let at = self.restarts.iter().position(|&(_, at)| timer.reached(at))?;
        Some(self.restarts.remove(at).0)
    }

    pub fn next_restart(&self) -> Option<Duration> {
        self.restarts.iter().map(|&(_, at)| at).min()
    }

    /// Whether a worker that is not lost is waiting to restart.
    pub fn awaits_restart(&self) -> bool {
        self.restarts.iter().any(|&(id, _)| self.lost(id).is_none())
    }

    pub fn skip_pause(&mut self, id: WorkerId) {
        let due = self.restarts.iter_mut().filter(|(other, _)| *other == id);
        due.for_each(|(_, at)| *at = Duration::ZERO);
    }

    /// Forgets all failed starts and losses, and ends every pause.
    pub fn reset(&mut self, now: Duration) {
        self.restarts.iter_mut().for_each(|(_, at)| *at = now.min(*at));
        for worker in self.workers.values_mut() {
            (worker.lost, worker.failed_starts, worker.short_lives) = (None, 0, 0);
        }
    }
}
