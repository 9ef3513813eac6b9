//! Messages in order and exactly once, over packets that may be lost, doubled or late.
//!
//! This is go-back-N without a retransmission timer, so a slow network is not made slower. Each
//! segment states its offset, and only a receiver that sees a gap has the sender go back. The
//! window is what the network carries in two ticks, since keep-alive packets wait in the same
//! queues.

use bytes::{Buf, BufMut, BytesMut};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The most bytes in one segment.
pub(super) const SEGMENT: usize = 256 << 10;
/// The most bytes that may be in flight.
const WINDOW: usize = 4 << 20;
/// The window is never smaller than this, however slow the network.
const LEAST_WINDOW: usize = 64 << 10;
/// The most bytes in a message's body. Only a kernel comes near it.
pub(super) const LONGEST_BODY: usize = 64 << 20;
/// The most bytes in a message, without its body. Only an inventory has more than a few.
const LONGEST_HEAD: usize = 1 << 20;
const LONGEST_MESSAGE: usize = LONGEST_HEAD + LONGEST_BODY;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Header {
    /// Where the segment's bytes stand in its sender's stream.
    offset: u64,
    /// How often its sender has gone back.
    round: u64,
    /// How much its sender has received.
    received: u64,
    /// The other side's round in which its sender found a gap.
    gap_in: Option<u64>,
}

/// The other side broke the protocol.
#[derive(Debug)]
pub(super) struct ProtocolError;

/// One end of a stream in both directions.
#[derive(Debug, Default)]
pub(super) struct Stream {
    /// What was pushed and is not yet confirmed. Its first `in_flight` bytes have been sent.
    outgoing: BytesMut,
    confirmed: u64,
    in_flight: usize,
    /// How often this end has gone back to send again.
    round: u64,
    /// How much was confirmed in the last tick, and so far in this one.
    throughput: [usize; 2],
    incoming: BytesMut,
    received: u64,
    /// How much of `received` the other side has been told of.
    acknowledged: u64,
    gap_in: Option<u64>,
    /// A segment is due even if it is empty.
    must_send: bool,
}

impl Stream {
    /// Queues a message, with a `body` of at most [`LONGEST_BODY`] bytes.
    pub fn push(&mut self, message: &impl Serialize, body: &[u8]) {
        let head = postcard::to_stdvec(message).unwrap_or_default();
        self.outgoing.put_u32((head.len() + body.len()) as u32);
        self.outgoing.put_slice(&head);
        self.outgoing.put_slice(body);
    }

    /// Whether it would send a further message without delay.
    pub fn has_room(&self) -> bool {
        self.outgoing.len() < WINDOW && self.outgoing.len() - self.in_flight < SEGMENT
    }

    /// Whether the other side has left more unconfirmed than a correct peer would.
    pub fn is_overfull(&self) -> bool {
        self.outgoing.len() > 2 * LONGEST_MESSAGE
    }

    pub fn has_unsent(&self) -> bool {
        self.in_flight < self.outgoing.len()
    }

    /// The next message and its body, if they are all there.
    pub fn next<T: DeserializeOwned>(&mut self) -> Result<Option<(T, Vec<u8>)>, ProtocolError> {
        let Some((len, rest)) = self.incoming.split_first_chunk() else { return Ok(None) };
        let len = u32::from_be_bytes(*len) as usize;
        let Some(whole) = rest.get(..len) else {
            return if len > LONGEST_MESSAGE { Err(ProtocolError) } else { Ok(None) };
        };
        let (message, body) = postcard::take_from_bytes(whole).map_err(|_| ProtocolError)?;
        if len - body.len() > LONGEST_HEAD {
            return Err(ProtocolError);
        }
        let body = body.to_vec();
        self.incoming.advance(4 + len);
        Ok(Some((message, body)))
    }

    /// Begins a tick. A segment is then sent even if it is empty, as a keep-alive and to reveal a
    /// gap.
    pub fn tick(&mut self) {
        (self.must_send, self.throughput) = (true, [self.throughput[1], 0]);
    }

    /// The next segment to send.
    pub fn segment(&mut self) -> Option<(Header, &[u8])> {
        let start = self.in_flight;
        let window = (2 * self.throughput[0].max(self.throughput[1])).clamp(LEAST_WINDOW, WINDOW);
        let most = SEGMENT.min(window / 2);
        let end = self.outgoing.len().min(start + most).min(window).max(start);
        let owes_ack = self.received - self.acknowledged >= LEAST_WINDOW as u64 / 2;
        if !std::mem::take(&mut self.must_send) && !owes_ack && end == start {
            return None;
        }
        (self.in_flight, self.acknowledged) = (end, self.received);
        let Self { round, received, gap_in, .. } = *self;
        let header = Header { offset: self.confirmed + start as u64, round, received, gap_in };
        Some((header, self.outgoing.get(start..end)?))
    }

