//! The parent's handle on a worker. Only `reap` blocks.

use super::ending::{Diagnostics, lost};
use super::entry::build;
use super::program;
use crate::link::{
    ExportedMemory, LaneEnd, Link, Output, Region, Wakeups, WorkerMode, descriptors,
};
use crate::serve::{printing, serve_lanes};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{
    Pid, PidfdFlags, Signal, WaitId, WaitIdOptions, kill_process_group, pidfd_open, waitid,
};
use rustix::thread::{SecureComputingMode, secure_computing_mode};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ExitStatus};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};
use tercet_backends::{MonitorSpec, WorkerSpec, backend, oom_kills, or_host_limit};
use tercet_core::Failure;
use tercet_policies::{Blame, ErrorKind};

const REAP_LIMIT: Duration = Duration::from_secs(1);
/// How often a worker that has no pidfd is checked for having ended.
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(2);

/// What a worker runs as.
#[derive(Debug)]
enum Kind {
    Process(Child, Diagnostics),
    /// A thread cannot be killed. It ends when it notices that its link is closed.
    Thread(JoinHandle<()>),
}

/// A worker process, or the thread of a lane that runs only safe Rust. Dropping it kills it.
#[derive(Debug)]
pub struct Worker {
    kind: Kind,
    control_socket: Arc<UnixStream>,
    exported_memory: Option<ExportedMemory>,
    ended: Option<Failure>,
}

fn may_open_pidfds() -> bool {
    !matches!(secure_computing_mode(), Ok(SecureComputingMode::Filter))
}

fn link_count(spec: &WorkerSpec) -> usize {
    spec.lanes as usize * usize::from(spec.queues)
}

fn cannot_start(cause: io::Error) -> Failure {
    let message = format!("a worker cannot be started: {cause}");
    or_host_limit(Failure::fatal(ErrorKind::WorkerLost, Blame::Host, message))
}

impl Worker {
    /// Starts a worker, and gives a link to the first queue of each of its lanes, then to the second
    /// of each, and so on. A process dies when the thread that calls this ends, so that thread must
    /// outlive it.
    pub fn start(spec: &WorkerSpec, wakeups: &Arc<Wakeups>) -> Result<(Self, Vec<Link>), Failure> {
        match backend(&spec.backend)?.is_foreign() {
            true => Self::start_process(&WorkerMode::Serve(Box::new(spec.clone())), wakeups),
            false => Self::spawn_thread(spec.clone(), wakeups).map_err(cannot_start),
        }
    }

    /// Starts a process that sends one device's readings on its one link.
    pub fn monitor(spec: &MonitorSpec, wakeups: &Wakeups) -> Result<(Self, Vec<Link>), Failure> {
        Self::start_process(&WorkerMode::Monitor(Box::new(spec.clone())), wakeups)
    }

    pub(super) fn start_process(
        mode: &WorkerMode,
        wakeups: &Wakeups,
    ) -> Result<(Self, Vec<Link>), Failure> {
        let environment_for =
            |spec: &WorkerSpec| backend(&spec.backend).map(|backend| backend.environment(spec));
        let environment = match mode {
            WorkerMode::Serve(spec) => environment_for(spec)?,
            // A driver must compile under the settings that it will later run with.
            WorkerMode::Prebuild(request) => {
                request.present.as_ref().map_or(Ok(Vec::new()), environment_for)?
            }
            WorkerMode::Probe(name) => backend(name)?.probe_environment(),
            WorkerMode::Monitor(_) => Vec::new(),
        };
        Self::spawn_process(mode, environment, wakeups).map_err(cannot_start)
    }

