//! Rows that compare the cost per unit at ten times the usual size with the usual one.

use super::footprint;
use crate::Result;
use crate::bench::{Bench, ROUND};
use crate::job::{Job, On};
use crate::measure::{Contender, Round, interleave, timed};
use crate::table::{Line, Target, Unit};
use crate::work::{Task, Work};
use std::time::Duration;
use tercet::Runtime;

/// Jobs that each make `launches` launches on a thread of their own.
struct Crowd {
    jobs: Vec<Job>,
    launches: usize,
}

impl Crowd {
    fn new(runtime: &Runtime, on: On, (work, threads, launches): Size) -> Result<Self> {
        let jobs = (0..threads).map(|_| Job::new(runtime, on, work)).collect::<Result<_>>()?;
        Ok(Self { jobs, launches })
    }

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
        let units = (self.jobs.len() * self.launches) as f64;
        Round::of(length, || Ok(timed(|| self.operate())? / units))
    }

    fn finish(&mut self) -> Result<()> {
        self.jobs.iter_mut().try_for_each(Job::finish)
    }
}

/// The work, the threads, and the launches of each.
type Size = (Work, usize, usize);

pub fn tenfold(bench: &mut Bench, on: On, usual_bytes: usize) -> Result<()> {
    let small = Work::new(Task::Chain, 4 << 10);
    let buffer = |times: usize| (Work::new(Task::Saxpy, times * usual_bytes), 1, 4);
    // With each case, how many times the usual time for a launch, and the usual memory, are due.
    // Launches are due no memory of their own.
    let cases = |launches: usize| {
        [
            ("10x the buffer", [10, 1].map(buffer), 10.0, 10.0),
            ("10x the launches", [10, 1].map(|times| (small, 1, times * launches)), 1.0, 1.0),
            ("10x the threads", [10, 1].map(|times| (small, times, 4000 / times)), 1.0, 10.0),
        ]
    };
    let line = |what: String, unit, large: f64, usual: f64| {
        Line::new(&what, unit, large)
            .against("the usual, per unit", usual)
            .target(Target::AtMost(1.2))
    };
    for (what, sizes, time_due, _) in cases(2000) {
        let (runtime, mut crowds) = (bench.runtime(on, "")?, Vec::new());
        for size in sizes {
            crowds.push((Box::new(Crowd::new(&runtime, on, size)?) as Box<dyn Contender>, ROUND));
        }
        if let [large, usual] = interleave(&mut crowds, bench.times(5))?[..] {
            bench.report(line(
                what.to_owned(),
                Unit::Seconds,
                large.median / time_due,
                usual.median,
            ));
        }
    }
    bench.end_runtimes();
    // It takes this many launches to touch every page of the links.
    for (what, [large, usual], _, memory_due) in cases(20_000) {
        // The allocator keeps part of the first run's heap, which would count for that one alone.
        let [_, usual, large] = [usual, usual, large].map(|size| {
            footprint::peak(on, |runtime| {
                let mut crowd = Crowd::new(runtime, on, size)?;
                crowd.operate().map(|()| crowd)
            })
        });
        bench.report(line(format!("{what}, memory"), Unit::Bytes, large? / memory_due, usual?));
    }
    Ok(())
}
