//! Reads and writes the ledger's file, on a thread of its own, since a disk can stall.

use super::Shared;
use super::ledger_view::Unwritten;
use crate::event::Event;
use crate::ledger::{Contents, Ledger};
use crate::{Error, Result};
use crossbeam::channel::{Receiver, RecvTimeoutError, Sender, bounded, unbounded};
use std::io;
use std::sync::{Arc, Weak};
use std::time::Duration;
use tercet_core::Topology;
use tercet_policies::{Blame, ErrorKind};

/// How often it looks for what others have written, and tries again what it could not write.
const POLL: Duration = Duration::from_millis(500);

pub(super) enum Errand {
    Write,
    /// Write, and answer whether the file is then up to date.
    Flush(Sender<Result<()>>),
}

pub(crate) struct Clerk {
    ledger: Ledger,
    named: bool,
    at_first: Contents,
    unwritten: Unwritten,
    has_failed: bool,
}

impl Clerk {
    pub fn open(ledger: Ledger, named: bool) -> Result<Self> {
        let unwritten = Unwritten::default();
        Ok(Self { at_first: ledger.read()?, ledger, named, unwritten, has_failed: false })
    }

    pub(super) fn start(mut self, shared: &Arc<Shared>) -> io::Result<()> {
        let (errands, inbox) = unbounded();
        shared.with(|driver, now| {
            (driver.clerk, driver.ledger.is_named) = (Some(errands), self.named);
            driver.ledger.unwritten = self.unwritten.clone();
            driver.ledger_was_read(std::mem::take(&mut self.at_first), now);
            driver.inherit_evidence(&Topology::default(), now);
        });
        let (shared, thread) = (Arc::downgrade(shared), std::thread::Builder::new());
        thread.name("tercet-ledger".into()).spawn(move || self.run(&inbox, &shared)).map(drop)
    }

    fn run(mut self, inbox: &Receiver<Errand>, shared: &Weak<Shared>) {
        loop {
            let errand = match inbox.recv_timeout(POLL) {
                Err(RecvTimeoutError::Disconnected) => return,
                errand => errand.unwrap_or(Errand::Write),
            };
            let errands: Vec<_> = [errand].into_iter().chain(inbox.try_iter()).collect();
            let Some(shared) = shared.upgrade() else { return };
            let result = self.catch_up(&shared);
            for errand in errands {
                if let Errand::Flush(answer) = errand {
                    let _ = answer.send(result.clone());
                }
            }
        }
    }

    fn catch_up(&mut self, shared: &Shared) -> Result<()> {
        let edits = self.unwritten.lock().clone();
        if edits.is_empty() && !self.has_failed && !self.ledger.changed() {
            return Ok(());
        }
        // A full disk can still be read, so an operator's changes are followed meanwhile.
        let (written, read) = (self.ledger.apply(&edits), self.ledger.read());
        self.unwritten.lock().drain(..if written.is_ok() { edits.len() } else { 0 });
        let result = shared.with(|driver, now| {
            let read = read.map(|contents| driver.ledger_was_read(contents, now));
            let result = written.and(read).map_err(Error::from);
            let message = result.as_ref().err().map(|error| error.message().to_owned());
            if let Some(message) = message.clone().filter(|_| message != driver.ledger.failure) {
                driver.announce(Event::LedgerFailed { message });
            }
            driver.ledger.failure = message;
            result
        });
        self.has_failed = result.is_err();
        result
    }
}

pub(super) fn flush(errands: &Sender<Errand>, limit: Duration) -> Result<()> {
    let (answer, answered) = bounded(1);
    let _ = errands.send(Errand::Flush(answer));
    answered.recv_timeout(limit).unwrap_or_else(|_| {
        let message = format!("the quarantine ledger was not written within {limit:?}");
        Err(Error::of(ErrorKind::Timeout, Blame::Host, message))
    })
}
