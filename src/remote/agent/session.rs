//! An agent's side of its stream with one client.

use super::process::{AgentResources, ClientProcess, ProcessCount};
use super::relay::{MemoryBudget, Relay, ToLane};
use crate::devices::LaneLayout;
use crate::remote::broker::Broker;
use crate::remote::inventory::AgentInventory;
use crate::remote::protocol::{
    CACHED_CHUNKS, CloseReason, LaneAddress, PROTOCOL_VERSION, Packet, ToAgent, ToClient,
    UPLOAD_CHUNK,
};
use crate::remote::stream::{Header, ProtocolError, Stream};
use crate::transport::RemoteProcess;
use async_nats::Subject;
use std::collections::BTreeMap;
use std::sync::Arc;
use tercet_core::Failure;

/// The most processes for one client, counting those that were killed and have yet to end.
const MOST_PROCESSES: usize = 256;

/// Where a session's packets go, and the numbers that each carries.
#[derive(Clone)]
struct Route {
    subject: Subject,
    session_id: u64,
    epoch: u64,
}

impl Route {
    /// Sends segments until the stream has room. The remainder waits to travel with other lanes'
    /// replies, unless `all` is set.
    fn transmit(&self, stream: &mut Stream, broker: &Broker, all: bool) {
        let Self { subject, session_id, epoch } = self;
        while (all || !stream.has_room())
            && let Some((header, bytes)) = stream.segment()
        {
            let packet = Packet::Segment { session_id: *session_id, epoch: *epoch, header };
            broker.send(subject, &packet, bytes);
        }
    }
}

pub(super) struct ClientSession {
    route: Route,
    stream: Stream,
    /// The lanes that were offered, once the client has asked.
    layout: Option<LaneLayout>,
    processes: BTreeMap<u64, ClientProcess>,
    unreaped: ProcessCount,
    /// The client's latest chunks, by slot.
    cache: BTreeMap<usize, Arc<Vec<u8>>>,
}

impl ClientSession {
    /// A session whose packets go to `subject`.
    pub fn new(subject: Subject, session_id: u64) -> Self {
        Self::on(Route { subject, session_id, epoch: 0 })
    }

    fn on(route: Route) -> Self {
        let (stream, layout, processes, unreaped, cache) = Default::default();
        Self { route, stream, layout, processes, unreaped, cache }
    }

    /// Answers the client's [`Packet::Discover`], which comes at each of its ticks.
    pub fn announce(&mut self, broker: &Broker) {
        self.stream.tick();
        let Route { subject, session_id, .. } = &self.route;
        let packet = Packet::Announce { version: PROTOCOL_VERSION.into(), session_id: *session_id };
        broker.send(subject, &packet, &[]);
    }

    /// Tells the client, and kills its processes.
    pub fn close(self, why: CloseReason, broker: &Broker) {
        let Route { subject, session_id, .. } = self.route;
        broker.send(&subject, &Packet::Closed { session_id, why }, &[]);
    }

    /// Whether the client has a worker. A monitor does not count.
    pub fn has_worker(&self) -> bool {
        self.processes.values().any(ClientProcess::is_worker)
    }

    /// Whether a segment with these numbers is for this session. A higher epoch starts the session
    /// afresh, which kills the processes of the old one.
    pub fn accept(&mut self, session_id: u64, epoch: u64) -> bool {
        if session_id == self.route.session_id && epoch > self.route.epoch {
            // A killed process counts until it has ended.
            let unreaped = self.unreaped.clone();
            *self = Self { unreaped, ..Self::on(Route { epoch, ..self.route.clone() }) };
        }
        (session_id, epoch) == (self.route.session_id, self.route.epoch)
    }

