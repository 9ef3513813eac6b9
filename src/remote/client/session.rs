//! A client's side of its stream with one agent.

use super::channel::{Inbound, LaneChannel, LaneStatus, Outbound, protocol_error};
use crate::remote::broker::Broker;
use crate::remote::inventory::AgentInventory;
use crate::remote::protocol::{
    CACHED_CHUNKS, LANE_QUEUE_LIMIT, LaneAddress, Packet, ToAgent, ToClient, UPLOAD_CHUNK,
    queue_cost,
};
use crate::remote::stream::{Header, LONGEST_BODY, ProtocolError, Stream};
use crate::transport::RemoteProcess;
use async_nats::Subject;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use tercet_core::Failure;
use tercet_voter::Digest;

/// With this much that the driver has yet to read, an agent's segments are dropped, to be sent
/// again.
const MOST_UNREAD: u64 = LONGEST_BODY as u64;

/// The client's mirror of the agent's cache of chunks: their digests, by slot.
#[derive(Default)]
struct ChunkCache {
    digests: Vec<Digest>,
    /// The slot that is overwritten next.
    next: usize,
}

impl ChunkCache {
    /// Sends a chunk, or only its slot if the agent has it.
    fn send(&mut self, stream: &mut Stream, to: LaneAddress, chunk: &[u8]) {
        let digest = Digest::of(chunk);
        if let Some(slot) = self.digests.iter().position(|cached| *cached == digest) {
            return stream.push(&ToAgent::CachedChunk(to, slot), &[]);
        }
        match self.digests.get_mut(self.next) {
            Some(cached) => *cached = digest,
            None => self.digests.push(digest),
        }
        stream.push(&ToAgent::Chunk(to, self.next), chunk);
        self.next = (self.next + 1) % CACHED_CHUNKS;
    }
}

/// Feeds one lane's requests and values into the stream, as the agent has room for them.
struct LaneSender {
    channel: Arc<LaneChannel>,
    queue: VecDeque<Outbound>,
    /// How many bytes of the first value in `queue` have been sent.
    sent: usize,
    /// The queue cost of what was sent, and may still be in the agent's queue.
    waiting: u64,
}

impl LaneSender {
    /// Puts one request or chunk into the stream. False if there is none, or no room for it.
    fn feed(&mut self, to: LaneAddress, stream: &mut Stream, cache: &mut ChunkCache) -> bool {
        let has_room = self.waiting < LANE_QUEUE_LIMIT;
        let Some(first) = self.queue.front().filter(|_| has_room) else { return false };
        let (len, left) = match first {
            Outbound::Request(bytes) => {
                stream.push(&ToAgent::Request(to), bytes);
                (bytes.len(), 0)
            }
            Outbound::Value(bytes) => {
                let rest = (**bytes).as_ref().get(self.sent..).unwrap_or_default();
                let chunk = rest.get(..UPLOAD_CHUNK).unwrap_or(rest);
                if chunk.is_empty() {
                    return self.queue.pop_front().is_some();
                }
                cache.send(stream, to, chunk);
                (chunk.len(), rest.len() - chunk.len())
            }
        };
        (self.waiting, self.sent) = (self.waiting + queue_cost(len), self.sent + len);
        if left == 0 {
            self.queue.pop_front();
            self.sent = 0;
        }
        true
    }
}

pub(super) struct AgentSession {
    subject: Subject,
    session_id: u64,
    epoch: u64,
    /// Ticks since the agent's last segment.
    silent_for: u32,
    stream: Stream,
    processes: BTreeMap<u64, Vec<LaneSender>>,
    last_process_id: u64,
    cache: ChunkCache,
    /// The agent has sent its inventory, which it may do once.
    is_described: bool,
}

impl AgentSession {
    /// Begins a stream, and asks what the agent offers with `lanes_per_device` lanes to a device.
    pub fn new(subject: String, session_id: u64, epoch: u64, lanes_per_device: usize) -> Self {
        let (subject, mut stream) = (subject.into(), Stream::default());
        stream.push(&ToAgent::Describe(lanes_per_device), &[]);
        let (processes, cache) = Default::default();
        Self {
            subject,
            session_id,
            epoch,
            silent_for: 0,
            stream,
            processes,
            last_process_id: 0,
            cache,
            is_described: false,
        }
    }

    /// Whether the agent knows this session by `session_id`.
    pub fn has_id(&self, session_id: u64) -> bool {
        self.session_id == session_id
    }

    /// Whether a segment with these numbers is of this session's stream.
    pub fn accepts(&self, session_id: u64, epoch: u64) -> bool {
        (self.session_id, self.epoch) == (session_id, epoch)
    }

