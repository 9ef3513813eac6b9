//! A lane's end of a link. Its calls block until the parent acts or hangs up.

use super::frame::{DATA_FLAG, DATA_FRAME_LEN, LONGEST_MESSAGE, encode, pieces};
use super::messages::{Request, Response};
use super::region::{LinkMemory, Region};
use super::staging::StagingArea;
use super::stream::{Disconnected, LaneStream, wake_lane_if_asleep};
use super::wakeups::Wakeups;
use serde::de::DeserializeOwned;
use std::sync::Arc;
use tercet_backends::{HostLimit, Lane};
use tercet_core::{Failure, Reply};

/// A lane together with its end of the link, as the serving loop sees them. Fault injection
/// implements it to come between the loop and both.
pub(crate) trait LinkedLane {
    fn parts(&mut self) -> (&mut dyn Lane, &mut LaneEnd);

    fn receive(&mut self) -> Result<Request, Disconnected> {
        self.parts().1.receive()
    }

    fn reply(&mut self, reply: Reply) -> Result<(), Disconnected> {
        self.parts().1.reply(reply)
    }
}

impl LinkedLane for (Box<dyn Lane>, LaneEnd) {
    fn parts(&mut self) -> (&mut dyn Lane, &mut LaneEnd) {
        (&mut *self.0, &mut self.1)
    }
}

/// Wakes a lane's thread from another thread of its worker.
#[derive(Debug)]
pub(crate) struct LaneWaker(LinkMemory);

impl LaneWaker {
    pub fn wake(&self) {
        wake_lane_if_asleep(&self.0);
    }
}

pub(crate) struct LaneEnd {
    stream: LaneStream<LinkMemory>,
    /// Reused for each message.
    frame: Vec<u8>,
    /// Reused for each piece of a value.
    piece: Vec<u8>,
    /// Values of this size or more go through the staging area.
    staging_from: u64,
}

impl LaneEnd {
    /// One for each lane of a region.
    pub fn all(region: &Arc<Region>, wakeups: &Arc<Wakeups>) -> Vec<Self> {
        let end = |memory| Self {
            stream: LaneStream::new(memory, Arc::clone(wakeups)),
            frame: Vec::new(),
            piece: vec![0; DATA_FRAME_LEN],
            staging_from: u64::MAX,
        };
        region.links().map(end).collect()
    }

    /// Says whether the lane has a core to itself, and so may wait by spinning.
    pub fn set_own_core(&mut self, own_core: bool) {
        self.stream.own_core = own_core;
    }

    /// From now on, values of `len` bytes or more go through the staging area.
    pub fn use_staging_from(&mut self, len: u64) {
        self.staging_from = len;
    }

    pub fn memory(&self) -> &LinkMemory {
        self.stream.shared()
    }

    /// Waits until a request has begun to arrive, or another thread has made `is_wanted` true and
    /// used the [`waker`](Self::waker).
    pub fn wait_for_request_or(&self, is_wanted: impl Fn() -> bool) -> Result<(), Disconnected> {
        self.stream.wait_for_bytes_or(is_wanted)
    }

    pub fn waker(&self) -> LaneWaker {
        LaneWaker(self.memory().clone())
    }

    pub fn receive<T: DeserializeOwned>(&mut self) -> Result<T, Disconnected> {
        let mut length = [0; 4];
        self.stream.read_exact(&mut length)?;
        let len = u32::from_le_bytes(length) as usize;
        if len > LONGEST_MESSAGE {
            return Err(Disconnected);
        }
        self.frame.resize(len, 0);
        self.stream.read_exact(&mut self.frame)?;
        postcard::from_bytes(&self.frame).map_err(|_| Disconnected)
    }

    pub fn send(&mut self, response: &Response) -> Result<(), Disconnected> {
        self.send_copies(response, 1)
    }

    /// Sends a response any number of times in one write, so that the copies arrive together.
    pub fn send_copies(&mut self, response: &Response, copies: usize) -> Result<(), Disconnected> {
        self.frame = encode(response, std::mem::take(&mut self.frame)).ok_or(Disconnected)?;
        match copies {
            1 => self.stream.write_all(&self.frame),
            _ => self.stream.write_all(&self.frame.repeat(copies)),
        }
    }