    /// Takes in a segment.
    pub fn receive(&mut self, header: Header, bytes: &[u8]) {
        let arrived = header.received.checked_sub(self.confirmed);
        if let Some(arrived) = arrived.filter(|&count| count <= self.outgoing.len() as u64) {
            self.outgoing.advance(arrived as usize);
            self.in_flight = self.in_flight.saturating_sub(arrived as usize);
            self.confirmed += arrived;
            self.throughput[1] = WINDOW.min(self.throughput[1] + arrived as usize);
        }
        if header.gap_in == Some(self.round) {
            (self.round, self.in_flight) = (self.round + 1, 0);
        }
        match self.received.checked_sub(header.offset) {
            None => self.must_send |= self.gap_in.replace(header.round) != Some(header.round),
            Some(known) => {
                let known = usize::try_from(known).unwrap_or(usize::MAX);
                let fresh = bytes.get(known..).unwrap_or_default();
                self.incoming.put_slice(fresh);
                self.received += fresh.len() as u64;
                self.gap_in = self.gap_in.filter(|_| fresh.is_empty());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    type InFlight = Vec<(usize, Header, Vec<u8>)>;

    fn transmit(ends: &mut [Stream; 2], network: &mut InFlight) {
        for (from, end) in ends.iter_mut().enumerate() {
            while let Some((header, bytes)) = end.segment() {
                network.push((1 - from, header, bytes.into()));
            }
        }
    }

    fn body(number: usize, len: usize) -> Vec<u8> {
        vec![number as u8; len]
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 200,
            rng_seed: RngSeed::Fixed(8),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn each_message_comes_once_and_in_order_whatever_the_network_does(
            sizes in prop::collection::vec(prop_oneof![0..50usize, 0..3 * SEGMENT], 1..30),
            fates in prop::collection::vec((any::<prop::sample::Index>(), 0..5u8), 0..300),
        ) {
            let (mut ends, mut network) = (<[Stream; 2]>::default(), InFlight::new());
            let mut unsent = sizes.iter().enumerate();
            for (pick, fate) in fates {
                if let Some((number, &len)) = unsent.next() {
                    ends[number % 2].push(&number, &body(number, len));
                }
                if fate == 0 || network.is_empty() {
                    ends.iter_mut().for_each(Stream::tick);
                }
                transmit(&mut ends, &mut network);
                let at = pick.index(network.len());
                // It is lost, delivered, or delivered now and again later.
                let (to, header, bytes) =
                    if fate == 4 { network[at].clone() } else { network.remove(at) };
                if fate != 1 {
                    ends[to].receive(header, &bytes);
                }
            }
            unsent.for_each(|(number, &len)| ends[number % 2].push(&number, &body(number, len)));
            for _tick in 0..3 {
                ends.iter_mut().for_each(Stream::tick);
                while { transmit(&mut ends, &mut network); !network.is_empty() } {
                    network.drain(..).for_each(|(to, header, bytes)| ends[to].receive(header, &bytes));
                }
            }
            for (number, &len) in sizes.iter().enumerate() {
                let received = ends[1 - number % 2].next::<usize>().unwrap();
                prop_assert!(received == Some((number, body(number, len))), "message {}", number);
            }
            for end in &mut ends {
                prop_assert!(end.next::<usize>().unwrap().is_none() && end.outgoing.is_empty());
            }
        }
    }

    /// The most bytes that are under way, in some ticks on a network that carries `per_tick`.
    fn most_in_flight(ends: &mut [Stream; 2], network: &mut InFlight, per_tick: usize) -> usize {
        let mut most = 0;
        for _tick in 0..4 {
            ends.iter_mut().for_each(Stream::tick);
            let mut carried = 0;
            while carried < per_tick {
                while ends[0].outgoing.len() < 2 * WINDOW {
                    ends[0].push(&(), &[0; SEGMENT]);
                }
                transmit(ends, network);
                most = most.max(ends[0].in_flight);
                // Acknowledgements do not wait behind data.
                let at = network.iter().position(|(to, ..)| *to == 0).unwrap_or(0);
                let (to, header, bytes) = network.remove(at);
                ends[to].receive(header, &bytes);
                carried += bytes.len();
            }
        }
        most
    }

    #[test]
    fn the_bytes_in_flight_follow_the_networks_throughput_up_to_a_window() {
        let (mut ends, mut network) = (<[Stream; 2]>::default(), InFlight::new());
        let mut most = |per_tick| most_in_flight(&mut ends, &mut network, per_tick);
        assert!(most(128 << 10) <= 512 << 10);
        assert_eq!(most(WINDOW), WINDOW);
        (0..8).for_each(|_| _ = most(128 << 10));
        assert!(most(128 << 10) <= 1 << 20);
    }

    #[test]
    fn an_impossible_length_is_refused_at_once() {
        let mut stream = Stream::default();
        stream
            .receive(Header { offset: 0, round: 0, received: u64::MAX, gap_in: None }, &[0xff; 4]);
        assert!(stream.next::<()>().is_err());

        let mut stream = Stream::default();
        stream.push(&"x".repeat(LONGEST_HEAD), &[]);
        stream.incoming = stream.outgoing.split();
        assert!(stream.next::<String>().is_err());
    }
}
