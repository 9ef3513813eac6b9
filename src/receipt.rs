//! The handle to a launch's record.

use crate::driver::{Driver, RecordCell, SharedDriver};
use crate::report::{Report, Verdict, report_of};
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;
use tercet_core::{Record, Ticket};

/// What a launch gives. A launch returns as soon as a quorum agrees, so its record may still be
/// waiting for a late ballot, or for the examination of a lane that dissented.
///
/// A look at it waits for the complete record, but for at most half of the time that the launch
/// left of its deadline, and in a cycle a quarter. It then sees the record as it
/// stands, with each silent lane as `late`. [`wait`](Self::wait) first to see all of it.
#[derive(Clone, Debug)]
pub struct Receipt {
    shared: Arc<SharedDriver>,
    record: Arc<RecordCell>,
    ticket: Ticket,
    /// Until when a look waits for the complete record.
    patient_until: Duration,
}

impl Receipt {
    pub(crate) fn new(
        shared: Arc<SharedDriver>,
        record: Arc<RecordCell>,
        ticket: Ticket,
        patient_until: Duration,
    ) -> Self {
        Self { shared, record, ticket, patient_until }
    }

    /// Whether the record is complete.
    pub fn is_settled(&self) -> bool {
        self.record.get().is_some()
    }

    /// Waits until the record is complete. A silent lane is waited for ten times as long as the
    /// quorum took, and at least a second.
    pub fn wait(&self) {
        self.wait_until(Duration::MAX);
    }

    fn wait_until(&self, until: Duration) {
        if !self.is_settled() {
            self.shared
                .block_on(until, |driver, now, waker| self.settled_by(driver, now, until, waker));
        }
    }

    /// Waits as long as a look at the record would, but gives false if the runtime's
    /// [`interrupt`](crate::Builder::interrupt) cuts that short.
    pub fn wait_unless_interrupted(&self) -> bool {
        let until = self.patient_until;
        let step =
            |driver: &mut _, now, waker: Option<&_>| self.settled_by(driver, now, until, waker);
        self.is_settled()
            || self.shared.block_unless_interrupted(self.shared.now(), until, step).is_some()
    }

    /// [`wait`](Self::wait), for async code.
    pub async fn settled(&self) {
        std::future::poll_fn(|context| {
            let settled = self.shared.with(|driver, now| {
                self.settled_by(driver, now, Duration::MAX, Some(context.waker()))
            });
            settled.map_or(Poll::Pending, Poll::Ready)
        })
        .await;
    }

    fn settled_by(
        &self,
        driver: &mut Driver,
        now: Duration,
        until: Duration,
        waker: Option<&Waker>,
    ) -> Option<()> {
        let over = self.is_settled() || driver.refusal().is_some() || now >= until;
        if !over {
            driver.add_waiter(self.ticket, waker, until);
        }
        over.then_some(())
    }

    fn look<T>(&self, at: impl FnOnce(&Record) -> T) -> T {
        self.wait_until(self.patient_until);
        if let Some(record) = self.record.get() {
            return at(record);
        }
        // Ballots that have arrived are taken in first.
        self.shared.with(|_, _| ());
        let open = self.shared.with(|driver, _| driver.engine().open_record(self.ticket).cloned());
        // Both are missing only if the scheduler panicked, and then nothing is known.
        at(self.record.get().unwrap_or(&open.unwrap_or_default()))
    }

    /// How the last vote ended.
    pub fn verdict(&self) -> Verdict {
        self.look(Verdict::of)
    }

    /// Whether all the lanes that the policy asks for gave one answer at the first attempt, with
    /// nothing else to report. If it asks for one lane, that answer is still
    /// [unchecked](Verdict::Unchecked).
    pub fn is_routine(&self) -> bool {
        self.look(|record| record.is_uneventful() && !record.degraded)
    }

    /// The record.
    pub fn report(&self) -> Report {
        self.look(|record| report_of(record, &self.shared.layout()))
    }
}
