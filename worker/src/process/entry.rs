//! How a worker process begins.
//!
//! A worker is the calling program's own executable, started again with [`PARENT_VARIABLE`] set. A
//! constructor takes over before `main`, so a program needs no second binary and no code of its
//! own.

use super::ending::keep_exit_statuses;
use crate::function::Loader;
use crate::link::{
    Disconnected, ExportedMemory, LaneEnd, LaneExports, Region, Response, Wakeups, WorkerMode,
    descriptors,
};
use crate::serve::{compile, exit, printing, serve_lanes};
use rustix::process::{self, Pid, Resource, Rlimit, Signal};
use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::io::{self, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;
use tercet_backends::{Backend, backend, backend_names, segfault, watch_sensors};

/// Holds the parent's process id in a worker's environment.
pub(super) const PARENT_VARIABLE: &str = "TERCET_WORKER_OF";
/// In place of a parent's id, this asks a program to print its [`build`] and end.
pub(super) const WHICH_BUILD: &str = "which-build";

// The section's number puts this before the program's own constructors, such as those of C++ globals.
#[used]
// SAFETY: the C runtime calls each entry of this section once, before `main`, and `take_over` is a
// C function that ignores any arguments.
#[unsafe(link_section = ".init_array.00100")]
static CONSTRUCTOR: extern "C" fn() = take_over;

/// What two programs must have in common to understand each other's messages.
pub(super) fn build() -> String {
    let features = backend_names().chain(cfg!(feature = "inject").then_some("inject"));
    let (version, source) = (env!("CARGO_PKG_VERSION"), env!("TERCET_SOURCE_HASH"));
    format!("Tercet {version} (source {source}) with {}", features.collect::<Vec<_>>().join(", "))
}

/// Refuses a parent of another build, such as one that was started before an upgrade.
fn check_parent(greeting: &[u8]) -> io::Result<()> {
    let parent = String::from_utf8_lossy(greeting);
    let (parent, own) = (parent.trim_end_matches('\0'), build());
    if parent == own {
        return Ok(());
    }
    let parent = if parent.is_empty() { "an earlier Tercet" } else { parent };
    Err(io::Error::other(format!(
        "the worker is of another build: it is {own}, and the program is {parent}. If Tercet was \
         upgraded while the program ran, restart the program"
    )))
}

/// The shared library that holds the constructor, or `None` if the executable does. A program that
/// loads such a library cannot be its own worker: its `main` might run first.
///
/// Naming [`CONSTRUCTOR`] here also makes a C linker keep it, when this is a static library.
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
    let is_in_library = own.dli_fbase != object(program_headers as *const _).dli_fbase;
    // SAFETY: the loader keeps the name of this very code's file for as long as it is loaded.
    let name = || unsafe { CStr::from_ptr(own.dli_fname) }.to_bytes();
    (is_in_library && !own.dli_fname.is_null()).then(|| OsStr::from_bytes(name()).into())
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
    serve(parent.to_str().and_then(|id| Pid::from_raw(id.parse().ok()?)).filter(|_| !privileged))
}

/// Makes this Python interpreter a worker of the process `parent`, which started it for that.
pub fn serve_as_interpreter(parent: i32, loader: Loader) -> ! {
    crate::function::PYTHON.get_or_init(|| loader);
    serve(Pid::from_raw(parent))
}

fn serve(parent: Option<Pid>) -> ! {
    let served = parent.is_some_and(|parent| {
        // The parent reads this, and learns from it if a limit of the host was the cause.
        let report = |cause: &io::Error| _ = writeln!(io::stderr(), "{cause}");
        std::panic::catch_unwind(|| run_worker(parent).inspect_err(report).is_ok()).unwrap_or(false)
    });
    exit(i32::from(!served));
}

fn run_worker(parent: Pid) -> io::Result<()> {
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    if process::getppid() != Some(parent) {
        return Err(io::Error::other("the parent is gone"));
    }
    keep_exit_statuses();
    // SAFETY: ignoring a signal runs no code. A write past `ulimit -f` then fails, and kills
    // nothing.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
    let no_core_dumps = keep_out_of_core_dumps();
    let _ = rustix::thread::set_name(c"tercet-worker");

    // The parent learns of this process's end when the socket closes, so no child may inherit it.
    let socket = io::stdin().as_fd().try_clone_to_owned()?;
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    let mut greeting = [0; 4096];
    let sent = descriptors::receive(&socket, &mut greeting)?.try_into();
    check_parent(&greeting)?;
    let [links, staging_areas, caller, supervisor, exported_memory, sender] =
        sent.map_err(|_| io::Error::other("the parent sent no link"))?;
    let region = Region::open(&[links, staging_areas])?;
    let mut ends = LaneEnd::all(&region, &Arc::new(Wakeups([caller, supervisor])));

    let hung_up = |Disconnected| io::Error::other("the parent hung up");
    let first = ends.first_mut().ok_or_else(|| io::Error::other("there is no link"))?;
    let mode = first.receive().map_err(hung_up)?;
    // A probe is the first worker to start, so it tells the user why no other will.
    if let (WorkerMode::Probe(_), Err(cause)) = (&mode, &no_core_dumps) {
        let why = format!("a worker cannot set its /proc/self/coredump_filter: {cause}");
        return first.send(&Response::Offers(Err(why))).map_err(hung_up);
    }
    no_core_dumps?;
    match mode {
        WorkerMode::Probe(name) => {
            let offers = backend(&name).map_err(|it| it.message).and_then(Backend::probe);
            first.send(&Response::Offers(offers)).map_err(hung_up)
        }
        WorkerMode::Monitor(spec) => {
            watch_sensors(&spec, |sensed| first.send(&Response::Sensed(Box::new(sensed))))
                .map_err(hung_up)
        }
        WorkerMode::Prebuild(request) => {
            first.send(&Response::Prebuilt(Box::new(compile(&request)))).map_err(hung_up)
        }
        WorkerMode::Serve(spec) => {
            if printing::is_wanted() {
                printing::set_up()?;
            }
            // The news of a worker's end starts the next one. If the device's memory is the
            // host's, that memory must be free by then, so the news is not hurried.
            let socket = if spec.offer.host_memory { socket } else { closed_first(socket) };
            segfault::report_segfaults(socket.as_fd());
            let exports = LaneExports::all(ExportedMemory(exported_memory), sender, socket);
            let exports: Vec<_> = exports.take(spec.lanes as usize).collect();
            serve_lanes(&spec, ends, &exports);
            Ok(())
        }
    }
}

/// Dumping a core would delay the news of a crash, and put the user's data on disk. The limit stops
/// core files. Linux ignores the limit when it pipes dumps to a program, so the filter also leaves
/// all memory out of them. The compilers that a worker starts inherit both settings.
fn keep_out_of_core_dumps() -> io::Result<()> {
    process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })?;
    match File::options().write(true).open("/proc/self/coredump_filter") {
        // This kernel was built without core dumps.
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
        filter => filter?.write_all(b"0"),
    }
}

/// Gives the socket a high number. Linux closes a dying process's descriptors from the highest
/// down, and a device's take tens of milliseconds each, which would delay the news of the end.
fn closed_first(control_socket: OwnedFd) -> OwnedFd {
    rustix::io::fcntl_dupfd_cloexec(&control_socket, 512).unwrap_or(control_socket)
}
