//! Runs trials on several runtimes at once. A trial comes out the same on any of them.

use super::runner::Runner;
use super::summary::Tally;
use super::{Counts, Workload};
use crate::Error;
use crate::devices::Cores;
use rustix::thread::{CpuSet, sched_setaffinity};
use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;
use tercet_backends::ProcessSettings;

/// The trials of one arm, and their tally so far.
pub(super) struct Trials<'a, W> {
    runner: Runner<'a, W>,
    tally: Mutex<Tally>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<'a, W: Workload> Trials<'a, W> {
    pub fn new(runner: Runner<'a, W>) -> Self {
        Self { runner, tally: Mutex::default() }
    }

    /// `earlier` and `planned` are what the workload is told of the campaign's other trials.
    pub fn run(&self, numbers: Range<u64>, earlier: u64, planned: u64) -> Result<(), W::Error> {
        let (jobs, began) = (self.runner.campaign.jobs, Instant::now());
        let count = jobs.get().min(numbers.size_hint().0);
        let numbers = Mutex::new(numbers);
        side_by_side(count, jobs, || {
            let served = self.runner.run_trials(
                || lock(&numbers).next(),
                |trial| {
                    let done = lock(&self.tally).add(trial);
                    self.runner.workload.progress(earlier + done, planned)
                },
            );
            served.inspect_err(|_| *lock(&numbers) = 0..0)
        })?;
        lock(&self.tally).time += began.elapsed();
        Ok(())
    }

    pub fn counts(&self) -> Counts {
        lock(&self.tally).counts
    }

    pub fn finish(self) -> Tally {
        self.tally.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Runs `job` on `count` threads, each held to one of `shares` parts of the cores. A runtime lays
/// its lanes out on the cores of the thread that opens it, so no two then compete for one.
pub(super) fn side_by_side<T: Send, E: From<Error> + Send>(
    count: usize,
    shares: NonZeroUsize,
    job: impl Fn() -> Result<T, E> + Sync,
) -> Result<Vec<T>, E> {
    let Cores { allowed: cores, usable, .. } = Cores::new(ProcessSettings::default());
    let each = (cores.len() / shares).max(1);
    let (job, refusal) = (&job, |why: String| E::from(Error::host(why)));
    std::thread::scope(|scope| {
        let start = |at: usize| {
            let mut own = CpuSet::new();
            cores.iter().cycle().skip(at * each).take(each).for_each(|&core| own.set(core));
            std::thread::Builder::new().name("tercet-trials".into()).spawn_scoped(
                scope,
                move || {
                    // Where this is refused, the jobs share all the cores and only run slower.
                    let _ = sched_setaffinity(None, &own);
                    Cores::limit_this_thread((usable / shares).max(1));
                    job()
                },
            )
        };
        let threads: Vec<_> = (0..count).map(start).collect();
        let results = threads.into_iter().map(|thread| {
            let thread = thread.map_err(|why| refusal(format!("cannot start a job: {why}")))?;
            thread.join().map_err(|_| Error::invalid("the workload panicked"))?
        });
        // Every thread is joined before the first error is given.
        results.collect::<Vec<_>>().into_iter().collect()
    })
}
