//! The peers: programs in `peers/` that are built on first use and time themselves.
//!
//! A peer prints an empty line once it is ready, and answers each request with one line:
//!
//! | Request | Answer |
//! |---|---|
//! | `open ID VARIANT KERNEL COUNT WIDTH DEPTH FILE` | Nothing. The file has `x`, `y` and room for three outputs |
//! | `time ID SECONDS` | The seconds that each operation took |
//! | `close ID` | The result's checksum |

use crate::error::{Absent, Result};
use crate::measure::{Contender, Round, timed};
use crate::work::Work;
use crate::{kernels, reference};
use rustix::process::{Pid, Signal, kill_process};
use std::cell::RefCell;
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::AsRawFd;
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::rc::Rc;
use std::time::Duration;
use tempfile::{NamedTempFile, TempDir};

const SOURCES: [(&str, &str); 19] = [
    ("gpu.cu", kernels::GPU),
    ("cpu.cl", kernels::CPU),
    ("groups.cl", kernels::GROUPS),
    ("sobel.cl", kernels::SOBEL),
    ("heat.cl", kernels::HEAT),
    ("matmul.cu", kernels::MATMUL),
    ("cuda.cu", include_str!("peers/cuda.cu")),
    ("hpx.cpp", include_str!("peers/hpx.cpp")),
    ("serve.hpp", include_str!("peers/serve.hpp")),
    ("serve.py", include_str!("peers/serve.py")),
    ("with_models.py", include_str!("peers/with_models.py")),
    ("with_pocl.py", include_str!("peers/with_pocl.py")),
    ("with_pocl_common.py", include_str!("peers/with_pocl_common.py")),
    ("with_pocl_groups.py", include_str!("peers/with_pocl_groups.py")),
    ("with_pocl_once.py", include_str!("peers/with_pocl_once.py")),
    ("with_ray.py", include_str!("peers/with_ray.py")),
    ("with_tercet.cpp", include_str!("peers/with_tercet.cpp")),
    ("with_tercet.py", include_str!("peers/with_tercet.py")),
    ("with_torch.py", include_str!("peers/with_torch.py")),
];

/// A shell command that builds a peer if need be, and starts it.
pub type Program = &'static str;

pub const CUDA: Program = "[ -x cuda ] || nvcc -O3 -std=c++17 -arch=native --fmad=false \
    -o cuda cuda.cu >&2 && exec ./cuda";
pub const HPX: Program = "flags=$(pkg-config --cflags --libs hpx_application) && \
    c++ -O3 -ffp-contract=off -o hpx hpx.cpp $flags -lhpx_init -lhpx -lhpx_core >&2 && exec ./hpx";
pub const MODELS: Program = "exec \"${TERCET_TEST_PYTHON:-python3}\" with_models.py";
pub const POCL: Program = "exec \"${TERCET_TEST_PYTHON:-python3}\" with_pocl.py";
pub const POCL_GROUPS: Program = "exec \"${TERCET_TEST_PYTHON:-python3}\" with_pocl_groups.py";
pub const POCL_ONCE: Program = "exec \"${TERCET_TEST_PYTHON:-python3}\" with_pocl_once.py";
pub const RAY: Program = "exec \"${TERCET_TEST_PYTHON:-python3}\" with_ray.py";
pub const TERCET_C: Program = "flags=$(pkg-config --cflags --libs tercet-static) && \
    c++ -O2 -std=c++17 -o with_tercet with_tercet.cpp $flags >&2 && exec ./with_tercet";
pub const TERCET_PYTHON: Program = "exec \"${TERCET_TEST_PYTHON:-python3}\" with_tercet.py";
pub const TORCH: Program = "exec \"${TERCET_TEST_PYTHON:-python3}\" with_torch.py";

/// A folder in which the programs can run.
pub fn unpack() -> Result<TempDir> {
    let folder = TempDir::new()?;
    SOURCES.iter().try_for_each(|(name, text)| std::fs::write(folder.path().join(name), text))?;
    Ok(folder)
}

/// A running peer.
pub struct Process {
    child: Child,
    requests: ChildStdin,
    answers: BufReader<ChildStdout>,
    log: NamedTempFile,
    opened: usize,
    /// Its idle threads spin, so it is stopped between requests, to leave others the cores.
    spins: bool,
}

impl Process {
    pub fn start(program: Program, folder: &Path) -> Result<Rc<RefCell<Self>>> {
        let (log, mut shell) = (NamedTempFile::new()?, Command::new("sh"));
        shell.args(["-c", program]).current_dir(folder).stderr(log.reopen()?);
        let mut child = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (requests, answers) = child.stdin.take().zip(child.stdout.take()).ok_or("no pipes")?;
        let (answers, spins) = (BufReader::new(answers), program == HPX);
        let mut this = Self { child, requests, answers, log, opened: 0, spins };
        this.answer().map_err(|why| Absent(why.to_string()))?;
        Ok(Rc::new(RefCell::new(this)))
    }

