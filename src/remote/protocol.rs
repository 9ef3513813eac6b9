//! What clients and agents say to each other, and on which subjects.
//!
//! Every subject names its sender, so a broker's permissions keep anyone from speaking for another.

use super::catalogue::Catalogue;
use super::stream::Header;
use crate::transport::RemoteProcess;
use serde::{Deserialize, Serialize};
use std::time::Duration;
use tercet_core::Failure;

/// Both sides must have the same. Raise the number with any change to what they exchange, the
/// worker protocol included.
pub(super) const PROTOCOL_VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), ", protocol 5");

/// What an agent answers with, in place of a ticket, to a client that it will not serve.
pub(super) const NO_TICKET: u64 = 0;

/// The most bytes of a buffer in one order.
pub(super) const PIECE: usize = 256 << 10;
/// How many of a client's latest pieces an agent keeps, so that they need not be sent again.
pub(super) const KEPT_PIECES: usize = 256;
/// A client sends a lane more only while less than this is waiting for it on the agent.
pub(super) const LANE_QUEUE: u64 = 8 << 20;

/// The most characters of a text that are kept. Only a compiler's log comes near it.
const LONGEST_TEXT: usize = 1 << 16;

/// What a request or a piece of this length counts for in a lane's queue.
pub(super) fn weight(len: usize) -> u64 {
    len as u64 + 64
}

/// One NATS message. The first two keep their form in every dialect.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Packet {
    /// From a client to all agents, at every beat.
    Hail { dialect: String, silence: Duration },
    /// An agent's answer. `ticket` changes whenever it has forgotten the client.
    Here { dialect: String, ticket: u64 },
    /// From a client that is closing.
    Leaving,
    /// From an agent that has forgotten the client.
    Dismissed { ticket: u64, why: Parting },
    /// A part of a stream, whose bytes follow. A client raises `epoch` to begin a new one.
    Segment { ticket: u64, epoch: u64, header: Header },
}

impl Packet {
    pub fn ticket(&self) -> u64 {
        match *self {
            Self::Hail { .. } | Self::Leaving => NO_TICKET,
            Self::Here { ticket, .. }
            | Self::Dismissed { ticket, .. }
            | Self::Segment { ticket, .. } => ticket,
        }
    }
}

/// Why an agent has forgotten a client.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) enum Parting {
    Left,
    Vanished,
    Garbled,
    AgentStops,
}

impl Parting {
    /// What is said of the client, and of the agent.
    pub fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Left => ("left", "saw this client leave"),
            Self::Vanished => ("vanished", "gave this client up, which was silent for too long"),
            Self::Garbled => ("sent nonsense", "could not make sense of this client"),
            Self::AgentStops => ("was sent away", "has left"),
        }
    }
}

/// One lane of one process on an agent. No client uses a `seat` twice.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Address {
    pub seat: u64,
    pub lane: u32,
}

/// In the stream from a client.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Order {
    /// Asks what the agent offers, with each device divided into this many lanes.
    Describe(usize),
    Start(u64, RemoteProcess),
    End(u64),
    /// An encoded request follows.
    Request(Address),
    /// A piece of a buffer follows, which is also to be kept in this slot.
    Piece(Address, usize),
    /// The next piece is the one in this slot.
    KeptPiece(Address, usize),
}

/// In the stream from an agent.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum News {
    Catalogue(Catalogue),
    /// An encoded response follows.
    Response(Address),
    /// A piece of a fetched buffer follows.
    Piece(Address),
    /// This much has left the lane's queue.
    Room(Address, u64),
    Ended(u64, Failure),
}

/// One open runtime: its user's name, and a random one of its own.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Caller(String);

impl Caller {
    pub fn new(user: &str, random: u64) -> Self {
        Self(format!("{user}.{random:x}"))
    }

    /// Matches every caller.
    pub fn any() -> Self {
        Self("*.*".into())
    }

    /// Who sent a message to an agent on this subject.
    pub fn of(subject: &str) -> Option<Self> {
        let mut tokens = subject.rsplit('.');
        let (own, user) = (tokens.next()?, tokens.next()?);
        let is_name = |name| tercet_policies::check_name(name).is_ok();
        (is_name(own) && is_name(user)).then(|| Self(format!("{user}.{own}")))
    }

    pub fn name(&self) -> &str {
        &self.0
    }

    pub fn to_all(&self) -> String {
        format!("tercet.all.{}", self.0)
    }

    pub fn to_agent(&self, agent: &str) -> String {
        format!("tercet.agent.{agent}.{}", self.0)
    }

    pub fn heard_from(&self, agent: &str) -> String {
        format!("tercet.client.{}.{agent}", self.0)
    }
}

/// Who sent a message to a client on this subject.
pub(super) fn agent_of(subject: &str) -> Option<&str> {
    subject.rsplit('.').next().filter(|name| tercet_policies::check_agent_name(name).is_ok())
}

/// Makes text from another host fit for a terminal, a log and a receipt.
pub(super) fn tame(text: &mut String) {
    let is_plain = |c: char| !c.is_control() || c == '\n' || c == '\t';
    let plain = text.chars().filter(|&c| c != '\r').map(|c| if is_plain(c) { c } else { '?' });
    *text = plain.take(LONGEST_TEXT).collect();
}

pub(super) fn random() -> std::io::Result<u64> {
    let mut bytes = [0; 8];
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())?;
    Ok(u64::from_ne_bytes(bytes))
}
