//! What a runtime tells the outside: events for a listener and the log, metrics and the journal.

mod dispatcher;
mod event;
mod journal_queue;
mod metrics;

pub(crate) use dispatcher::{EventDispatcher, Listener};
pub use event::Event;
pub(crate) use journal_queue::{Item, JournalQueue};

use crate::devices::LaneLayout;
use crate::report::Verdict;
use dispatcher::Message;
use metrics::{Families, Metrics};
use std::sync::Arc;
use tercet_core::{Error, Record, Ticket};

/// The driver reports here under its lock, so nothing in it blocks or runs foreign code.
pub(crate) struct Telemetry {
    metrics: Metrics,
    dispatcher: EventDispatcher,
    pub journal: Option<JournalQueue>,
    /// Why the journal is behind, if it is.
    pub journal_failure: Option<String>,
}

impl Telemetry {
    pub fn new(dispatcher: EventDispatcher) -> Self {
        Self { metrics: Metrics::new(), dispatcher, journal: None, journal_failure: None }
    }

    pub fn event(&mut self, event: Event) {
        self.metrics.event(&event);
        self.journal.iter_mut().for_each(|journal| journal.event(&event));
        self.dispatcher.send(Message::Event(event));
    }

    /// Counts a launch whose record is complete. Its call may not be over yet.
    pub fn launch(
        &mut self,
        ticket: Ticket,
        record: &Record,
        is_over: bool,
        layout: &Arc<LaneLayout>,
    ) {
        self.metrics.launch(record, &layout.topology);
        self.journal.iter_mut().for_each(|journal| journal.launch(ticket, record, is_over, layout));
        if !record.recovery.is_empty() {
            self.dispatcher.send(Message::RecoveryEnded(record.launch, Verdict::of(record)));
        }
    }

    pub fn finish(&mut self, ticket: Ticket, error: Option<&Error>, layout: &Arc<LaneLayout>) {
        self.journal.iter_mut().for_each(|journal| journal.finish(ticket, error, layout));
        error.into_iter().for_each(|error| self.metrics.error(error));
    }

    /// The metrics, to be encoded off the lock.
    pub fn families(&self) -> Families {
        self.metrics.families()
    }
}
