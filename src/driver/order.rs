//! What the driver asks of the supervisor: all that is too slow to do under the lock.

use super::bulk_transfer::{BulkTransfer, PendingCopy};
use crate::memory::{Bytes, HostBytes};
use std::sync::Arc;
use tercet_backends::{CallerSlab, FunctionFile};
use tercet_core::{BufferId, QueueId, Ticket, Version, WorkerId};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

/// What a launch wrote, verified on the host.
pub(crate) type Written = Vec<(BufferId, Bytes)>;

/// The caller's acceptance check.
pub(crate) type Check = Box<dyn FnOnce(Written) -> Result<(), String> + Send>;

pub(crate) enum Order {
    /// Start the worker, as this generation.
    Start(WorkerId, u32),
    Kill {
        worker: WorkerId,
        /// A kernel's fault has stopped its device.
        has_faulted: bool,
        /// Dropping these hangs up on its lanes.
        connections: Box<dyn Send>,
    },
    Transfer(BulkTransfer),
    /// Hand the driver the copy that comes from this queue, once its last pieces are hashed.
    AwaitCopy(Version, QueueId, PendingCopy),
    /// Hash the host's copy again, and hand the driver the result.
    Hash(Version, Arc<HostBytes>),
    /// The same for a copy of this length that must first come from its slab.
    Download(Version, Arc<CallerSlab>, u64),
    Review(Ticket, Check, Written),
    /// Hash these again, and latch if one has changed.
    CheckFiles(Vec<FunctionFile>),
    /// Answer whether the runtime is sound.
    ReportSoundness(crossbeam::channel::Sender<bool>),
    /// Drop this, which may be slow or run the caller's code.
    Discard(Box<dyn Send>),
    Shutdown,
}

#[derive(Clone)]
pub(super) struct Orders(UnboundedSender<Order>);

impl Orders {
    pub fn new() -> (Self, UnboundedReceiver<Order>) {
        let (sender, receiver) = unbounded_channel();
        (Self(sender), receiver)
    }

    pub fn send(&self, order: Order) {
        // This fails only after shutdown, when there is nothing left to do.
        let _ = self.0.send(order);
    }
}
