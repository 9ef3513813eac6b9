//! Rows about the time that faults cost.

use crate::Result;
use crate::bench::Bench;
use crate::job::{Job, On};
use crate::measure::{Contender, Figure, quantile, timed};
use crate::peer::{self, Data, Peer, Process};
use crate::table::{Line, Target, Unit};
use crate::work::{Task, Work};
use std::time::{Duration, Instant};

/// Strikes lapse at once, or the lane would be quarantined by the third sample.
const FORGIVING: &str = "quarantine = { strikes = 32, window = '1ms' }";

/// Seconds until one launch returns, with a fault in it.
fn launch_with(job: &mut Job, fault: &str) -> Result<f64> {
    job.runtime.inject(fault.parse()?)?;
    let time = timed(|| job.run())?;
    job.runtime.settle()?;
    if job.runtime.faults_fired().contains(&0) {
        return Err(format!("`{fault}` did not fire").into());
    }
    job.runtime.clear_faults();
    Ok(time)
}

pub fn faulty_lane(bench: &mut Bench, on: On, work: Work) -> Result<()> {
    let mut job = Job::new(&on.open(FORGIVING)?, on, work)?;
    // On a GPU a crash takes all the lanes with it, which is the recovery row.
    let crash = (on != On::Cuda).then_some("crash:lane=1");
    for fault in ["bitflip:lane=1", "slow:lane=1,ms=5"].into_iter().chain(crash) {
        let (mut faulty, mut clean) = (Vec::new(), Vec::new());
        for _ in 0..bench.times(41) {
            // Both kinds of launch follow a clean one that has settled.
            job.round(Duration::ZERO)?;
            clean.extend(job.round(Duration::ZERO)?.times);
            faulty.push(launch_with(&mut job, fault)?);
        }
        let line = Line::new(fault, Unit::Seconds, Figure::of(faulty));
        bench.report(line.against("no fault", Figure::of(clean)).target(Target::AtMost(1.1)));
    }
    job.finish()
}

/// Every lane hangs, and the deadline falls just after their workers are killed for it.
pub fn deadline(bench: &mut Bench, on: On, samples: usize) -> Result<()> {
    const ATTEMPT: Duration = Duration::from_millis(50);
    let runtime = on.open(&format!("{FORGIVING}\ndeadline.attempt = '{ATTEMPT:?}'"))?;
    let mut job = Job::new(&runtime, on, Work::new(Task::Chain, 4 << 10))?;
    let mut delays = Vec::new();
    for sample in 0..bench.times(samples) as u32 {
        job.run()?;
        runtime.settle()?;
        runtime.inject("hang:lane=all,rate=1".parse()?)?;
        let deadline = Instant::now() + ATTEMPT + Duration::from_micros(700) * (1 + sample % 8);
        match job.operation().by(deadline).run() {
            Err(error) if error.kind() == tercet::ErrorKind::Timeout => {}
            other => return Err(format!("a launch that must time out gave {other:?}").into()),
        }
        delays.push(deadline.elapsed().as_secs_f64());
        runtime.clear_faults();
    }
    let line = Line::new("latest return", Unit::Seconds, quantile(&mut delays, 1.0));
    bench.report(line.target(Target::AtMost(5e-3)));
    job.finish()
}

/// Seconds from the news of a fault on the device until the next launch returns.
fn launch_after_wild_write(job: &mut Job) -> Result<f64> {
    const WILD: &str = "__global__ void wild(unsigned* out) { out[1ull << 38] = 1; }";
    let wild = job.runtime.kernel(tercet::Source::cuda("wild", WILD))?;
    match wild.launch([1]).output(&job.runtime.zeros::<u32>(1)?).run() {
        Err(error) if error.kind() == tercet::ErrorKind::KernelFault => timed(|| job.run()),
        other => Err(format!("a launch that must fault gave {other:?}").into()),
    }
}

/// From the death of the GPU's worker to the next verified result.
pub fn recovery(bench: &mut Bench, work: Work) -> Result<()> {
    // No side is timed while another's process ends, or its spare starts.
    let rest = || std::thread::sleep(Duration::from_millis(700));
    let open = |keys| Job::new(&On::Cuda.open(&format!("{FORGIVING}\n{keys}"))?, On::Cuda, work);
    let (mut cold, mut warm) =
        (open("")?, open("workers.spare = true\nrecovery.kernel_fault = []")?);
    // This builds the peer, which must not be timed.
    bench.process(peer::CUDA)?;
    let (data, mut restarts, mut samples) = (Data::new(work)?, Vec::new(), Vec::new());
    for _ in 0..bench.times(3) {
        rest();
        let start = Instant::now();
        let mut peer = Peer::open(Process::start(peer::CUDA, bench.folder.path())?, "once", &data)?;
        peer.round(Duration::ZERO)?;
        restarts.push(start.elapsed().as_secs_f64());
        peer.finish()?;
        drop(peer);
        let sample = |job: &mut Job, fault: &dyn Fn(&mut Job) -> Result<f64>| {
            rest();
            job.round(Duration::ZERO).and_then(|_| fault(job))
        };
        let kill = |job: &mut Job| launch_with(job, "crash:lane=all");
        samples.push([
            sample(&mut cold, &kill)?,
            sample(&mut warm, &kill)?,
            sample(&mut warm, &launch_after_wild_write)?,
        ]);
    }
    cold.finish().and_then(|()| warm.finish())?;
    let restart = Figure::of(restarts);
    for (at, what) in
        ["default", "with a spare", "with a spare, a wild write"].into_iter().enumerate()
    {
        let times = samples.iter().filter_map(|sample| sample.get(at).copied()).collect();
        let line = Line::new(what, Unit::Seconds, Figure::of(times));
        bench.report(line.against("new process, upload", restart).target(Target::Faster(10.0)));
    }
    Ok(())
}
