//! What the rows share: runtimes, peers' processes, and the results so far.

use crate::error::{Absent, Result};
use crate::kernels;
use crate::measure::{Contender, interleave};
use crate::on_tercet::{Backend, TercetWork};
use crate::peer::{self, CopyBack, Data, Peer, Process, Program};
use crate::table::{Line, Results, Target, Unit};
use crate::work::Work;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};
use tercet::{Policy, Runtime, Source, Tolerance};

pub const ROUND: Duration = Duration::from_millis(60);
const ATOMIC: &str = "__device__ void count(unsigned *total) { atomicAdd(total, 1); }";
const PAIR_FIRST: &str = "redundancy.replicas = 2";

/// One way of doing a workload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// Tercet with its default policy.
    Three(Backend),
    /// Tercet with two lanes, and a third only if they differ.
    Pair(Backend),
    /// Tercet on CUDA, with a tolerance for the kernel's floats.
    Tolerant,
    /// The same, from source that has an atomic operation, so each result is copied to the host.
    TolerantAtomics,
    /// Plain CUDA, run once with no protection.
    Once,
    /// Plain CUDA, run three times and compared on the GPU.
    Fused,
    /// The same, with the three runs at once on three streams.
    Streams,
    /// Plain CUDA, run three times and hashed on the host.
    CopyBack,
    Torch,
    Pocl,
    Hpx,
}

impl Side {
    pub fn name(self) -> &'static str {
        match self {
            Self::Three(_) => "three lanes",
            Self::Pair(_) => "pair first",
            Self::Once => "CUDA, once",
            Self::Fused => "CUDA, 3 and compare",
            Self::Streams => "CUDA, 3 streams and compare",
            Self::Tolerant => "with a tolerance",
            Self::TolerantAtomics => "with a tolerance and atomics",
            Self::CopyBack => "3, host BLAKE3",
            Self::Torch => "PyTorch, 3 and equal",
            Self::Pocl => "PyOpenCL, 3 and hash",
            Self::Hpx => "HPX, vote of 3",
        }
    }
}

/// How long each of Tercet's rounds is, and how many there are. Each must hold a checkpoint, if the
/// work calls for any. With small buffers the count of launches brings one sooner than their time.
pub fn rounds_for(work: Work) -> (Duration, usize) {
    match work.task {
        _ if !work.task.is_in_place() => (ROUND, 9),
        _ if work.bytes() <= 1 << 20 => (5 * ROUND, 5),
        _ => (Policy::default().checkpoint.replay_time.mul_f32(0.55), 3),
    }
}

pub struct Bench {
    pub results: Results,
    quick: bool,
    row: String,
    runtimes: BTreeMap<(Backend, &'static str), Runtime>,
    processes: BTreeMap<Program, Result<Rc<RefCell<Process>>, Absent>>,
    pub folder: tempfile::TempDir,
}

impl Bench {
    pub fn new(quick: bool) -> Result<Self> {
        let devices = Runtime::builder().stateless().open()?.inventory().devices;
        let names: Vec<_> = devices.into_iter().map(|device| device.name).collect();
        let hardware =
            format!("{}; {} cores", names.join("; "), std::thread::available_parallelism()?);
        let (row, runtimes, processes) = Default::default();
        let results = Results { hardware, ..Results::default() };
        Ok(Self { results, quick, row, runtimes, processes, folder: peer::unpack()? })
    }

    pub fn run(&mut self, row: &str, measure: impl FnOnce(&mut Self) -> Result<()>) {
        let start = Instant::now();
        self.row = row.into();
        if let Err(error) = measure(self) {
            self.note(row.into(), &*error);
        }
        eprintln!("{row}: {:.1?}", start.elapsed());
    }

