//! Why a worker process ended.

use crate::link::Output;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;
use tercet_backends::{HostLimit, oom_kills, segfault};
use tercet_core::Failure;
use tercet_policies::{Blame, ErrorKind};

/// What explains a process's end, besides its exit status.
#[derive(Debug)]
pub(super) struct Diagnostics {
    pub output: Arc<Output>,
    /// The cgroup's count of out-of-memory kills when the process started.
    pub oom_kills: u64,
}

pub(super) fn lost(how: String) -> Failure {
    Failure::fatal(ErrorKind::WorkerLost, Blame::Unknown, how)
}

impl Diagnostics {
    /// Tells bad code from a limit of the host, and from a kill from outside. There is no `status`
    /// if the program reaps its children itself, or ignores `SIGCHLD`.
    pub fn explain(&self, status: Option<ExitStatus>, control_socket: &UnixStream) -> Failure {
        let note = segfault::read_note(control_socket);
        let status = status.or(note.map(|note| ExitStatus::from_raw(note.signal)));
        let how = status.map(|status| format!(" ({status})")).unwrap_or_default();
        let access = note.and_then(|note| note.access);
        let fault = |what: &str| Failure {
            operand: access.map(|(_, operand)| operand),
            ..Failure::fatal(
                ErrorKind::KernelFault,
                Blame::Unknown,
                format!("the kernel {what}{how}"),
            )
        };
        let ended = |limit: Option<HostLimit>| {
            let failure = lost(format!("the worker ended{how}"));
            limit.map(|limit| Failure { fatal: true, ..limit.failure(&failure) }).unwrap_or(failure)
        };
        let oom_kill = || (oom_kills() > self.oom_kills).then_some(HostLimit::MEMORY);
        self.output.quote_in(match status.and_then(|status| status.signal()) {
            Some(libc::SIGSEGV) if let Some((mistake, _)) = access => fault(mistake),
            Some(libc::SIGSEGV | libc::SIGBUS) => {
                fault("touched memory outside its buffers, or wrote to an `in` buffer, or its driver crashed")
            }
            Some(libc::SIGFPE) => fault("divided an integer by zero"),
            Some(libc::SIGILL | libc::SIGTRAP) => fault("trapped"),
            Some(libc::SIGXCPU) => ended(Some(HostLimit::CPU_TIME)),
            Some(libc::SIGKILL) => ended(oom_kill()),
            None if status.is_none() => ended(self.output.limit().or_else(oom_kill)),
            Some(libc::SIGABRT) if self.output.limit().is_none() && self.output.has_exception() => {
                fault("threw a C++ exception")
            }
            None | Some(libc::SIGABRT) => ended(self.output.limit()),
            Some(_) => ended(None),
        })
    }
}

/// Undoes an inherited `SIGCHLD` setting, under which Linux would discard how each child ended.
/// It is for a program's `main`, and replaces any handler.
pub fn keep_exit_statuses() {
    // SAFETY: the default action runs no code of this process.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
}
