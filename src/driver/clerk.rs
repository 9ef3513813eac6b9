//! Keeps the engine and the ledger in step, on a thread of its own, since a disk can stall.

use super::Shared;
use super::growth::Ruling;
use crate::event::{Event, Herald};
use crate::ledger::{Contents, Entry, Ledger};
use crate::{Error, Result};
use crossbeam::channel::{Receiver, RecvTimeoutError, Sender, bounded, unbounded};
use std::io;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use tercet_policies::{Blame, ErrorKind};

/// How often it looks for what operators and other runtimes have written.
const POLL: Duration = Duration::from_millis(500);

pub(super) enum Errand {
    Record {
        event: Event,
        injected: bool,
    },
    /// Answer once all earlier errands are done, with the first failure since the last flush.
    Flush(Sender<Result<()>>),
}

pub(crate) struct Clerk {
    ledger: Ledger,
    /// The user named this ledger, so that even what injected faults lead to belongs in it.
    named: bool,
    /// What the engine has been told.
    known: Contents,
    failure: Option<Error>,
}

impl Clerk {
    pub fn open(ledger: Ledger, named: bool) -> Result<Self> {
        Ok(Self { known: ledger.read()?, ledger, named, failure: None })
    }

    pub(super) fn start(self, shared: &Arc<Shared>, herald: Herald) -> io::Result<Sender<Errand>> {
        tell(shared, &Contents::default(), &self.known);
        shared.with(|driver, now| {
            for strike in &self.known.strikes {
                let age =
                    jiff::Timestamp::now().duration_since(strike.at).try_into().unwrap_or_default();
                driver.rule(&strike.id, Ruling::Struck(age), now);
            }
        });
        let ((errands, inbox), shared) = (unbounded(), Arc::downgrade(shared));
        std::thread::Builder::new()
            .name("tercet-ledger".into())
            .spawn(move || self.run(&inbox, &shared, &herald))?;
        Ok(errands)
    }

    fn run(mut self, inbox: &Receiver<Errand>, shared: &Weak<Shared>, herald: &Herald) {
        let mut next_poll = Instant::now() + POLL;
        loop {
            let done = match inbox.recv_deadline(next_poll) {
                Ok(Errand::Record { event, injected }) => self.record(&event, injected),
                Ok(Errand::Flush(answer)) => {
                    let _ = answer.send(self.failure.take().map_or(Ok(()), Err));
                    Ok(())
                }
                Err(RecvTimeoutError::Timeout) => {
                    next_poll = Instant::now() + POLL;
                    shared.upgrade().map_or(Ok(()), |shared| self.catch_up(&shared))
                }
                Err(RecvTimeoutError::Disconnected) => return,
            };
            if let Err(error) = done {
                herald.announce(Event::LedgerFailed { message: error.to_string() });
                self.failure.get_or_insert(error);
            }
        }
    }

    fn record(&mut self, event: &Event, injected: bool) -> Result<()> {
        match event {
            _ if injected && !self.named => {}
            Event::Quarantined { id, reason } => {
                self.ledger.quarantine(id, reason)?;
                // Noted as known, so that an operator's prompt release shows as a change.
                let entry =
                    Entry { id: id.clone(), reason: reason.clone(), since: jiff::Timestamp::now() };
                self.known.quarantined.retain(|known| known.id != *id);
                self.known.quarantined.push(entry);
            }
            Event::Released { id } => {
                self.ledger.release(id)?;
                self.known.quarantined.retain(|entry| entry.id != *id);
            }
            // An injected fault is no evidence against the hardware in any later run.
            Event::Strike { id } if !injected => self.ledger.strike(id)?,
            Event::StrikeTakenBack { id } if !injected => self.ledger.take_back_strike(id)?,
            _ => {}
        }
        Ok(())
    }

    fn catch_up(&mut self, shared: &Shared) -> Result<()> {
        if self.ledger.changed() {
            let contents = self.ledger.read()?;
            tell(shared, &self.known, &contents);
            self.known = contents;
        }
        Ok(())
    }
}

/// Tells the engine how `new` differs from `old`.
fn tell(shared: &Shared, old: &Contents, new: &Contents) {
    shared.with(|driver, now| {
        for (here, not_here, quarantined) in [(new, old, true), (old, new, false)] {
            let changed =
                here.quarantined.iter().filter(|entry| not_here.entry(&entry.id).is_none());
            changed.for_each(|entry| driver.rule(&entry.id, Ruling::Quarantined(quarantined), now));
        }
    });
}

pub(super) fn flush(errands: &Sender<Errand>, limit: Duration) -> Result<()> {
    let (answer, answered) = bounded(1);
    let _ = errands.send(Errand::Flush(answer));
    answered.recv_timeout(limit).unwrap_or_else(|_| {
        let message = format!("the quarantine ledger was not written within {limit:?}");
        Err(Error::of(ErrorKind::Timeout, Blame::Host, message))
    })
}
