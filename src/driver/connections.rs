//! The workers that should be running, and a port to each of their lanes.

use super::order::Order;
use super::port::{Port, Received};
use crate::memory::CopyPool;
use std::collections::BTreeMap;
use tercet_core::{Failure, Lane, LaneId, Reply, WorkerId};
use tercet_policies::ErrorKind;
use tercet_worker::{Response, Wakeup};

struct Worker {
    generation: u32,
    pid: Option<u32>,
}

struct Connection<P> {
    lane: Lane,
    generation: u32,
    port: P,
    /// The lane has reported a fault of its kernel, and does nothing more.
    has_faulted: bool,
}

/// What came from a lane, and which generation of its worker sent it.
pub(super) struct Delivery {
    pub lane: Lane,
    pub generation: u32,
    pub received: Result<Received, Failure>,
}

/// A lane has at most one port, which leads to the generation that the scheduler last asked for.
pub(super) struct Connections<P> {
    workers: BTreeMap<WorkerId, Worker>,
    lanes: Vec<Connection<P>>,
}

impl<P: Port> Connections<P> {
    pub fn new() -> Self {
        Self { workers: BTreeMap::new(), lanes: Vec::new() }
    }

    /// Notes that this generation is wanted, and gives the order that starts it.
    pub fn start(&mut self, worker: WorkerId, generation: u32) -> Order {
        self.workers.insert(worker, Worker { generation, pid: None });
        Order::Start(worker, generation)
    }

    /// Takes the ports of a worker that has just started. False if it is no longer wanted.
    pub fn attach(
        &mut self,
        worker: WorkerId,
        generation: u32,
        pid: Option<u32>,
        ports: impl Iterator<Item = (Lane, P)>,
    ) -> bool {
        let wanted = self.workers.get_mut(&worker).filter(|it| it.generation == generation);
        let Some(wanted) = wanted else { return false };
        wanted.pid = pid;
        let connect = |(lane, port)| Connection { lane, generation, port, has_faulted: false };
        self.lanes.extend(ports.map(connect));
        true
    }

    /// Forgets a worker, and gives the order that ends it.
    pub fn kill(&mut self, worker: WorkerId) -> Order {
        self.workers.remove(&worker);
        let removed: Vec<_> = self.lanes.extract_if(.., |it| it.lane.worker == worker).collect();
        let has_faulted = removed.iter().any(|it| it.has_faulted);
        Order::Kill { worker, has_faulted, connections: Box::new(removed) }
    }

    /// `None` while the lane's worker is not connected.
    pub fn port(&mut self, lane: LaneId) -> Option<&mut P> {
        self.lanes.iter_mut().find(|it| it.lane.id == lane).map(|it| &mut it.port)
    }

    /// How many lanes are connected.
    pub fn count(&self) -> usize {
        self.lanes.len()
    }

    /// The next thing from the connected lane with this number, if there is one to act on.
    pub fn receive(&mut self, at: usize, pool: &CopyPool) -> Option<Delivery> {
        let from = self.lanes.get_mut(at).filter(|it| it.port.has_work())?;
        let received = from.port.receive(pool).transpose()?;
        if let Ok(Received::Response(Response::Reply(Reply::Failed(failure)))) = &received {
            from.has_faulted = failure.fatal && failure.kind == ErrorKind::KernelFault;
        }
        Some(Delivery { lane: from.lane, generation: from.generation, received })
    }

    pub fn has_work(&self) -> bool {
        self.lanes.iter().any(|it| it.port.has_work())
    }

    pub fn flush(&mut self) {
        self.lanes.iter_mut().for_each(|it| it.port.flush());
    }

    pub fn arm(&self, wakeup: Wakeup) {
        self.lanes.iter().for_each(|it| it.port.arm(wakeup));
    }

    pub fn pids(&self) -> Vec<u32> {
        self.workers.values().filter_map(|worker| worker.pid).collect()
    }
}
