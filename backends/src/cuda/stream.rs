//! A lane's stream: launches wait here in batches, and the lane's thread waits here for the device.
//!
//! All waiting is polling from outside the driver, and the driver's queue is never left to fill up.
//! So a lane whose kernel hangs holds no lock that the other lanes need to run theirs.

use super::context::LaneContext;
use super::driver::{Error, Handle, NOT_READY, call, fetch};
use super::graphs::Graphs;
use super::launch::Launch;
use super::pause::{Activity, Busy};
use cudarc::driver::sys;
use std::time::{Duration, Instant};

/// Launches in a batch. At most two batches are on the device's queue, which holds about 1,000.
const BATCH: usize = 128;

/// How long a lane with a core of its own spins before it sleeps.
const SPIN_FOR: Duration = Duration::from_millis(20);
/// How long any other lane yields before it sleeps.
const YIELD_FOR: Duration = Duration::from_micros(200);
/// A sleep lasts the time already waited divided by this, so it adds little to the wait.
const SLEEP_DIVISOR: u32 = 128;
const MAX_SLEEP: Duration = Duration::from_millis(1);
/// How often the driver is asked for faults while the lane watches memory.
const QUERY_EVERY: Duration = Duration::from_micros(250);

pub(super) struct Stream {
    pub context: LaneContext,
    spin: bool,
    activity: Option<Activity>,
    batch: Vec<Launch>,
    graphs: Graphs,
    /// An event at the end of the last full batch.
    progress: Handle<sys::CUevent_st>,
    /// An error from [`Self::try_drain`], which the next submission returns.
    deferred_error: Option<Error>,
}

pub(super) fn is_ready(answer: Result<(), Error>) -> Result<bool, Error> {
    match answer {
        Err(error) if error.code == NOT_READY => Ok(false),
        answer => answer.map(|()| true),
    }
}

impl Stream {
    /// Also makes the lane's context current.
    pub fn new(context: LaneContext, spin: bool, is_urgent: bool) -> Result<Self, Error> {
        context.make_current()?;
        // SAFETY: the call takes a plain number.
        let progress =
            unsafe { fetch!(cuEventCreate(sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32)) }?;
        let (batch, graphs) = Default::default();
        let (activity, progress) = (Activity::of_new_stream(is_urgent), Handle(progress));
        Ok(Self { context, spin, activity, batch, graphs, progress, deferred_error: None })
    }

    fn busy(&self) -> Option<Busy> {
        self.activity.as_ref().map(Activity::begin)
    }

    pub fn push(&mut self, launch: Launch) -> Result<(), Error> {
        if self.batch.len() == BATCH {
            let _busy = self.busy();
            self.submit()?;
            // SAFETY: the event and the stream are live. An event never recorded is ready.
            unsafe {
                self.poll(|_| is_ready(call!(cuEventQuery(self.progress.0))))?;
                call!(cuEventRecord(self.progress.0, self.context.stream.0))?;
            }
        }
        self.batch.push(launch);
        Ok(())
    }

    /// Hands the waiting launches to the driver, and leaves the lane's context current.
    pub fn submit(&mut self) -> Result<(), Error> {
        let entered = self.deferred_error.take().map_or_else(|| self.context.make_current(), Err);
        let started = entered.and_then(|()| self.graphs.start(&self.batch, &self.context));
        self.batch.clear();
        started
    }

    /// Waits until all queued work is done.
    pub fn drain(&mut self) -> Result<(), Error> {
        let _busy = self.busy();
        self.submit()?;
        self.poll(|_| self.is_idle())
    }

    /// Waits for what the driver has been given.
    pub fn wait_until_idle(&self) -> Result<(), Error> {
        let _busy = self.busy();
        self.poll(|_| self.is_idle())
    }

    /// Drains for a caller that cannot fail, and says whether it did. The next call gets the error.
    pub fn try_drain(&mut self) -> bool {
        self.deferred_error = self.drain().err();
        self.deferred_error.is_none()
    }

    /// Waits until the stream is idle, or `done`, which watches memory that the device writes.
    pub fn watch(&mut self, mut done: impl FnMut() -> bool) -> Result<(), Error> {
        let _busy = self.busy();
        self.submit()?;
        let mut next_query = QUERY_EVERY;
        self.poll(|waited| match done() {
            false if waited >= next_query => {
                next_query = waited + QUERY_EVERY;
                self.is_idle()
            }
            done => Ok(done),
        })
    }

    /// Forgets every graph, so that the kernels in them can be unloaded.
    pub fn forget_graphs(&mut self) {
        self.graphs.keep_latest(0);
    }

    fn is_idle(&self) -> Result<bool, Error> {
        // SAFETY: the stream is live.
        is_ready(unsafe { call!(cuStreamQuery(self.context.stream.0)) })
    }

    fn poll(&self, ready: impl FnMut(Duration) -> Result<bool, Error>) -> Result<(), Error> {
        poll(self.spin, ready)
    }
}

/// Waits until `stream` is idle, for host code that has queued work on it.
pub(super) fn wait_for(stream: sys::CUstream) -> Result<(), Error> {
    // SAFETY: a lane's stream is never destroyed.
    poll(false, |_| is_ready(unsafe { call!(cuStreamQuery(stream)) }))
}

/// Asks `ready`, with the time waited so far, until it says yes.
pub(super) fn poll<E>(
    spin: bool,
    mut ready: impl FnMut(Duration) -> Result<bool, E>,
) -> Result<(), E> {
    let start = Instant::now();
    let mut waited = Duration::ZERO;
    while !ready(waited)? {
        if spin && waited < SPIN_FOR {
            std::hint::spin_loop();
        } else if waited < YIELD_FOR {
            std::thread::yield_now();
        } else {
            std::thread::sleep(MAX_SLEEP.min(waited / SLEEP_DIVISOR));
        }
        waited = start.elapsed();
    }
    Ok(())
}
