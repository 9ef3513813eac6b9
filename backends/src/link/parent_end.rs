//! The parent's end of a link. No call blocks, and each does a bounded amount of copying.

use super::ring::{Corrupt, Direction, Region, Ring, View};
use super::{LONGEST_MESSAGE, PIECE, PIECE_FLAG, StagingArea, Wakeup, encode};
use crate::wire::Response;
use crate::worker::Output;
use rustix::thread::futex;
use serde::Serialize;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::fence;
use tercet_core::{Failure, Reply};
use tercet_policies::{Blame, ErrorKind};

/// A buffer's bytes, kept alive until they have been sent.
pub type SharedBytes = Arc<dyn AsRef<[u8]> + Send + Sync>;

/// What came from a lane.
#[derive(Debug)]
pub enum Incoming {
    /// A message.
    Response(Response),
    /// This many more bytes of the buffer that is being fetched.
    Bytes(usize),
}

#[derive(Clone, Copy, Debug)]
enum Expecting {
    Length,
    Message(usize),
    Piece(usize),
}

enum Unsent {
    /// This many bytes of [`Link::messages`].
    Message(usize),
    Value(SharedBytes),
}

/// The parent's connection to one lane.
pub struct Link {
    view: View,
    down: Ring,
    up: Ring,
    /// What did not fit the ring yet, and how much of the first has been sent.
    backlog: VecDeque<Unsent>,
    sent: usize,
    /// The bytes of the backlog's messages, end to end.
    messages: VecDeque<u8>,
    /// The lane has not been told of the latest change to a ring.
    stirred: bool,
    broken: bool,
    expecting: Expecting,
    inbox: Vec<u8>,
    scratch: Vec<u8>,
    /// What its worker prints, if that is a process.
    pub(crate) output: Option<Arc<Output>>,
}

fn garbled(what: &str) -> Failure {
    Failure::fatal(ErrorKind::WorkerLost, Blame::Unknown, format!("the worker sent {what}"))
}

impl From<Corrupt> for Failure {
    fn from(_: Corrupt) -> Self {
        garbled("a damaged cursor")
    }
}

impl Link {
    pub(crate) fn all(region: &Arc<Region>) -> Vec<Self> {
        let link = |view: View| Self {
            down: Ring::new(view.clone(), Direction::Down),
            up: Ring::new(view.clone(), Direction::Up),
            view,
            backlog: VecDeque::new(),
            sent: 0,
            messages: VecDeque::new(),
            stirred: false,
            broken: false,
            expecting: Expecting::Length,
            inbox: Vec::new(),
            scratch: Vec::new(),
            output: None,
        };
        region.views().map(link).collect()
    }

    /// The lane's dock, if it has one. [`Request::UseStaging`](crate::Request::UseDock) opens it.
    pub fn staging(&self) -> Option<StagingArea> {
        StagingArea::of(&self.view)
    }

    /// Queues a message. The lane is woken by the next [`flush`](Self::flush).
    pub fn send(&mut self, message: &impl Serialize) {
        let Some(frame) = encode(message, std::mem::take(&mut self.scratch)) else {
            self.broken = true;
            return;
        };
        // A damaged cursor shows again when the backlog is flushed.
        let written =
            if self.backlog.is_empty() { self.down.write(&frame).unwrap_or(0) } else { 0 };
        self.stirred |= written > 0;
        if written < frame.len() {
            self.messages.extend(frame.get(written..).unwrap_or_default());
            self.backlog.push_back(Unsent::Message(frame.len() - written));
        }
        self.scratch = frame;
    }

    /// Queues the bytes that follow a request to load a value.
    pub fn send_bytes(&mut self, bytes: SharedBytes) {
        self.backlog.push_back(Unsent::Value(bytes));
    }

    /// Sends about a piece's worth of what is queued, and wakes the lane if it has something to do.
    pub fn flush(&mut self) {
        let mut budget = PIECE;
        while let Some(first) = self.backlog.front() {
            let (len, rest) = match first {
                Unsent::Message(len) => (*len, self.messages.as_slices().0),
                Unsent::Value(bytes) => {
                    let bytes = (**bytes).as_ref();
                    (bytes.len(), bytes.get(self.sent..).unwrap_or_default())
                }
            };
            let written = self.down.write(rest.get(..budget.min(len - self.sent)).unwrap_or(rest));
            self.broken |= written.is_err();
            let written = written.unwrap_or(0);
            if let Unsent::Message(_) = first {
                self.messages.drain(..written);
            }
            (self.sent, budget) = (self.sent + written, budget - written);
            self.stirred |= written > 0;
            if self.sent == len {
                self.backlog.pop_front();
                self.sent = 0;
            } else if written == 0 {
                break;
            }
        }
        if std::mem::take(&mut self.stirred) {
            self.wake_lane();
        }
    }

