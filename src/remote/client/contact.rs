//! A client's side of its stream with one agent.

use super::mailbox::{Inbound, Mailbox, Outbound, garbled};
use crate::remote::broker::Broker;
use crate::remote::catalogue::Catalogue;
use crate::remote::protocol::{
    Address, KEPT_PIECES, LANE_QUEUE, News, Order, PIECE, Packet, weight,
};
use crate::remote::stream::{Garbled, Header, LONGEST_BODY, Stream};
use crate::transport::RemoteProcess;
use async_nats::Subject;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use tercet_core::Failure;
use tercet_voter::Digest;

/// With this much that the driver has yet to read, an agent's segments are let pass.
const MOST_UNREAD: u64 = LONGEST_BODY as u64;

/// The digests of the pieces that the agent keeps, by slot.
#[derive(Default)]
struct KeptPieces {
    digests: Vec<Digest>,
    next: usize,
}

impl KeptPieces {
    fn send(&mut self, stream: &mut Stream, to: Address, piece: &[u8]) {
        let digest = Digest::of(piece);
        if let Some(slot) = self.digests.iter().position(|kept| *kept == digest) {
            return stream.push(&Order::KeptPiece(to, slot), &[]);
        }
        match self.digests.get_mut(self.next) {
            Some(kept) => *kept = digest,
            None => self.digests.push(digest),
        }
        stream.push(&Order::Piece(to, self.next), piece);
        self.next = (self.next + 1) % KEPT_PIECES;
    }
}

/// The way to one lane.
struct Outlet {
    mailbox: Arc<Mailbox>,
    /// What is to be sent, and how much of the first has been.
    queue: VecDeque<Outbound>,
    sent: usize,
    /// The weight of what may be waiting on the agent.
    waiting: u64,
}

impl Outlet {
    /// Puts one request or piece into the stream. False if there is none, or no room for it.
    fn feed(&mut self, to: Address, stream: &mut Stream, kept: &mut KeptPieces) -> bool {
        let has_room = self.waiting < LANE_QUEUE;
        let Some(first) = self.queue.front().filter(|_| has_room) else { return false };
        let (len, left) = match first {
            Outbound::Request(bytes) => {
                stream.push(&Order::Request(to), bytes);
                (bytes.len(), 0)
            }
            Outbound::Value(bytes) => {
                let rest = (**bytes).as_ref().get(self.sent..).unwrap_or_default();
                let piece = rest.get(..PIECE).unwrap_or(rest);
                if piece.is_empty() {
                    return self.queue.pop_front().is_some();
                }
                kept.send(stream, to, piece);
                (piece.len(), rest.len() - piece.len())
            }
        };
        (self.waiting, self.sent) = (self.waiting + weight(len), self.sent + len);
        if left == 0 {
            self.queue.pop_front();
            self.sent = 0;
        }
        true
    }
}

pub(super) struct Contact {
    subject: Subject,
    pub ticket: u64,
    pub epoch: u64,
    /// Beats since it was last heard.
    pub silent_for: u32,
    stream: Stream,
    seats: BTreeMap<u64, Vec<Outlet>>,
    next_seat: u64,
    kept: KeptPieces,
    /// It has sent the one catalogue that it was asked for.
    is_described: bool,
}

impl Contact {
    /// Begins a stream, and asks what the agent offers with `split` lanes to a device.
    pub fn new(subject: String, ticket: u64, epoch: u64, split: usize) -> Self {
        let (subject, mut stream) = (subject.into(), Stream::default());
        stream.push(&Order::Describe(split), &[]);
        let (seats, kept) = Default::default();
        Self {
            subject,
            ticket,
            epoch,
            silent_for: 0,
            stream,
            seats,
            next_seat: 0,
            kept,
            is_described: false,
        }
    }

