//! One call on its way through the queue, waited for by a thread or polled as a future.

use crate::driver::{Check, Driver, Given, RecordCell, SharedDriver, Submission, Written};
use crate::error::{Error, Result};
use crate::memory::{Bytes, Hashed};
use crate::receipt::Receipt;
use smallvec::SmallVec;
use std::cell::Cell;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};
use tercet_core::{BufferId, Call, Ticket};
use tercet_policies::Priority;
use tracing::Span;

thread_local! {
    /// The address of the driver whose acceptance check this thread is running, or 0.
    static CHECKING_FOR: Cell<usize> = const { Cell::new(0) };
}

/// Wraps an acceptance check, so that its calls on `shared` are refused. They might wait for the
/// launch that is waiting for the check.
pub(super) fn refusing_calls(
    shared: &Arc<SharedDriver>,
    check: impl FnOnce(Written) -> Result<(), String> + Send + 'static,
) -> Check {
    struct Reset;
    impl Drop for Reset {
        fn drop(&mut self) {
            CHECKING_FOR.set(0);
        }
    }
    let address = Arc::as_ptr(shared).addr();
    Box::new(move |written| {
        let _reset = Reset;
        CHECKING_FOR.set(address);
        check(written)
    })
}

/// What a call that succeeded gives.
pub(crate) struct Outcome {
    pub given: Given,
    pub receipt: Option<Receipt>,
}

/// What a caller can set for any call.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct CallOptions {
    /// A deadline that other calls may have to fit before too.
    pub by: Option<Instant>,
    pub priority: Option<Priority>,
}

/// The bytes that a transaction writes, until it is submitted, and those that it has read.
#[derive(Default)]
pub(crate) struct TransactionData {
    pub writes: SmallVec<[(BufferId, Hashed); 4]>,
    pub reads: SmallVec<[Bytes; 4]>,
}

/// A call that the driver has, and whose result has not been taken.
#[derive(Debug)]
pub(crate) struct OpenCall {
    pub ticket: Ticket,
    pub deadline: Duration,
    record: Option<Arc<RecordCell>>,
    is_in_cycle: bool,
}

impl OpenCall {
    /// Takes the call's result if it has one. If not, `waker` is woken when it does.
    pub fn poll(
        open: &mut Option<Self>,
        shared: &Arc<SharedDriver>,
        (driver, now, waker): (&mut Driver, Duration, Option<&Waker>),
    ) -> Option<Result<Outcome>> {
        let Some(Self { ticket, .. }) = *open else {
            return Some(Err(Error::invalid("the call has already given its result")));
        };
        let result = driver.poll_result(ticket, waker)?;
        let Self { deadline, record, is_in_cycle, .. } = open.take()?;
        let began = |cell: &Arc<RecordCell>| result.is_ok() || cell.get().is_some();
        let patience = deadline.saturating_sub(now) / if is_in_cycle { 4 } else { 2 };
        let receipt = |cell| Receipt::new(Arc::clone(shared), cell, ticket, now + patience);
        let receipt = record.filter(began).map(receipt);
        Some(match result {
            Ok(given) => Ok(Outcome { given, receipt }),
            Err(detail) => Err(Error::new(detail, receipt)),
        })
    }
}

/// Dropping it before its result cancels the call, which is then wholly done or not at all.
pub(crate) struct Operation<'a> {
    shared: &'a Arc<SharedDriver>,
    unsent: Option<Submission>,
    open: Option<OpenCall>,
    transaction: Option<&'a mut TransactionData>,
    called: Duration,
    deadline: Duration,
    options: CallOptions,
    span: Span,
}

impl<'a> Operation<'a> {
    /// The call may take `allowed` from `called`, unless its `options` give it less.
    #[inline]
    pub fn new(
        shared: &'a Arc<SharedDriver>,
        submission: Submission,
        called: Duration,
        allowed: Duration,
        options: CallOptions,
    ) -> Self {
        let by = options.by.map_or(Duration::MAX, |by| shared.moment(by));
        Self {
            shared,
            unsent: Some(submission),
            open: None,
            transaction: None,
            called,
            deadline: by.min(called.saturating_add(allowed)),
            options,
            span: Span::none(),
        }
    }

