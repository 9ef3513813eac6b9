//! The calling thread's signal mask.

/// Makes a write by this thread to a pipe with no reader fail, rather than end the process.
pub fn survive_broken_pipes() {
    // SAFETY: all zeros is a valid set, and the calls change only it and this thread's mask.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sigemptyset(&raw mut set);
        libc::sigaddset(&raw mut set, libc::SIGPIPE);
        libc::pthread_sigmask(libc::SIG_BLOCK, &raw const set, std::ptr::null_mut());
    }
}
