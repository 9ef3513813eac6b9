//! Rows that compare the cost per unit at ten times the usual size with the usual one.

use crate::Result;
use crate::bench::{Bench, ROUND};
use crate::job::{Job, On};
use crate::measure::{Contender, Round, interleave, timed};
use crate::table::{Line, Target, Unit};
use crate::work::{Task, Work};
use std::time::Duration;

/// Jobs that each make `launches` launches on a thread of their own.
struct Crowd {
    jobs: Vec<Job>,
    launches: usize,
    /// The units of work in one launch.
    units: usize,
}

impl Crowd {
    fn operate(&mut self) -> Result<()> {
        let launches = self.launches;
        std::thread::scope(|scope| {
            let client = |job: &mut Job| {
                (0..launches).try_for_each(|_| job.run_routine())?;
                job.settle()
            };
            let threads: Vec<_> =
                self.jobs.iter_mut().map(|job| scope.spawn(move || client(job))).collect();
            threads
                .into_iter()
                .try_for_each(|thread| thread.join().map_err(|_| "a client panicked")?)
        })
    }
}

impl Contender for Crowd {
    fn round(&mut self, length: Duration) -> Result<Round> {
        let units = (self.jobs.len() * self.launches * self.units) as f64;
        Round::of(length, || Ok(timed(|| self.operate())? / units))
    }

    fn finish(&mut self) -> Result<()> {
        self.jobs.iter_mut().try_for_each(Job::finish)
    }
}

pub fn tenfold(bench: &mut Bench, on: On, usual_bytes: usize) -> Result<()> {
    let small = Work::new(Task::Chain, 4 << 10);
    let buffer = |times| (Work::new(Task::Saxpy, times * usual_bytes), 1, 4, times);
    // Each case is the work, the threads, the launches of each, and the units in a launch.
    let cases = [
        ("10x the buffer", [10, 1].map(buffer)),
        ("10x the launches", [10, 1].map(|times| (small, 1, times * 2000, 1))),
        ("10x the threads", [10, 1].map(|times| (small, times, 4000 / times, 1))),
    ];
    for (what, sizes) in cases {
        let mut crowds: Vec<(Box<dyn Contender>, _)> = Vec::new();
        for (work, threads, launches, units) in sizes {
            let jobs = (0..threads).map(|_| bench.job(on, work)).collect::<Result<_>>()?;
            crowds.push((Box::new(Crowd { jobs, launches, units }), ROUND));
        }
        if let [large, usual] = interleave(&mut crowds, bench.times(3))?[..] {
            let line = Line::new(what, Unit::Seconds, large.median);
            bench.report(
                line.against("the usual, per unit", usual.median).target(Target::AtMost(1.2)),
            );
        }
    }
    Ok(())
}