    fn send(&mut self, request: String) -> Result<()> {
        Ok(self.requests.write_all((request + "\n").as_bytes())?)
    }

    fn answer(&mut self) -> Result<String> {
        let mut line = String::new();
        if self.answers.read_line(&mut line)? > 0 {
            return Ok(line);
        }
        let log = std::fs::read_to_string(self.log.path())?;
        let cause = log.lines().find(|line| line.contains("error:")).or(log.lines().last());
        Err(format!("the peer ended: {}", cause.unwrap_or("it gave no reason")).into())
    }

    /// Has the peer time one round of what it calls `id`.
    pub fn time(&mut self, id: impl std::fmt::Display, length: Duration) -> Result<Round> {
        let answer = self.ask(format!("time {id} {}", length.as_secs_f64()))?;
        let times = answer.split_whitespace().map(str::parse).collect::<Result<_, _>>()?;
        Ok(Round { times, tail: 0.0 })
    }

    pub fn ask(&mut self, request: String) -> Result<String> {
        let child = self.spins.then(|| Pid::from_child(&self.child));
        let signal = |signal| child.map_or(Ok(()), |child| kill_process(child, signal));
        signal(Signal::CONT)?;
        let answer = self.send(request).and_then(|()| self.answer())?;
        signal(Signal::STOP)?;
        Ok(answer)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// A workload's inputs, in a file in memory that peers map.
pub struct Data(Work, File);

impl Data {
    pub fn new(work: Work) -> Result<Self> {
        let mut file =
            File::from(rustix::fs::memfd_create("data", rustix::fs::MemfdFlags::CLOEXEC)?);
        work.inputs().iter().try_for_each(|input| file.write_all(bytemuck::cast_slice(input)))?;
        file.set_len(5 * work.bytes() as u64)?;
        Ok(Self(work, file))
    }
}

/// A workload that is open in a peer.
pub struct Peer {
    process: Rc<RefCell<Process>>,
    id: usize,
    work: Work,
    operations: usize,
}

impl Peer {
    pub fn open(process: Rc<RefCell<Process>>, variant: &str, data: &Data) -> Result<Self> {
        let Data(work @ Work { count, width, depth, .. }, file) = data;
        let path = format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd());
        let mut peer = process.borrow_mut();
        peer.opened += 1;
        let (id, kernel) = (peer.opened, work.kernel());
        peer.ask(format!("open {id} {variant} {kernel} {count} {width} {depth} {path}"))?;
        drop(peer);
        Ok(Self { process, id, work: *work, operations: 0 })
    }
}

impl Contender for Peer {
    fn round(&mut self, length: Duration) -> Result<Round> {
        let round = self.process.borrow_mut().time(self.id, length)?;
        self.operations += round.times.len();
        Ok(round)
    }

    fn finish(&mut self) -> Result<()> {
        let answer = self.process.borrow_mut().ask(format!("close {}", self.id))?;
        let checked = reference::check(&self.work, answer.trim().parse()?, self.operations);
        checked.map_err(|why| format!("a peer is wrong: {why}").into())
    }
}

/// Three runs in the CUDA peer, each copied to pinned memory and hashed here on all cores. The
/// next run and its copy overlap each hash.
pub struct CopyBack(Peer, memmap2::Mmap);

impl CopyBack {
    pub fn open(process: Rc<RefCell<Process>>, data: &Data) -> Result<Self> {
        // SAFETY: the file keeps its length, and the peer writes a part only when asked to, which
        // is never while that part is being read.
        let file = unsafe { memmap2::Mmap::map(&data.1) }?;
        Ok(Self(Peer::open(process, "copy", data)?, file))
    }

    fn operate(&self) -> Result<()> {
        let Self(Peer { process, id, work, .. }, file) = self;
        let (mut process, mut digests) = (process.borrow_mut(), Vec::new());
        process.send(format!("time {id} 0"))?;
        for output in file.chunks(work.bytes()).skip(2) {
            process.answer()?;
            if digests.len() < 2 {
                process.send(format!("time {id} 0"))?;
            }
            digests.push(blake3::Hasher::new().update_rayon(output).finalize());
        }
        digests.dedup();
        (digests.len() == 1).then_some(()).ok_or_else(|| "the three outputs differ".into())
    }
}

impl Contender for CopyBack {
    fn round(&mut self, length: Duration) -> Result<Round> {
        let round = Round::of(length, || timed(|| self.operate()))?;
        self.0.operations += round.times.len();
        Ok(round)
    }

    fn finish(&mut self) -> Result<()> {
        self.0.finish()
    }
}