    /// Whether all that was queued has gone into the ring.
    pub fn is_flushed(&self) -> bool {
        self.backlog.is_empty()
    }

    fn wake_lane(&self) {
        let asleep = &self.view.header().lane_asleep.0;
        fence(SeqCst);
        if asleep.load(Relaxed) != 0 {
            asleep.store(0, Relaxed);
            let _ = futex::wake(asleep, futex::Flags::empty(), 1);
        }
    }

    /// Whether [`receive`](Self::receive) or [`flush`](Self::flush) would do anything now.
    pub fn is_stirring(&self) -> bool {
        let can_send = || self.down.writable().map_or(true, |room| room > 0);
        self.broken
            || self.up.readable().map_or(true, |len| len > 0)
            || (!self.backlog.is_empty() && can_send())
    }

    /// Has the lane ring `wakeup` when it next has news. Check [`is_stirring`](Self::is_stirring)
    /// afterwards, before sleeping.
    pub fn arm(&self, wakeup: Wakeup) {
        let header = self.view.header();
        header.parent_blocked.store(u32::from(!self.backlog.is_empty()), Relaxed);
        header.wakeup.0.store(wakeup as u32, Relaxed);
        fence(SeqCst);
    }

    /// The next thing from the lane, if it is all there. A fetched buffer's bytes go to `sink`.
    pub fn receive(&mut self, sink: &mut [u8]) -> Result<Option<Incoming>, Failure> {
        if self.broken {
            return Err(garbled("a damaged cursor, or was to be sent too long a message"));
        }
        loop {
            let expecting = self.expecting;
            match expecting {
                Expecting::Length if self.gather(4)? => {
                    let length =
                        self.inbox.first_chunk().map_or(0, |bytes| u32::from_le_bytes(*bytes));
                    let len = (length & !PIECE_FLAG) as usize;
                    self.inbox.clear();
                    self.expecting = match length & PIECE_FLAG {
                        0 if (1..=LONGEST_MESSAGE).contains(&len) => Expecting::Message(len),
                        PIECE_FLAG if (1..=PIECE).contains(&len) => Expecting::Piece(len),
                        _ => return Err(garbled("a frame of an impossible length")),
                    };
                }
                Expecting::Message(len) if self.gather(len)? => {
                    let mut response = postcard::from_bytes(&self.inbox)
                        .map_err(|_| garbled("an unreadable message"))?;
                    if let Response::Reply(Reply::Failed(failure)) = &mut response
                        && let Some(output) = self.output.as_ref().filter(|_| failure.fatal)
                    {
                        *failure = output.quote_in(failure.clone());
                    }
                    self.inbox.clear();
                    self.inbox.shrink_to(PIECE);
                    self.expecting = Expecting::Length;
                    return Ok(Some(Incoming::Response(response)));
                }
                Expecting::Piece(len) => {
                    let sink = sink
                        .get_mut(..len)
                        .ok_or_else(|| garbled("bytes that nobody asked for"))?;
                    let read = self.up.read(sink)?;
                    self.stirred |= read > 0;
                    self.expecting =
                        if read < len { Expecting::Piece(len - read) } else { Expecting::Length };
                    return Ok((read > 0).then_some(Incoming::Bytes(read)));
                }
                Expecting::Length | Expecting::Message(_) => return Ok(None),
            }
        }
    }

    /// Fills the inbox up to `len` bytes, growing it only by what has really come.
    fn gather(&mut self, len: usize) -> Result<bool, Failure> {
        let had = self.inbox.len();
        let waiting = self.up.readable()?;
        let coming = waiting.min(len - had);
        self.inbox.resize(had + coming, 0);
        let read = self.up.read(self.inbox.get_mut(had..).unwrap_or_default())?;
        self.inbox.truncate(had + read);
        // Only a full ring can have put the lane to sleep in the middle of sending.
        self.stirred |= read > 0 && waiting >= PIECE;
        Ok(self.inbox.len() == len)
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.view.header().closed.store(1, Relaxed);
        self.wake_lane();
    }
}
