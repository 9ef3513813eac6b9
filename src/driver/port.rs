//! The driver's end of one lane: requests go out with their values, and replies come in with theirs.

use super::bulk_transfer::{BulkTransfer, Direction, PendingCopy};
use crate::memory::{CopyPool, Hashed, HostBytes, LARGE, QUICK_TO_HASH};
use crate::transport::Transport;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;
use tercet_backends::CallerSlab;
use tercet_core::{Failure, Reply, Task, Version};
use tercet_worker::{Incoming, Request, Response, StagingArea, Wakeup};
use tokio::sync::oneshot;

/// None of these calls blocks.
pub(crate) trait Port: Send + 'static {
    /// Queues a request. A load comes with its `upload`.
    fn send(&mut self, request: &Request, upload: Option<Arc<HostBytes>>, now: Duration);
    /// Queues one of the files of the function that the next build is for.
    fn send_file(&mut self, bytes: Arc<Vec<u8>>);
    /// Has the value of the next load or fetch cross in this slab, and holds that until the reply.
    fn use_slab(&mut self, slab: Arc<CallerSlab>);
    fn flush(&mut self);
    /// Whether `receive` or `flush` would do anything.
    fn has_work(&self) -> bool;
    /// Has the lane ring `wakeup` when it next has news.
    fn arm(&self, wakeup: Wakeup);
    /// Takes in one message, or one piece of a value. `None` if there is nothing to act on yet.
    fn receive(&mut self, pool: &CopyPool) -> Result<Option<Received>, Failure>;
}

pub(crate) enum Received {
    Response(Response),
    /// The lane waits at its staging area for this transfer.
    Staged(BulkTransfer),
    /// The reply to a fetch: the private copy that arrived, with the digest that it really has.
    Value(Version, Hashed),
    /// The same for a large value.
    LargeValue(Version, PendingCopy),
}

/// The value that moves before a reply, and how far it has come.
enum PendingTransfer {
    None,
    Outgoing(Arc<HostBytes>),
    InSlab {
        _held: Arc<CallerSlab>,
    },
    /// Room for this many bytes is made only when the lane turns to the request.
    Awaited(Version, u64),
    /// The stream fills this copy, and has come this far.
    Streaming(Version, Arc<HostBytes>, usize),
    /// Other threads take the value from the staging area.
    InBulk(Version, oneshot::Receiver<Hashed>),
    /// The host is out of memory. The lane is not at fault, so this many bytes are let pass.
    Refused(Failure, u64),
}

pub(crate) struct TransportPort {
    transport: Box<dyn Transport>,
    /// One entry for each reply that is owed, the oldest first.
    owed: VecDeque<PendingTransfer>,
    /// Hashes the private copy of a value, piece by piece as it arrives in the stream.
    hasher: blake3::Hasher,
    parity: u64,
    staging: Option<StagingArea>,
    /// Held while the bulk transfer for the oldest request is still wanted.
    bulk_transfer: Option<Arc<()>>,
    /// For the next request that has a reply.
    slab: Option<Arc<CallerSlab>>,
}

impl TransportPort {
    pub fn new(mut transport: Box<dyn Transport>) -> Self {
        let staging =
            transport.staging().inspect(|_| transport.send(&Request::UseStaging(LARGE as u64)));
        let (owed, hasher, parity) = Default::default();
        Self { transport, owed, hasher, parity, staging, bulk_transfer: None, slab: None }
    }

    fn take_reply(&mut self, reply: Reply) -> Received {
        self.bulk_transfer = None;
        match (reply, self.owed.pop_front()) {
            (Reply::Fetched, Some(PendingTransfer::Streaming(version, mut copy, _))) => {
                let (digest, len) = (self.hasher.finalize().into(), self.hasher.count() as usize);
                Arc::get_mut(&mut copy).map(|copy| copy.seal(digest, self.parity, len));
                Received::Value(version, (copy, digest))
            }
            (Reply::Fetched, Some(PendingTransfer::InBulk(version, hashed))) => {
                Received::LargeValue(version, Box::pin(async { hashed.await.ok() }))
            }
            (Reply::Fetched, Some(PendingTransfer::Refused(failure, _))) => {
                Received::Response(Response::Reply(Reply::Failed(failure)))
            }
            (reply, _) => Received::Response(Response::Reply(reply)),
        }
    }

