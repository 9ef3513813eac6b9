//! One call on its way through the queue, waited for by a thread or polled as a future.

use crate::driver::{Driver, Given, RecordCell, SharedDriver, Submission};
use crate::error::{Error, Result};
use crate::receipt::Receipt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};
use tercet_core::{Failure, Ticket};
use tercet_policies::{Blame, ErrorKind, WhenFull};
use tracing::Span;

/// What a call that succeeded gives.
pub(crate) struct Outcome {
    pub given: Given,
    pub receipt: Option<Receipt>,
}

/// Dropping it before its result cancels the call, which is then wholly done or not at all.
pub(crate) struct Operation<'a> {
    shared: &'a Arc<SharedDriver>,
    unsent: Option<Submission>,
    ticket: Option<Ticket>,
    record: Option<Arc<RecordCell>>,
    called: Duration,
    deadline: Duration,
    /// Other calls must fit before the same deadline.
    is_in_cycle: bool,
    span: Span,
}

impl<'a> Operation<'a> {
    /// The call may take `allowed` from `called`, and must also be over `by` then.
    pub fn new(
        shared: &'a Arc<SharedDriver>,
        submission: Submission,
        called: Duration,
        allowed: Duration,
        by: Option<Instant>,
    ) -> Self {
        let deadline =
            by.map_or(Duration::MAX, |by| shared.moment(by)).min(called.saturating_add(allowed));
        let (unsent, is_in_cycle) = (Some(submission), by.is_some());
        Self {
            shared,
            unsent,
            ticket: None,
            record: None,
            called,
            deadline,
            is_in_cycle,
            span: Span::none(),
        }
    }

    /// Has the wait for the call traced as `span`.
    pub fn in_span(mut self, span: Span) -> Self {
        self.span = span;
        self
    }

    pub fn wait(mut self) -> Result<Outcome> {
        let Self { shared, called, deadline, .. } = self;
        let _entered = self.span.clone().entered();
        let step = |driver: &mut Driver, now, waker: Option<&Waker>| self.step(driver, now, waker);
        shared.block_unless_interrupted(called, deadline, step).unwrap_or_else(|| self.withdraw())
    }

    /// Cancels the call, and gives its result: it may have been done meanwhile.
    fn withdraw(&mut self) -> Result<Outcome> {
        let Some(ticket) = self.ticket else {
            return Err(tercet_core::Error::cancelled("the call was cancelled").into());
        };
        self.shared.with(|driver, _| driver.cancel(ticket));
        self.shared.block_on(self.deadline, |driver, now, waker| self.step(driver, now, waker))
    }

    /// Submits the call if that is still to do, and gives its result if it has one.
    fn step(
        &mut self,
        driver: &mut Driver,
        now: Duration,
        waker: Option<&Waker>,
    ) -> Option<Result<Outcome>> {
        let ticket = match self.ticket {
            Some(ticket) => ticket,
            None => match self.submit(driver, now, waker)? {
                Ok(ticket) => *self.ticket.insert(ticket),
                Err(error) => return Some(Err(error)),
            },
        };
        let result = driver.poll_result(ticket, waker)?;
        self.ticket = None;
        let began = |cell: &Arc<RecordCell>| result.is_ok() || cell.get().is_some();
        let patience = self.deadline.saturating_sub(now) / if self.is_in_cycle { 4 } else { 2 };
        let receipt = |cell| Receipt::new(Arc::clone(self.shared), cell, ticket, now + patience);
        let receipt = self.record.take().filter(began).map(receipt);
        Some(match result {
            Ok(given) => Ok(Outcome { given, receipt }),
            Err(detail) => Err(Error::new(detail, receipt)),
        })
    }

    /// `None` while the call waits for room in the queue.
    fn submit(
        &mut self,
        driver: &mut Driver,
        now: Duration,
        waker: Option<&Waker>,
    ) -> Option<Result<Ticket>> {
        if let Some(why) = driver.refusal() {
            return Some(Err(why.clone().into()));
        }
        if !driver.engine().has_room() {
            let queue = self.shared.policy().queue;
            let full = format!("the queue is full, with {} calls", queue.depth);
            if queue.when_full == WhenFull::Fail {
                return Some(Err(Failure::resources(full).into()));
            }
            if now >= self.deadline {
                let message = format!("{full}, and had no room by the deadline");
                return Some(Err(Error::of(ErrorKind::Timeout, Blame::Caller, message)));
            }
            driver.add_waiter(waker, self.deadline);
            return None;
        }
        let Some(submission) = self.unsent.take() else {
            return Some(Err(Error::invalid("the call has already given its result")));
        };
        let ticket;
        (ticket, self.record) = driver.submit(submission, self.called, self.deadline);
        Some(Ok(ticket))
    }
}

impl Future for Operation<'_> {
    type Output = Result<Outcome>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let _entered = self.span.clone().entered();
        let result = self.shared.with(|driver, now| self.step(driver, now, Some(context.waker())));
        result.map_or(Poll::Pending, Poll::Ready)
    }
}

impl Drop for Operation<'_> {
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket {
            self.shared.with(|driver, _| {
                driver.cancel(ticket);
                driver.forget(ticket);
            });
        }
    }
}
