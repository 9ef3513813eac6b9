//! A child process that runs the workload, as the campaign sees it.

use super::messages::{Request, Response, receive, send};
use super::serve::BEAT_INTERVAL;
use crate::Error;
use std::io::{self, BufReader};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// The C library then keeps every allocation in one heap, marks each as free when it is freed, and
/// fills new ones with a pattern. So the words that are live can be told from outside.
const ALLOCATOR_SETTINGS: &str = "glibc.malloc.arena_max=1:glibc.malloc.mmap_max=0:\
                                  glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0:\
                                  glibc.malloc.perturb=165";
/// What those settings leave in a word that was allocated and never written.
pub(super) const UNWRITTEN: u64 = u64::from_ne_bytes([!165; 8]);
/// A watchdog is taken to act once this many beats are missing.
const MISSED_BEATS: u32 = 10;

pub(in crate::campaign) fn no_child() -> Error {
    Error::invalid(
        "upsets (real bit flips) are injected into a child process, but this workload names none; \
         run a job file with `tercet campaign`, or in Rust give the workload a `child`",
    )
}

/// Why a child says no more.
#[derive(Debug)]
pub(super) enum Stop {
    Crashed,
    Hung { is_beating: bool },
}

/// Dropping it kills the process, and so its workers.
pub(super) struct Child {
    process: std::process::Child,
    socket: BufReader<UnixStream>,
}

impl Child {
    pub fn start(mut command: Command) -> io::Result<Self> {
        let (socket, far_end) = UnixStream::pair()?;
        command.env("GLIBC_TUNABLES", ALLOCATOR_SETTINGS).stdin(OwnedFd::from(far_end));
        let process = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        Ok(Self { process, socket: BufReader::new(socket) })
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    /// If the child is gone, the next response says so.
    pub fn send(&self, request: &Request) {
        let _ = send(self.socket.get_ref(), request);
    }

    /// The next response that is no beat.
    pub fn receive(&mut self, limit: Duration) -> Result<Response, Stop> {
        let (began, mut last_beat) = (Instant::now(), None);
        while let Some(left) = limit.checked_sub(began.elapsed()).filter(|left| !left.is_zero()) {
            let timed = self.socket.get_ref().set_read_timeout(Some(left));
            match timed.and_then(|()| receive(&mut self.socket)) {
                Ok(Response::Beat) => last_beat = Some(Instant::now()),
                Ok(response) => return Ok(response),
                Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => break,
                Err(_) => return Err(Stop::Crashed),
            }
        }
        let is_recent = |beat: Instant| beat.elapsed() < MISSED_BEATS * BEAT_INTERVAL;
        Err(Stop::Hung { is_beating: last_beat.is_some_and(is_recent) })
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
