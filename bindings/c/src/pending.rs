//! Launches that are submitted now and waited for later.

use crate::error::{guard, tercet_status};
use crate::handle::{Handle, tercet_pending, tercet_receipt};
use crate::launch::{run_with_receipt, tercet_launch, tercet_sequence};
use crate::pointer::non_null;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use tercet::{Canceller, Error, Pending, Receipt, Result, Sequence};

/// A [`Pending`] that threads can share, and that keeps its result.
pub struct Submitted {
    /// The first thread to wait takes it.
    pending: Mutex<Option<Pending>>,
    canceller: Canceller,
    result: OnceLock<Result<Receipt>>,
    process: u32,
}

impl Submitted {
    fn new(sequence: Sequence<'_>) -> Result<Arc<Self>> {
        let (pending, process) = (sequence.submit()?, std::process::id());
        let (canceller, result) = (pending.canceller(), OnceLock::new());
        Ok(Arc::new(Self { pending: Mutex::new(Some(pending)), canceller, result, process }))
    }

    /// Refuses a forked child, in which a thread that it does not have may hold the locks.
    fn of(handle: tercet_pending) -> Result<Arc<Self>> {
        let forked = "the launch belongs to the process that this one was forked from";
        let submitted = Some(handle.get()?).filter(|it| it.process == std::process::id());
        submitted.ok_or_else(|| Error::invalid(forked))
    }

    fn pending(&self) -> MutexGuard<'_, Option<Pending>> {
        self.pending.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait(&self) -> Result<Receipt> {
        let wait = || {
            let pending = self.pending().take();
            pending.ok_or_else(|| Error::internal("a launch's result was lost"))?.wait()
        };
        self.result.get_or_init(wait).clone()
    }

    fn is_done(&self) -> bool {
        self.pending().as_ref().is_some_and(Pending::is_done) || self.result.get().is_some()
    }
}

/// Starts a launch, and returns without its result. It waits only if the queue is full. Later calls
/// that use its buffers see what it wrote, or what was there before if it fails.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tercet_submit(
    launch: Option<&tercet_launch>,
    out: Option<&mut tercet_pending>,
) -> tercet_status {
    // SAFETY: the C caller promises valid pointers.
    let submit =
        || Submitted::new(unsafe { non_null("launch", launch)?.resolve() }?.launch().into());
    guard(|| Handle::create(out, submit))
}

/// `tercet_submit`, for a sequence.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tercet_submit_sequence(
    sequence: Option<&tercet_sequence>,
    out: Option<&mut tercet_pending>,
) -> tercet_status {
    let submit = || {
        // SAFETY: the C caller promises valid pointers.
        let resolved = unsafe { non_null("sequence", sequence)?.resolve() }?;
        Submitted::new(resolved.sequence()?)
    };
    guard(|| Handle::create(out, submit))
}

/// Waits until a quorum agrees or the launch fails, and gives what `tercet_run` would. A later call
/// gives the same again. `receipt` may be NULL.
#[unsafe(no_mangle)]
pub extern "C" fn tercet_pending_wait(
    pending: tercet_pending,
    receipt: Option<&mut tercet_receipt>,
) -> tercet_status {
    run_with_receipt(receipt, || Submitted::of(pending)?.wait())
}

/// Whether the launch has its result, so that `tercet_pending_wait` would return at once.
#[unsafe(no_mangle)]
pub extern "C" fn tercet_pending_is_done(
    pending: tercet_pending,
    out: Option<&mut bool>,
) -> tercet_status {
    guard(|| {
        *non_null("out", out)? = Submitted::of(pending)?.is_done();
        Ok(())
    })
}

/// Fails the launch with `TERCET_CANCELLED`, unless it has already committed. `tercet_pending_wait`
/// says which, and another thread may be in that meanwhile.
#[unsafe(no_mangle)]
pub extern "C" fn tercet_pending_cancel(pending: tercet_pending) -> tercet_status {
    guard(|| Submitted::of(pending).map(|it| it.canceller.cancel()))
}

/// Frees the handle. A launch that is not over goes on, and `tercet_settle` gives its error.
#[unsafe(no_mangle)]
pub extern "C" fn tercet_pending_free(pending: tercet_pending) -> tercet_status {
    guard(|| pending.free())
}
