//! What clients and agents say to each other, and on which subjects.
//!
//! Every subject names its sender, so a broker's permissions keep anyone from speaking for another.

use super::inventory::AgentInventory;
use super::stream::Header;
use crate::transport::RemoteProcess;
use serde::{Deserialize, Serialize};
use std::time::Duration;
use tercet_core::Failure;

/// A client and an agent must have the same. Raise the number with any change to what they
/// exchange, the worker protocol included.
pub(super) const PROTOCOL_VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), ", protocol 9");

/// What an agent answers with, in place of a session id, to a client that it will not serve.
pub(super) const NO_SESSION: u64 = 0;

/// The most bytes of a buffer in one message.
pub(super) const UPLOAD_CHUNK: usize = 256 << 10;
/// How many of a client's latest chunks an agent keeps, so that they need not be sent again.
pub(super) const CACHED_CHUNKS: usize = 256;
/// A client sends a lane more only while less than this is waiting for it on the agent.
pub(super) const LANE_QUEUE_LIMIT: u64 = 8 << 20;

/// What a request or a chunk of this length counts towards [`LANE_QUEUE_LIMIT`]. Empty ones count
/// too.
pub(super) fn queue_cost(len: usize) -> u64 {
    len as u64 + 64
}

/// One NATS message. The first two variants never change, so that any two versions can tell that
/// they differ.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Packet {
    /// From a client to all agents, at every tick.
    Discover { version: String, silence: Duration },
    /// An agent's answer. `session_id` is new whenever the agent had forgotten the client.
    Announce { version: String, session_id: u64 },
    /// From a client that is closing.
    Leaving,
    /// From an agent that has forgotten the client.
    Closed { session_id: u64, why: CloseReason },
    /// A part of a stream, whose bytes follow. A client raises `epoch` to begin a new stream.
    Segment { session_id: u64, epoch: u64, header: Header },
}

impl Packet {
    pub fn session_id(&self) -> u64 {
        match *self {
            Self::Discover { .. } | Self::Leaving => NO_SESSION,
            Self::Announce { session_id, .. }
            | Self::Closed { session_id, .. }
            | Self::Segment { session_id, .. } => session_id,
        }
    }
}

/// Why an agent has forgotten a client.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) enum CloseReason {
    Left,
    TimedOut,
    ProtocolError,
    AgentStops,
}

impl CloseReason {
    /// The end of a sentence about the client, for the agent's log.
    pub fn said_of_client(self) -> &'static str {
        match self {
            Self::Left => "left",
            Self::TimedOut => "vanished",
            Self::ProtocolError => "sent nonsense",
            Self::AgentStops => "was sent away",
        }
    }

    /// The end of a sentence about the agent, for the client's error.
    pub fn said_of_agent(self) -> &'static str {
        match self {
            Self::Left => "saw this client leave",
            Self::TimedOut => "dropped this client, which was silent for too long",
            Self::ProtocolError => "could not make sense of this client",
            Self::AgentStops => "has left",
        }
    }
}

/// One lane of one process on an agent. The client numbers its processes, and reuses no number.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct LaneAddress {
    pub process: u64,
    pub lane: u32,
}

/// A message in the stream from a client. What "follows" is the message's body.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum ToAgent {
    /// Asks what the agent offers, with each device divided into this many lanes.
    Describe(usize),
    /// Starts a process, and gives it this number.
    Start(u64, RemoteProcess),
    /// Kills a process.
    End(u64),
    /// An encoded request follows.
    Request(LaneAddress),
    /// A chunk of a buffer follows, which the agent also caches in this slot.
    Chunk(LaneAddress, usize),
    /// The next chunk is the one in this slot.
    CachedChunk(LaneAddress, usize),
}

/// A message in the stream from an agent.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum ToClient {
    /// The answer to [`ToAgent::Describe`].
    Inventory(AgentInventory),
    /// An encoded response follows.
    Response(LaneAddress),
    /// A chunk of a fetched buffer follows.
    Chunk(LaneAddress),
    /// This much queue cost has left the lane's queue, so the client may send more.
    Room(LaneAddress, u64),
    /// A process has died, or could not start.
    Ended(u64, Failure),
}

/// One open runtime: its user's name, and a random one of its own.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ClientId(String);

impl ClientId {
    pub fn new(user: &str, random: u64) -> Self {
        Self(format!("{user}.{random:x}"))
    }

    /// In a subject, matches every client.
    pub fn any() -> Self {
        Self("*.*".into())
    }

    /// Who sent a message to an agent on this subject.
    pub fn sender_on(subject: &str) -> Option<Self> {
        let mut tokens = subject.rsplit('.');
        let (own, user) = (tokens.next()?, tokens.next()?);
        let is_name = |name| tercet_policies::check_name(name).is_ok();
        (is_name(own) && is_name(user)).then(|| Self(format!("{user}.{own}")))
    }

    pub fn name(&self) -> &str {
        &self.0
    }

    /// The subject on which this client sends to all agents.
    pub fn to_all(&self) -> String {
        format!("tercet.all.{}", self.0)
    }

    /// The subject on which this client sends to one agent.
    pub fn to_agent(&self, agent: &str) -> String {
        format!("tercet.agent.{agent}.{}", self.0)
    }

    /// The subject on which an agent sends to this client.
    pub fn replies_from(&self, agent: &str) -> String {
        format!("tercet.client.{}.{agent}", self.0)
    }
}

/// Who sent a message to a client on this subject.
pub(super) fn agent_of(subject: &str) -> Option<&str> {
    subject.rsplit('.').next().filter(|name| tercet_policies::check_agent_name(name).is_ok())
}

pub(super) fn random() -> std::io::Result<u64> {
    let mut bytes = [0; 8];
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())?;
    Ok(u64::from_ne_bytes(bytes))
}
