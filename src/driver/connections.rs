//! The workers that should be running, and a port to each queue of their lanes.

use super::order::Order;
use super::port::{Port, Received};
use crate::memory::CopyPool;
use std::collections::BTreeMap;
use std::time::Duration;
use tercet_core::{Failure, Lane, QueueId, Reply, WorkerId};
use tercet_policies::ErrorKind;
use tercet_worker::{Request, Response, UrgentService, Wakeup};

struct Worker {
    generation: u32,
    pid: Option<u32>,
}

struct Connection<P> {
    lane: Lane,
    queue: QueueId,
    generation: u32,
    port: P,
    /// The lane has reported a fault of its kernel, and does nothing more.
    has_faulted: bool,
}

/// What came from a lane, and which generation of its worker sent it.
pub(super) struct Delivery {
    pub lane: Lane,
    pub queue: QueueId,
    pub generation: u32,
    pub received: Result<Received, Failure>,
}

/// A queue has at most one port, which leads to the generation that the scheduler last asked for.
pub(super) struct Connections<P> {
    workers: BTreeMap<WorkerId, Worker>,
    open: Vec<Connection<P>>,
    /// These are not watched, so they cost no time.
    unopened: Vec<Connection<P>>,
    /// From the opening of the first urgent queue on.
    urgent: Option<UrgentService>,
}

impl<P: Port> Connections<P> {
    pub fn new() -> Self {
        Self { workers: BTreeMap::new(), open: Vec::new(), unopened: Vec::new(), urgent: None }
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
        ports: impl Iterator<Item = (Lane, QueueId, P)>,
        now: Duration,
    ) -> bool {
        let wanted = self.workers.get_mut(&worker).filter(|it| it.generation == generation);
        let Some(wanted) = wanted else { return false };
        wanted.pid = pid;
        for (lane, queue, port) in ports {
            self.unopened.push(Connection { lane, queue, generation, port, has_faulted: false });
            if queue.index == 0 {
                self.open(queue, now);
            }
        }
        true
    }

    /// Has a queue begin its work, and watches its port from now on.
    pub fn open(&mut self, queue: QueueId, now: Duration) {
        if queue.index == QueueId::URGENT {
            self.urgent.get_or_insert_with(UrgentService::begin);
        }
        for mut connection in self.unopened.extract_if(.., |it| it.queue == queue) {
            connection.port.send(&Request::Begin(connection.generation), None, now);
            self.open.push(connection);
        }
    }

    /// Forgets a worker, and gives the order that ends it.
    pub fn kill(&mut self, worker: WorkerId) -> Order {
        self.workers.remove(&worker);
        let all = [&mut self.open, &mut self.unopened].into_iter();
        let removed: Vec<_> =
            all.flat_map(|it| it.extract_if(.., |it| it.lane.worker == worker)).collect();
        let has_faulted = removed.iter().any(|it| it.has_faulted);
        Order::Kill { worker, has_faulted, connections: Box::new(removed) }
    }

    /// `None` unless the queue is open.
    pub fn port(&mut self, queue: QueueId) -> Option<&mut P> {
        self.open.iter_mut().find(|it| it.queue == queue).map(|it| &mut it.port)
    }

    /// How many queues are open.
    pub fn count(&self) -> usize {
        self.open.len()
    }

    /// The next thing from the open queue with this number, if there is one to act on.
    pub fn receive(&mut self, at: usize, pool: &CopyPool) -> Option<Delivery> {
        let from = self.open.get_mut(at).filter(|it| it.port.has_work())?;
        let received = from.port.receive(pool).transpose()?;
        if let Ok(Received::Response(Response::Reply(Reply::Failed(failure)))) = &received {
            from.has_faulted = failure.fatal && failure.kind == ErrorKind::KernelFault;
        }
        Some(Delivery { lane: from.lane, queue: from.queue, generation: from.generation, received })
    }

    pub fn has_work(&self) -> bool {
        self.open.iter().any(|it| it.port.has_work())
    }

    pub fn flush(&mut self) {
        self.open.iter_mut().for_each(|it| it.port.flush());
    }

    pub fn arm(&self, wakeup: Wakeup) {
        self.open.iter().for_each(|it| it.port.arm(wakeup));
    }

    pub fn pids(&self) -> Vec<u32> {
        self.workers.values().filter_map(|worker| worker.pid).collect()
    }
}
