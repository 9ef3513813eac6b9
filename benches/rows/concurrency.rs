//! Rows about several calls at once.

use crate::bench::{Bench, ROUND, Side, rounds_for};
use crate::error::Result;
use crate::measure::{Contender, Figure, Round, interleave, quantile, timed};
use crate::on_tercet::{Backend, TercetWork};
use crate::peer::Data;
use crate::table::{Line, Target, Unit};
use crate::work::{Task, Work, depth_lasting};
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::sleep;
use std::time::{Duration, Instant};
use tercet::{Pending, Priority, Runtime};

const PERIOD: Duration = Duration::from_millis(1);
const DEADLINE: f64 = 2e-3;
const URGENT_SAXPY: &str = "[kernels.saxpy.schedule]\npriority = 'urgent'";

/// Independent copies of a workload, each with one launch in flight.
struct InFlight(Vec<TercetWork>);

impl InFlight {
    fn new(runtime: &Runtime, backend: Backend, work: Work) -> Result<Self> {
        let first = TercetWork::new(runtime, backend, work)?;
        let count = if work.bytes() > 1 << 20 { 3 } else { 16 };
        let mut copies =
            (1..count).map(|_| first.with_own_buffers()).collect::<Result<Vec<_>>>()?;
        copies.push(first);
        Ok(Self(copies))
    }
}

impl Contender for InFlight {
    fn round(&mut self, length: Duration) -> Result<Round> {
        let mut in_flight = VecDeque::<(usize, Pending)>::new();
        for (at, copy) in self.0.iter_mut().enumerate() {
            in_flight.push_back((at, copy.submit()?));
        }
        let mut replace_oldest = || {
            let (at, oldest) = in_flight.pop_front().ok_or("none is in flight")?;
            let copy = self.0.get_mut(at).ok_or("no such copy")?;
            copy.expect_routine(oldest.wait()?)?;
            in_flight.push_back((at, copy.submit()?));
            Ok(())
        };
        let round = Round::of(length, || timed(&mut replace_oldest))?;
        // The launches still in flight make up for those that were when the round began.
        for (at, pending) in in_flight {
            self.0.get_mut(at).ok_or("no such copy")?.expect_routine(pending.wait()?)?;
        }
        self.0.iter_mut().try_for_each(TercetWork::settle).map(|()| round)
    }

    fn finish(&mut self) -> Result<()> {
        self.0.iter_mut().try_for_each(Contender::finish)
    }
}

/// The time for each launch with several in flight, against each of `others`.
fn report_in_flight(
    bench: &mut Bench,
    (in_flight, work): (InFlight, Work),
    others: Vec<(&str, Box<dyn Contender>, Target)>,
) -> Result<()> {
    let (case, (round, rounds)) = (format!("{} in flight", in_flight.0.len()), rounds_for(work));
    let (mut contenders, mut lines) =
        (vec![(Box::new(in_flight) as Box<dyn Contender>, round)], Vec::new());
    for (name, contender, target) in others {
        contenders.push((contender, round));
        lines.push((name, target));
    }
    let figures = interleave(&mut contenders, bench.times(rounds))?;
    let (own, others) = figures.split_first().ok_or("no figures")?;
    for (figure, (name, target)) in others.iter().zip(lines) {
        let line = Line::new(&case, Unit::Seconds, own.median);
        bench.report(line.against(name, *figure).target(target));
    }
    Ok(())
}

pub fn in_flight_on_gpu(bench: &mut Bench, work: Work, target: Target) -> Result<()> {
    let (runtime, data) = (bench.runtime(Backend::Cuda, "")?, Data::new(work)?);
    let fused = (Side::Fused.name(), bench.open(Side::Fused, work, &data)?, target);
    let serial = bench.open(Side::Three(Backend::Cuda), work, &data)?;
    let others = vec![fused, ("one at a time", serial, Target::None)];
    report_in_flight(bench, (InFlight::new(&runtime, Backend::Cuda, work)?, work), others)
}

/// On `native` lanes, local or on agents.
pub fn in_flight(bench: &mut Bench, runtime: &Runtime, work: Work, target: Target) -> Result<()> {
    let serial = Box::new(TercetWork::new(runtime, Backend::Native, work)?);
    let in_flight = InFlight::new(runtime, Backend::Native, work)?;
    report_in_flight(bench, (in_flight, work), vec![("one at a time", serial, target)])
}

/// At 1 kHz, in one urgent transaction: write a frame, launch saxpy on it, and read the result.
/// Gives each cycle's time.
fn control_loop(loaded: &TercetWork, work: Work, cycles: usize) -> Result<Vec<f64>> {
    let [mut frame, y] = work.inputs();
    let (mut result, mut times, mut due) = (y.clone(), Vec::new(), Instant::now());
    for _ in 0..cycles {
        frame.iter_mut().for_each(|value| *value += 1.0);
        due = Instant::now().max(due + PERIOD);
        while Instant::now() < due {
            std::hint::spin_loop();
        }
        times.push(timed(|| {
            let cycle = loaded.runtime.cycle().priority(Priority::Urgent);
            let transaction = cycle.transaction(loaded.operation()).write(&loaded.x, &frame);
            Ok(transaction.read_into(&loaded.out, &mut result).run()?)
        })?);
        if !frame.iter().zip(&y).map(|(x, y)| 0.25 * x + y).eq(result.iter().copied()) {
            return Err("a cycle gave a wrong result".into());
        }
    }
    Ok(times)
}

