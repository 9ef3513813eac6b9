//! The queues of one remote lane, between the driver and the connection's thread.

use crate::remote::protocol::queue_cost;
use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use tercet_core::Failure;
use tercet_policies::{Blame, ErrorKind};
use tercet_worker::{SharedBytes, Wakeup, Wakeups};

/// From the driver to the lane.
pub(super) enum Outbound {
    Request(Vec<u8>),
    Value(SharedBytes),
}

/// From the lane to the driver.
pub(super) enum Inbound {
    Response(Vec<u8>),
    Chunk(Vec<u8>),
    Ended(Failure),
}

impl Inbound {
    fn queue_cost(&self) -> u64 {
        match self {
            Self::Response(bytes) | Self::Chunk(bytes) => queue_cost(bytes.len()),
            Self::Ended(_) => 0,
        }
    }
}

/// What ends a lane whose agent has sent `what`, against the protocol.
pub(super) fn protocol_error(what: &str) -> Failure {
    Failure::fatal(ErrorKind::WorkerLost, Blame::Unknown, format!("the agent sent {what}"))
}

/// What the connection's thread must know of a lane, besides its messages.
pub(super) enum LaneStatus {
    Open,
    /// An upload has arrived damaged, so the chunks that the agent has cached may be damaged too.
    Damaged,
    /// The driver has dropped its end.
    Closed,
}

#[derive(Default)]
struct Queues {
    outbound: VecDeque<Outbound>,
    /// Something in `outbound` awaits a reply. The rest can wait to travel with such a request.
    is_urgent: bool,
    was_damaged: bool,
    is_closed: bool,
    inbound: VecDeque<Inbound>,
    /// The queue cost of all in `inbound`.
    unread: u64,
    /// Who is to be woken by the next delivery.
    wakeup: Option<Wakeup>,
}

pub(super) struct LaneChannel {
    queues: Mutex<Queues>,
    /// Whether `inbound` holds anything, so that a caller can spin without taking the lock.
    has_inbound: AtomicBool,
    wakeups: Arc<Wakeups>,
}

impl LaneChannel {
    pub fn new(wakeups: &Arc<Wakeups>) -> Arc<Self> {
        let wakeups = Arc::clone(wakeups);
        Arc::new(Self { queues: Mutex::default(), has_inbound: AtomicBool::new(false), wakeups })
    }

    fn lock(&self) -> MutexGuard<'_, Queues> {
        self.queues.lock().unwrap_or_else(PoisonError::into_inner)
    }

    // The driver's end.

    pub fn post(&self, outbound: Outbound, is_urgent: bool) {
        let mut queues = self.lock();
        queues.outbound.push_back(outbound);
        queues.is_urgent |= is_urgent;
    }

    pub fn has_inbound(&self) -> bool {
        self.has_inbound.load(Relaxed)
    }

    /// Has the next delivery notify `wakeup`.
    pub fn arm(&self, wakeup: Wakeup) {
        self.lock().wakeup = Some(wakeup);
    }

    pub fn take_inbound(&self) -> Option<Inbound> {
        let mut queues = self.lock();
        let inbound = queues.inbound.pop_front()?;
        queues.unread -= inbound.queue_cost();
        self.has_inbound.store(!queues.inbound.is_empty(), Relaxed);
        Some(inbound)
    }

    pub fn report_damage(&self) {
        self.lock().was_damaged = true;
    }

    pub fn close(&self) {
        self.lock().is_closed = true;
    }

    // The connection thread's end.

    pub fn deliver(&self, inbound: Inbound) {
        let mut queues = self.lock();
        queues.unread += inbound.queue_cost();
        queues.inbound.push_back(inbound);
        self.has_inbound.store(true, Relaxed);
        let wakeup = queues.wakeup.take();
        drop(queues);
        wakeup.into_iter().for_each(|wakeup| self.wakeups.notify(wakeup));
    }

    /// The queue cost of what the driver has yet to take.
    pub fn unread(&self) -> u64 {
        self.lock().unread
    }

    /// Moves what was posted to `into`, if any of it is urgent or `all` is wanted. Damage is
    /// reported once.
    pub fn take_outbound(&self, all: bool, into: &mut VecDeque<Outbound>) -> LaneStatus {
        let mut queues = self.lock();
        if queues.is_closed {
            return LaneStatus::Closed;
        }
        if std::mem::take(&mut queues.is_urgent) || all {
            into.append(&mut queues.outbound);
        }
        if std::mem::take(&mut queues.was_damaged) { LaneStatus::Damaged } else { LaneStatus::Open }
    }
}
