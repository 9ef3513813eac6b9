//! An agent's side of its stream with one client, and the processes that it keeps for that client.

use super::estate::Estate;
use super::relay::{Budget, Parcel, Relay};
use crate::devices::LaneLayout;
use crate::driver::supervisor::{death_of, ending_of};
use crate::remote::broker::Broker;
use crate::remote::catalogue::Catalogue;
use crate::remote::protocol::{Address, KEPT_PIECES, News, Order, PIECE, Packet};
use crate::remote::stream::{Garbled, Header, Stream};
use crate::transport::RemoteProcess;
use async_nats::Subject;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use tercet_core::Failure;
use tercet_worker::{Wakeup, Wakeups};
use tokio::sync::oneshot;

/// The most processes for one client, with those that were killed and have yet to end.
const MOST_PROCESSES: usize = 256;

/// What all guests share.
pub(super) struct House {
    pub estate: Estate,
    pub wakeups: Arc<Wakeups>,
    pub memory_cap: u64,
    /// Held once by each process that has not been reaped.
    pub processes: Rc<()>,
}

struct Seat {
    relays: Vec<Relay>,
    /// Says how its process ended. Dropping it kills the process.
    ended: oneshot::Receiver<Failure>,
    is_worker: bool,
}

pub(super) struct Guest {
    pub epoch: u64,
    pub stream: Stream,
    layout: Option<LaneLayout>,
    seats: BTreeMap<u64, Seat>,
    kept: BTreeMap<usize, Arc<Vec<u8>>>,
    processes: Rc<()>,
}

impl Guest {
    pub fn new(epoch: u64) -> Self {
        let (stream, layout, seats, kept, processes) = Default::default();
        Self { epoch, stream, layout, seats, kept, processes }
    }

    /// Whether it has a worker. A monitor does not count.
    pub fn is_working(&self) -> bool {
        self.seats.values().any(|seat| seat.is_worker)
    }

    /// Takes in a segment. `refusal` says why it may not start a worker, if it may not.
    pub fn hear(
        &mut self,
        (header, bytes): (Header, &[u8]),
        house: &House,
        refusal: &dyn Fn() -> Option<Failure>,
    ) -> Result<(), Garbled> {
        self.stream.take(header, bytes);
        while let Some((order, body)) = self.stream.next()? {
            let (at, parcel) = match order {
                Order::Describe(split) if self.layout.is_none() => {
                    let layout = self.layout.insert(house.estate.layout(split).ok_or(Garbled)?);
                    self.stream
                        .push(&News::Catalogue(Catalogue::of(layout, house.memory_cap)), &[]);
                    continue;
                }
                Order::Start(seat, errand) if !self.stream.is_clogged() => {
                    let refusal =
                        matches!(errand, RemoteProcess::Worker(_)).then(refusal).flatten();
                    let started = refusal.map_or_else(|| self.start(seat, &errand, house), Err);
                    started.unwrap_or_else(|failure| self.end(seat, failure));
                    continue;
                }
                Order::End(seat) => {
                    self.seats.remove(&seat);
                    continue;
                }
                Order::Request(at) => (at, Parcel::Request(body)),
                Order::Piece(at, slot) if slot < KEPT_PIECES && body.len() <= PIECE => {
                    let piece = Arc::new(body);
                    self.kept.insert(slot, Arc::clone(&piece));
                    (at, Parcel::Piece(piece))
                }
                Order::KeptPiece(at, slot) => {
                    (at, Parcel::Piece(Arc::clone(self.kept.get(&slot).ok_or(Garbled)?)))
                }
                Order::Describe(_) | Order::Start(..) | Order::Piece(..) => return Err(Garbled),
            };
            // What was on its way to a worker that has ended goes nowhere.
            let relay =
                self.seats.get_mut(&at.seat).and_then(|it| it.relays.get_mut(at.lane as usize));
            if let Some(Err(failure)) = relay.map(|relay| relay.enqueue(parcel)) {
                self.end(at.seat, failure);
            }
        }
        Ok(())
    }

    fn start(&mut self, seat: u64, errand: &RemoteProcess, house: &House) -> Result<(), Failure> {
        if Rc::strong_count(&self.processes) > MOST_PROCESSES {
            return Err(Failure::resources(format!(
                "a client may have {MOST_PROCESSES} processes"
            )));
        }
        let layout = self.layout.as_ref().ok_or_else(|| Failure::invalid("nothing was offered"))?;
        let (mut process, links) = house.estate.start(layout, errand, &house.wakeups)?;
        let (mut tell, ended) = oneshot::channel();
        let counted = (Rc::clone(&self.processes), Rc::clone(&house.processes));
        let wakeups = Arc::clone(&house.wakeups);
        tokio::task::spawn_local(async move {
            tokio::select! {
                () = tell.closed() => {}
                failure = death_of(&mut process) => {
                    let _ = tell.send(failure);
                    wakeups.notify(Wakeup::Supervisor);
                }
            }
            process.kill();
            ending_of(&mut process).await;
            drop(counted);
        });
        let relays = (0..).zip(links).map(|(lane, link)| Relay::new(link, Address { seat, lane }));
        let is_worker = matches!(errand, RemoteProcess::Worker(_));
        self.seats.insert(seat, Seat { relays: relays.collect(), ended, is_worker });
        Ok(())
    }

    fn end(&mut self, seat: u64, failure: Failure) {
        self.seats.remove(&seat);
        self.stream.push(&News::Ended(seat, failure), &[]);
    }

    /// Relays in both directions, and sends what that gives.
    pub fn pump(&mut self, cap: u64, sink: &mut [u8], broker: &Broker, to: (&Subject, u64)) {
        let relays = self.seats.values().flat_map(|seat| &seat.relays);
        let mut budget = Budget { held: relays.map(|relay| relay.holdings.bytes).sum(), cap };
        let mut ended = Vec::new();
        // Each lane has a turn or none has, so that one which sends a buffer starves no other.
        speak(&mut self.stream, broker, to, self.epoch, false);
        let has_turn = self.stream.has_room();
        for (&number, seat) in &mut self.seats {
            // Asked first: its last words may be a ballot, or the true cause.
            let ending = seat.ended.try_recv().ok();
            if !has_turn && ending.is_none() {
                continue;
            }
            let relayed = seat.relays.iter_mut().try_for_each(|relay| {
                relay.listen(&mut self.stream, &mut budget, sink, ending.is_some())?;
                relay.feed(&mut self.stream, &mut budget)?;
                speak(&mut self.stream, broker, to, self.epoch, false);
                Ok(())
            });
            ended.extend(ending.or(relayed.err()).map(|failure| (number, failure)));
        }
        ended.into_iter().for_each(|(seat, failure)| self.end(seat, failure));
        speak(&mut self.stream, broker, to, self.epoch, true);
    }

    /// Has its lanes ring when they have news. False if there is something to do already.
    pub fn arm(&self) -> bool {
        let relays = || self.seats.values().flat_map(|seat| &seat.relays);
        relays().for_each(|relay| relay.link.arm(Wakeup::Supervisor));
        // With no room, it is the client's next word that lets things move.
        !self.stream.has_room() || !relays().any(Relay::is_stirring)
    }
}

/// Unless it is to send `all`, a small rest is left to travel with other lanes' replies.
fn speak(
    stream: &mut Stream,
    broker: &Broker,
    (to, ticket): (&Subject, u64),
    epoch: u64,
    all: bool,
) {
    while (all || !stream.has_room())
        && let Some((header, bytes)) = stream.segment()
    {
        broker.send(to, &Packet::Segment { ticket, epoch, header }, bytes);
    }
}
