//! Statuses, and each thread's last error.

use crate::handle::{Handle, tercet_receipt};
use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};
use tercet::{Error, ErrorKind, Result};

/// Success, or the kind of error. `tercet_last_error` has the rest.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum tercet_status {
    TERCET_OK = 0,
    TERCET_INVALID_INPUT = 1,
    TERCET_BUILD = 2,
    TERCET_UNSUPPORTED = 3,
    TERCET_NO_DEVICE = 4,
    TERCET_RESOURCES = 5,
    TERCET_MISMATCH = 6,
    TERCET_NONDETERMINISTIC = 7,
    TERCET_NUMERICS = 8,
    TERCET_KERNEL_FAULT = 9,
    TERCET_KERNEL_REPORTED = 10,
    TERCET_TIMEOUT = 11,
    TERCET_WORKER_LOST = 12,
    TERCET_DEVICE_LOST = 13,
    TERCET_CANCELLED = 14,
    TERCET_INTERNAL = 15,
}

/// Who is to blame, as far as experiments show.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum tercet_blame {
    TERCET_BLAME_UNKNOWN = 0,
    TERCET_BLAME_CALLER = 1,
    TERCET_BLAME_KERNEL = 2,
    TERCET_BLAME_HARDWARE = 3,
    TERCET_BLAME_DRIVER = 4,
    TERCET_BLAME_RUNTIME = 5,
    TERCET_BLAME_HOST = 6,
}

/// The state that an error leaves behind.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum tercet_guarantee {
    /// An internal check failed. The runtime refuses all further work.
    TERCET_GUARANTEE_NONE = 0,
    /// The runtime works, and the error names the buffers that were lost.
    TERCET_GUARANTEE_BASIC = 1,
    /// Every buffer is as it was before the call.
    TERCET_GUARANTEE_STRONG = 2,
}

/// Why a call failed.
#[repr(C)]
pub struct tercet_error {
    kind: tercet_status,
    blame: tercet_blame,
    guarantee: tercet_guarantee,
    /// What the kernel wrote to its status argument, or 0.
    code: u32,
    /// What happened, for a person.
    message: *const c_char,
    /// The kind, the blame and the guarantee as they are spelt in receipts.
    kind_name: *const c_char,
    blame_name: *const c_char,
    guarantee_name: *const c_char,
    /// The names of the buffers that were lost, and then NULL.
    lost_buffers: *const *const c_char,
    /// The launch of a sequence and the argument that were refused, from 0. Otherwise -1.
    step: i64,
    argument: i64,
    /// Null unless the launch was placed. It is freed with the error.
    receipt: tercet_receipt,
}

/// A thread's last error, with the memory that its pointers point to.
struct StoredError {
    error: tercet_error,
    _texts: Vec<CString>,
    _lost: Vec<*const c_char>,
}

impl Drop for StoredError {
    fn drop(&mut self) {
        let _ = self.error.receipt.free();
    }
}

thread_local!(static LAST: RefCell<Option<StoredError>> = const { RefCell::new(None) });

fn describe(error: &Error) -> StoredError {
    use tercet::{Blame, Guarantee};
    use {tercet_blame::*, tercet_guarantee::*, tercet_status::*};
    let mut texts = Vec::new();
    let mut keep = |text: &str| {
        texts.push_mut(CString::new(text.replace('\0', "\\0")).unwrap_or_default()).as_ptr()
    };
    let lost: Vec<_> = error.lost_buffers().map(&mut keep).chain([std::ptr::null()]).collect();
    let error = tercet_error {
        kind: match error.kind() {
            ErrorKind::InvalidInput => TERCET_INVALID_INPUT,
            ErrorKind::Build => TERCET_BUILD,
            ErrorKind::Unsupported => TERCET_UNSUPPORTED,
            ErrorKind::NoDevice => TERCET_NO_DEVICE,
            ErrorKind::Resources => TERCET_RESOURCES,
            ErrorKind::Mismatch => TERCET_MISMATCH,
            ErrorKind::Nondeterministic => TERCET_NONDETERMINISTIC,
            ErrorKind::Numerics => TERCET_NUMERICS,
            ErrorKind::KernelFault => TERCET_KERNEL_FAULT,
            ErrorKind::KernelReported => TERCET_KERNEL_REPORTED,
            ErrorKind::Timeout => TERCET_TIMEOUT,
            ErrorKind::WorkerLost => TERCET_WORKER_LOST,
            ErrorKind::DeviceLost => TERCET_DEVICE_LOST,
            ErrorKind::Cancelled => TERCET_CANCELLED,
            ErrorKind::Internal => TERCET_INTERNAL,
        },
        blame: match error.blame() {
            Blame::Caller => TERCET_BLAME_CALLER,
            Blame::Kernel => TERCET_BLAME_KERNEL,
            Blame::Hardware => TERCET_BLAME_HARDWARE,
            Blame::Driver => TERCET_BLAME_DRIVER,
            Blame::Runtime => TERCET_BLAME_RUNTIME,
            Blame::Host => TERCET_BLAME_HOST,
            Blame::Unknown => TERCET_BLAME_UNKNOWN,
        },
        guarantee: match error.guarantee() {
            Guarantee::Strong => TERCET_GUARANTEE_STRONG,
            Guarantee::Basic => TERCET_GUARANTEE_BASIC,
            Guarantee::None => TERCET_GUARANTEE_NONE,
        },
        code: error.code().unwrap_or(0),
        message: keep(error.message()),
        kind_name: keep(error.kind().name()),
        blame_name: keep(error.blame().name()),
        guarantee_name: keep(error.guarantee().name()),
        lost_buffers: lost.as_ptr(),
        step: error.step().map_or(-1, |step| step as i64),
        argument: error.argument().map_or(-1, |(_, argument)| argument as i64),
        receipt: error.receipt().cloned().map(Handle::new).unwrap_or_default(),
    };
    StoredError { error, _texts: texts, _lost: lost }
}

/// Runs the body of a C function. Nothing unwinds out of it.
pub fn guard(body: impl FnOnce() -> Result<()>) -> tercet_status {
    let result = catch_unwind(AssertUnwindSafe(body));
    let Err(error) = result.unwrap_or_else(|_| Err(Error::internal("the library panicked"))) else {
        return tercet_status::TERCET_OK;
    };
    let stored = describe(&error);
    let kind = stored.error.kind;
    // This fails only while the thread is ending, when nobody can ask for the error.
    let _ = LAST.try_with(|last| last.replace(Some(stored)));
    kind
}

/// This thread's latest error, or NULL if it has had none. It is valid until the next.
#[unsafe(no_mangle)]
pub extern "C" fn tercet_last_error() -> *const tercet_error {
    let last = LAST.try_with(|last| last.borrow().as_ref().map(|stored| &raw const stored.error));
    last.ok().flatten().unwrap_or_default()
}
