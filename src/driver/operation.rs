//! One call on its way through the queue, waited for by a thread or polled as a future.

use super::{Driver, Shared, Slot};
use crate::host::{Bytes, HostBytes};
use crate::launch::Check;
use crate::receipt::{Receipt, RecordCell};
use crate::{Error, Result};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};
use tercet_core::{BufferId, Call, Failure, Ticket, Version};
use tercet_policies::{Blame, ErrorKind, WhenFull};
use tercet_voter::Digest;

/// What is asked.
#[expect(clippy::large_enum_variant, reason = "the large variant is the hot one")]
pub(crate) enum Submission {
    Call(Call, Option<Check>),
    Write { buffer: BufferId, bytes: Arc<HostBytes>, digest: Digest, eager: bool },
}

impl From<Call> for Submission {
    fn from(call: Call) -> Self {
        Self::Call(call, None)
    }
}

/// What a call that succeeded gives.
pub(crate) struct Outcome {
    pub bytes: Option<Bytes>,
    pub receipt: Option<Receipt>,
}

/// Dropping it before its result cancels the call, which is then wholly done or not at all.
pub(crate) struct Operation<'a> {
    shared: &'a Arc<Shared>,
    unsent: Option<Submission>,
    ticket: Option<Ticket>,
    record: Option<Arc<RecordCell>>,
    called: Duration,
    deadline: Duration,
    /// Other calls must fit before the same deadline.
    is_in_cycle: bool,
}

impl<'a> Operation<'a> {
    /// It may take `allowed` from `called`, and must also be over `by` then.
    pub fn new(
        shared: &'a Arc<Shared>,
        submission: Submission,
        called: Duration,
        allowed: Duration,
        by: Option<Instant>,
    ) -> Self {
        let deadline =
            by.map_or(Duration::MAX, |by| shared.moment(by)).min(called.saturating_add(allowed));
        let (unsent, is_in_cycle) = (Some(submission), by.is_some());
        Self { shared, unsent, ticket: None, record: None, called, deadline, is_in_cycle }
    }

    pub fn wait(mut self) -> Result<Outcome> {
        let Self { shared, called, deadline, .. } = self;
        let step = |driver: &mut Driver, now, waker: Option<&Waker>| self.step(driver, now, waker);
        shared.block_unless_interrupted(called, deadline, step).unwrap_or_else(|| self.withdraw())
    }

    /// Cancels the call, and gives its result: it may have been done meanwhile.
    fn withdraw(&mut self) -> Result<Outcome> {
        let Some(ticket) = self.ticket else {
            return Err(tercet_core::Error::cancelled("the call was cancelled").into());
        };
        self.shared.with(|driver, _| driver.tell(|engine| engine.cancel(ticket)));
        self.shared.block_on(self.deadline, |driver, now, waker| self.step(driver, now, waker))
    }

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
        let slot = driver.slots.entry(ticket).or_default();
        let Some(result) = slot.result.take() else {
            slot.waker = waker.cloned();
            return None;
        };
        self.forget(driver);
        let began = |cell: &Arc<RecordCell>| result.is_ok() || cell.get().is_some();
        let patience = self.deadline.saturating_sub(now) / if self.is_in_cycle { 4 } else { 2 };
        let receipt = |cell| Receipt::new(Arc::clone(self.shared), cell, ticket, now + patience);
        let receipt = self.record.take().filter(began).map(receipt);
        Some(match result {
            Ok(bytes) => Ok(Outcome { bytes, receipt }),
            Err(detail) => Err(Error::new(detail, receipt)),
        })
    }

    fn submit(
        &mut self,
        driver: &mut Driver,
        now: Duration,
        waker: Option<&Waker>,
    ) -> Option<Result<Ticket>> {
        if let Some(why) = &driver.closed {
            return Some(Err(why.clone().into()));
        }
        if !driver.engine.has_room() {
            let queue = self.shared.policy.queue;
            let full = format!("the queue is full, with {} calls", queue.depth);
            if queue.when_full == WhenFull::Fail {
                return Some(Err(Failure::resources(full).into()));
            }
            if now >= self.deadline {
                let message = format!("{full}, and had no room by the deadline");
                return Some(Err(Error::of(ErrorKind::Timeout, Blame::Caller, message)));
            }
            driver.look_on(waker, self.deadline);
            return None;
        }
        let (call, check) = match self.unsent.take() {
            Some(Submission::Call(call, check)) => (call, check),
            Some(Submission::Write { buffer, bytes, digest, eager }) => {
                let value = driver.engine.add_value((*bytes).as_ref().len() as u64, digest);
                driver.host.insert(value, bytes);
                (Call::Write { buffer, version: Version { value, digest }, eager }, None)
            }
            None => return Some(Err(Error::invalid("the call has already given its result"))),
        };
        let is_launch = matches!(call, Call::Launch(_));
        let ticket = driver.engine.submit(call, self.called, self.deadline);
        driver.slots.insert(ticket, Slot { check, ..Slot::default() });
        if is_launch {
            let cell = driver.blank_record();
            driver.records.insert(ticket, Arc::clone(self.record.insert(cell)));
        }
        driver.stale = true;
        Some(Ok(ticket))
    }

    fn forget(&mut self, driver: &mut Driver) {
        let slot = self.ticket.take().and_then(|ticket| driver.slots.remove(&ticket));
        // The check is the caller's code, and so is whatever dropping it runs.
        if let Some(check) = slot.and_then(|slot| slot.check) {
            driver.order(super::Order::Discard(Box::new(check)));
        }
    }
}

impl Future for Operation<'_> {
    type Output = Result<Outcome>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let result = self.shared.with(|driver, now| self.step(driver, now, Some(context.waker())));
        result.map_or(Poll::Pending, Poll::Ready)
    }
}

impl Drop for Operation<'_> {
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket {
            self.shared.with(|driver, _| {
                driver.tell(|engine| engine.cancel(ticket));
                self.forget(driver);
            });
        }
    }
}
