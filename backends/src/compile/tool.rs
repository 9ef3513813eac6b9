//! Runs a compiler that is a program.

use crate::host::{HostLimit, build_failure, folder_failure, or_host_limit};
use rustix::process::{Signal, getpid, getppid, set_parent_process_death_signal};
use std::ffi::OsStr;
use std::fmt::Display;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Output, Stdio};
use tercet_core::Failure;

/// A compiler's subprocesses would outlive a killed worker. So the compiler runs under a shell, in
/// a new process group. When the worker dies, the shell removes its files and kills the group.
const WRAPPER_SCRIPT: &str = r#"trap 'rm -rf -- "$TMPDIR"; kill -KILL 0' USR1; "$@" & wait $!"#;

/// Has `program` turn `input`, saved under `name`, into the file that follows `-o`.
pub(crate) fn translate<'a>(
    program: &OsStr,
    name: &Path,
    input: &[u8],
    options: impl IntoIterator<Item = &'a OsStr>,
    libraries: &[&str],
) -> Result<Vec<u8>, Failure> {
    let no_room = |cause| folder_failure(&std::env::temp_dir(), "TMPDIR", &cause);
    let folder = tempfile::Builder::new().prefix("tercet-cc-").tempdir().map_err(no_room)?;
    let (from, to) = (folder.path().join(name), folder.path().join("output"));
    std::fs::write(&from, input).map_err(no_room)?;
    let mut args: Vec<&OsStr> = options.into_iter().collect();
    args.extend([from.as_os_str(), "-o".as_ref(), to.as_os_str()]);
    args.extend(libraries.iter().map(OsStr::new));
    let output = run(program, folder.path(), args)?;
    match output.status.code() {
        Some(0) => std::fs::read(&to).map_err(|cause| cannot_run(program, cause)),
        _ => Err(explain(program, &output)),
    }
}

/// The output of `program --version`. This uses no temporary folder, so that cached code still
/// runs on a host that has none.
pub(crate) fn version(program: &OsStr) -> Result<String, Failure> {
    let output = run(program, Path::new(""), ["--version".as_ref()])?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into()),
        false => Err(explain(program, &output)),
    }
}

fn explain(program: &OsStr, output: &Output) -> Failure {
    let log = String::from_utf8_lossy(&output.stderr);
    let stopped = || cannot_run(program, format_args!("{} {}", output.status, log.trim()));
    // Codes from 126 to 254 are the shell's: the compiler is missing, or was killed.
    match (output.status.code(), HostLimit::in_log(&log)) {
        (Some(1..126 | 255), _) => build_failure(&log),
        (_, Some(limit)) => limit.failure(stopped()),
        (Some(126 | 127), None) => stopped(),
        (_, None) => HostLimit::SIGNAL.failure(stopped()),
    }
}

fn cannot_run(program: &OsStr, why: impl Display) -> Failure {
    let message = format!("cannot run the compiler `{}`: {why}", program.display());
    or_host_limit(Failure::resources(message))
}

fn run<'a>(
    program: &OsStr,
    folder: &Path,
    args: impl IntoIterator<Item = &'a OsStr>,
) -> Result<Output, Failure> {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", WRAPPER_SCRIPT, "sh"]).arg(program).args(args);
    command.env("TMPDIR", folder).env("LC_ALL", "C").stdin(Stdio::null()).process_group(0);
    let worker = getpid();
    let watch_worker = move || {
        set_parent_process_death_signal(Some(Signal::USR1))?;
        if getppid() == Some(worker) { Ok(()) } else { Err(io::ErrorKind::Interrupted.into()) }
    };
    // SAFETY: the closure makes two system calls, and neither allocates nor takes a lock.
    unsafe { command.pre_exec(watch_worker) };
    command.output().map_err(|cause| cannot_run(program, cause))
}
