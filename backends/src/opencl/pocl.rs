//! What PoCL takes from the host: threads, and a folder for its compiler's files.

use crate::host_limit::{folder_failure, thread_failure};
use std::io::Write;
use std::path::PathBuf;
use tercet_core::Failure;

/// What the name of its platform starts with.
const PLATFORM: &str = "Portable Computing Language";
const FOLDER_VARIABLE: &str = "POCL_CACHE_DIR";
/// More than its compiler writes for a kernel of the usual size.
const TRIAL_BYTES: usize = 1 << 20;

/// PoCL starts a thread for every core of the machine, whatever the worker may use. It renamed this
/// setting in version 4.
pub(super) fn thread_settings(threads: usize) -> [(&'static str, String); 2] {
    ["POCL_MAX_PTHREAD_COUNT", "POCL_CPU_MAX_CU_COUNT"].map(|name| (name, threads.to_string()))
}

/// Fails if `platform` is PoCL, and the host denies it something. PoCL itself does not say.
pub(super) fn check_host(platform: &str) -> Result<(), Failure> {
    if !platform.starts_with(PLATFORM) {
        return Ok(());
    }
    let named = |name| std::env::var_os(name).filter(|dir| !dir.is_empty()).map(PathBuf::from);
    let caches = named("XDG_CACHE_HOME").or_else(|| Some(named("HOME")?.join(".cache")));
    let usual = caches.unwrap_or("/tmp".into()).join("pocl");
    let folder = named(FOLDER_VARIABLE).unwrap_or(usual);
    std::fs::create_dir_all(&folder)
        .and_then(|()| tempfile::tempfile_in(&folder)?.write_all(&vec![1; TRIAL_BYTES]))
        .map_err(|cause| folder_failure(&folder, FOLDER_VARIABLE, &cause))?;
    // It links in a child process, which counts against the same limit as a thread.
    let trial = std::thread::Builder::new().spawn(|| ());
    trial.map(drop).map_err(|cause| thread_failure("PoCL's linker", &cause))
}
