//! The parent's hold on a worker. Nothing here waits for it.

use super::entry::PARENT_VARIABLE;
use super::serve::serve;
use super::{Vault, descriptors};
use crate::link::{Bells, LaneEnd, Link, Region};
use crate::wire::Mission;
use crate::{MonitorSpec, WorkerSpec};
use rustix::process::{Pid, Signal, kill_process_group};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ExitStatus, Stdio};
use std::sync::Arc;
use std::thread::JoinHandle;
use tercet_core::Failure;
use tercet_policies::{Blame, ErrorKind};

/// When set, what kernels and drivers print goes to the parent's standard error, not nowhere.
const OUTPUT_VARIABLE: &str = "TERCET_WORKER_OUTPUT";

#[derive(Debug)]
enum Body {
    Process(Child),
    /// A thread cannot be killed. It ends when it notices that its link is closed.
    Thread(JoinHandle<()>),
}

/// A worker process, or the thread of a lane that runs only safe Rust. Dropping it kills it.
#[derive(Debug)]
pub struct Worker {
    body: Body,
    lifeline: UnixStream,
    vault: Option<Vault>,
    ended: Option<Failure>,
}

fn cannot_start(cause: io::Error) -> Failure {
    Failure::fatal(
        ErrorKind::WorkerLost,
        Blame::Host,
        format!("a worker cannot be started: {cause}"),
    )
}

impl Worker {
    /// Starts a worker, and gives a link to each of its lanes. A process dies when the thread that
    /// calls this ends, so that thread must outlive it.
    pub fn start(spec: &WorkerSpec, bells: &Arc<Bells>) -> Result<(Self, Vec<Link>), Failure> {
        let backend = crate::backend(&spec.backend)?;
        let started = match backend.is_foreign() {
            true => {
                let mission = Mission::Serve(Box::new(spec.clone()));
                Self::process(&mission, spec.lanes, backend.environment(spec), bells)
            }
            false => Self::thread(spec.clone(), bells),
        };
        started.map_err(cannot_start)
    }

    /// Starts a process that sends one device's readings on its one link.
    pub fn monitor(spec: &MonitorSpec, bells: &Bells) -> Result<(Self, Vec<Link>), Failure> {
        Self::start_errand(&Mission::Monitor(Box::new(spec.clone())), bells)
    }

    /// Starts a process that has one link and no lane.
    pub(crate) fn start_errand(
        mission: &Mission,
        bells: &Bells,
    ) -> Result<(Self, Vec<Link>), Failure> {
        let environment = match mission {
            Mission::Prebuild(commission) => commission.environment(),
            _ => Vec::new(),
        };
        Self::process(mission, 1, environment, bells).map_err(cannot_start)
    }

    fn process(
        mission: &Mission,
        lanes: u32,
        environment: Vec<(&str, String)>,
        bells: &Bells,
    ) -> io::Result<(Self, Vec<Link>)> {
        let serves = matches!(mission, Mission::Serve(_));
        let (region, [links_fd, docks_fd]) = Region::create(lanes as usize, serves)?;
        let mut links = Link::all(&region);
        links.iter_mut().take(1).for_each(|first| first.send(mission));

        let (lifeline, far_end) = UnixStream::pair()?;
        let [caller, supervisor] = &bells.0;
        let (vault, inlet) = Vault::new()?;
        let all = [&links_fd, &docks_fd, caller, supervisor, &vault.0, &inlet];
        descriptors::send(&lifeline, &[0], &all.map(AsFd::as_fd))?;
        lifeline.set_nonblocking(true)?;

        let shown = std::env::var_os(OUTPUT_VARIABLE).is_some();
        let output = || if shown { io::stderr().into() } else { Stdio::null() };
        let child = super::program::command()?
            .arg0("tercet-worker")
            .env(PARENT_VARIABLE, std::process::id().to_string())
            .envs(environment)
            .stdin(OwnedFd::from(far_end))
            .stdout(output())
            .stderr(output())
            // Ctrl-C is the parent's to handle, and a kill must reach the worker's compilers too.
            .process_group(0)
            .spawn()?;
        Ok((Self { body: Body::Process(child), lifeline, vault: Some(vault), ended: None }, links))
    }

