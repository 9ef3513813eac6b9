//! Shows what kernels print, from one lane of each vote, if the user asks for that.
//!
//! The lanes of a GPU share one process, and so one standard output. So while output is shown, a
//! worker's runs take turns, and its standard output leads to the user only during the chosen ones.

use rustix::stdio::dup2_stdout;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::ptr;
use std::sync::{Mutex, OnceLock, PoisonError};
use tercet_backends::Lane;
use tercet_core::Failure;

unsafe extern "C" {
    static stdout: *mut libc::FILE;
}

/// The parent's standard error. It is locked for the length of a run, which the parent limits.
static SHOWN: OnceLock<Mutex<OwnedFd>> = OnceLock::new();

/// Whether the user asks. A worker is then started with its parent's standard error as its output.
pub(crate) fn is_wanted() -> bool {
    std::env::var_os("TERCET_PRINTF").is_some_and(|value| !value.is_empty() && value != "0")
}

/// Sets aside the standard output that this worker process was started with.
pub(crate) fn set_up() -> io::Result<()> {
    let _ = SHOWN.set(Mutex::new(io::stdout().as_fd().try_clone_to_owned()?));
    // SAFETY: `stdout` is the C library's own stream, and ignoring a signal runs no code.
    unsafe {
        // A kernel's last lines before a crash matter most.
        libc::setvbuf(stdout, ptr::null_mut(), libc::_IOLBF, 0);
        // A reader that has had enough must not cost a worker.
        libc::signal(libc::SIGPIPE, libc::SIG_IGN);
    }
    Ok(dup2_stdout(io::stderr())?)
}

/// Does `run`, and shows what it prints if it `is_chosen`.
pub(super) fn around<T>(
    lane: &mut dyn Lane,
    is_chosen: bool,
    run: impl FnOnce(&mut dyn Lane) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let Some(shown) = SHOWN.get() else { return run(lane) };
    let shown = shown.lock().unwrap_or_else(PoisonError::into_inner);
    if is_chosen {
        let _ = dup2_stdout(&*shown);
    }
    let outcome = run(lane);
    // CUDA hands over what was printed only when its context is waited for.
    let waited = lane.end_call();
    // SAFETY: `stdout` is the C library's own stream.
    unsafe { libc::fflush(stdout) };
    let _ = dup2_stdout(io::stderr());
    outcome.and_then(|outcome| waited.map(|()| outcome))
}