    pub fn start(&mut self, errand: RemoteProcess, mailboxes: Vec<Arc<Mailbox>>) {
        let outlet = |mailbox| Outlet { mailbox, queue: VecDeque::new(), sent: 0, waiting: 0 };
        self.next_seat += 1;
        self.stream.push(&Order::Start(self.next_seat, errand), &[]);
        self.seats.insert(self.next_seat, mailboxes.into_iter().map(outlet).collect());
    }

    /// Tells each of its lanes that it has ended.
    pub fn fail(self, failure: &Failure) {
        let outlets = self.seats.into_values().flatten();
        outlets.for_each(|outlet| outlet.mailbox.deliver(Inbound::Ended(failure.clone())));
    }

    /// Takes in a segment, and gives the agent's catalogue if that was in it.
    pub fn hear(&mut self, header: Header, bytes: &[u8]) -> Result<Option<Catalogue>, Failure> {
        self.silent_for = 0;
        let is_flooded = |outlet: &Outlet| outlet.mailbox.lock().unread > MOST_UNREAD;
        let is_flooded = self.seats.values().flatten().any(is_flooded);
        self.stream.take(header, if is_flooded { &[] } else { bytes });
        let mut catalogue = None;
        while let Some((news, body)) = self.stream.next().map_err(|Garbled| garbled("nonsense"))? {
            match news {
                News::Catalogue(_) if self.is_described => {
                    return Err(garbled("a second catalogue"));
                }
                News::Catalogue(offered) => (catalogue, self.is_described) = (Some(offered), true),
                News::Response(from) => self.deliver(from, Inbound::Response(body)),
                News::Piece(from) => self.deliver(from, Inbound::Piece(body)),
                News::Room(at, freed) => {
                    let outlet = self.outlet(at).into_iter();
                    outlet.for_each(|outlet| outlet.waiting = outlet.waiting.saturating_sub(freed));
                }
                News::Ended(seat, failure) => {
                    for outlet in self.seats.remove(&seat).into_iter().flatten() {
                        outlet.mailbox.deliver(Inbound::Ended(failure.clone()));
                    }
                }
            }
        }
        Ok(catalogue)
    }

    fn outlet(&mut self, at: Address) -> Option<&mut Outlet> {
        self.seats.get_mut(&at.seat)?.get_mut(at.lane as usize)
    }

    /// What comes from a worker that has been ended goes nowhere.
    fn deliver(&mut self, from: Address, inbound: Inbound) {
        if let Some(outlet) = self.outlet(from) {
            outlet.mailbox.deliver(inbound);
        }
    }

    /// Takes from the lanes what is due to be sent, and at a beat everything.
    pub fn collect(&mut self, is_beat: bool) {
        if is_beat {
            self.stream.probe();
        }
        self.seats.retain(|&seat, outlets| {
            for outlet in outlets {
                let mut trays = outlet.mailbox.lock();
                if trays.is_closed {
                    self.stream.push(&Order::End(seat), &[]);
                    return false;
                }
                if std::mem::take(&mut trays.was_damaged) {
                    self.kept = KeptPieces::default();
                }
                if std::mem::take(&mut trays.is_due) || is_beat {
                    outlet.queue.append(&mut trays.outbound);
                }
            }
            true
        });
    }

    /// Whether [`speak`](Self::speak) may have more to send without hearing from the agent first.
    pub fn has_more(&self) -> bool {
        self.stream.has_unsent() || self.seats.values().flatten().any(|it| !it.queue.is_empty())
    }

    /// Sends at most one segment. Lanes take turns, so those that load one value send it once.
    pub fn speak(&mut self, broker: &Broker) -> bool {
        let mut fed = true;
        while std::mem::take(&mut fed) && self.stream.has_room() {
            for (&seat, outlets) in &mut self.seats {
                for (lane, outlet) in (0..).zip(outlets) {
                    fed |= outlet.feed(Address { seat, lane }, &mut self.stream, &mut self.kept);
                }
            }
        }
        let Some((header, bytes)) = self.stream.segment() else { return false };
        let packet = Packet::Segment { ticket: self.ticket, epoch: self.epoch, header };
        broker.send(&self.subject, &packet, bytes);
        true
    }
}
