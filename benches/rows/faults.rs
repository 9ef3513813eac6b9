//! Rows about the time that faults cost.

use crate::bench::Bench;
use crate::error::Result;
use crate::measure::{Contender, Figure, quantile, timed};
use crate::on_tercet::{Backend, TercetWork};
use crate::peer::{self, Data, Peer, Process};
use crate::table::{Line, Target, Unit};
use crate::work::{Task, Work};
use std::time::{Duration, Instant};

/// Strikes expire at once, or the lane would be quarantined by the third sample.
const NO_QUARANTINE: &str = "quarantine = { strikes = 32, window = '1ms' }";

/// Seconds until one launch returns, with a fault in it.
fn launch_with(loaded: &mut TercetWork, fault: &str) -> Result<f64> {
    loaded.runtime.inject(fault.parse()?)?;
    let time = timed(|| loaded.run())?;
    loaded.runtime.settle()?;
    if loaded.runtime.faults_fired().contains(&0) {
        return Err(format!("`{fault}` did not fire").into());
    }
    loaded.runtime.clear_faults();
    Ok(time)
}

pub fn faulty_lane(bench: &mut Bench, backend: Backend, work: Work) -> Result<()> {
    let mut loaded = TercetWork::new(&backend.open(NO_QUARANTINE)?, backend, work)?;
    // On a GPU a crash takes all the lanes with it, which is the recovery row.
    let crash = (backend != Backend::Cuda).then_some("crash:lane=1");
    for fault in ["bitflip:lane=1", "slow:lane=1,ms=5"].into_iter().chain(crash) {
        let (mut faulty, mut clean) = (Vec::new(), Vec::new());
        for _ in 0..bench.times(41) {
            // Both kinds of launch follow a clean one that has settled.
            loaded.round(Duration::ZERO)?;
            clean.extend(loaded.round(Duration::ZERO)?.times);
            faulty.push(launch_with(&mut loaded, fault)?);
        }
        let line = Line::new(fault, Unit::Seconds, Figure::of(faulty));
        bench.report(line.against("no fault", Figure::of(clean)).target(Target::AtMost(1.1)));
    }
    loaded.finish()
}

/// Every lane hangs, and the deadline falls just after their workers are killed for it.
pub fn deadline(bench: &mut Bench, backend: Backend, samples: usize) -> Result<()> {
    const ATTEMPT: Duration = Duration::from_millis(50);
    let runtime = backend.open(&format!("{NO_QUARANTINE}\ndeadline.attempt = '{ATTEMPT:?}'"))?;
    let mut loaded = TercetWork::new(&runtime, backend, Work::new(Task::Chain, 4 << 10))?;
    let mut delays = Vec::new();
    for sample in 0..bench.times(samples) as u32 {
        loaded.run()?;
        runtime.settle()?;
        runtime.inject("hang:lane=all,rate=1".parse()?)?;
        let deadline = Instant::now() + ATTEMPT + Duration::from_micros(700) * (1 + sample % 8);
        match loaded.operation().by(deadline).run() {
            Err(error) if error.kind() == tercet::ErrorKind::Timeout => {}
            other => return Err(format!("a launch that must time out gave {other:?}").into()),
        }
        delays.push(deadline.elapsed().as_secs_f64());
        runtime.clear_faults();
    }
    let line = Line::new("latest return", Unit::Seconds, quantile(&mut delays, 1.0));
    bench.report(line.target(Target::AtMost(5e-3)));
    loaded.finish()
}

/// Seconds from the news of a fault on the device until the next launch returns.
fn launch_after_wild_write(loaded: &mut TercetWork) -> Result<f64> {
    const WILD: &str = "__global__ void wild(unsigned* out) { out[1ull << 38] = 1; }";
    let wild = loaded.runtime.kernel(tercet::Source::cuda("wild", WILD))?;
    match wild.launch([1]).output(&loaded.runtime.zeros::<u32>(1)?).run() {
        Err(error) if error.kind() == tercet::ErrorKind::KernelFault => timed(|| loaded.run()),
        other => Err(format!("a launch that must fault gave {other:?}").into()),
    }
}

/// From the death of the GPU's worker to the next verified result.
pub fn recovery(bench: &mut Bench, work: Work) -> Result<()> {
    // No side is timed while another's process ends, or its spare starts.
    let rest = || std::thread::sleep(Duration::from_millis(1800));
    let open = |keys| {
        TercetWork::new(
            &Backend::Cuda.open(&format!("{NO_QUARANTINE}\n{keys}"))?,
            Backend::Cuda,
            work,
        )
    };
    let (mut cold, mut warm) =
        (open("workers.spare = false")?, open("recovery.kernel_fault = []")?);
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
        let sample = |loaded: &mut TercetWork, fault: &dyn Fn(&mut TercetWork) -> Result<f64>| {
            rest();
            loaded.round(Duration::ZERO).and_then(|_| fault(loaded))
        };
        let kill = |loaded: &mut TercetWork| launch_with(loaded, "crash:lane=all");
        samples.push([
            sample(&mut cold, &kill)?,
            sample(&mut warm, &kill)?,
            sample(&mut warm, &launch_after_wild_write)?,
        ]);
    }
    cold.finish().and_then(|()| warm.finish())?;
    let restart = Figure::of(restarts);
    let tenfold = Target::Faster(10.0);
    let cases = [("no spare", Target::None), ("default", tenfold), ("a wild write", tenfold)];
    for (at, (what, target)) in cases.into_iter().enumerate() {
        let times = samples.iter().filter_map(|sample| sample.get(at).copied()).collect();
        let line = Line::new(what, Unit::Seconds, Figure::of(times));
        bench.report(line.against("new process, upload", restart).target(target));
    }
    Ok(())
}
