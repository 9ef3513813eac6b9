//! What is special about PoCL: its threads, its cache folder, and the format of its binaries.

use crate::host::{folder_failure, thread_failure};
use std::io::Write;
use std::path::PathBuf;
use tercet_core::Failure;

/// How the name of PoCL's platform starts.
const PLATFORM: &str = "Portable Computing Language";
const FOLDER_VARIABLE: &str = "POCL_CACHE_DIR";
/// More than PoCL's compiler writes for a kernel of the usual size.
const TRIAL_BYTES: usize = 1 << 20;

/// PoCL starts a thread for every core of the machine, whatever the worker may use. It renamed this
/// setting in version 4.
pub(super) fn thread_settings(threads: usize) -> [(&'static str, String); 2] {
    ["POCL_MAX_PTHREAD_COUNT", "POCL_CPU_MAX_CU_COUNT"].map(|name| (name, threads.to_string()))
}

pub(super) fn is_pocl(platform: &str) -> bool {
    platform.starts_with(PLATFORM)
}

/// Fails if `platform` is PoCL and cannot write its cache or start a process. PoCL itself gives no
/// reason when that happens.
pub(super) fn check_host(platform: &str) -> Result<(), Failure> {
    if !is_pocl(platform) {
        return Ok(());
    }
    // This follows PoCL's own rule, which is not quite XDG's.
    let named = |name| std::env::var_os(name).filter(|dir| !dir.is_empty()).map(PathBuf::from);
    let caches = named("XDG_CACHE_HOME").or_else(|| Some(named("HOME")?.join(".cache")));
    let usual = caches.unwrap_or("/tmp".into()).join("pocl");
    let folder = named(FOLDER_VARIABLE).unwrap_or(usual);
    std::fs::create_dir_all(&folder)
        .and_then(|()| tempfile::tempfile_in(&folder)?.write_all(&vec![1; TRIAL_BYTES]))
        .map_err(|cause| folder_failure(&folder, FOLDER_VARIABLE, &cause))?;
    // PoCL links in a child process, which counts against the same limit as a thread.
    let trial = std::thread::Builder::new().spawn(|| ());
    trial.map(drop).map_err(|cause| thread_failure("PoCL's linker", &cause))
}

/// The part of a binary on which two runs of the compiler must agree. For other drivers that is all
/// of it. PoCL's binary begins with a digest of the options, and with bitcode that names a
/// temporary file; only the machine code and parameters after those count.
pub(super) fn machine_code(binary: &[u8]) -> &[u8] {
    /// The offset of the bitcode's length.
    const LENGTH_AT: usize = 77;
    let after_bitcode = || {
        let (len, rest) = binary.get(LENGTH_AT..)?.split_first_chunk()?;
        rest.get(usize::try_from(u64::from_le_bytes(*len)).ok()?..)
    };
    let is_pocls = binary.starts_with(b"poclbin");
    let has_code = |rest: &&[u8]| is_pocls && rest.windows(4).any(|it| it == b"\x7fELF");
    after_bitcode().filter(has_code).unwrap_or(binary)
}
