//! The calling thread's signal mask.

/// Makes this thread's writes to a pipe with no reader, or past the limit on a file's size, fail
/// rather than end the process.
pub fn survive_failed_writes() {
    // SAFETY: all zeros is a valid set, and the calls change only it and this thread's mask.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sigemptyset(&raw mut set);
        libc::sigaddset(&raw mut set, libc::SIGPIPE);
        libc::sigaddset(&raw mut set, libc::SIGXFSZ);
        libc::pthread_sigmask(libc::SIG_BLOCK, &raw const set, std::ptr::null_mut());
    }
}
