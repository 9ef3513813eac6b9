//! Rows about the processor time and the memory that a runtime and its workers take.

use crate::bench::Bench;
use crate::job::{Job, On};
use crate::measure::Contender;
use crate::table::{Line, Target, Unit};
use crate::work::{Task, Work};
use crate::{Absent, Result};
use std::time::{Duration, Instant};
use tercet::Runtime;

/// The sum, over this process and the runtime's workers, of a number in one of their /proc files.
fn total(runtime: &Runtime, file: &str, number: impl Fn(&str) -> Option<f64>) -> Result<f64> {
    let of = |pid| {
        let found = std::fs::read_to_string(format!("/proc/{pid}/{file}")).ok();
        found.and_then(|text| number(&text)).ok_or(Absent(format!("cannot read /proc/PID/{file}")))
    };
    let pids = runtime.worker_pids().into_iter().chain([std::process::id()]);
    Ok(pids.map(of).sum::<Result<_, _>>()?)
}

fn processor_seconds(runtime: &Runtime) -> Result<f64> {
    let ticks = total(runtime, "stat", |stat| {
        let user_and_system = stat.rsplit(')').next()?.split_whitespace().skip(11).take(2);
        user_and_system.map(|ticks| ticks.parse::<f64>().ok()).sum()
    })?;
    Ok(ticks / rustix::param::clock_ticks_per_second() as f64)
}

/// Lanes map a buffer twice, so the resident size would count it twice; the proportional does not.
fn resident_bytes(runtime: &Runtime) -> Result<f64> {
    let kib = total(runtime, "smaps_rollup", |rollup| {
        rollup.split_once("\nPss:")?.1.split_whitespace().next()?.parse().ok()
    })?;
    Ok(kib * 1024.0)
}

pub fn idle(bench: &mut Bench, on: On) -> Result<()> {
    bench.end_runtimes();
    let mut job = bench.job(on, Work::new(Task::Saxpy, 1 << 20))?;
    job.round(Duration::ZERO)?;
    std::thread::sleep(Duration::from_millis(100));
    let (before, start) = (processor_seconds(&job.runtime)?, Instant::now());
    // A full run spans one of the lanes' regular self-tests.
    std::thread::sleep(Duration::from_secs(bench.times(10) as u64));
    let share = (processor_seconds(&job.runtime)? - before) / start.elapsed().as_secs_f64();
    let line = Line::new("of one core", Unit::PercentOfCore, 100.0 * share);
    bench.report(line.target(Target::AtMost(1.0)));
    job.finish()
}

pub fn memory(bench: &mut Bench, bytes: usize) -> Result<()> {
    // Each of three lanes and the host has every buffer, and each lane a shadow of the written one.
    for (what, task, buffers) in [("saxpy", Task::Saxpy, 3), ("in place", Task::Chain, 2)] {
        bench.end_runtimes();
        let (work, runtime) = (Work::new(task, bytes), bench.runtime(On::Native, "")?);
        let _workers_started = runtime.kernel(On::Native.source(&work))?;
        let (before, mut peak) = (resident_bytes(&runtime)?, 0.0);
        let mut job = Job::new(&runtime, On::Native, work)?;
        let length = runtime.policy().checkpoint.replay_time;
        std::thread::scope(|scope| -> Result<()> {
            let launches = scope.spawn(|| job.round(length));
            while !launches.is_finished() {
                peak = resident_bytes(&runtime)?.max(peak);
                std::thread::sleep(Duration::from_millis(20));
            }
            launches.join().map_err(|_| "the launches panicked")?.map(drop)
        })?;
        job.finish()?;
        let formula = ((4 * buffers + 3) * bytes) as f64;
        let line = Line::new(what, Unit::Bytes, peak - before).against("the formula", formula);
        bench.report(line.target(Target::AtMost(1.1)));
    }
    Ok(())
}
