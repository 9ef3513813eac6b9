//! Stopping a job from another thread.

use crate::error::{Error, Result};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::thread;
use std::time::Duration;
use tercet::{Blame, ErrorKind, Runtime};

/// How often a wait for a thread checks for cancellation.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Lets another thread stop a job, which then fails with `cancelled`. Clones share one state.
#[derive(Clone, Debug, Default)]
pub struct Cancellation(Arc<State>);

#[derive(Debug, Default)]
struct State {
    reason: OnceLock<String>,
    /// Weak, since a runtime that stayed open would keep its agents waiting for it.
    runtimes: Mutex<Vec<Weak<Runtime>>>,
}

/// While this lives, cancelling shuts its runtime down.
#[must_use]
pub(crate) struct Registration {
    _runtime: Arc<Runtime>,
}

impl Cancellation {
    /// Stops the work under way and all later work, with `reason` as the error's message.
    /// A runtime on which a job is running is shut down.
    pub fn cancel(&self, reason: impl Into<String>) {
        _ = self.0.reason.set(reason.into());
        let runtimes: Vec<_> = self.runtimes().iter().filter_map(Weak::upgrade).collect();
        runtimes.iter().for_each(|runtime| runtime.shutdown());
    }

    /// Fails once [`cancel`](Self::cancel) has been called.
    pub fn check(&self) -> Result<()> {
        let cancelled = |reason| Err(Error::new(ErrorKind::Cancelled, Blame::Caller, reason));
        self.0.reason.get().map_or(Ok(()), cancelled)
    }

    /// Does `work` that cannot be stopped, such as reading a file, on a thread of its own.
    /// Cancelling ends the wait for the thread, which is left to finish.
    pub fn wait_for<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (sender, result) = mpsc::channel();
        thread::Builder::new().spawn(move || _ = sender.send(work())).map_err(Error::io)?;
        loop {
            match result.recv_timeout(POLL_INTERVAL) {
                Ok(result) => return result,
                Err(RecvTimeoutError::Timeout) => self.check()?,
                Err(lost) => return Err(Error::internal(lost).with_source(lost)),
            }
        }
    }

    /// Has `cancel` shut `runtime` down. Fails if `cancel` has been called already.
    pub(crate) fn register(&self, runtime: &Runtime) -> Result<Registration> {
        let runtime = Arc::new(runtime.clone());
        let mut runtimes = self.runtimes();
        runtimes.retain(|runtime| runtime.strong_count() > 0);
        runtimes.push(Arc::downgrade(&runtime));
        // Checked under the lock, so a `cancel` that comes later finds the runtime.
        self.check().map(|()| Registration { _runtime: runtime })
    }

    fn runtimes(&self) -> MutexGuard<'_, Vec<Weak<Runtime>>> {
        self.0.runtimes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