    /// Takes in a segment, and acts on each message that it completes. `refusal` gives the reason
    /// if the client may not start a worker.
    pub fn receive(
        &mut self,
        (header, bytes): (Header, &[u8]),
        resources: &AgentResources,
        refusal: &dyn Fn() -> Option<Failure>,
    ) -> Result<(), ProtocolError> {
        self.stream.receive(header, bytes);
        while let Some((message, body)) = self.stream.next()? {
            match message {
                ToAgent::Describe(lanes_per_device) if self.layout.is_none() => {
                    let layout = resources.devices.layout(lanes_per_device).ok_or(ProtocolError)?;
                    let inventory = AgentInventory::of(&layout, resources.memory_cap);
                    self.stream.push(&ToClient::Inventory(inventory), &[]);
                    self.layout = Some(layout);
                }
                ToAgent::Start(id, kind) if !self.stream.is_overfull() => {
                    let refusal = matches!(kind, RemoteProcess::Worker(_)).then(refusal).flatten();
                    let started = refusal.map_or_else(|| self.start(id, &kind, resources), Err);
                    started.unwrap_or_else(|failure| self.end(id, failure));
                }
                ToAgent::End(id) => drop(self.processes.remove(&id)),
                ToAgent::Request(to) => self.enqueue(to, ToLane::Request(body)),
                ToAgent::Chunk(to, slot) if slot < CACHED_CHUNKS && body.len() <= UPLOAD_CHUNK => {
                    let chunk = Arc::new(body);
                    self.cache.insert(slot, Arc::clone(&chunk));
                    self.enqueue(to, ToLane::Chunk(chunk));
                }
                ToAgent::CachedChunk(to, slot) => {
                    let chunk = Arc::clone(self.cache.get(&slot).ok_or(ProtocolError)?);
                    self.enqueue(to, ToLane::Chunk(chunk));
                }
                ToAgent::Describe(_) | ToAgent::Start(..) | ToAgent::Chunk(..) => {
                    return Err(ProtocolError);
                }
            }
        }
        Ok(())
    }

    /// An item that was on its way to a process that has ended is dropped.
    fn enqueue(&mut self, to: LaneAddress, item: ToLane) {
        let process = self.processes.get_mut(&to.process);
        let relay = process.and_then(|process| process.relays.get_mut(to.lane as usize));
        if let Some(Err(failure)) = relay.map(|relay| relay.enqueue(item)) {
            self.end(to.process, failure);
        }
    }

    fn start(
        &mut self,
        id: u64,
        kind: &RemoteProcess,
        resources: &AgentResources,
    ) -> Result<(), Failure> {
        if self.unreaped.get() >= MOST_PROCESSES {
            let why = format!("a client may have {MOST_PROCESSES} processes");
            return Err(Failure::resources(why));
        }
        let layout = self.layout.as_ref().ok_or_else(|| Failure::invalid("nothing was offered"))?;
        let process = ClientProcess::start(id, kind, layout, resources, &self.unreaped)?;
        self.processes.insert(id, process);
        Ok(())
    }

    /// Kills a process, and tells the client why.
    fn end(&mut self, id: u64, failure: Failure) {
        self.processes.remove(&id);
        self.stream.push(&ToClient::Ended(id, failure), &[]);
    }

    fn relays(&self) -> impl Iterator<Item = &Relay> {
        self.processes.values().flat_map(|process| &process.relays)
    }

    /// Relays for every lane in both directions, and sends the client what that gives. `scratch` is
    /// room for one chunk from a lane.
    pub fn pump(&mut self, memory_cap: u64, scratch: &mut [u8], broker: &Broker) {
        let mut budget = MemoryBudget::new(self.relays(), memory_cap);
        let mut ended = Vec::new();
        self.route.transmit(&mut self.stream, broker, false);
        // Every lane gets a turn or none does, so a lane that sends a buffer starves no other.
        let has_room = self.stream.has_room();
        for (&id, process) in &mut self.processes {
            // Asked before the links are read, so that a dead worker's last ballot is not lost.
            let death = process.take_death();
            if !has_room && death.is_none() {
                continue;
            }
            let relayed = process.relays.iter_mut().try_for_each(|relay| {
                relay.relay_from_lane(&mut self.stream, &mut budget, scratch, death.is_some())?;
                relay.relay_to_lane(&mut self.stream, &mut budget)?;
                self.route.transmit(&mut self.stream, broker, false);
                Ok(())
            });
            ended.extend(death.or(relayed.err()).map(|failure| (id, failure)));
        }
        ended.into_iter().for_each(|(id, failure)| self.end(id, failure));
        self.route.transmit(&mut self.stream, broker, true);
    }

    /// Has each lane wake the agent's loop at its next message. False if there is work already.
    pub fn arm(&self) -> bool {
        self.relays().for_each(Relay::arm);
        // A full stream can move only after the client's next packet, which wakes the loop.
        !self.stream.has_room() || !self.relays().any(Relay::has_work)
    }
}