    pub fn silent_ticks(&self) -> u32 {
        self.silent_for
    }

    pub fn count_silent_tick(&mut self) {
        self.silent_for += 1;
    }

    /// Has the agent start a process, whose lanes will use `channels`.
    pub fn start(&mut self, kind: RemoteProcess, channels: Vec<Arc<LaneChannel>>) {
        let sender = |channel| LaneSender { channel, queue: VecDeque::new(), sent: 0, waiting: 0 };
        self.last_process_id += 1;
        self.stream.push(&ToAgent::Start(self.last_process_id, kind), &[]);
        self.processes.insert(self.last_process_id, channels.into_iter().map(sender).collect());
    }

    /// Ends the session, and gives each lane's transport the failure.
    pub fn fail(self, failure: &Failure) {
        let senders = self.processes.into_values().flatten();
        senders.for_each(|sender| sender.channel.deliver(Inbound::Ended(failure.clone())));
    }

    /// Takes in a segment, and gives the agent's inventory if that was in it.
    pub fn receive(
        &mut self,
        header: Header,
        bytes: &[u8],
    ) -> Result<Option<AgentInventory>, Failure> {
        self.silent_for = 0;
        let is_flooded = |sender: &LaneSender| sender.channel.unread() > MOST_UNREAD;
        let is_flooded = self.processes.values().flatten().any(is_flooded);
        self.stream.receive(header, if is_flooded { &[] } else { bytes });
        let mut inventory = None;
        while let Some((message, body)) =
            self.stream.next().map_err(|ProtocolError| protocol_error("nonsense"))?
        {
            match message {
                ToClient::Inventory(_) if self.is_described => {
                    return Err(protocol_error("a second inventory"));
                }
                ToClient::Inventory(offered) => {
                    (inventory, self.is_described) = (Some(offered), true)
                }
                ToClient::Response(from) => self.deliver(from, Inbound::Response(body)),
                ToClient::Chunk(from) => self.deliver(from, Inbound::Chunk(body)),
                ToClient::Room(at, freed) => {
                    let sender = self.sender(at).into_iter();
                    sender.for_each(|sender| sender.waiting = sender.waiting.saturating_sub(freed));
                }
                ToClient::Ended(process, failure) => {
                    for sender in self.processes.remove(&process).into_iter().flatten() {
                        sender.channel.deliver(Inbound::Ended(failure.clone()));
                    }
                }
            }
        }
        Ok(inventory)
    }

    fn sender(&mut self, at: LaneAddress) -> Option<&mut LaneSender> {
        self.processes.get_mut(&at.process)?.get_mut(at.lane as usize)
    }

    /// A message from a process that this client has ended is dropped.
    fn deliver(&mut self, from: LaneAddress, inbound: Inbound) {
        if let Some(sender) = self.sender(from) {
            sender.channel.deliver(inbound);
        }
    }

    /// Takes the lanes' urgent messages, or at a tick all their messages, to be sent.
    pub fn collect(&mut self, is_tick: bool) {
        if is_tick {
            self.stream.tick();
        }
        self.processes.retain(|&process, senders| {
            for sender in senders {
                match sender.channel.take_outbound(is_tick, &mut sender.queue) {
                    LaneStatus::Open => {}
                    LaneStatus::Damaged => self.cache = ChunkCache::default(),
                    LaneStatus::Closed => {
                        self.stream.push(&ToAgent::End(process), &[]);
                        return false;
                    }
                }
            }
            true
        });
    }

    /// Whether [`transmit`](Self::transmit) may have more to send without hearing from the agent
    /// first.
    pub fn has_more(&self) -> bool {
        self.stream.has_unsent() || self.processes.values().flatten().any(|it| !it.queue.is_empty())
    }

    /// Sends at most one segment. Lanes take turns chunk by chunk, so a value that several lanes
    /// load is still in the agent's cache for all but the first.
    pub fn transmit(&mut self, broker: &Broker) -> bool {
        let mut fed = true;
        while std::mem::take(&mut fed) && self.stream.has_room() {
            for (&process, senders) in &mut self.processes {
                for (lane, sender) in (0..).zip(senders) {
                    fed |= sender.feed(
                        LaneAddress { process, lane },
                        &mut self.stream,
                        &mut self.cache,
                    );
                }
            }
        }
        let Some((header, bytes)) = self.stream.segment() else { return false };
        let packet = Packet::Segment { session_id: self.session_id, epoch: self.epoch, header };
        broker.send(&self.subject, &packet, bytes);
        true
    }
}
