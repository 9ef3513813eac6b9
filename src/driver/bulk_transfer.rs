//! The host's side of a large value's transfer through a lane's staging area. It runs off the
//! lock, and so delays no deadline.

use crate::memory::{Hashed, HostBytes, PIECE_LEN, gather, scatter};
use std::pin::Pin;
use std::sync::{Arc, Weak};
use tercet_worker::StagingArea;
use tokio::sync::oneshot;

/// A copy that other threads are still filling and hashing. `None` if the transfer is given up.
pub(crate) type PendingCopy = Pin<Box<dyn Future<Output = Option<Hashed>> + Send>>;

pub(crate) enum Direction {
    Send(Arc<HostBytes>),
    /// Fill this copy, which nobody else holds.
    Receive(Arc<HostBytes>, oneshot::Sender<Hashed>),
    /// Let this many bytes pass, for which the host has no room.
    Discard(u64),
}

pub(crate) struct BulkTransfer {
    pub staging: StagingArea,
    pub direction: Direction,
    /// The transfer is given up once the lane has replied, or is gone.
    pub awaited: Weak<()>,
}

impl BulkTransfer {
    pub fn run(self) {
        let Self { staging, direction, awaited } = self;
        let wanted = || awaited.strong_count() > 0;
        let span = |direction, bytes| tracing::debug_span!("transfer", direction, bytes).entered();
        match direction {
            Direction::Send(bytes) => {
                let _span = span("to_lane", bytes.len());
                scatter((*bytes).as_ref(), |at, piece| staging.put(at, piece, wanted))
            }
            Direction::Receive(mut bytes, hashed) => {
                let _span = span("to_host", bytes.len());
                let Some(copy) = Arc::get_mut(&mut bytes) else { return };
                let take = |at, piece: &mut [u8]| staging.take(at, piece, wanted);
                let to = copy.as_mut();
                if let (len, Ok((digest, parity))) = (to.len(), gather(to, take, |_, _| Ok(()))) {
                    copy.seal(digest, parity, len);
                    let _ = hashed.send((bytes, digest));
                }
            }
            Direction::Discard(len) => {
                let mut numbers = 0..len.div_ceil(PIECE_LEN as u64) as usize;
                let _ = numbers.try_for_each(|at| staging.take(at, &mut [], wanted));
            }
        }
    }
}