    /// Records that `what` could not run here, or failed.
    fn note(&mut self, what: String, error: &(dyn std::error::Error + 'static)) {
        let Results { not_run, failed, .. } = &mut self.results;
        let reasons = if error.is::<Absent>() { not_run } else { failed };
        let rows = reasons.entry(error.to_string()).or_default();
        rows.push(what);
        rows.dedup();
    }

    pub fn report(&mut self, mut line: Line) {
        line.row.clone_from(&self.row);
        self.results.lines.push(line);
    }

    /// How often to do something that a full run does `full` times.
    pub fn times(&self, full: usize) -> usize {
        if self.quick { full.div_ceil(4) } else { full }
    }

    /// A runtime that rows share, since a GPU's worker is slow to start.
    pub fn runtime(&mut self, backend: Backend, policy: &'static str) -> Result<Runtime> {
        let known = self.runtimes.get(&(backend, policy)).cloned();
        let runtime = known.map_or_else(|| backend.open(policy), Ok)?;
        self.runtimes.insert((backend, policy), runtime.clone());
        Ok(runtime)
    }

    /// Ends the shared runtimes, for a row that measures this whole process.
    pub fn end_runtimes(&mut self) {
        self.runtimes.clear();
    }

    pub fn load(&mut self, backend: Backend, work: Work) -> Result<TercetWork> {
        TercetWork::new(&self.runtime(backend, "")?, backend, work)
    }

    pub fn process(&mut self, program: Program) -> Result<Rc<RefCell<Process>>> {
        let start =
            || Process::start(program, self.folder.path()).map_err(|why| Absent(why.to_string()));
        Ok(self.processes.entry(program).or_insert_with(start).clone()?)
    }

    pub fn open(&mut self, side: Side, work: Work, data: &Data) -> Result<Box<dyn Contender>> {
        let (program, variant) = match side {
            Side::Three(backend) => return Ok(Box::new(self.load(backend, work)?)),
            Side::Pair(backend) => {
                return Ok(Box::new(TercetWork::new(
                    &self.runtime(backend, PAIR_FIRST)?,
                    backend,
                    work,
                )?));
            }
            Side::Tolerant | Side::TolerantAtomics => {
                let runtime = self.runtime(Backend::Cuda, "")?;
                let more = if side == Side::Tolerant { "" } else { ATOMIC };
                let source = Source::cuda(work.kernel(), [kernels::GPU, more].concat());
                let kernel = runtime.kernel(source.tolerance(Tolerance::Ulp(4)))?;
                return Ok(Box::new(TercetWork::with_kernel(
                    &runtime,
                    Backend::Cuda,
                    work,
                    kernel,
                )?));
            }
            Side::CopyBack => {
                return Ok(Box::new(CopyBack::open(self.process(peer::CUDA)?, data)?));
            }
            Side::Once => (peer::CUDA, "once"),
            Side::Fused => (peer::CUDA, "fused"),
            Side::Streams => (peer::CUDA, "streams"),
            Side::Torch => (peer::TORCH, "three"),
            Side::Pocl => (peer::POCL, "three"),
            Side::Hpx => (peer::HPX, "three"),
        };
        Ok(Box::new(Peer::open(self.process(program)?, variant, data)?))
    }

    /// Times all the sides in `lines` on one workload. Where a peer is absent, the line has
    /// only Tercet's figure.
    pub fn compare(&mut self, work: Work, lines: &[(Side, Side, Target)]) -> Result<()> {
        let (own_round, rounds) = rounds_for(work);
        let (data, mut sides, mut contenders) = (Data::new(work)?, Vec::new(), Vec::new());
        for &(own, peer, _) in lines {
            for (side, length) in [(own, own_round), (peer, ROUND)] {
                if sides.contains(&side) {
                    continue;
                }
                match self.open(side, work, &data) {
                    Ok(contender) => {
                        sides.push(side);
                        contenders.push((contender, length));
                    }
                    Err(error) if side == own => return Err(error),
                    Err(error) => self.note(format!("{} ({})", self.row, side.name()), &*error),
                }
            }
        }
        let figures = interleave(&mut contenders, self.times(rounds))?;
        let figure =
            |side| sides.iter().zip(&figures).find(|(of, _)| **of == side).map(|(_, f)| *f);
        for &(own, peer, target) in lines {
            let line =
                Line::new(own.name(), Unit::Seconds, figure(own).ok_or("a side is missing")?);
            self.report(match figure(peer) {
                Some(figure) => line.against(peer.name(), figure).target(target),
                None => line,
            });
        }
        Ok(())
    }
}