    /// Answers a request. After a fatal failure the lane must not be used again, so this waits for
    /// the parent to hang up: a worker that ended at once could be seen dead before its reply.
    pub fn reply(&mut self, reply: Reply) -> Result<(), Disconnected> {
        let is_fatal = matches!(&reply, Reply::Failed(failure) if failure.fatal);
        self.send(&Response::Reply(reply))?;
        if is_fatal {
            self.stream.wait_for_hang_up();
            return Err(Disconnected);
        }
        Ok(())
    }

    /// The staging area, if a value of this size goes through it.
    pub fn staging_for(&self, len: u64) -> Option<StagingArea> {
        (len >= self.staging_from).then(|| StagingArea::of(self.memory()))?
    }

    /// Receives a value, and passes each piece with its offset to `take`. After a failure of `take`
    /// the remaining bytes are discarded, so that the next request can be read.
    pub fn receive_value(
        &mut self,
        len: u64,
        mut take: impl FnMut(u64, &[u8]) -> Result<(), Failure>,
    ) -> Result<Result<(), Failure>, Disconnected> {
        let mut outcome = Ok(());
        let mut take = |offset, piece: &mut [u8]| {
            outcome = outcome.clone().and_then(|()| take(offset, piece));
        };
        if let Some(staging) = self.begin_staged_transfer(len)? {
            return staging.serve(len, true, take).map(|()| outcome).ok_or(Disconnected);
        }
        for (offset, size) in pieces(len, DATA_FRAME_LEN) {
            let piece = self.piece.get_mut(..size).unwrap_or_default();
            self.stream.read_exact(piece)?;
            take(offset, piece);
        }
        Ok(outcome)
    }

    /// Receives the bytes that follow a [`Request::File`].
    pub fn receive_file(&mut self, len: u64) -> Result<Result<Vec<u8>, Failure>, Disconnected> {
        let mut bytes = Vec::new();
        let room = bytes.try_reserve_exact(len as usize);
        for (_, size) in pieces(len, DATA_FRAME_LEN) {
            let piece = self.piece.get_mut(..size).unwrap_or_default();
            self.stream.read_exact(piece)?;
            bytes.extend_from_slice(if room.is_ok() { piece } else { &[] });
        }
        let refusal = |_| HostLimit::MEMORY.failure(format!("there is no room for {len} bytes"));
        Ok(room.map(|()| bytes).map_err(refusal))
    }

    /// Sends a value. `fill` provides each piece, given its offset, and is not called after it
    /// fails.
    pub fn send_value(
        &mut self,
        len: u64,
        mut fill: impl FnMut(u64, &mut [u8]) -> Result<(), Failure>,
    ) -> Result<Result<(), Failure>, Disconnected> {
        let mut outcome = Ok(());
        if let Some(staging) = self.begin_staged_transfer(len)? {
            // The parent's threads wait for every piece, even after a failure.
            let fill = |offset, piece: &mut [u8]| {
                outcome = outcome.clone().and_then(|()| fill(offset, piece));
            };
            return staging.serve(len, false, fill).map(|()| outcome).ok_or(Disconnected);
        }
        for (offset, size) in pieces(len, DATA_FRAME_LEN) {
            let piece = self.piece.get_mut(..size).unwrap_or_default();
            outcome = fill(offset, piece);
            if outcome.is_err() {
                break;
            }
            self.stream.write_all(&(size as u32 | DATA_FLAG).to_le_bytes())?;
            self.stream.write_all(piece)?;
        }
        Ok(outcome)
    }

    /// Tells the parent to use the staging area, if a value of this size goes through it.
    fn begin_staged_transfer(&mut self, len: u64) -> Result<Option<StagingArea>, Disconnected> {
        let Some(staging) = self.staging_for(len) else { return Ok(None) };
        staging.clear();
        self.send(&Response::Staged).map(|()| Some(staging))
    }
}