    fn spawn_process(
        mode: &WorkerMode,
        environment: Vec<(&str, String)>,
        wakeups: &Wakeups,
    ) -> io::Result<(Self, Vec<Link>)> {
        let (region, [links_fd, staging_fd]) = match mode {
            WorkerMode::Serve(spec) => Region::create(link_count(spec), true)?,
            _ => Region::create(1, false)?,
        };
        let (control_socket, workers_socket) = UnixStream::pair()?;
        let [caller, supervisor] = &wakeups.0;
        let (exported_memory, sender) = ExportedMemory::new()?;
        let all = [&links_fd, &staging_fd, caller, supervisor, &exported_memory.0, &sender];
        descriptors::send(&control_socket, build().as_bytes(), &all.map(AsFd::as_fd))?;
        control_socket.set_nonblocking(true)?;

        let (output, printed) = Output::start()?;
        let mut links = Link::all(&region, Some(&output));
        let control_socket = Arc::new(control_socket);
        links.iter_mut().for_each(|link| link.share_slabs_on(&control_socket));
        links.iter_mut().take(1).for_each(|first| first.send(mode));
        let diagnostics = Diagnostics { output, oom_kills: oom_kills() };
        let mut command = match mode {
            WorkerMode::Serve(spec)
                if let Some((python, args)) = spec.interpreter.split_first() =>
            {
                program::interpreter(python, args)
            }
            _ => program::command()?,
        };
        let stdout = match mode {
            WorkerMode::Serve(_) if printing::is_wanted() => {
                io::stderr().as_fd().try_clone_to_owned()?
            }
            _ => printed.try_clone()?.into(),
        };
        let child = command
            .envs(environment)
            .stdin(OwnedFd::from(workers_socket))
            .stdout(stdout)
            .stderr(printed)
            // Ctrl-C is the parent's to handle, and a kill must reach the worker's compilers too.
            .process_group(0)
            .spawn()?;
        let kind = Kind::Process(child, diagnostics);
        Ok((
            Self { kind, control_socket, exported_memory: Some(exported_memory), ended: None },
            links,
        ))
    }

    fn spawn_thread(spec: WorkerSpec, wakeups: &Arc<Wakeups>) -> io::Result<(Self, Vec<Link>)> {
        let (region, _) = Region::create(link_count(&spec), true)?;
        let (links, ends) = (Link::all(&region, None), LaneEnd::all(&region, wakeups));
        let (control_socket, workers_socket) = UnixStream::pair()?;
        control_socket.set_nonblocking(true)?;
        let control_socket = Arc::new(control_socket);
        let thread = std::thread::Builder::new().name("tercet-lane".into()).spawn(move || {
            let _held_until_the_end = workers_socket;
            serve_lanes(&spec, ends, &[]);
        })?;
        Ok((
            Self { kind: Kind::Thread(thread), control_socket, exported_memory: None, ended: None },
            links,
        ))
    }

    /// A socket that becomes readable when the worker ends.
    pub fn control_socket(&self) -> &UnixStream {
        &self.control_socket
    }

    /// Where the worker leaves its device memory, for [`inherit`](Self::inherit).
    pub fn take_exported_memory(&mut self) -> Option<ExportedMemory> {
        self.exported_memory.take()
    }

    /// Offers the worker what its predecessor left. Call this before
    /// [`Request::Begin`](crate::Request).
    pub fn inherit(&self, exported_memory: &ExportedMemory) {
        // If this fails, the lanes are sent their values again.
        let _ = descriptors::send(&self.control_socket, &[0], &[exported_memory.0.as_fd()]);
    }

    /// The process's id. A thread has none.
    pub fn pid(&self) -> Option<u32> {
        match &self.kind {
            Kind::Process(child, _) => Some(child.id()),
            Kind::Thread(_) => None,
        }
    }

    /// A new descriptor that becomes readable once the process has ended, when
    /// [`ending`](Self::ending) has its answer.
    ///
    /// Without one, call `ending` at intervals. There is none for a thread or a reaped process,
    /// before Linux 5.3 (older Jetson boards run 4.9), or when descriptors have run out. Nor is
    /// there under seccomp, whose filter may kill the program for a call that it does not list.
    pub fn pidfd(&self) -> Option<OwnedFd> {
        may_open_pidfds().then_some(())?;
        let pidfd = pidfd_open(self.unreaped_pid()?, PidfdFlags::empty()).ok()?;
        // If the process was reaped meanwhile, its id may have named another.
        self.unreaped_pid().map(|_| pidfd)
    }

