//! Launches that are made now and waited for later.

use super::inner::RuntimeInner;
use super::launch::{Launch, Sequence, receipt_of};
use super::operation::{OpenCall, Outcome, refuse_in_check};
use crate::driver::{Driver, SharedDriver};
use crate::error::Result;
use crate::receipt::Receipt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;
use tercet_core::Ticket;

/// A launch in flight. [`wait`](Self::wait) for it, or await it.
///
/// If it is dropped, the launch goes on, and `settle` gives its error.
#[derive(Debug)]
#[must_use = "wait for it, or you will not know whether the launch failed"]
pub struct Pending {
    runtime: Arc<RuntimeInner>,
    /// `None` once it has given its result.
    open: Option<OpenCall>,
}

impl Launch<'_> {
    /// See [`Sequence::submit`].
    pub fn submit(self) -> Result<Pending> {
        Sequence::from(self).submit()
    }
}

impl Sequence<'_> {
    /// Starts it, and returns without its result. It waits only if the queue is full. Later calls
    /// that use its buffers see what it wrote, or what was there before if it fails.
    pub fn submit(self) -> Result<Pending> {
        let runtime = Arc::clone(self.runtime);
        Ok(Pending { open: Some(self.operation()?.start()?), runtime })
    }
}

impl Pending {
    /// Waits until a quorum agrees, or the launch fails.
    pub fn wait(mut self) -> Result<Receipt> {
        let Self { runtime, open } = &mut self;
        refuse_in_check(&runtime.shared)?;
        let (shared, (ticket, deadline)) =
            (&runtime.shared, open.as_ref().map(|it| (it.ticket, it.deadline)).unzip());
        let deadline = deadline.unwrap_or_default();
        let mut step = |driver: &mut Driver, now: Duration, waker: Option<&Waker>| {
            OpenCall::poll(open, shared, (driver, now, waker))
        };
        let outcome = shared.block_unless_interrupted(shared.now(), deadline, &mut step);
        receipt_of(outcome.unwrap_or_else(|| {
            shared.with(|driver, _| ticket.map(|ticket| driver.cancel(ticket)));
            shared.block_on(deadline, step)
        }))
    }

    /// Whether it has its result, so that [`wait`](Self::wait) would return at once.
    pub fn is_done(&self) -> bool {
        let shared = &self.runtime.shared;
        let has_result = |open: &OpenCall| shared.with(|driver, _| driver.has_result(open.ticket));
        // The first look also takes in the ballots that have arrived.
        self.open.as_ref().is_none_or(|open| has_result(open) || has_result(open))
    }

    /// Fails it with `cancelled`, unless it has already committed. Its result says which.
    pub fn cancel(&self) {
        if let Some(open) = &self.open {
            self.runtime.shared.with(|driver, _| driver.cancel(open.ticket));
        }
    }

    /// Lets another thread cancel it while this one waits.
    pub fn canceller(&self) -> Canceller {
        Canceller(Arc::clone(&self.runtime.shared), self.open.as_ref().map(|open| open.ticket))
    }
}

/// Cancels one launch in flight, from any thread.
#[derive(Clone, Debug)]
pub struct Canceller(Arc<SharedDriver>, Option<Ticket>);

impl Canceller {
    /// As [`Pending::cancel`].
    pub fn cancel(&self) {
        self.0.with(|driver, _| self.1.map(|ticket| driver.cancel(ticket)));
    }
}

impl Future for Pending {
    type Output = Result<Receipt>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { runtime, open } = &mut *self;
        let shared = &runtime.shared;
        let outcome: Option<Result<Outcome>> = shared
            .with(|driver, now| OpenCall::poll(open, shared, (driver, now, Some(context.waker()))));
        outcome.map_or(Poll::Pending, |outcome| Poll::Ready(receipt_of(outcome)))
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        if let Some(open) = &self.open {
            self.runtime.shared.with(|driver, _| driver.detach(open.ticket));
        }
    }
}
