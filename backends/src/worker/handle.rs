//! The parent's hold on a worker. Only `reap` waits for it.

use super::ending::{Evidence, lost};
use super::entry::PARENT_VARIABLE;
use super::serve::serve;
use super::{ExportedMemory, Output, descriptors};
use crate::host_limit::or_host_limit;
use crate::link::{LaneEnd, Link, Region, Wakeups};
use crate::wire::WorkerMode;
use crate::{MonitorSpec, WorkerSpec};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ExitStatus};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};
use tercet_core::Failure;
use tercet_policies::{Blame, ErrorKind};

const REAPING: Duration = Duration::from_secs(1);

#[derive(Debug)]
enum Body {
    Process(Child, Evidence),
    /// A thread cannot be killed. It ends when it notices that its link is closed.
    Thread(JoinHandle<()>),
}

/// A worker process, or the thread of a lane that runs only safe Rust. Dropping it kills it.
#[derive(Debug)]
pub struct Worker {
    body: Body,
    lifeline: UnixStream,
    exported_memory: Option<ExportedMemory>,
    ended: Option<Failure>,
}

fn cannot_start(cause: io::Error) -> Failure {
    let message = format!("a worker cannot be started: {cause}");
    or_host_limit(Failure::fatal(ErrorKind::WorkerLost, Blame::Host, message))
}

impl Worker {
    /// Starts a worker, and gives a link to each of its lanes. A process dies when the thread that
    /// calls this ends, so that thread must outlive it.
    pub fn start(spec: &WorkerSpec, wakeups: &Arc<Wakeups>) -> Result<(Self, Vec<Link>), Failure> {
        let backend = crate::backend(&spec.backend)?;
        let started = match backend.is_foreign() {
            true => {
                let mode = WorkerMode::Serve(Box::new(spec.clone()));
                Self::process(&mode, spec.lanes, backend.environment(spec), wakeups)
            }
            false => Self::thread(spec.clone(), wakeups),
        };
        started.map_err(cannot_start)
    }

    /// Starts a process that sends one device's readings on its one link.
    pub fn monitor(spec: &MonitorSpec, wakeups: &Wakeups) -> Result<(Self, Vec<Link>), Failure> {
        Self::start_errand(&WorkerMode::Monitor(Box::new(spec.clone())), wakeups)
    }

    /// Starts a process that has one link and no lane.
    pub(crate) fn start_errand(
        mode: &WorkerMode,
        wakeups: &Wakeups,
    ) -> Result<(Self, Vec<Link>), Failure> {
        let environment = match mode {
            WorkerMode::Prebuild(compile_request) => compile_request.environment(),
            WorkerMode::Probe(name) => crate::backend(name)?.probe_environment(),
            _ => Vec::new(),
        };
        Self::process(mode, 1, environment, wakeups).map_err(cannot_start)
    }

    fn process(
        mode: &WorkerMode,
        lanes: u32,
        environment: Vec<(&str, String)>,
        wakeups: &Wakeups,
    ) -> io::Result<(Self, Vec<Link>)> {
        let serves = matches!(mode, WorkerMode::Serve(_));
        let (region, [links_fd, staging_fd]) = Region::create(lanes as usize, serves)?;
        let mut links = Link::all(&region);
        links.iter_mut().take(1).for_each(|first| first.send(mode));

        let (lifeline, far_end) = UnixStream::pair()?;
        let [caller, supervisor] = &wakeups.0;
        let (exported_memory, inlet) = ExportedMemory::new()?;
        let all = [&links_fd, &staging_fd, caller, supervisor, &exported_memory.0, &inlet];
        descriptors::send(&lifeline, &[0], &all.map(AsFd::as_fd))?;
        lifeline.set_nonblocking(true)?;

        let (output, printed) = Output::start()?;
        links.iter_mut().for_each(|link| link.output = Some(Arc::clone(&output)));
        let evidence = Evidence { output, oom_kills: crate::cpu::oom_kills() };
        let child = super::program::command()?
            .arg0("tercet-worker")
            .env(PARENT_VARIABLE, std::process::id().to_string())
            .envs(environment)
            .stdin(OwnedFd::from(far_end))
            .stdout(printed.try_clone()?)
            .stderr(printed)
            // Ctrl-C is the parent's to handle, and a kill must reach the worker's compilers too.
            .process_group(0)
            .spawn()?;
        let body = Body::Process(child, evidence);
        Ok((Self { body, lifeline, exported_memory: Some(exported_memory), ended: None }, links))
    }

