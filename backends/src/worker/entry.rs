//! How a worker process begins.
//!
//! A worker is the calling program's own executable, started again with [`PARENT_VARIABLE`] set. A
//! constructor takes over before `main`, so a program needs no second binary and no code of its own.

use super::exported_memory::{ExportHandle, ExportedMemory};
use super::program::{WHICH_BUILD, build};
use super::serve::serve;
use crate::link::{LaneEnd, Region, Wakeups};
use crate::wire::{Response, WorkerMode};
use rustix::process::{self, Pid, Resource, Rlimit, Signal};
use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::io::{self, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

/// Holds the parent's process id in a worker's environment.
pub(super) const PARENT_VARIABLE: &str = "TERCET_WORKER_OF";

// The number puts it before the program's own constructors, such as those of C++ globals.
#[used]
// SAFETY: the C runtime calls each entry of this section once, before `main`, and `take_over` is a
// C function that ignores any arguments.
#[unsafe(link_section = ".init_array.00100")]
static CONSTRUCTOR: extern "C" fn() = take_over;

/// The shared library that the constructor is in, if it is not in the executable. From there it
/// would run too late, if at all, and the program's own code would run a second time instead.
pub(super) fn library() -> Option<PathBuf> {
    let object = |address: *const libc::c_void| {
        let mut info = MaybeUninit::<libc::Dl_info>::zeroed();
        // SAFETY: `dladdr` takes any address and writes only to `info`, for which zeros are valid.
        unsafe {
            libc::dladdr(address, info.as_mut_ptr());
            info.assume_init()
        }
    };
    // SAFETY: `getauxval` only reads the auxiliary vector.
    let program_headers = unsafe { libc::getauxval(libc::AT_PHDR) };
    let own = object((&raw const CONSTRUCTOR).cast());
    let is_apart = own.dli_fbase != object(program_headers as *const _).dli_fbase;
    // SAFETY: the loader keeps the name of this very code's file for as long as it is loaded.
    let name = || unsafe { CStr::from_ptr(own.dli_fname) }.to_bytes();
    (is_apart && !own.dli_fname.is_null()).then(|| OsStr::from_bytes(name()).into())
}

extern "C" fn take_over() {
    let Some(parent) = std::env::var_os(PARENT_VARIABLE) else { return };
    if parent == WHICH_BUILD {
        exit(i32::from(rustix::io::write(io::stdout(), build().as_bytes()).is_err()));
    }
    // SAFETY: `getauxval` only reads the auxiliary vector. No other thread exists before `main`,
    // so nothing reads the environment meanwhile.
    let privileged = unsafe {
        std::env::remove_var(PARENT_VARIABLE);
        libc::getauxval(libc::AT_SECURE) != 0
    };
    // A set-user-id program must not run code for whoever sets a variable.
    let parent =
        parent.to_str().and_then(|id| Pid::from_raw(id.parse().ok()?)).filter(|_| !privileged);
    let served = parent.is_some_and(|parent| {
        // The parent reads this, and learns from it if a limit of the host was the cause.
        let report = |cause: &io::Error| _ = writeln!(io::stderr(), "{cause}");
        std::panic::catch_unwind(|| work(parent).inspect_err(report).is_ok()).unwrap_or(false)
    });
    exit(i32::from(!served));
}

/// Ends the worker at once. Exit handlers belong to drivers, and may hang after a fault.
pub(super) fn exit(status: i32) -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(status) }
}

fn work(parent: Pid) -> io::Result<()> {
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    if process::getppid() != Some(parent) {
        return Err(io::Error::other("the parent is gone"));
    }
    super::keep_exit_statuses();
    // SAFETY: ignoring a signal runs no code. A write past `ulimit -f` then fails, and kills nothing.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
    let protected = keep_out_of_core_dumps();
    let _ = rustix::thread::set_name(c"tercet-worker");

    // The parent learns of this process's end when the socket closes, so no child may inherit it.
    let socket = io::stdin().as_fd().try_clone_to_owned()?;
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    let sent = super::descriptors::receive(&socket, &mut [0])?.try_into();
    let [links, staging_areas, caller, supervisor, exported_memory, inlet] =
        sent.map_err(|_| io::Error::other("the parent sent no link"))?;
    let region = Region::open(&[links, staging_areas])?;
    let mut ends = LaneEnd::all(&region, &Arc::new(Wakeups([caller, supervisor])));

    let closed = |_| io::Error::other("the parent hung up");
    let first = ends.first_mut().ok_or_else(|| io::Error::other("there is no link"))?;
    let mode = first.receive().map_err(closed)?;
    // A probe goes before every other worker, and can tell the user why there will be none.
    if let (WorkerMode::Probe(_), Err(cause)) = (&mode, &protected) {
        let why = format!("a worker cannot set its /proc/self/coredump_filter: {cause}");
        return first.send(&Response::Offers(Err(why))).map_err(closed);
    }
    protected?;
    match mode {
        WorkerMode::Probe(name) => {
            let offers =
                crate::backend(&name).map_err(|f| f.message).and_then(|backend| backend.probe());
            first.send(&Response::Offers(offers)).map_err(closed)
        }
        WorkerMode::Monitor(spec) => crate::sensors::serve(&spec, first).map_err(closed),
        WorkerMode::Prebuild(compile_request) => {
            first.send(&Response::Prebuilt(Box::new(compile_request.compile()))).map_err(closed)
        }
        WorkerMode::Serve(spec) => {
            // The host's memory must be free again before the next worker asks for it.
            let lifeline = if spec.offer.host_memory { socket } else { raised(socket) };
            crate::cpu::segfault::report_segfaults(lifeline.as_fd());
            let export_handles =
                ExportHandle::all(ExportedMemory(exported_memory), inlet, lifeline)
                    .take(ends.len());
            serve(&spec, ends, &export_handles.collect::<Vec<_>>());
            Ok(())
        }
    }
}

/// Dumping a core would delay the news of a crash, and put the user's data on disk. The limit stops
/// core files, but Linux ignores it for a piped handler, which the filter leaves with no memory to
/// read. The compilers that a worker starts inherit both.
fn keep_out_of_core_dumps() -> io::Result<()> {
    process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })?;
    match File::options().write(true).open("/proc/self/coredump_filter") {
        // This kernel was built without core dumps.
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
        filter => filter?.write_all(b"0"),
    }
}

/// Linux closes a dying process's descriptors from the highest down, and a device's driver takes
/// tens of milliseconds over its own. Above those, the lifeline tells of the end at once.
fn raised(lifeline: OwnedFd) -> OwnedFd {
    rustix::io::fcntl_dupfd_cloexec(&lifeline, 512).unwrap_or(lifeline)
}
