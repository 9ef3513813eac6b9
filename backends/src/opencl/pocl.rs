//! What PoCL takes from the host: threads, and a folder for its compiler's files.

use crate::host_limit::check_compiler_needs;
use std::path::PathBuf;
use tercet_core::Failure;

/// What the name of its platform starts with.
const PLATFORM: &str = "Portable Computing Language";
const FOLDER_VARIABLE: &str = "POCL_CACHE_DIR";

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
    check_compiler_needs(&named(FOLDER_VARIABLE).unwrap_or(usual), FOLDER_VARIABLE)
}
