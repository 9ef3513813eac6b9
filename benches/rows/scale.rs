//! Rows that compare the cost per unit at ten times the usual size with the usual one.

use super::footprint;
use crate::bench::{Bench, ROUND};
use crate::error::Result;
use crate::measure::{Contender, Round, interleave, timed};
use crate::on_tercet::{Backend, TercetWork};
use crate::table::{Line, Target, Unit};
use crate::work::{Task, Work};
use std::time::Duration;
use tercet::Runtime;

/// Workloads that each make `launches` launches on a thread of their own.
struct ConcurrentCallers {
    callers: Vec<TercetWork>,
    launches: usize,
}

impl ConcurrentCallers {
    fn new(runtime: &Runtime, backend: Backend, (work, threads, launches): Size) -> Result<Self> {
        let callers =
            (0..threads).map(|_| TercetWork::new(runtime, backend, work)).collect::<Result<_>>()?;
        Ok(Self { callers, launches })
    }

    fn operate(&mut self) -> Result<()> {
        let launches = self.launches;
        std::thread::scope(|scope| {
            let client = |loaded: &mut TercetWork| {
                (0..launches).try_for_each(|_| loaded.run_routine())?;
                loaded.settle()
            };
            let threads: Vec<_> =
                self.callers.iter_mut().map(|loaded| scope.spawn(move || client(loaded))).collect();
            threads
                .into_iter()
                .try_for_each(|thread| thread.join().map_err(|_| "a client panicked")?)
        })
    }
}

impl Contender for ConcurrentCallers {
    fn round(&mut self, length: Duration) -> Result<Round> {
        let units = (self.callers.len() * self.launches) as f64;
        Round::of(length, || Ok(timed(|| self.operate())? / units))
    }

    fn finish(&mut self) -> Result<()> {
        self.callers.iter_mut().try_for_each(TercetWork::finish)
    }
}

/// The work, the threads, and the launches of each.
type Size = (Work, usize, usize);

pub fn tenfold(bench: &mut Bench, backend: Backend, usual_bytes: usize) -> Result<()> {
    let small = Work::new(Task::Chain, 4 << 10);
    let buffer = |times: usize| (Work::new(Task::Saxpy, times * usual_bytes), 1, 4);
    // Each case ends with the expected growth of the time per launch, and of the memory.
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
    for (what, sizes, time_growth, _) in cases(2000) {
        let (runtime, mut contenders) = (bench.runtime(backend, "")?, Vec::new());
        for size in sizes {
            contenders.push((
                Box::new(ConcurrentCallers::new(&runtime, backend, size)?) as Box<dyn Contender>,
                ROUND,
            ));
        }
        if let [large, usual] = interleave(&mut contenders, bench.times(5))?[..] {
            bench.report(line(
                what.to_owned(),
                Unit::Seconds,
                large.median / time_growth,
                usual.median,
            ));
        }
    }
    bench.end_runtimes();
    // It takes this many launches to touch every page of the links.
    for (what, [large, usual], _, memory_growth) in cases(20_000) {
        // The allocator keeps part of the first run's heap, which would count for that one alone.
        let [_, usual, large] = [usual, usual, large].map(|size| {
            footprint::peak(backend, |runtime| {
                let mut callers = ConcurrentCallers::new(runtime, backend, size)?;
                callers.operate().map(|()| callers)
            })
        });
        bench.report(line(format!("{what}, memory"), Unit::Bytes, large? / memory_growth, usual?));
    }
    Ok(())
}