    /// Has the wait for the call traced as `span`.
    pub fn in_span(mut self, span: Span) -> Self {
        self.span = span;
        self
    }

    /// Makes a launch a transaction with these writes, and has its reads put there.
    pub fn with_data(mut self, data: &'a mut TransactionData) -> Self {
        self.transaction = Some(data);
        self
    }

    pub fn wait(&mut self) -> Result<Outcome> {
        let Self { shared, called, deadline, .. } = *self;
        refuse_in_check(shared)?;
        let _entered = self.span.clone().entered();
        let step = |driver: &mut Driver, now, waker: Option<&Waker>| self.step(driver, now, waker);
        shared.block_unless_interrupted(called, deadline, step).unwrap_or_else(|| {
            // The call may have been done meanwhile, so its result is still asked for.
            self.cancel();
            shared.block_on(deadline, |driver, now, waker| self.step(driver, now, waker))
        })
    }

    /// Submits the call, and waits only until the queue has room for it.
    pub fn start(&mut self) -> Result<OpenCall> {
        let Self { shared, called, deadline, .. } = *self;
        refuse_in_check(shared)?;
        let (ticket, may_wait) = shared.with(|driver, _| {
            self.submit(driver).map(|ticket| (ticket, driver.engine().waits_for_room(ticket)))
        })?;
        let has_room = |driver: &mut Driver, _, waker: Option<&Waker>| {
            (!driver.awaits_room(ticket, waker)).then_some(())
        };
        let interrupted = || Error::from(tercet_core::Error::cancelled("the call was cancelled"));
        if may_wait {
            shared.block_unless_interrupted(called, deadline, has_room).ok_or_else(interrupted)?;
        }
        self.open.take().ok_or_else(interrupted)
    }

    fn cancel(&self) {
        if let Some(open) = &self.open {
            self.shared.with(|driver, _| driver.cancel(open.ticket));
        }
    }

    /// Submits the call if that is still to do, and gives its result if it has one.
    fn step(
        &mut self,
        driver: &mut Driver,
        now: Duration,
        waker: Option<&Waker>,
    ) -> Option<Result<Outcome>> {
        if self.unsent.is_some()
            && let Err(refusal) = self.submit(driver)
        {
            return Some(Err(refusal));
        }
        if let Some((data, open)) = self.transaction.as_mut().zip(self.open.as_ref()) {
            data.reads.extend(driver.take_reads(open.ticket));
        }
        OpenCall::poll(&mut self.open, self.shared, (driver, now, waker))
    }

    fn submit(&mut self, driver: &mut Driver) -> Result<Ticket> {
        if let Some(why) = driver.refusal() {
            return Err(why.clone().into());
        }
        if let (Some(Submission::Call(Call::Launch(sequence), _)), Some(data)) =
            (&mut self.unsent, &mut self.transaction)
        {
            let writes = data.writes.drain(..).map(|(to, bytes)| (to, driver.add_written(bytes)));
            sequence.transfers.writes.extend(writes);
        }
        let submission =
            self.unsent.take().ok_or_else(|| Error::invalid("the call was made already"))?;
        let Self { called, deadline, options, .. } = *self;
        let (ticket, record) = driver.submit(submission, options.priority, called, deadline);
        self.open = Some(OpenCall { ticket, deadline, record, is_in_cycle: options.by.is_some() });
        Ok(ticket)
    }
}

/// A call from an acceptance check could wait for the very launch that is being checked.
pub(super) fn refuse_in_check(shared: &Arc<SharedDriver>) -> Result<()> {
    let message = "an acceptance check cannot call the runtime; use the outputs that it is given";
    let is_in_check = CHECKING_FOR.get() == Arc::as_ptr(shared).addr();
    if is_in_check { Err(Error::invalid(message)) } else { Ok(()) }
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
        if let Some(OpenCall { ticket, .. }) = self.open {
            self.shared.with(|driver, _| {
                driver.cancel(ticket);
                driver.forget(ticket);
            });
        }
    }
}
