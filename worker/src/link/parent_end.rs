//! The parent's end of a link. No call blocks, and each does a bounded amount of copying.

use super::descriptors;
use super::frame::{DATA_FLAG, DATA_FRAME_LEN, LONGEST_MESSAGE, encode};
use super::messages::{Request, Response};
use super::output::Output;
use super::region::{LinkMemory, Region};
use super::ring::Corrupt;
use super::staging::StagingArea;
use super::stream::ParentStream;
use super::wakeups::Wakeup;
use serde::Serialize;
use std::collections::{BTreeSet, VecDeque};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Weak};
use tercet_backends::SharedSlab;
use tercet_core::{Failure, Reply};
use tercet_policies::{Blame, ErrorKind};

/// A buffer's bytes, kept alive until they have been sent.
pub type SharedBytes = Arc<dyn AsRef<[u8]> + Send + Sync>;

/// What came from a lane.
#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "a box would cost every answer an allocation")]
pub enum Incoming {
    /// A message.
    Response(Response),
    /// This many more bytes of the buffer that is being fetched.
    Bytes(usize),
}

/// What the next bytes from the lane are, and how many of them.
#[derive(Clone, Copy, Debug)]
enum Expecting {
    Length,
    Message(usize),
    Data(usize),
}

enum Unsent {
    /// This many bytes of [`Link::messages`].
    Message(usize),
    Value(SharedBytes),
}

/// The parent's connection to one lane. Dropping it hangs up.
pub struct Link {
    stream: ParentStream<LinkMemory>,
    /// What has not fitted into the ring yet.
    backlog: VecDeque<Unsent>,
    /// How many bytes of the backlog's first entry have been sent.
    sent: usize,
    /// The bytes of the backlog's messages, end to end.
    messages: VecDeque<u8>,
    /// A send failed, which the next [`receive`](Self::receive) reports.
    broken: bool,
    expecting: Expecting,
    /// The part of a length or a message that has come so far.
    inbox: Vec<u8>,
    /// Reused to encode each message.
    scratch: Vec<u8>,
    /// Quoted in a fatal failure.
    output: Option<Arc<Output>>,
    /// The worker's socket if it is a process, and the slabs that it has been sent.
    slabs: Option<(Weak<UnixStream>, BTreeSet<u8>)>,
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
    /// One for each lane of a region. `output` is what their worker prints, if it is a process.
    pub(crate) fn all(region: &Arc<Region>, output: Option<&Arc<Output>>) -> Vec<Self> {
        let link = |memory| Self {
            stream: ParentStream::new(memory),
            backlog: VecDeque::new(),
            sent: 0,
            messages: VecDeque::new(),
            broken: false,
            expecting: Expecting::Length,
            inbox: Vec::new(),
            scratch: Vec::new(),
            output: output.cloned(),
            slabs: None,
        };
        region.links().map(link).collect()
    }

    pub(crate) fn share_slabs_on(&mut self, socket: &Arc<UnixStream>) {
        self.slabs = Some((Arc::downgrade(socket), BTreeSet::new()));
    }

    /// Has the value of the next load or fetch cross in a slab. If the worker cannot be given the
    /// slab, that request fails.
    pub fn use_slab(&mut self, (slab, descriptor): SharedSlab<'_>) {
        if let Some((socket, sent)) =
            self.slabs.as_mut().filter(|(_, sent)| !sent.contains(&slab.id))
            && let Some(socket) = socket.upgrade()
            && descriptors::send(&socket, &[slab.id.saturating_add(1)], &[descriptor]).is_ok()
        {
            sent.insert(slab.id);
        }
        self.send(&Request::UseSlab(slab));
    }

    /// The staging area, if the link has one. [`Request::UseStaging`]
    /// tells the lane to use it.
    pub fn staging(&self) -> Option<StagingArea> {
        StagingArea::of(self.stream.shared())
    }

