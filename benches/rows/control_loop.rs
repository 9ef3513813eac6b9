//! Rows about the slowest cycles of a 1 kHz loop. Each cycle writes a new frame, launches saxpy on
//! it, and reads the result.

use crate::bench::Bench;
use crate::error::{Absent, Result};
use crate::measure::{Figure, quantile, timed};
use crate::on_tercet::{Backend, TercetWork};
use crate::table::{Line, Target, Unit};
use crate::work::Work;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use std::time::{Duration, Instant};

const CYCLES: usize = 30_000;
/// The loop sleeps until this long before each cycle. Linux stops a real-time thread that never does.
const AWAKE: Duration = Duration::from_micros(400);
/// One for each lane, and one for the driver's threads.
const WORKER_CORES: usize = 4;

/// Gives each cycle's time.
fn run(loaded: &mut TercetWork, work: Work, cycles: usize) -> Result<Vec<f64>> {
    let [mut frame, y] = work.inputs();
    let (mut result, mut times, start) = (y.clone(), Vec::with_capacity(cycles), Instant::now());
    for cycle in 0..cycles {
        frame.iter_mut().for_each(|value| *value += 1.0);
        let due = Duration::from_millis(cycle as u64);
        std::thread::sleep(due.saturating_sub(start.elapsed() + AWAKE));
        while start.elapsed() < due {
            std::hint::spin_loop();
        }
        times.push(timed(|| {
            loaded.x.write(&frame)?;
            loaded.run_routine()?;
            Ok(loaded.out.read_into(&mut result)?)
        })?);
        if !frame.iter().zip(&y).map(|(x, y)| 0.25 * x + y).eq(result.iter().copied()) {
            return Err(format!("cycle {cycle} gave a wrong result").into());
        }
    }
    loaded.settle().map(|()| times)
}

fn report(bench: &mut Bench, mut times: Vec<f64>, most: f64) {
    let line = Line::new("99.9th percentile", Unit::Seconds, quantile(&mut times, 0.999));
    bench.report(line.against("its median", Figure::of(times)).target(Target::AtMost(most)));
}

pub fn by_default(bench: &mut Bench, backend: Backend, work: Work) -> Result<()> {
    let times = run(&mut bench.load(backend, work)?, work, bench.times(CYCLES))?;
    report(bench, times, 2.0);
    Ok(())
}

/// The workers and the loop have cores of their own, real-time priorities and locked memory.
pub fn in_real_time(bench: &mut Bench, backend: Backend, work: Work) -> Result<()> {
    bench.end_runtimes();
    let allowed = sched_getaffinity(None)?;
    let cores: Vec<_> = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).collect();
    let Some(([_, .., own], workers)) = cores.split_last_chunk::<WORKER_CORES>() else {
        return Err(Absent(format!("it needs {} cores", WORKER_CORES + 2)).into());
    };
    let policy = format!("[workers]\ncores = {workers:?}\npriority = 50\nlock_memory = true");
    let (runtime, cycles) = (backend.open(&policy), bench.times(CYCLES));
    let timing = || {
        let runtime = runtime.map_err(|why| Absent(why.to_string()))?;
        let mut loaded = TercetWork::new(&runtime, backend, work)?;
        make_real_time(*own).map_err(|why| Absent(format!("no real-time priority: {why}")))?;
        run(&mut loaded, work, cycles)
    };
    let times = std::thread::scope(|scope| scope.spawn(timing).join());
    // The policy locked this process's memory too, which later rows must not inherit.
    rustix::mm::munlockall()?;
    report(bench, times.map_err(|_| "the loop panicked")??, 1.5);
    Ok(())
}

/// Gives this thread a core, and a priority above the workers'.
fn make_real_time(core: usize) -> std::io::Result<()> {
    let mut own = CpuSet::new();
    own.set(core);
    sched_setaffinity(None, &own)?;
    // SAFETY: the struct holds only integers, and the call only reads it.
    let failed = unsafe {
        let mut parameters: libc::sched_param = std::mem::zeroed();
        parameters.sched_priority = 60;
        libc::sched_setscheduler(0, libc::SCHED_FIFO, &parameters) != 0
    };
    if failed { Err(std::io::Error::last_os_error()) } else { Ok(()) }
}