    /// The process's id, while no other process can have it. Linux reaps a child unasked if the
    /// program ignores `SIGCHLD`.
    fn unreaped_pid(&self) -> Option<Pid> {
        let (Kind::Process(child, _), None) = (&self.kind, &self.ended) else { return None };
        let pid = Pid::from_child(child);
        let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        waitid(WaitId::Pid(pid), peek).is_ok().then_some(pid)
    }

    /// Kills the process and its compilers. One that is stuck in a driver may live on all the same.
    pub fn kill(&mut self) {
        // A pidfd can signal a process group only since Linux 6.9.
        if let Some(pid) = self.unreaped_pid() {
            let _ = kill_process_group(pid, Signal::KILL);
        }
    }

    /// Kills the worker, and waits a short while for its end, so that it leaves no zombie.
    pub fn reap(&mut self) {
        self.kill();
        let (pidfd, killed) = (self.pidfd(), Instant::now());
        while self.ending().is_none()
            && let Some(left) = REAP_LIMIT.checked_sub(killed.elapsed())
        {
            match &pidfd {
                Some(pidfd) => {
                    let left = Timespec::try_from(left).unwrap_or_default();
                    let _ = poll(&mut [PollFd::new(pidfd, PollFlags::IN)], Some(&left));
                }
                None => std::thread::sleep(POLL_INTERVAL),
            }
        }
    }

    /// Why a process whose control socket has closed is ending, if Linux has recorded that.
    ///
    /// This reads `/proc`, since a pidfd reports nothing until the process has fully ended, and a
    /// GPU's driver delays that for longer than recovery takes.
    pub fn dying(&self) -> Option<Failure> {
        /// The index of `exit_code` among the fields after the name, in `proc_pid_stat(5)`.
        const EXIT_CODE: usize = 49;
        let Kind::Process(child, diagnostics) = &self.kind else { return None };
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", child.id())).ok()?;
        let code = stat.rsplit(')').next()?.split_whitespace().nth(EXIT_CODE)?.parse().ok()?;
        (code != 0)
            .then(|| diagnostics.explain(Some(ExitStatus::from_raw(code)), &self.control_socket))
    }

    /// How the worker ended, once it has. This reaps the process.
    pub fn ending(&mut self) -> Option<Failure> {
        if self.ended.is_none() {
            self.ended = match &mut self.kind {
                Kind::Thread(thread) => {
                    thread.is_finished().then(|| lost("the lane's thread ended".into()))
                }
                Kind::Process(child, diagnostics) => {
                    let status = child.try_wait().transpose();
                    status.map(|status| diagnostics.explain(status.ok(), &self.control_socket))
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

#[cfg(test)]
mod tests {
    use super::*;
    use tercet_backends::Sensors;

    #[test]
    fn a_pidfd_becomes_readable_when_the_ending_is_known() {
        let (root, interval) = (tempfile::tempdir().unwrap(), Duration::from_secs(60));
        let spec =
            MonitorSpec { sensors: Sensors::Host, interval, nvml: None, root: root.path().into() };
        let (mut worker, _links) = Worker::monitor(&spec, &Wakeups::new().unwrap()).unwrap();
        let is_supported =
            may_open_pidfds() && pidfd_open(rustix::process::getpid(), PidfdFlags::empty()).is_ok();
        let pidfd = worker.pidfd();
        assert_eq!((pidfd.is_some(), worker.ending()), (is_supported, None));

        if let Some(pidfd) = &pidfd {
            let ready_within = |tv_sec| {
                let limit = Timespec { tv_sec, tv_nsec: 0 };
                poll(&mut [PollFd::new(pidfd, PollFlags::IN)], Some(&limit)).unwrap()
            };
            assert_eq!(ready_within(0), 0);
            worker.kill();
            assert_eq!(ready_within(60), 1);
        } else {
            worker.reap();
        }
        assert!(worker.ending().unwrap().message.contains("SIGKILL"));
        assert!(worker.pidfd().is_none());
    }
}
