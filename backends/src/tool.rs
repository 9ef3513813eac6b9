//! Runs a compiler that is a program.

use rustix::process::{Signal, getpid, getppid, set_parent_process_death_signal};
use std::ffi::OsStr;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Output, Stdio};
use tercet_core::Failure;

/// A compiler starts programs of its own, which would outlive it. So it runs under a shell, in a
/// process group of their own; told of the worker's death, the shell clears up and ends them all.
const SUPERVISOR: &str = r#"trap 'rm -rf -- "$TMPDIR"; kill -KILL 0' USR1; "$@" & wait $!"#;

/// Has `program` turn `input`, saved under `name`, into the file that follows `-o`.
pub(crate) fn translate<'a>(
    program: &OsStr,
    name: &Path,
    input: &[u8],
    options: impl IntoIterator<Item = &'a OsStr>,
    libraries: &[&str],
) -> Result<Vec<u8>, Failure> {
    let built = in_folder(|folder| {
        let (from, to) = (folder.join(name), folder.join("output"));
        std::fs::write(&from, input)?;
        let mut args: Vec<&OsStr> = options.into_iter().collect();
        args.extend([from.as_os_str(), "-o".as_ref(), to.as_os_str()]);
        args.extend(libraries.iter().map(OsStr::new));
        let output = run(program, folder, args)?;
        let log = String::from_utf8_lossy(&output.stderr);
        match output.status.code() {
            Some(0) => std::fs::read(&to).map(Ok),
            // Codes between these are the shell's: the compiler is missing, or was killed.
            Some(1..126 | 255) => Ok(Err(Failure::build(log))),
            _ => Err(io::Error::other(format!("{} {}", output.status, log.trim()))),
        }
    });
    built.map_err(|error| {
        Failure::resources(format!("cannot run the compiler `{}`: {error}", program.display()))
    })?
}

pub(crate) fn run<'a>(
    program: &OsStr,
    folder: &Path,
    args: impl IntoIterator<Item = &'a OsStr>,
) -> io::Result<Output> {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", SUPERVISOR, "sh"]).arg(program).args(args);
    command.env("TMPDIR", folder).env("LC_ALL", "C").stdin(Stdio::null()).process_group(0);
    let worker = getpid();
    let watch_worker = move || {
        set_parent_process_death_signal(Some(Signal::USR1))?;
        if getppid() == Some(worker) { Ok(()) } else { Err(io::ErrorKind::Interrupted.into()) }
    };
    // SAFETY: the closure makes two system calls, and neither allocates nor takes a lock.
    unsafe { command.pre_exec(watch_worker) };
    command.output()
}

/// Runs `work` with a private folder that lasts no longer.
pub(crate) fn in_folder<T>(work: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    work(tempfile::Builder::new().prefix("tercet-cc-").tempdir()?.path())
}
