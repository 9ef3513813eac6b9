//! Writes the journal, on a thread of its own, since a disk can stall.

use crate::devices::Machine;
use crate::driver::SharedDriver;
use crate::error::{Error, Result};
use crate::journal::{Appender, Body, Entry, Gap, Run};
use crate::telemetry::{Item, JournalQueue};
use crossbeam::channel::{Receiver, Sender, bounded, select};
use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tercet_voter::Digest;

/// The time that one record of counts covers, and the time between tries after a failure.
const PERIOD: Duration = Duration::from_secs(1);
/// The least time between writes, so that a storm of faults is written in batches.
const PAUSE: Duration = Duration::from_millis(10);
/// How long opening and shutting down wait for the disk.
const WAIT_LIMIT: Duration = Duration::from_secs(5);
/// The records that are kept while they cannot be written. Later ones make a gap.
const MOST_UNWRITTEN: usize = 2048;

#[derive(Debug)]
pub(crate) struct JournalWriter {
    path: String,
    stop: Sender<()>,
    /// Gives the result of the first write, and disconnects after the last.
    progress: Receiver<io::Result<()>>,
}

impl JournalWriter {
    /// `None` if the policy has no journal. From now on the driver keeps what is to be written.
    pub fn start(shared: &Arc<SharedDriver>) -> io::Result<Option<Self>> {
        let policy = shared.policy();
        let Some(path) = policy.journal.path.clone() else { return Ok(None) };
        let start = Entry::now(Body::Start(Run {
            tercet: env!("CARGO_PKG_VERSION").into(),
            machine: Machine::here().name,
            pid: std::process::id(),
            policy: policy.digest(),
        }));
        let run = Digest::of(format!("{start:?} {:p}", *shared).as_bytes());
        let appender =
            Appender::new(path.clone().into(), policy.journal.size, format!("{run:.12}"));
        let ((wake, woken), (stop, stopped), (report, progress)) =
            (bounded(1), bounded(1), bounded(1));
        shared.with(|driver, _| driver.telemetry_mut().journal = Some(JournalQueue::new(wake)));
        let (shared, unwritten) = (Arc::clone(shared), VecDeque::from([start]));
        let writer = Writer { shared, appender, path: path.clone(), unwritten };
        let thread = std::thread::Builder::new().name("tercet-journal".into());
        thread.spawn(move || writer.run(&woken, &stopped, &report))?;
        Ok(Some(Self { path, stop, progress }))
    }

    /// Fails if the path is of no use. A disk that is full or slow keeps no runtime from opening.
    pub fn check_first_write(&self) -> Result<()> {
        use ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull, TimedOut};
        match self.progress.recv_timeout(WAIT_LIMIT) {
            Ok(Err(cause))
                if ![FileTooLarge, QuotaExceeded, StorageFull, TimedOut]
                    .contains(&cause.kind()) =>
            {
                let message = format!("the journal cannot be kept in {}: {cause}", self.path);
                Err(Error::invalid(message).with_source(cause))
            }
            _ => Ok(()),
        }
    }

    /// Has all that is left written, with the record that the runtime has stopped.
    pub fn stop(&self, shared: &SharedDriver) {
        let (_, until) = (self.stop.try_send(()), Instant::now() + WAIT_LIMIT);
        while self.progress.recv_deadline(until).is_ok() {}
        if Instant::now() >= until {
            let message = format!("the journal was not written within {WAIT_LIMIT:?}");
            shared.with(|driver, _| driver.set_journal_failure(Some(message)));
        }
    }
}

struct Writer {
    shared: Arc<SharedDriver>,
    appender: Appender,
    path: String,
    unwritten: VecDeque<Entry>,
}

impl Writer {
    fn run(
        mut self,
        woken: &Receiver<()>,
        stopped: &Receiver<()>,
        report: &Sender<io::Result<()>>,
    ) {
        tercet_backends::survive_failed_writes();
        let first = self.write();
        let (mut is_failing, mut due) = (first.is_err(), Instant::now() + PERIOD);
        let _ = report.send(first);
        loop {
            select! {
                recv(stopped) -> _ => break,
                recv(woken) -> _ => {}
                default(due.saturating_duration_since(Instant::now())) => {}
            }
            let is_due = Instant::now() >= due;
            if is_due {
                due = (due + PERIOD).max(Instant::now() + PERIOD / 2);
            }
            self.collect(is_due);
            if is_due || !is_failing {
                is_failing = self.write().is_err();
            }
            self.drop_excess();
            if stopped.recv_timeout(PAUSE).is_ok() {
                break;
            }
        }
        self.collect(true);
        self.unwritten.push_back(Entry::now(Body::Stop));
        let _ = self.write();
    }

    fn collect(&mut self, with_counts: bool) {
        let taken = self.shared.with(|driver, _| {
            let queue = driver.telemetry_mut().journal.as_mut()?;
            Some((queue.take(), if with_counts { queue.take_counts() } else { None }))
        });
        let (items, counts) = taken.unwrap_or_default();
        self.unwritten.extend(items.into_iter().map(Item::into_entry).chain(counts));
    }

    fn write(&mut self) -> io::Result<()> {
        if self.unwritten.is_empty() {
            return Ok(());
        }
        let written = self.appender.append(&mut self.unwritten);
        let describe = |cause| format!("the journal cannot be written to {}: {cause}", self.path);
        let failure = written.as_ref().err().map(describe);
        self.shared.with(|driver, _| driver.set_journal_failure(failure));
        written
    }

    /// The oldest records are the ones to keep, since they hold the cause.
    fn drop_excess(&mut self) {
        if let Some(&Entry { time, .. }) = self.unwritten.get(MOST_UNWRITTEN) {
            let mut gap = Gap::default();
            self.unwritten.drain(MOST_UNWRITTEN..).for_each(|lost| gap.add(&lost.body));
            self.unwritten.push_back(Entry::new(time, Body::Gap(gap)));
        }
    }
}