    /// `None` if the lane has no reason to wait at its staging area.
    fn begin_bulk_transfer(&mut self) -> Option<BulkTransfer> {
        let staging = self.staging.clone().filter(|_| self.bulk_transfer.is_none())?;
        let pending = self.owed.front_mut()?;
        let direction;
        (direction, *pending) = match std::mem::replace(pending, PendingTransfer::None) {
            PendingTransfer::Outgoing(bytes) => {
                (Some(Direction::Send(bytes)), PendingTransfer::None)
            }
            PendingTransfer::Streaming(version, copy, _) if copy.len() >= LARGE => {
                let (sender, hashed) = oneshot::channel();
                (Some(Direction::Receive(copy, sender)), PendingTransfer::InBulk(version, hashed))
            }
            refused @ PendingTransfer::Refused(_, len) => (Some(Direction::Discard(len)), refused),
            other => (None, other),
        };
        let direction = direction?;
        let awaited = Arc::downgrade(self.bulk_transfer.insert(Arc::new(())));
        Some(BulkTransfer { staging, direction, awaited })
    }
}

impl Port for TransportPort {
    fn send(&mut self, request: &Request, upload: Option<Arc<HostBytes>>, _now: Duration) {
        self.transport.send(request);
        let pending = match (request, upload) {
            _ if !request.has_reply() => return,
            _ if let Some(slab) = self.slab.take() => PendingTransfer::InSlab { _held: slab },
            (_, Some(bytes)) if self.staging.is_some() && bytes.len() >= LARGE => {
                PendingTransfer::Outgoing(bytes)
            }
            (_, Some(bytes)) => {
                self.transport.send_bytes(bytes);
                PendingTransfer::None
            }
            (&Request::Task(Task::Fetch(version, len)), _) => {
                PendingTransfer::Awaited(version, len)
            }
            _ => PendingTransfer::None,
        };
        self.owed.push_back(pending);
    }

    fn send_file(&mut self, bytes: Arc<Vec<u8>>) {
        self.transport.send(&Request::File(bytes.len() as u64));
        self.transport.send_bytes(bytes);
    }

    fn use_slab(&mut self, slab: Arc<CallerSlab>) {
        self.transport.use_slab(slab.shared());
        self.slab = Some(slab);
    }

    fn flush(&mut self) {
        self.transport.flush();
    }

    fn has_work(&self) -> bool {
        self.transport.has_work()
    }

    fn arm(&self, wakeup: Wakeup) {
        self.transport.arm(wakeup);
    }

    fn receive(&mut self, pool: &CopyPool) -> Result<Option<Received>, Failure> {
        if let Some(pending) = self.owed.front_mut()
            && let PendingTransfer::Awaited(version, len) = *pending
        {
            self.hasher.reset();
            self.parity = 0;
            *pending = match pool.take(len) {
                Ok(copy) => PendingTransfer::Streaming(version, copy, 0),
                Err(failure) => PendingTransfer::Refused(failure, len),
            };
        }
        let incoming = match self.owed.front_mut() {
            Some(PendingTransfer::Streaming(_, copy, filled)) => {
                let rest = Arc::get_mut(copy).and_then(|copy| copy.as_mut().get_mut(*filled..));
                let rest = rest.unwrap_or_default();
                let incoming = self.transport.receive(rest)?;
                if let Some(Incoming::Bytes(count)) = incoming {
                    let piece = rest.get(..count).unwrap_or_default();
                    self.parity ^= tercet_voter::parity::of(piece, *filled);
                    self.hasher.update(piece);
                    *filled += count;
                }
                incoming
            }
            Some(PendingTransfer::Refused(..)) => {
                self.transport.receive(&mut vec![0; QUICK_TO_HASH])?
            }
            _ => self.transport.receive(&mut [])?,
        };
        let Some(Incoming::Response(response)) = incoming else { return Ok(None) };
        Ok(match response {
            Response::Reply(reply) => Some(self.take_reply(reply)),
            Response::Staged => self.begin_bulk_transfer().map(Received::Staged),
            other => Some(Received::Response(other)),
        })
    }
}
