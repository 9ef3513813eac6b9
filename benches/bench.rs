//! What the rows share: runtimes, peers' processes, and the results so far.

use crate::job::{Job, On};
use crate::measure::{Contender, interleave};
use crate::peer::{self, CopyBack, Data, Peer, Process, Program};
use crate::rows::Row;
use crate::table::{Line, Results, Target, Unit};
use crate::work::Work;
use crate::{Absent, Result};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};
use tercet::{Policy, Runtime};

pub const ROUND: Duration = Duration::from_millis(60);
const PAIR_FIRST: &str = "redundancy.replicas = 2";

/// One way of doing a workload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// Tercet with its default policy.
    Three(On),
    Pair(On),
    Once,
    Fused,
    CopyBack,
    Torch,
    Pocl,
    Hpx,
}

impl Side {
    fn name(self) -> &'static str {
        match self {
            Self::Three(_) => "three lanes",
            Self::Pair(_) => "pair first",
            Self::Once => "CUDA, once",
            Self::Fused => "CUDA, 3 and compare",
            Self::CopyBack => "3, host BLAKE3",
            Self::Torch => "PyTorch, 3 and equal",
            Self::Pocl => "PyOpenCL, 3 and hash",
            Self::Hpx => "HPX, vote of 3",
        }
    }
}

pub struct Bench {
    pub results: Results,
    quick: bool,
    row: String,
    runtimes: BTreeMap<(On, &'static str), Runtime>,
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

    pub fn run(&mut self, row: &Row) {
        let start = Instant::now();
        self.row.clone_from(&row.name);
        if let Err(error) = (row.measure)(self) {
            self.note(row.name.clone(), &*error);
        }
        eprintln!("{}: {:.1?}", row.name, start.elapsed());
    }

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
    pub fn runtime(&mut self, on: On, policy: &'static str) -> Result<Runtime> {
        let known = self.runtimes.get(&(on, policy)).cloned();
        let runtime = known.map_or_else(|| on.open(policy), Ok)?;
        self.runtimes.insert((on, policy), runtime.clone());
        Ok(runtime)
    }

    /// Ends the shared runtimes, for a row that measures this whole process.
    pub fn end_runtimes(&mut self) {
        self.runtimes.clear();
    }

    pub fn job(&mut self, on: On, work: Work) -> Result<Job> {
        Job::new(&self.runtime(on, "")?, on, work)
    }

    pub fn process(&mut self, program: Program) -> Result<Rc<RefCell<Process>>> {
        let start =
            || Process::start(program, self.folder.path()).map_err(|why| Absent(why.to_string()));
        Ok(self.processes.entry(program).or_insert_with(start).clone()?)
    }

    fn open(&mut self, side: Side, work: Work, data: &Data) -> Result<Box<dyn Contender>> {
        let (program, variant) = match side {
            Side::Three(on) => return Ok(Box::new(self.job(on, work)?)),
            Side::Pair(on) => {
                return Ok(Box::new(Job::new(&self.runtime(on, PAIR_FIRST)?, on, work)?));
            }
            Side::CopyBack => {
                return Ok(Box::new(CopyBack::open(self.process(peer::CUDA)?, data)?));
            }
            Side::Once => (peer::CUDA, "once"),
            Side::Fused => (peer::CUDA, "fused"),
            Side::Torch => (peer::TORCH, "three"),
            Side::Pocl => (peer::POCL, "three"),
            Side::Hpx => (peer::HPX, "three"),
        };
        Ok(Box::new(Peer::open(self.process(program)?, variant, data)?))
    }

    /// Times all the sides in `lines` on one workload. Without its peer, a line gives Tercet alone.
    pub fn race(&mut self, work: Work, lines: &[(Side, Side, Target)]) -> Result<()> {
        // Each of Tercet's rounds must hold a checkpoint, if the work calls for any. With small
        // buffers the count of launches brings one sooner than their run time does.
        let (own_round, rounds) = match work.task {
            _ if !work.task.is_in_place() => (ROUND, 9),
            _ if work.bytes() <= 1 << 20 => (5 * ROUND, 5),
            _ => (Policy::default().checkpoint.replay_time.mul_f32(0.55), 3),
        };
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