    fn thread(spec: WorkerSpec, wakeups: &Arc<Wakeups>) -> io::Result<(Self, Vec<Link>)> {
        let (region, _) = Region::create(spec.lanes as usize, true)?;
        let (links, ends) = (Link::all(&region), LaneEnd::all(&region, wakeups));
        let (lifeline, far_end) = UnixStream::pair()?;
        lifeline.set_nonblocking(true)?;
        let thread = std::thread::Builder::new().name("tercet-lane".into()).spawn(move || {
            let _held_until_the_end = far_end;
            serve(&spec, ends, &[]);
        })?;
        Ok((
            Self { body: Body::Thread(thread), lifeline, exported_memory: None, ended: None },
            links,
        ))
    }

    /// A socket that becomes readable when the worker ends.
    pub fn lifeline(&self) -> &UnixStream {
        &self.lifeline
    }

    /// Where the worker leaves its device memory, for [`inherit`](Self::inherit).
    pub fn take_exported_memory(&mut self) -> Option<ExportedMemory> {
        self.exported_memory.take()
    }

    /// Offers it what its predecessor left. Call this before [`Request::Begin`](crate::Request).
    pub fn inherit(&self, exported_memory: &ExportedMemory) {
        // Without it, its lanes are sent their values anew.
        let _ = descriptors::send(&self.lifeline, &[0], &[exported_memory.0.as_fd()]);
    }

    /// The process's id, if it is one.
    pub fn pid(&self) -> Option<u32> {
        match &self.body {
            Body::Process(child, _) => Some(child.id()),
            Body::Thread(_) => None,
        }
    }

    /// Sends the kill. With a wedged driver the process may live on all the same.
    pub fn kill(&mut self) {
        let (Body::Process(child, _), None) = (&self.body, &self.ended) else { return };
        // Until it is reaped its id cannot be reused, so the signal reaches nobody else. Linux
        // reaps it unasked if the program ignores `SIGCHLD`.
        let pid = Pid::from_child(child);
        let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        if waitid(WaitId::Pid(pid), peek).is_ok() {
            let _ = kill_process_group(pid, Signal::KILL);
        }
    }

    /// Kills it, and waits a short while for its end, so that it leaves no zombie.
    pub fn reap(&mut self) {
        self.kill();
        let killed = Instant::now();
        while self.ending().is_none() && killed.elapsed() < REAPING {
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// Why a process whose lifeline has closed is ending, if the system says so already. Its
    /// driver may take long to let it finish.
    pub fn dying(&self) -> Option<Failure> {
        /// Of the fields after the name, in `proc_pid_stat(5)`.
        const EXIT_CODE: usize = 49;
        let Body::Process(child, evidence) = &self.body else { return None };
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", child.id())).ok()?;
        let code = stat.rsplit(')').next()?.split_whitespace().nth(EXIT_CODE)?.parse().ok()?;
        (code != 0).then(|| evidence.explain(Some(ExitStatus::from_raw(code)), &self.lifeline))
    }

    /// How the worker ended, once it has. This reaps it.
    pub fn ending(&mut self) -> Option<Failure> {
        if self.ended.is_none() {
            self.ended = match &mut self.body {
                Body::Thread(thread) => {
                    thread.is_finished().then(|| lost("the lane's thread ended".into()))
                }
                Body::Process(child, evidence) => {
                    let status = child.try_wait().transpose();
                    status.map(|status| evidence.explain(status.ok(), &self.lifeline))
                }
            };
        }
        self.ended.clone()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.kill();
    }
}
