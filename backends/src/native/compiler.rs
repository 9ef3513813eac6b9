//! Runs the system's C compiler.

use rustix::process::{Signal, getpid, getppid, set_parent_process_death_signal};
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Output, Stdio};
use tercet_core::Failure;

/// None of these changes a result: errno and the exception flags are never read.
pub(super) const FLAGS: &str = "-std=gnu11 -O3 -ffp-contract=off -fno-math-errno \
    -fno-trapping-math -fstack-clash-protection -fPIC -shared -nostartfiles -pipe -s -w \
    --param=vect-max-version-for-alias-checks=64 --param=max-unswitch-insns=400";

const THIS_CPU: &str = if cfg!(target_arch = "aarch64") { "-mcpu=native" } else { "-march=native" };

/// A compiler starts programs of its own, which would outlive it. So it runs under a shell, in a
/// process group of their own; told of the worker's death, the shell clears up and ends them all.
const SUPERVISOR: &str = r#"trap 'rm -rf -- "$TMPDIR"; kill -KILL 0' USR1; "$@" & wait $!"#;

pub(super) struct Compiler(pub OsString);

impl Compiler {
    pub fn system() -> Self {
        Self(std::env::var_os("TERCET_CC").filter(|name| !name.is_empty()).unwrap_or("cc".into()))
    }

    /// Its name and version, or why it cannot be used.
    pub fn version(&self) -> Result<String, String> {
        let output = in_folder(|folder| self.run(folder, ["--version".as_ref()]));
        let reason = match output {
            Ok(output) if output.status.success() => return Ok(first_line(&output.stdout)),
            Ok(output) => first_line(&output.stderr),
            Err(error) => error.to_string(),
        };
        Err(format!(
            "cannot run the C compiler `{}` ({reason}); install gcc or clang, or set TERCET_CC",
            self.0.display()
        ))
    }

    /// Builds `source` into a shared object.
    pub fn build(&self, source: &str) -> Result<Vec<u8>, Failure> {
        let built = in_folder(|folder| {
            let (input, object) = (folder.join("kernel.c"), folder.join("kernel.so"));
            std::fs::write(&input, source)?;
            let files = [input.as_os_str(), "-o".as_ref(), object.as_os_str(), "-lm".as_ref()];
            let output =
                self.run(folder, FLAGS.split(' ').chain([THIS_CPU]).map(OsStr::new).chain(files))?;
            let log = String::from_utf8_lossy(&output.stderr);
            match output.status.code() {
                Some(0) => std::fs::read(object).map(Ok),
                // Higher codes are the shell's: the compiler is missing, or was killed.
                Some(1..126) => Ok(Err(Failure::build(log))),
                _ => Err(io::Error::other(format!("{} {}", output.status, log.trim()))),
            }
        });
        built.map_err(|error| {
            Failure::resources(format!("cannot run the C compiler `{}`: {error}", self.0.display()))
        })?
    }

    fn run<'a>(
        &self,
        folder: &Path,
        args: impl IntoIterator<Item = &'a OsStr>,
    ) -> io::Result<Output> {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", SUPERVISOR, "sh"]).arg(&self.0).args(args);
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
}

/// Runs `work` with a private folder that lasts no longer.
fn in_folder<T>(work: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    work(tempfile::Builder::new().prefix("tercet-cc-").tempdir()?.path())
}

fn first_line(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).lines().next().unwrap_or_default().to_owned()
}
