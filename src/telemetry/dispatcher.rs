//! The thread that logs events and passes them to the listener. A subscriber or a listener that
//! blocks or panics holds up nothing else.

use super::event::{Event, TARGET};
use crate::report::Verdict;
use crate::wait::wait_while;
use crossbeam::channel::{Receiver, Sender, bounded};
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use tracing::Span;

/// Events that may wait for a slow listener.
const BACKLOG: usize = 4096;
/// How long a flush waits for those events to be delivered.
const FLUSH_LIMIT: Duration = Duration::from_millis(250);

pub(crate) type Listener = Box<dyn FnMut(&Event) + Send>;

pub(super) enum Message {
    Event(Event),
    /// The launch with this number, which had a failed attempt, is over.
    RecoveryEnded(u64, Verdict),
}

#[derive(Debug, Default)]
struct Counts {
    /// Messages that found the backlog full, since the listener last heard of that.
    missed: AtomicU64,
    /// Messages that are queued, or being delivered.
    pending: AtomicU64,
}

#[derive(Clone, Debug)]
pub(crate) struct EventDispatcher {
    messages: Sender<Message>,
    counts: Arc<Counts>,
}

impl EventDispatcher {
    pub fn start(listener: Option<Listener>) -> io::Result<Self> {
        let ((messages, inbox), counts) = (bounded(BACKLOG), Arc::<Counts>::default());
        let dispatcher = Self { messages, counts: Arc::clone(&counts) };
        let thread = std::thread::Builder::new().name("tercet-events".into());
        thread.spawn(move || deliver(&inbox, listener, &counts)).map(|_| dispatcher)
    }

    /// A dispatcher that tells nobody.
    pub fn mute() -> Self {
        Self { messages: bounded(0).0, counts: Arc::default() }
    }

    pub(super) fn send(&self, message: Message) {
        self.counts.pending.fetch_add(1, Ordering::Relaxed);
        if let Err(refused) = self.messages.try_send(message) {
            let is_event = matches!(refused.into_inner(), Message::Event(_));
            self.counts.pending.fetch_sub(1, Ordering::Relaxed);
            self.counts.missed.fetch_add(is_event.into(), Ordering::Relaxed);
        }
    }

    /// Lets the events so far reach the log and the listener.
    pub fn flush(&self) {
        wait_while(FLUSH_LIMIT, || self.counts.pending.load(Ordering::Acquire) > 0);
    }
}

fn deliver(inbox: &Receiver<Message>, mut listener: Option<Listener>, counts: &Counts) {
    // The launch that is being recovered. Events are logged inside its span.
    let mut recovery: Option<(u64, Span)> = None;
    for message in inbox {
        let mut events = Vec::new();
        match message {
            Message::Event(event) => events.push(event),
            Message::RecoveryEnded(launch, verdict) => {
                if let Some((_, span)) = recovery.take_if(|(open, _)| *open == launch) {
                    span.record("verdict", verdict.name());
                }
            }
        }
        let count = counts.missed.swap(0, Ordering::Relaxed);
        events.extend((count > 0).then_some(Event::Missed { count }));
        for event in events {
            if let Event::Recovering { launch, .. } = event
                && recovery.as_ref().is_none_or(|(open, _)| *open != launch)
            {
                let verdict = tracing::field::Empty;
                recovery = Some((
                    launch,
                    tracing::warn_span!(target: TARGET, "recovery", launch, verdict),
                ));
            }
            let _entered = recovery.as_ref().map(|(_, span)| span.enter());
            let _ = catch_unwind(AssertUnwindSafe(|| event.log()));
            let _ = catch_unwind(AssertUnwindSafe(|| listener.as_mut().map(|it| it(&event))));
        }
        counts.pending.fetch_sub(1, Ordering::Release);
    }
}
