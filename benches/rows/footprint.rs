//! Rows about the processor time and the memory that a runtime and its workers take.

use crate::bench::{Bench, ROUND};
use crate::error::{Absent, Result};
use crate::measure::Contender;
use crate::on_tercet::{Backend, TercetWork};
use crate::table::{Line, Target, Unit};
use crate::work::{Task, Work};
use std::process::Command;
use std::time::{Duration, Instant};
use tercet::{Policy, Runtime};

/// The sum, over these processes, of a number in one of their /proc files.
pub fn total(pids: &[u32], file: &str, number: impl Fn(&str) -> Option<f64>) -> Result<f64> {
    let of = |pid| {
        let found = std::fs::read_to_string(format!("/proc/{pid}/{file}")).ok();
        found.and_then(|text| number(&text)).ok_or(Absent(format!("cannot read /proc/PID/{file}")))
    };
    Ok(pids.iter().map(of).sum::<Result<_, _>>()?)
}

fn with_own(workers: &[u32]) -> Vec<u32> {
    [workers, &[std::process::id()]].concat()
}

pub fn processor_seconds(runtime: &Runtime) -> Result<f64> {
    let ticks = total(&with_own(&runtime.worker_pids()), "stat", |stat| {
        let user_and_system = stat.rsplit(')').next()?.split_whitespace().skip(11).take(2);
        user_and_system.map(|ticks| ticks.parse::<f64>().ok()).sum()
    })?;
    Ok(ticks / rustix::param::clock_ticks_per_second() as f64)
}

/// Lanes map a buffer twice, so the resident size would count it twice; the proportional does not.
fn resident_bytes(workers: &[u32]) -> Result<f64> {
    let kib = total(&with_own(workers), "smaps_rollup", |rollup| {
        rollup.split_once("\nPss:")?.1.split_whitespace().next()?.parse().ok()
    })?;
    Ok(kib * 1024.0)
}

pub fn idle(bench: &mut Bench, backend: Backend) -> Result<()> {
    bench.end_runtimes();
    let mut loaded = bench.load(backend, Work::new(Task::Saxpy, 1 << 20))?;
    loaded.round(Duration::ZERO)?;
    std::thread::sleep(Duration::from_millis(100));
    let (before, start) = (processor_seconds(&loaded.runtime)?, Instant::now());
    // A full run spans one of the lanes' regular self-tests.
    std::thread::sleep(Duration::from_secs(bench.times(10) as u64));
    let share = (processor_seconds(&loaded.runtime)? - before) / start.elapsed().as_secs_f64();
    let line = Line::new("of one core", Unit::PercentOfCore, 100.0 * share);
    bench.report(line.target(Target::AtMost(1.0)));
    loaded.finish()
}

/// What all programs hold on the GPUs.
fn device_bytes() -> Result<f64> {
    let query = ["--query-gpu=memory.used", "--format=csv,noheader,nounits"];
    let output = Command::new("nvidia-smi").args(query).output();
    let text =
        String::from_utf8(output.map_err(|why| Absent(format!("nvidia-smi: {why}")))?.stdout)?;
    let mib: f64 = text.lines().map(|line| line.trim().parse::<f64>()).sum::<Result<_, _>>()?;
    Ok(mib * f64::from(1 << 20))
}

/// The most memory, of the host and of the devices, that a new runtime takes for `task`, which
/// is to keep its buffers in what it returns.
pub fn peak<T: Send>(
    backend: Backend,
    task: impl FnOnce(&Runtime) -> Result<T> + Send,
) -> Result<f64> {
    let on_devices = || if backend == Backend::Cuda { device_bytes() } else { Ok(0.0) };
    // What earlier rows left with the allocator would hide growth.
    #[cfg(target_env = "gnu")]
    // SAFETY: it only returns free pages.
    unsafe {
        libc::malloc_trim(0);
    }
    let (before, runtime) = (resident_bytes(&[])? + on_devices()?, backend.open("")?);
    std::thread::scope(|scope| {
        let (running, mut most) = (scope.spawn(|| task(&runtime)), 0.0);
        loop {
            let is_over = running.is_finished();
            most = resident_bytes(&runtime.worker_pids())?.max(most);
            if is_over {
                break;
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        let _buffers = running.join().map_err(|_| "the launches panicked")??;
        // Lanes keep the memory that they have used, so its last figure is its highest.
        Ok(most + on_devices()? - before)
    })
}

pub fn memory(bench: &mut Bench, bytes: usize) -> Result<()> {
    bench.end_runtimes();
    // A checkpoint begins at half of that time.
    let with_checkpoint = Policy::default().checkpoint.replay_time.mul_f32(0.8);
    for (what, task, buffers, length) in
        [("saxpy", Task::Saxpy, 3, 5 * ROUND), ("in place", Task::Chain, 2, with_checkpoint)]
    {
        let peak = peak(Backend::Native, |runtime| {
            let mut loaded = TercetWork::new(runtime, Backend::Native, Work::new(task, bytes))?;
            loaded.round(length)?;
            loaded.finish().map(|()| loaded)
        })?;
        // Each of three lanes and the host has every buffer, and each lane a shadow of the written
        // one.
        let formula = ((4 * buffers + 3) * bytes) as f64;
        let line = Line::new(what, Unit::Bytes, peak).against("the formula", formula);
        bench.report(line.target(Target::AtMost(1.1)));
    }
    Ok(())
}
