//! Reads and writes the ledger's file, on a thread of its own, since a disk can stall.

use crate::driver::{SharedDriver, Unwritten};
use crate::error::{Error, Result};
use crate::ledger::{Contents, Ledger};
use crate::telemetry::Event;
use crossbeam::channel::{Receiver, RecvTimeoutError, Sender, bounded, unbounded};
use std::io;
use std::sync::{Arc, Weak};
use std::time::Duration;
use tercet_policies::{Blame, ErrorKind};

/// How often the writer looks for what others have written, and tries again what it could not write.
const POLL: Duration = Duration::from_millis(500);

/// Asks for a write. A sender, if there is one, is told whether the file is then up to date.
type WriteRequest = Option<Sender<Result<()>>>;

/// A ledger that has been read once, and so is known to be sound.
pub(crate) struct OpenLedger {
    ledger: Ledger,
    is_named: bool,
    contents: Contents,
}

impl OpenLedger {
    /// `is_named` if the user chose its folder.
    pub fn read(ledger: Ledger, is_named: bool) -> Result<Self> {
        Ok(Self { contents: ledger.read()?, ledger, is_named })
    }
}

#[derive(Debug)]
pub(crate) struct LedgerWriter(Sender<WriteRequest>);

impl LedgerWriter {
    /// Has the driver obey the ledger, and starts the thread.
    pub fn start(open: OpenLedger, shared: &Arc<SharedDriver>) -> io::Result<Self> {
        let (OpenLedger { ledger, is_named, contents }, (requests, inbox)) = (open, unbounded());
        let writer = Self(requests.clone());
        let unwritten = shared.with(|driver, now| {
            let (view, scheduler) = driver.ledger_mut();
            view.connect(contents, is_named, move || _ = requests.send(None), scheduler, now)
        });
        let shared = Arc::downgrade(shared);
        let thread = std::thread::Builder::new().name("tercet-ledger".into());
        thread.spawn(move || run(&ledger, &unwritten, &inbox, &shared)).map(|_| writer)
    }

    /// Waits until what the runtime has decided is in the file.
    pub fn flush(&self, shared: &SharedDriver, limit: Duration) -> Result<()> {
        let (answer, answered) = bounded(1);
        let _ = self.0.send(Some(answer));
        answered.recv_timeout(limit).unwrap_or_else(|_| {
            // A thread that is stuck cannot say so itself.
            let message = format!("the quarantine ledger was not written within {limit:?}");
            shared.with(|driver, _| driver.ledger_mut().0.set_failure(Some(&message)));
            Err(Error::of(ErrorKind::Timeout, Blame::Host, message))
        })
    }
}

fn run(
    ledger: &Ledger,
    unwritten: &Unwritten,
    inbox: &Receiver<WriteRequest>,
    shared: &Weak<SharedDriver>,
) {
    tercet_backends::survive_failed_writes();
    let mut result = Ok(());
    loop {
        let first = match inbox.recv_timeout(POLL) {
            Err(RecvTimeoutError::Disconnected) => return,
            request => request.ok().flatten(),
        };
        let waiting: Vec<_> = first.into_iter().chain(inbox.try_iter().flatten()).collect();
        let Some(shared) = shared.upgrade() else { return };
        let has_edits = !unwritten.lock().is_empty();
        if has_edits || result.is_err() || ledger.changed() {
            result = synchronise(ledger, unwritten, &shared);
        }
        waiting.into_iter().for_each(|answer| _ = answer.send(result.clone()));
    }
}

/// Writes the runtime's changes, and gives the runtime what the file then holds.
fn synchronise(ledger: &Ledger, unwritten: &Unwritten, shared: &SharedDriver) -> Result<()> {
    let edits = unwritten.lock().clone();
    // A full disk can still be read, so an operator's changes are followed meanwhile.
    let (written, read) = (ledger.apply(&edits), ledger.read());
    unwritten.lock().drain(..if written.is_ok() { edits.len() } else { 0 });
    shared.with(|driver, now| {
        let (view, scheduler) = driver.ledger_mut();
        let read = read.map(|contents| view.was_read(contents, scheduler, now));
        let result = written.and(read).map_err(Error::from);
        let failure = result.as_ref().err().map(Error::message);
        if view.set_failure(failure)
            && let Some(message) = failure
        {
            driver.announce(Event::LedgerFailed { message: message.into() });
        }
        result
    })
}
