//! Which executable a worker is.
//!
//! A program that holds the constructor is its own worker. A shared library cannot be started, so
//! it uses the [`COMPANION`] in its folder, which is any program of the same [`build`].

use super::entry::{PARENT_VARIABLE, WHICH_BUILD, build, library};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::time::Duration;
use tercet_backends::WHEELS_VARIABLE;
use tercet_core::Failure;
use tercet_policies::{Blame, ErrorKind};

const COMPANION: &str = "tercet-worker";
const ANSWER_LIMIT: Duration = Duration::from_secs(30);

static WHEELS: OnceLock<OsString> = OnceLock::new();

/// Has workers look for the wheels of NVRTC and ONNX Runtime in these folders: the `sys.path` of
/// the Python that this process runs. Only the first call counts.
pub fn find_wheels_in(folders: &[PathBuf]) {
    let listable = folders.iter().filter(|folder| std::env::join_paths([folder]).is_ok());
    WHEELS.get_or_init(|| std::env::join_paths(listable).unwrap_or_default());
}

/// Fails if this is a shared library, and no worker that suits it is installed.
pub fn check_worker_program() -> Result<(), Failure> {
    let refusal =
        |why: io::Error| Failure::new(ErrorKind::WorkerLost, Blame::Host, why.to_string());
    command().map(drop).map_err(refusal)
}

/// The command for the worker's executable.
pub(super) fn command() -> io::Result<Command> {
    // Held open, so that an upgrade on disk does not reach the workers of a running program.
    static CHECKED: OnceLock<File> = OnceLock::new();
    let mut command = match (CHECKED.get(), library()) {
        (Some(companion), _) => command_for(companion),
        (None, Some(library)) => {
            let companion = companion_of(&library)?;
            command_for(CHECKED.get_or_init(|| companion))
        }
        (None, None) => Command::new("/proc/self/exe"),
    };
    command.arg0("tercet-worker").env(PARENT_VARIABLE, std::process::id().to_string());
    Ok(with_environment(command))
}

/// The command for a worker that is an interpreter. Its last argument is the parent's process id,
/// since [`PARENT_VARIABLE`] would have the worker begin while its library is still being loaded.
pub(super) fn interpreter(program: &OsStr, args: &[OsString]) -> Command {
    let mut command = Command::new(program);
    // The order of a set of strings would otherwise differ from lane to lane.
    command.args(args).arg(std::process::id().to_string()).env("PYTHONHASHSEED", "0");
    with_environment(command)
}

fn with_environment(mut command: Command) -> Command {
    // ONNX Runtime reads this before any call can tell it to send nothing.
    command.env("ORT_DISABLE_TELEMETRY", "1");
    command.envs(WHEELS.get().map(|folders| (WHEELS_VARIABLE, folders)));
    command
}

fn command_for(program: &File) -> Command {
    Command::new(format!("/proc/self/fd/{}", program.as_raw_fd()))
}

/// Opens the executable beside `library`, and checks that it is of the same build.
fn companion_of(library: &Path) -> io::Result<File> {
    let path = library.canonicalize().unwrap_or_else(|_| library.into()).with_file_name(COMPANION);
    let refusal = |problem: String| {
        io::Error::other(format!(
            "the library's worker, {}, {problem}; it must be the `tercet` command of {}",
            path.display(),
            build()
        ))
    };
    // The clone is numbered above the standard streams, which a child replaces before it starts.
    let checked = File::open(&path).and_then(|file| file.try_clone()).and_then(|file| {
        let answer = build_of(&file)?;
        Ok((file, answer))
    });
    match checked.map_err(|cause| refusal(format!("cannot be run: {cause}")))? {
        (file, answer) if answer == build() => Ok(file),
        (_, answer) if answer.starts_with("Tercet ") => Err(refusal(format!("is {answer}"))),
        _ => Err(refusal("is some other program".into())),
    }
}

fn build_of(program: &File) -> io::Result<String> {
    let (answers, far_end) = UnixStream::pair()?;
    answers.set_read_timeout(Some(ANSWER_LIMIT))?;
    let mut child = command_for(program)
        .env(PARENT_VARIABLE, WHICH_BUILD)
        .stdin(Stdio::null())
        .stdout(OwnedFd::from(far_end))
        .stderr(Stdio::null())
        .spawn()?;
    let mut answer = Vec::new();
    let read = answers.take(256).read_to_end(&mut answer);
    let _ = child.kill().and_then(|()| child.wait());
    // A timeout is `EAGAIN`, which would be mistaken for the host's limit on processes.
    read.map_err(|_| io::Error::other("it does not answer"))?;
    Ok(String::from_utf8_lossy(&answer).into())
}
