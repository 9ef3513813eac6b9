//! Starting a runtime, and ending it.

use super::Shared;
use crate::driver::clerk::{self, Clerk};
use crate::driver::{Driver, Remote, supervisor};
use crate::event::{Herald, Listener};
use crate::layout::Layout;
use crate::monitoring::{self, Pulse, Sources};
use crate::{Error, Result};
use crossbeam::channel::{Receiver, bounded};
use crossbeam::queue::SegQueue;
use std::sync::{Arc, Mutex, OnceLock, RwLock, Weak};
use std::time::{Duration, Instant};
use tercet_core as core;
use tercet_policies::{Blame, ErrorKind, Policy};
use tercet_worker::{ForkGuard, Wakeups, Worker};
use tokio::sync::mpsc::unbounded_channel;

/// How long shutting down waits for workers to end and for the ledger.
const SHUTDOWN_LIMIT: Duration = Duration::from_secs(5);

/// What a runtime is made from.
#[derive(Default)]
pub(crate) struct Setup {
    pub policy: Policy,
    pub layout: Layout,
    pub spare_cores: usize,
    pub clerk: Option<Clerk>,
    pub listener: Option<Listener>,
    pub interrupt: Option<fn() -> bool>,
    /// `None` reads no sensors.
    pub sources: Option<Sources>,
    /// Probes that were killed, and have yet to be reaped.
    pub probes: Vec<Worker>,
}

/// Held by every runtime, kernel and buffer handle. The workers end with the last of them.
#[derive(Debug)]
pub(crate) struct Owner {
    pub shared: Arc<Shared>,
    pub sensors: Option<monitoring::Watch>,
    pub pulse: OnceLock<Pulse>,
    remote: Mutex<Option<Arc<dyn Remote>>>,
    /// Disconnects when the supervisor has ended.
    supervisor_ended: Receiver<()>,
}

impl Owner {
    pub fn start(setup: Setup) -> Result<Self> {
        let Setup { policy, layout, spare_cores, clerk, listener, sources, probes, interrupt } =
            setup;
        let cannot = |cause| {
            Error::of(
                ErrorKind::Resources,
                Blame::Host,
                format!("the runtime cannot start: {cause}"),
            )
        };
        let (layout, herald) = (Arc::new(layout), Herald::start(listener).map_err(cannot)?);
        let (orders, inbox) = unbounded_channel();
        let driver = Driver::new(&policy, &layout, orders, herald);
        let spares = Arc::clone(&driver.spares);
        let (wakeups, epoch) = (Arc::new(Wakeups::new().map_err(cannot)?), Instant::now());
        let remote = Mutex::new(layout.remote.as_ref().and_then(Weak::upgrade));
        let shared = Arc::new(Shared {
            policy,
            layout: RwLock::new(layout),
            spares,
            wakeups,
            driver: Mutex::new(driver),
            has_leader: false.into(),
            dropped: SegQueue::new(),
            epoch,
            spare_cores,
            interrupt,
            fork_guard: ForkGuard::here(),
            orphan: OnceLock::new(),
        });
        let (alive, supervisor_ended) = bounded(0);
        supervisor::start(Arc::clone(&shared), inbox, probes, alive).map_err(cannot)?;
        let mut owner =
            Self { shared, sensors: None, pulse: OnceLock::new(), remote, supervisor_ended };
        if let Some(clerk) = clerk {
            clerk.start(&owner.shared).map_err(cannot)?;
        }
        // After the clerk, who must record what the first readings lead to.
        if let Some(sources) = sources {
            owner.sensors = monitoring::Watch::start(&owner.shared, &sources).map_err(cannot)?;
        }
        Ok(owner)
    }

    /// Waits until what this runtime has decided is in the ledger.
    pub fn flush_ledger(&self) -> Result<()> {
        let errands = self.shared.lock().clerk.clone();
        let flushed = errands.map_or(Ok(()), |errands| clerk::flush(&errands, SHUTDOWN_LIMIT));
        // A clerk that is stuck cannot say so itself.
        flushed.inspect_err(|error| {
            _ = self.shared.lock().ledger.failure.get_or_insert_with(|| error.message().into())
        })
    }

    pub fn shut_down(&self) {
        if self.shared.has_forked() {
            return;
        }
        let error = core::Error::cancelled("the runtime was shut down");
        self.shared.with(|driver, now| {
            if driver.closed.is_none() {
                driver.engine.abandon(&error);
                driver.closed = Some(error.clone());
                driver.stale = true;
                self.shared.pump(driver, now);
            }
            driver.close(error);
        });
        self.sensors.iter().for_each(monitoring::Watch::stop);
        // A failure has been announced to the listener, and there is nobody else to tell.
        let _ = self.flush_ledger();
        let _ = self.supervisor_ended.recv_timeout(SHUTDOWN_LIMIT);
        drop(self.remote.lock().map(|mut remote| remote.take()));
        let herald = self.shared.lock().herald.clone();
        herald.flush();
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        if self.shared.has_forked() {
            // Dropping these would stop the parent's workers, or take a lock that nobody releases.
            let channel = self.supervisor_ended.clone();
            let parents =
                (Arc::clone(&self.shared), self.sensors.take(), self.pulse.take(), channel);
            std::mem::forget(std::mem::take(&mut self.remote));
            return std::mem::forget(parents);
        }
        self.shut_down();
        // Receipts may keep the shared state for long, so what is large goes now.
        let mut driver = self.shared.lock();
        let remains = (
            std::mem::take(&mut driver.host),
            std::mem::take(&mut driver.kernels),
            driver.clerk.take(),
        );
        drop(driver);
        drop(remains);
        self.shared.spares.clear();
    }
}