/// Work that another thread repeats, with a pause after each time.
type Background<'a> = (Box<dyn FnMut() -> Result<()> + Send + 'a>, Duration);

/// Times the loop alone and beside the `background`, in turns.
fn beside(
    bench: &mut Bench,
    (runtime, backend): (&Runtime, Backend),
    mut background: Vec<Background<'_>>,
    [slowdown, lateness]: [Target; 2],
) -> Result<()> {
    const TURNS: usize = 3;
    let work = Work::new(Task::Saxpy, 4 << 10);
    let (loaded, cycles) = (TercetWork::new(runtime, backend, work)?, bench.times(30_000) / TURNS);
    let (mut alone, mut shared) = (Vec::new(), Vec::new());
    control_loop(&loaded, work, 100)?;
    for _ in 0..TURNS {
        alone.extend(control_loop(&loaded, work, cycles)?);
        let stop = &AtomicBool::new(false);
        std::thread::scope(|scope| -> Result<()> {
            let mut threads = Vec::new();
            for (work, pause) in &mut background {
                threads.push(scope.spawn(move || {
                    while !stop.load(Relaxed) {
                        work().map_err(|why| why.to_string())?;
                        sleep(*pause);
                    }
                    Ok::<_, String>(())
                }));
            }
            let times = control_loop(&loaded, work, cycles);
            stop.store(true, Relaxed);
            shared.extend(times?);
            threads
                .into_iter()
                .try_for_each(|it| Ok(it.join().map_err(|_| "a thread panicked")??))
        })?;
        runtime.settle()?;
    }
    let late = |times: &[f64]| times.iter().filter(|&&time| time > DEADLINE).count() as f64;
    let mut report = |what, share, target| {
        let [own, alone] = [&mut shared, &mut alone].map(|times| quantile(times, share));
        bench.report(Line::new(what, Unit::Seconds, own).against("alone", alone).target(target));
    };
    report("median", 0.5, Target::None);
    report("99th percentile", 0.99, slowdown);
    report("longest", 1.0, Target::None);
    bench.report(Line::new("over 2 ms", Unit::Count, Figure::from(late(&shared))).target(lateness));
    bench.report(Line::new("over 2 ms, alone", Unit::Count, Figure::from(late(&alone))));
    Ok(())
}

/// Beside a network at 30 Hz, a compile, and an upload of 1 GiB. The network is a sequence of 50
/// layers that each fill the lanes.
pub fn loop_on_gpu(bench: &mut Bench) -> Result<()> {
    let runtime = &Backend::Cuda.open(URGENT_SAXPY)?;
    let layers = Work::new(Task::Stencil, 16 << 20).depth(50);
    let mut network = TercetWork::new(runtime, Backend::Cuda, layers)?;
    let (mut builds, mut bytes) = (0, vec![0u8; 1 << 30]);
    let compile = move || {
        builds += 1;
        let source = Backend::Cuda.source(&Work::new(Task::Matmul, 4)).define("BUILD", builds);
        Ok(runtime.kernel(source).map(drop)?)
    };
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    let reader = runtime.kernel(Backend::Cuda.source(&Work::new(Task::Chain, 4)))?;
    let small = runtime.zeros::<f32>(4)?;
    let upload = move || {
        let large = runtime.upload(bytemuck::cast_slice::<u8, f32>(&bytes))?;
        // A launch that takes it as an input waits until it is on the lanes.
        Ok(reader
            .launch_grid([1], [1])
            .input(&large)
            .in_out(&small)
            .scalar(4u32)
            .run()
            .map(drop)?)
    };
    let background: Vec<Background<'_>> = vec![
        (Box::new(move || network.run_routine()), Duration::from_millis(30)),
        (Box::new(compile), Duration::from_millis(500)),
        (Box::new(upload), Duration::from_secs(1)),
    ];
    beside(bench, (runtime, Backend::Cuda), background, [Target::AtMost(2.0), Target::AtMost(0.0)])
}

/// Beside kernels that keep every core of the lanes busy for 100 ms, back to back.
pub fn loop_on_cpu(bench: &mut Bench) -> Result<()> {
    let runtime = &Backend::Native.open(URGENT_SAXPY)?;
    let mut work = Work::new(Task::Churn, 1 << 20).depth(depth_lasting(Duration::from_nanos(100)));
    // A kernel's time is not proportional to its depth while that is small.
    for _ in 0..3 {
        let mut trial = TercetWork::new(runtime, Backend::Native, work)?;
        let seconds = trial.round(ROUND).and_then(|_| trial.round(ROUND))?.mean();
        work = work.depth((f64::from(work.depth) * 0.1 / seconds) as u32);
    }
    let mut long = TercetWork::new(runtime, Backend::Native, work)?;
    bench.report(Line::new("the long kernel", Unit::Seconds, long.round(5 * ROUND)?.mean()));
    let background: Vec<Background<'_>> =
        vec![(Box::new(move || long.run_routine()), Duration::ZERO)];
    beside(bench, (runtime, Backend::Native), background, [Target::AtMost(3.0), Target::None])
}
