//! The workers and monitors that an agent starts for its clients.

use super::devices::LocalDevices;
use super::relay::Relay;
use crate::devices::LaneLayout;
use crate::driver::supervisor::{death_of, ending_of};
use crate::remote::protocol::LaneAddress;
use crate::transport::RemoteProcess;
use std::rc::Rc;
use std::sync::Arc;
use tercet_core::Failure;
use tercet_worker::{Wakeup, Wakeups};
use tokio::sync::oneshot;

/// Counts processes from their start until they are reaped. Each holds a clone.
#[derive(Clone, Default)]
pub(super) struct ProcessCount(Rc<()>);

impl ProcessCount {
    pub fn get(&self) -> usize {
        Rc::strong_count(&self.0) - 1
    }
}

/// What the sessions of all clients share.
pub(super) struct AgentResources {
    pub devices: LocalDevices,
    pub wakeups: Arc<Wakeups>,
    /// The bytes of buffers that each client may hold.
    pub memory_cap: u64,
    pub unreaped: ProcessCount,
}

/// A worker or a monitor of one client. Dropping it kills the process.
pub(super) struct ClientProcess {
    /// One for each lane.
    pub relays: Vec<Relay>,
    /// Gets the failure if the process dies. The task that reaps it watches for this end's drop.
    death: oneshot::Receiver<Failure>,
    is_worker: bool,
}

impl ClientProcess {
    /// Starts the process, and counts it in the client's `unreaped` and in the agent's.
    pub fn start(
        id: u64,
        kind: &RemoteProcess,
        layout: &LaneLayout,
        resources: &AgentResources,
        unreaped: &ProcessCount,
    ) -> Result<Self, Failure> {
        let (mut process, links) = resources.devices.start(layout, kind, &resources.wakeups)?;
        let (mut report_death, death) = oneshot::channel();
        let counts = (unreaped.clone(), resources.unreaped.clone());
        let wakeups = Arc::clone(&resources.wakeups);
        tokio::task::spawn_local(async move {
            tokio::select! {
                () = report_death.closed() => {}
                failure = death_of(&mut process) => {
                    let _ = report_death.send(failure);
                    wakeups.notify(Wakeup::Supervisor);
                }
            }
            process.kill();
            ending_of(&mut process).await;
            drop(counts);
        });
        let relay = |(lane, link)| Relay::new(link, LaneAddress { process: id, lane });
        let is_worker = matches!(kind, RemoteProcess::Worker(_));
        Ok(Self { relays: (0..).zip(links).map(relay).collect(), death, is_worker })
    }

    /// False for a monitor.
    pub fn is_worker(&self) -> bool {
        self.is_worker
    }

    /// Why the process died, if it has. This is given once.
    pub fn take_death(&mut self) -> Option<Failure> {
        self.death.try_recv().ok()
    }
}