    fn thread(spec: WorkerSpec, bells: &Arc<Bells>) -> io::Result<(Self, Vec<Link>)> {
        let (region, _) = Region::create(spec.lanes as usize, true)?;
        let (links, ends) = (Link::all(&region), LaneEnd::all(&region, bells));
        let (lifeline, far_end) = UnixStream::pair()?;
        lifeline.set_nonblocking(true)?;
        let thread = std::thread::Builder::new().name("tercet-lane".into()).spawn(move || {
            let _held_until_the_end = far_end;
            serve(&spec, ends, &[]);
        })?;
        Ok((Self { body: Body::Thread(thread), lifeline, vault: None, ended: None }, links))
    }

    /// A socket that becomes readable when the worker ends.
    pub fn lifeline(&self) -> &UnixStream {
        &self.lifeline
    }

    /// Where the worker leaves its device memory, for [`inherit`](Self::inherit).
    pub fn take_vault(&mut self) -> Option<Vault> {
        self.vault.take()
    }

    /// Offers it what its predecessor left. Call this before [`Request::Begin`](crate::Request).
    pub fn inherit(&self, vault: &Vault) {
        // Without it, its lanes are sent their values anew.
        let _ = descriptors::send(&self.lifeline, &[0], &[vault.0.as_fd()]);
    }

    /// The process's id, if it is one.
    pub fn pid(&self) -> Option<u32> {
        match &self.body {
            Body::Process(child) => Some(child.id()),
            Body::Thread(_) => None,
        }
    }

    /// Sends the kill. With a wedged driver the process may live on all the same.
    pub fn kill(&mut self) {
        // Until it is reaped its id cannot be reused, so the signal reaches nobody else.
        if let (Body::Process(child), None) = (&self.body, &self.ended) {
            let _ = kill_process_group(Pid::from_child(child), Signal::KILL);
        }
    }

    /// Why a process whose lifeline has closed is ending, if the system says so already. Its
    /// driver may take long to let it finish.
    pub fn dying(&self) -> Option<Failure> {
        /// Of the fields after the name, in `proc_pid_stat(5)`.
        const EXIT_CODE: usize = 49;
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.pid()?)).ok()?;
        let code = stat.rsplit(')').next()?.split_whitespace().nth(EXIT_CODE)?.parse().ok()?;
        (code != 0).then(|| explain(ExitStatus::from_raw(code), &self.lifeline))
    }

    /// How the worker ended, once it has. This reaps it.
    pub fn ending(&mut self) -> Option<Failure> {
        if self.ended.is_none() {
            self.ended = match &mut self.body {
                Body::Thread(thread) => {
                    thread.is_finished().then(|| lost("the lane's thread ended".into()))
                }
                Body::Process(child) => match child.try_wait() {
                    Ok(status) => status.map(|status| explain(status, &self.lifeline)),
                    // The program reaps its children itself, or ignores SIGCHLD.
                    Err(_) => Some(lost("the worker ended".into())),
                },
            };
        }
        self.ended.clone()
    }
}

fn lost(how: String) -> Failure {
    Failure::fatal(ErrorKind::WorkerLost, Blame::Unknown, how)
}

/// Tells the signals by which a processor reports bad code from a kill from outside.
fn explain(status: ExitStatus, lifeline: &UnixStream) -> Failure {
    let note = crate::host::segfault::read_note(lifeline);
    let what = match status.signal().unwrap_or(0) {
        libc::SIGSEGV if let Some((mistake, _)) = note => mistake,
        libc::SIGSEGV | libc::SIGBUS => {
            "touched memory outside its buffers, or wrote to an `in` buffer"
        }
        libc::SIGFPE => "divided an integer by zero",
        libc::SIGILL | libc::SIGTRAP => "trapped",
        _ => return lost(format!("the worker ended ({status})")),
    };
    let message = format!("the kernel {what} ({status})");
    let failure = Failure::fatal(ErrorKind::KernelFault, Blame::Unknown, message);
    Failure { operand: note.map(|(_, operand)| operand), ..failure }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.kill();
    }
}
