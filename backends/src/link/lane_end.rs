//! A lane's end of a link. Its calls block until the parent acts or hangs up.

use super::ring::{Corrupt, Direction, Region, Ring, View};
use super::{
    LONGEST_MESSAGE, PIECE, PIECE_FLAG, Spinner, StagingArea, Wakeup, Wakeups, encode, pieces,
};
use crate::wire::Response;
use rustix::thread::futex;
use serde::de::DeserializeOwned;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::fence;
use tercet_core::Failure;

/// The parent hung up, or the link is beyond use.
#[derive(Debug)]
pub(crate) struct Closed;

impl From<Corrupt> for Closed {
    fn from(_: Corrupt) -> Self {
        Self
    }
}

#[derive(Debug)]
pub(crate) struct LaneEnd {
    view: View,
    down: Ring,
    up: Ring,
    wakeups: Arc<Wakeups>,
    frame: Vec<u8>,
    piece: Vec<u8>,
    /// Values of this size or more go through the dock.
    pub staging_from: u64,
    /// The lane has a core to itself.
    pub spin: bool,
}

impl LaneEnd {
    pub fn all(region: &Arc<Region>, wakeups: &Arc<Wakeups>) -> Vec<Self> {
        let end = |view: View| Self {
            down: Ring::new(view.clone(), Direction::Down),
            up: Ring::new(view.clone(), Direction::Up),
            view,
            wakeups: Arc::clone(wakeups),
            frame: Vec::new(),
            piece: vec![0; PIECE],
            staging_from: u64::MAX,
            spin: false,
        };
        region.views().map(end).collect()
    }

    pub fn receive<T: DeserializeOwned>(&mut self) -> Result<T, Closed> {
        let mut length = [0; 4];
        self.read(&mut length)?;
        let len = u32::from_le_bytes(length) as usize;
        if len > LONGEST_MESSAGE {
            return Err(Closed);
        }
        let mut frame = std::mem::take(&mut self.frame);
        frame.resize(len, 0);
        self.read(&mut frame)?;
        let message = postcard::from_bytes(&frame).map_err(|_| Closed);
        self.frame = frame;
        message
    }

    fn read(&mut self, mut bytes: &mut [u8]) -> Result<(), Closed> {
        while !bytes.is_empty() {
            self.wait(|end| end.down.readable().map_or(true, |len| len > 0))?;
            let read = self.down.read(bytes)?;
            bytes = bytes.get_mut(read..).unwrap_or_default();
            fence(SeqCst);
            if self.view.header().parent_blocked.load(Relaxed) != 0 {
                self.ring_parent();
            }
        }
        Ok(())
    }

    pub fn send(&mut self, response: &Response) -> Result<(), Closed> {
        let frame = encode(response, std::mem::take(&mut self.frame)).ok_or(Closed)?;
        let sent = self.write(&frame);
        self.frame = frame;
        sent
    }

    /// Sends a response any number of times, so that the copies arrive together.
    #[cfg(feature = "inject")]
    pub fn send_copies(&mut self, response: &Response, copies: usize) -> Result<(), Closed> {
        self.write(&encode(response, Vec::new()).ok_or(Closed)?.repeat(copies))
    }

    /// The dock, if a value of this size goes through it.
    pub fn staging_for(&self, len: u64) -> Option<StagingArea> {
        (len >= self.staging_from).then(|| StagingArea::of(&self.view))?
    }

    /// Shows `take` each piece of the value that the parent sends, with its offset, until it fails.
    /// Every byte is taken off the link all the same, or the next request would be lost.
    pub fn receive_value(
        &mut self,
        len: u64,
        mut take: impl FnMut(u64, &[u8]) -> Result<(), Failure>,
    ) -> Result<Result<(), Failure>, Closed> {
        let mut outcome = Ok(());
        let mut take = |offset, piece: &mut [u8]| {
            outcome = outcome.clone().and_then(|()| take(offset, piece));
        };
        if let Some(staging) = self.call_to_staging(len)? {
            return staging.serve(len, true, take).map(|()| outcome).ok_or(Closed);
        }
        let mut room = std::mem::take(&mut self.piece);
        for (offset, size) in pieces(len, PIECE) {
            let piece = room.get_mut(..size).unwrap_or_default();
            self.read(piece)?;
            take(offset, piece);
        }
        self.piece = room;
        Ok(outcome)
    }

    /// Sends the parent a value, each piece of which `fill` makes, given its offset, until it fails.
    pub fn send_value(
        &mut self,
        len: u64,
        mut fill: impl FnMut(u64, &mut [u8]) -> Result<(), Failure>,
    ) -> Result<Result<(), Failure>, Closed> {
        let mut outcome = Ok(());
        if let Some(staging) = self.call_to_staging(len)? {
            // The parent's threads leave the dock only after the last piece.
            let fill = |offset, piece: &mut [u8]| {
                outcome = outcome.clone().and_then(|()| fill(offset, piece));
            };
            return staging.serve(len, false, fill).map(|()| outcome).ok_or(Closed);
        }
        let mut room = std::mem::take(&mut self.piece);
        for (offset, size) in pieces(len, PIECE) {
            let piece = room.get_mut(..size).unwrap_or_default();
            outcome = fill(offset, piece);
            if outcome.is_err() {
                break;
            }
            self.write(&(size as u32 | PIECE_FLAG).to_le_bytes())?;
            self.write(piece)?;
        }
        self.piece = room;
        Ok(outcome)
    }

    fn call_to_staging(&mut self, len: u64) -> Result<Option<StagingArea>, Closed> {
        let Some(staging) = self.staging_for(len) else { return Ok(None) };
        staging.clear();
        self.send(&Response::Staged).map(|()| Some(staging))
    }

    fn write(&mut self, mut bytes: &[u8]) -> Result<(), Closed> {
        loop {
            bytes = bytes.get(self.up.write(bytes)?..).unwrap_or_default();
            fence(SeqCst);
            self.ring_parent();
            if bytes.is_empty() {
                return Ok(());
            }
            self.wait(|end| end.up.writable().map_or(true, |room| room > 0))?;
        }
    }

    fn ring_parent(&self) {
        let wakeup = &self.view.header().wakeup.0;
        if wakeup.load(Relaxed) != 0 {
            let wanted = wakeup.swap(0, Relaxed);
            self.wakeups.ring(if wanted == Wakeup::Caller as u32 {
                Wakeup::Caller
            } else {
                Wakeup::Supervisor
            });
        }
    }

    fn is_closed(&self) -> bool {
        self.view.is_closed()
    }

    /// Tells, from anywhere, whether the parent has hung up.
    #[cfg(feature = "inject")]
    pub fn hang_up_watch(&self) -> impl Fn() -> bool + Send + 'static {
        let view = self.view.clone();
        move || view.is_closed()
    }

    pub fn wait_for_hang_up(&self) {
        let _ = self.wait(|_| false);
    }

    /// Waits with no limit, which is safe on this side: a lane ends with its parent.
    fn wait(&self, ready: impl Fn(&Self) -> bool) -> Result<(), Closed> {
        if ready(self) {
            return Ok(());
        }
        let (spinner, asleep) = (Spinner::new(self.spin), &self.view.header().lane_asleep.0);
        while !ready(self) {
            if self.is_closed() {
                return Err(Closed);
            }
            if !spinner.pause() {
                asleep.store(1, Relaxed);
                fence(SeqCst);
                if !ready(self) && !self.is_closed() {
                    let _ = futex::wait(asleep, futex::Flags::empty(), 1, None);
                }
                asleep.store(0, Relaxed);
            }
        }
        Ok(())
    }
}
