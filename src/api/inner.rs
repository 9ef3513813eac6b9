//! Starting a runtime, and ending it.

use crate::background::{
    CodeScrubber, Heartbeat, JournalWriter, LedgerWriter, OpenLedger, SensorPaths, SensorThread,
};
use crate::devices::LaneLayout;
use crate::driver::{SharedDriver, supervisor};
use crate::error::{Error, Result};
use crate::telemetry::{EventDispatcher, Listener};
use crate::transport::Remote;
use crossbeam::channel::{Receiver, bounded};
use std::io;
use std::mem::ManuallyDrop;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;
use tercet_policies::Policy;
use tercet_worker::Worker;

/// How long shutting down waits for workers to end, and for the ledger.
const SHUTDOWN_LIMIT: Duration = Duration::from_secs(5);

/// What a runtime is made from.
#[derive(Default)]
pub(crate) struct Setup {
    pub policy: Policy,
    pub layout: LaneLayout,
    /// How many callers can spin, each on a core that no lane needs.
    pub spare_cores: usize,
    pub ledger: Option<OpenLedger>,
    pub listener: Option<Listener>,
    pub interrupt: Option<fn() -> bool>,
    /// `None` reads no sensors.
    pub sensor_paths: Option<SensorPaths>,
    /// Probes that were killed, and have yet to be reaped.
    pub probes: Vec<Worker>,
}

/// Held by every runtime, kernel and buffer handle. The workers end with the last of them.
#[derive(Debug)]
pub(crate) struct RuntimeInner {
    pub shared: Arc<SharedDriver>,
    /// `None` only while this is being dropped.
    threads: Option<Threads>,
}

/// The holds on the runtime's threads. A forked child has none of those threads.
#[derive(Debug)]
struct Threads {
    /// Disconnects when the supervisor has ended.
    supervisor_ended: Receiver<()>,
    dispatcher: EventDispatcher,
    journal: Option<JournalWriter>,
    ledger: Option<LedgerWriter>,
    sensors: Option<SensorThread>,
    scrubber: Option<CodeScrubber>,
    heartbeat: OnceLock<Heartbeat>,
    remote: Mutex<Option<Arc<dyn Remote>>>,
}

impl RuntimeInner {
    pub fn start(setup: Setup) -> Result<Arc<Self>> {
        let started = Self::start_threads(setup);
        let runtime =
            started.map_err(|cause| Error::from_host("the runtime cannot start", cause))?;
        let journal = runtime.threads().and_then(|threads| threads.journal.as_ref());
        journal.map_or(Ok(()), JournalWriter::check_first_write)?;
        Ok(Arc::new(runtime))
    }

    fn start_threads(setup: Setup) -> io::Result<Self> {
        let Setup { policy, layout, spare_cores, interrupt, .. } = setup;
        let dispatcher = EventDispatcher::start(setup.listener)?;
        let remote = Mutex::new(layout.remote.as_ref().and_then(Weak::upgrade));
        let (shared, orders) =
            SharedDriver::new(policy, layout, dispatcher.clone(), spare_cores, interrupt)?;
        let (alive, supervisor_ended) = bounded(0);
        supervisor::start(Arc::clone(&shared), orders, setup.probes, alive)?;
        // From here on, a failure must drop a whole runtime, which ends the supervisor.
        let mut runtime = Self { shared, threads: None };
        let (journal, ledger, sensors, scrubber, heartbeat) = Default::default();
        let threads = Threads {
            supervisor_ended,
            dispatcher,
            journal,
            ledger,
            sensors,
            scrubber,
            heartbeat,
            remote,
        };
        let threads = runtime.threads.insert(threads);
        // First, so that it has what the ledger says.
        threads.journal = JournalWriter::start(&runtime.shared)?;
        if let Some(ledger) = setup.ledger {
            threads.ledger = Some(LedgerWriter::start(ledger, &runtime.shared)?);
        }
        // After the ledger, which must record what the first readings lead to.
        if let Some(paths) = setup.sensor_paths {
            threads.sensors = SensorThread::start(&runtime.shared, &paths)?;
        }
        threads.scrubber = CodeScrubber::start(&runtime.shared)?;
        Ok(runtime)
    }

    fn threads(&self) -> Option<&Threads> {
        self.threads.as_ref().filter(|_| !self.shared.has_forked())
    }

    pub fn sensors(&self) -> Option<&SensorThread> {
        self.threads()?.sensors.as_ref()
    }

    /// Lets the heartbeat go on for as long as the runtime does.
    pub fn keep(&self, heartbeat: Heartbeat) {
        self.threads().map(|threads| threads.heartbeat.set(heartbeat));
    }

    /// Waits until what this runtime has decided is in the ledger.
    pub fn flush_ledger(&self) -> Result<()> {
        let writer = self.threads().and_then(|threads| threads.ledger.as_ref());
        writer.map_or(Ok(()), |writer| writer.flush(&self.shared, SHUTDOWN_LIMIT))
    }

    pub fn flush_events(&self) {
        self.threads().iter().for_each(|threads| threads.dispatcher.flush());
    }

    pub fn shut_down(&self) {
        let Some(threads) = self.threads() else { return };
        let error = tercet_core::Error::cancelled("the runtime was shut down");
        self.shared.with(|driver, now| driver.shut_down(&error, now));
        threads.sensors.iter().for_each(SensorThread::stop);
        // A failure has been announced to the listener, and there is nobody else to tell.
        let _ = self.flush_ledger();
        let _ = threads.supervisor_ended.recv_timeout(SHUTDOWN_LIMIT);
        self.shared.slabs.clear();
        drop(threads.remote.lock().map(|mut remote| remote.take()));
        threads.journal.iter().for_each(|journal| journal.stop(&self.shared));
        threads.dispatcher.flush();
    }
}

impl Drop for RuntimeInner {
    fn drop(&mut self) {
        if self.shared.has_forked() {
            // Dropping these would stop the parent's workers, or take a lock that nobody releases.
            let _ = ManuallyDrop::new((Arc::clone(&self.shared), self.threads.take()));
        } else {
            self.shut_down();
            self.shared.free_resources();
        }
    }
}
