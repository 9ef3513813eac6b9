//! What a runtime tells the outside: events for a listener and the log, and metrics.

mod dispatcher;
mod event;
mod metrics;

pub(crate) use dispatcher::{EventDispatcher, Listener};
pub use event::Event;

use crate::report::Verdict;
use dispatcher::Message;
use metrics::{Families, Metrics};
use tercet_core::{Error, Record, Topology};

/// The driver reports here under its lock, so nothing in it blocks or runs foreign code.
pub(crate) struct Telemetry {
    metrics: Metrics,
    dispatcher: EventDispatcher,
    /// The ids that this runtime has quarantined, and not released since.
    quarantined: Vec<String>,
}

impl Telemetry {
    pub fn new(dispatcher: EventDispatcher) -> Self {
        Self { metrics: Metrics::new(), dispatcher, quarantined: Vec::new() }
    }

    pub fn event(&mut self, event: Event) {
        self.metrics.event(&event);
        match &event {
            Event::Quarantined { id, .. } if !self.quarantined.contains(id) => {
                self.quarantined.push(id.clone())
            }
            Event::Released { id } => self.quarantined.retain(|other| other != id),
            _ => {}
        }
        self.dispatcher.send(Message::Event(event));
    }

    /// Counts a launch whose record is complete.
    pub fn launch(&mut self, record: &Record, topology: &Topology) {
        self.metrics.launch(record, topology);
        if !record.recovery.is_empty() {
            self.dispatcher.send(Message::RecoveryEnded(record.launch, Verdict::of(record)));
        }
    }

    pub fn error(&self, error: &Error) {
        self.metrics.error(error);
    }

    /// The metrics, to be encoded off the lock.
    pub fn families(&self) -> Families {
        self.metrics.families()
    }

    pub fn quarantined(&self) -> &[String] {
        &self.quarantined
    }

    #[cfg(feature = "inject")]
    pub fn forget_quarantines(&mut self) {
        self.quarantined.clear();
    }
}
