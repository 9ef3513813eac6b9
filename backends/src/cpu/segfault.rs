//! Tells the parent which signal ended a worker, and which buffer its kernel overran.
//!
//! Buffers lie far apart, so the one nearest to the faulting address is taken to be the one
//! overrun. The signal handler writes a [`Note`] to a socket that the parent holds, and then lets
//! the signal end the process. The note has the signal too, for a parent that gets no exit status.

use std::ffi::{c_int, c_void};
use std::io::Read;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicUsize};

/// An `int` subscript reaches this far, with elements of 8 bytes.
const MAX_OVERRUN: usize = 16 << 30;

const BAD_ACCESSES: [&str; 4] = [
    "read outside its buffers",
    "wrote outside its buffers",
    "read or wrote outside its buffers",
    "wrote to an `in` buffer",
];

/// The address, length and operand of the buffers that were last given to kernels, in a ring.
static RECENT_BINDINGS: [[AtomicUsize; 3]; 64] = [const { [const { AtomicUsize::new(0) }; 3] }; 64];
static NEXT_BINDING: AtomicUsize = AtomicUsize::new(0);
static PARENT_SOCKET: AtomicI32 = AtomicI32::new(-1);

/// Records that a kernel is about to get this buffer.
pub(crate) fn note_binding(start: *mut u8, len: usize, operand: u32) {
    let at = NEXT_BINDING.load(Relaxed);
    NEXT_BINDING.store((at + 1) % RECENT_BINDINGS.len(), Relaxed);
    let values = [start.addr(), len, operand as usize];
    RECENT_BINDINGS
        .get(at)
        .into_iter()
        .flatten()
        .zip(values)
        .for_each(|(to, value)| to.store(value, Relaxed));
}

/// Installs the handler for each signal by which a processor reports bad code.
/// `socket` must stay open for as long as kernels run.
pub fn report_segfaults(socket: BorrowedFd<'_>) {
    PARENT_SOCKET.store(socket.as_raw_fd(), Relaxed);
    // SAFETY: zeros are a valid `sigaction`, and the handler has the type that `SA_SIGINFO` needs.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (handle as *const () as usize, libc::SA_SIGINFO);
        for signal in [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGTRAP] {
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    }
}

/// What a worker sent as it died.
#[derive(Clone, Copy)]
pub struct Note {
    /// The signal that ended the worker.
    pub signal: c_int,
    /// What the kernel did, and to which operand.
    pub access: Option<(&'static str, u32)>,
}

/// The note on a dead worker's socket, if it sent one.
pub fn read_note(mut socket: &UnixStream) -> Option<Note> {
    let mut note = [0_u32; 3];
    socket.read_exact(bytemuck::cast_slice_mut(&mut note)).ok()?;
    let [signal, access, operand] = note;
    let access = BAD_ACCESSES.get(access as usize).map(|access| (*access, operand));
    Some(Note { signal: signal as c_int, access })
}

/// The distance to the nearest buffer, and its operand. In a tie, the latest binding wins.
fn nearest(address: usize) -> Option<(usize, usize)> {
    let (newer, older) = RECENT_BINDINGS.split_at_checked(NEXT_BINDING.load(Relaxed))?;
    let distances = older.iter().chain(newer).rev().filter_map(|entry| {
        let [start, len, operand] = entry.each_ref().map(|value| value.load(Relaxed));
        let distance = start
            .saturating_sub(address)
            .max(address.saturating_add(1).saturating_sub(start + len));
        (start != 0 && distance < MAX_OVERRUN).then_some((distance, operand))
    });
    distances.min_by_key(|(distance, _)| *distance)
}

/// # Safety
/// `context` must be a signal handler's.
#[cfg(target_arch = "x86_64")]
unsafe fn was_write(context: *const libc::ucontext_t) -> Option<bool> {
    // SAFETY: the caller vouches for the pointer. The second bit of a page fault's error code
    // marks a write.
    Some(unsafe { *(*context).uc_mcontext.gregs.get(libc::REG_ERR as usize)? } & 2 != 0)
}

#[cfg(not(target_arch = "x86_64"))]
unsafe fn was_write(_: *const libc::ucontext_t) -> Option<bool> {
    None
}

extern "C" fn handle(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: Linux passes both pointers, and all three calls may be made in a handler. A signal
    // that a process sent has a code of 0 or less, and no address.
    unsafe {
        let has_address = signal == libc::SIGSEGV && (*info).si_code > 0;
        let mut note = [signal as u32, u32::MAX, 0];
        if let Some((distance, operand)) =
            has_address.then(|| (*info).si_addr().addr()).and_then(nearest)
        {
            let access =
                if distance == 0 { 3 } else { was_write(context.cast()).map_or(2, u32::from) };
            note = [signal as u32, access, operand as u32];
        }
        libc::write(PARENT_SOCKET.load(Relaxed), note.as_ptr().cast(), size_of_val(&note));
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}