    /// Queues a message. The lane is woken by the next [`flush`](Self::flush).
    pub fn send(&mut self, message: &impl Serialize) {
        let Some(frame) = encode(message, std::mem::take(&mut self.scratch)) else {
            self.broken = true;
            return;
        };
        // A damaged cursor shows again when the backlog is flushed.
        let written =
            if self.backlog.is_empty() { self.stream.write(&frame).unwrap_or(0) } else { 0 };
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

    /// Sends up to [`DATA_FRAME_LEN`] queued bytes, and wakes the lane if it has something to do.
    pub fn flush(&mut self) {
        let mut budget = DATA_FRAME_LEN;
        while let Some(first) = self.backlog.front() {
            let (len, rest) = match first {
                Unsent::Message(len) => (*len, self.messages.as_slices().0),
                Unsent::Value(bytes) => {
                    let bytes = (**bytes).as_ref();
                    (bytes.len(), bytes.get(self.sent..).unwrap_or_default())
                }
            };
            let written =
                self.stream.write(rest.get(..budget.min(len - self.sent)).unwrap_or(rest));
            self.broken |= written.is_err();
            let written = written.unwrap_or(0);
            if let Unsent::Message(_) = first {
                self.messages.drain(..written);
            }
            (self.sent, budget) = (self.sent + written, budget - written);
            if self.sent == len {
                self.backlog.pop_front();
                self.sent = 0;
            } else if written == 0 {
                break;
            }
        }
        self.stream.flush();
    }

    /// Whether all that was queued has gone into the ring.
    pub fn is_flushed(&self) -> bool {
        self.backlog.is_empty()
    }

    /// Whether [`receive`](Self::receive) or [`flush`](Self::flush) would do anything now.
    pub fn has_work(&self) -> bool {
        self.broken || self.stream.has_work(!self.is_flushed())
    }

    /// Has the lane notify `wakeup` when there is work. Check [`has_work`](Self::has_work) after
    /// this call and before sleeping, or a wake-up may be lost.
    pub fn arm(&self, wakeup: Wakeup) {
        self.stream.arm(wakeup, !self.is_flushed());
    }

    /// The next thing from the lane, if it is all there. A fetched buffer's bytes go to `sink`.
    pub fn receive(&mut self, sink: &mut [u8]) -> Result<Option<Incoming>, Failure> {
        if self.broken {
            return Err(garbled("a damaged cursor, or was to be sent too long a message"));
        }
        loop {
            let expecting = self.expecting;
            match expecting {
                Expecting::Length if self.fill_inbox(4)? => {
                    let length =
                        self.inbox.first_chunk().map_or(0, |bytes| u32::from_le_bytes(*bytes));
                    let len = (length & !DATA_FLAG) as usize;
                    self.inbox.clear();
                    self.expecting = match length & DATA_FLAG {
                        0 if (1..=LONGEST_MESSAGE).contains(&len) => Expecting::Message(len),
                        DATA_FLAG if (1..=DATA_FRAME_LEN).contains(&len) => Expecting::Data(len),
                        _ => return Err(garbled("a frame of an impossible length")),
                    };
                }
                Expecting::Message(len) if self.fill_inbox(len)? => {
                    let mut response = postcard::from_bytes(&self.inbox)
                        .map_err(|_| garbled("an unreadable message"))?;
                    if let Response::Reply(Reply::Failed(failure)) = &mut response
                        && let Some(output) = self.output.as_ref().filter(|_| failure.fatal)
                    {
                        *failure = output.quote_in(failure.clone());
                    }
                    self.inbox.clear();
                    self.inbox.shrink_to(DATA_FRAME_LEN);
                    self.expecting = Expecting::Length;
                    return Ok(Some(Incoming::Response(response)));
                }
                Expecting::Data(len) => {
                    let sink = sink
                        .get_mut(..len)
                        .ok_or_else(|| garbled("bytes that nobody asked for"))?;
                    let read = self.stream.read(sink)?;
                    self.expecting =
                        if read < len { Expecting::Data(len - read) } else { Expecting::Length };
                    return Ok((read > 0).then_some(Incoming::Bytes(read)));
                }
                Expecting::Length | Expecting::Message(_) => return Ok(None),
            }
        }
    }

    /// Fills the inbox up to `len` bytes, growing it only by what has really come.
    fn fill_inbox(&mut self, len: usize) -> Result<bool, Failure> {
        let had = self.inbox.len();
        let coming = self.stream.readable()?.min(len - had);
        if coming == 0 {
            return Ok(had == len);
        }
        self.inbox.resize(had + coming, 0);
        let read = self.stream.read(self.inbox.get_mut(had..).unwrap_or_default())?;
        self.inbox.truncate(had + read);
        Ok(self.inbox.len() == len)
    }
}

/// Has a lane write `bytes`, `step` at a time, and the parent receive them.
#[cfg(fuzzing)]
pub fn fuzz_frames(bytes: &[u8], step: usize) -> Option<()> {
    let (region, _) = Region::create(1, false).ok()?;
    let mut lane = super::ring::Ring::new(region.links().next()?, super::ring::Direction::Up);
    let mut link = Link::all(&region, None).pop()?;
    for bytes in bytes.chunks(step) {
        lane.write(bytes).ok()?;
        while link.receive(&mut [0; 256]).ok()?.is_some() {}
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::super::ring::{Direction, Ring};
    use super::*;

    /// What the parent makes of these bytes from a lane.
    fn received(bytes: &[u8]) -> Result<bool, String> {
        let (region, _) = Region::create(1, false).unwrap();
        let mut link = Link::all(&region, None).remove(0);
        Ring::new(region.links().next().unwrap(), Direction::Up).write(bytes).unwrap();
        link.receive(&mut [0; 8])
            .map(|received| received.is_some())
            .map_err(|failure| failure.message)
    }

    #[test]
    fn nonsense_from_a_lane_is_refused() {
        let data = |len: u32| [&(len | DATA_FLAG).to_le_bytes()[..], &[7; 16]].concat();
        assert_eq!((received(&data(8)), received(&[9, 0])), (Ok(true), Ok(false)));
        for (bytes, says) in [
            (vec![0; 4], "impossible length"),
            (u32::MAX.to_le_bytes().to_vec(), "impossible length"),
            (vec![1, 0, 0, 0, 200], "unreadable"),
            (data(9), "nobody asked for"),
        ] {
            assert!(received(&bytes).unwrap_err().contains(says), "{bytes:?}");
        }
    }

    #[test]
    fn a_cursor_that_no_working_lane_could_set_is_refused() {
        let (region, [fd, _]) = Region::create(1, false).unwrap();
        let mut link = Link::all(&region, None).remove(0);
        rustix::io::pwrite(&fd, &[0x55; 512], 0).unwrap();
        assert!(link.has_work());
        assert!(link.receive(&mut []).unwrap_err().message.contains("damaged cursor"));
    }
}
