//! The host's side of a transfer through a dock. It runs off the lock, and so delays no deadline.

use crate::host::{Hashed, HostBytes};
use crate::pieces::{PIECE, gather, scatter};
use std::sync::{Arc, Weak};
use tercet_worker::StagingArea;
use tokio::sync::oneshot;

pub(super) enum Job {
    Send(Arc<HostBytes>),
    /// Fill this copy, which nobody else holds.
    Receive(Arc<HostBytes>, oneshot::Sender<Hashed>),
    /// Let this many bytes pass, for which the host has no room.
    Discard(u64),
}

pub(super) struct Haul {
    pub staging: StagingArea,
    pub job: Job,
    /// It is given up once the lane has replied, or is gone.
    pub awaited: Weak<()>,
}

impl Haul {
    pub fn run(self) {
        let Self { staging, job, awaited } = self;
        let wanted = || awaited.strong_count() > 0;
        match job {
            Job::Send(bytes) => {
                scatter((*bytes).as_ref(), |at, piece| staging.put(at, piece, wanted))
            }
            Job::Receive(mut bytes, hashed) => {
                let Some(copy) = Arc::get_mut(&mut bytes).map(HostBytes::as_mut) else { return };
                if let Ok(digest) = gather(copy, |at, piece| staging.take(at, piece, wanted)) {
                    let _ = hashed.send((bytes, digest));
                }
            }
            Job::Discard(len) => {
                let mut numbers = 0..len.div_ceil(PIECE as u64) as usize;
                let _ = numbers.try_for_each(|at| staging.take(at, &mut [], wanted));
            }
        }
    }
}
