//! The agent's loop: it answers clients, and frees what those that have vanished held.

use super::Log;
use super::guest::{Guest, House};
use crate::remote::broker::{Broker, Turn};
use crate::remote::protocol::{Caller, NO_TICKET, PROTOCOL_VERSION, Packet, Parting};
use crate::remote::stream::Header;
use async_nats::Subject;
use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;
use std::time::Duration;
use tercet_core::Failure;
use tercet_policies::{LEAST_SILENCE, MOST_SILENCE};
use tercet_worker::Wakeup;
use tokio::net::unix::pipe;

/// The most clients that are known at once, whether or not they have workers.
const MOST_VISITS: usize = 256;
/// A client has vanished when it has been silent for this many times its own `silence`.
const SILENCES_PER_LEASE: u32 = 3;
/// How long stopping waits for killed workers to end.
const BURIAL_LIMIT: Duration = Duration::from_secs(2);

/// One client that has hailed.
struct Visit {
    subject: Subject,
    ticket: u64,
    lease: Duration,
    silent_for: Duration,
    guest: Guest,
}

pub(super) struct Reception {
    pub name: String,
    pub house: House,
    pub most_clients: usize,
    pub beat: Duration,
    pub next_ticket: u64,
    pub log: Log,
}

type Visits = BTreeMap<Caller, Visit>;

impl Reception {
    pub async fn run(mut self, broker: &mut Broker) -> io::Result<()> {
        // An eventfd reads like a pipe.
        let wakeup = self.house.wakeups.fd(Wakeup::Supervisor).try_clone_to_owned()?;
        let wakeup = pipe::Receiver::from_owned_fd_unchecked(wakeup)?;
        let (mut visits, mut sink) = (Visits::new(), vec![0; tercet_worker::DATA_FRAME_LEN]);
        let mut may_sleep = true;
        loop {
            tokio::select! {
                biased;
                turn = broker.turn(!may_sleep) => match turn {
                    Turn::Heard(subject, packet, bytes) => {
                        if let Some(caller) = Caller::of(&subject) {
                            self.hear(&mut visits, caller, (packet, &bytes), broker);
                        }
                    }
                    Turn::Foreign(subject, Packet::Hail { .. }) => self.refuse(&subject, broker),
                    Turn::Beat(true) => self.expire(&mut visits, broker),
                    Turn::Foreign(..) | Turn::Beat(false) | Turn::Glance => {}
                    Turn::Stop => break,
                },
                Ok(()) = wakeup.readable() => while wakeup.try_read(&mut [0; 8]).is_ok() {},
            }
            may_sleep = true;
            for Visit { subject, ticket, guest, .. } in visits.values_mut() {
                guest.pump(self.house.memory_cap, &mut sink, broker, (subject, *ticket));
                may_sleep &= guest.arm();
            }
        }
        visits.into_iter().for_each(|visit| self.dismiss(visit, Parting::AgentStops, broker));
        let all_gone = async {
            while Rc::strong_count(&self.house.processes) > 1 {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        };
        let _ = tokio::time::timeout(BURIAL_LIMIT, all_gone).await;
        Ok(())
    }

    /// Answers another user's client, so that it need not wait, and keeps nothing for it.
    fn refuse(&self, subject: &str, broker: &Broker) {
        if let Some(caller) = Caller::of(subject) {
            let here = Packet::Here { dialect: PROTOCOL_VERSION.into(), ticket: NO_TICKET };
            broker.send(&caller.heard_from(&self.name).into(), &here, &[]);
        }
    }

    fn dismiss(&self, (caller, visit): (Caller, Visit), why: Parting, broker: &Broker) {
        broker.send(&visit.subject, &Packet::Dismissed { ticket: visit.ticket, why }, &[]);
        self.log.note("client_gone", &format!("{} {}", caller.name(), why.words().0));
    }

    fn expire(&self, visits: &mut Visits, broker: &Broker) {
        let has_vanished = |_: &Caller, visit: &mut Visit| {
            visit.silent_for += self.beat;
            visit.silent_for > visit.lease.max(self.beat)
        };
        let vanished = visits.extract_if(.., has_vanished);
        vanished.for_each(|visit| self.dismiss(visit, Parting::Vanished, broker));
    }

    fn hear(
        &mut self,
        visits: &mut Visits,
        caller: Caller,
        heard: (Packet, &[u8]),
        broker: &Broker,
    ) {
        let outcome = match heard {
            (Packet::Hail { silence, .. }, _) => {
                return self.greet(visits, caller, silence, broker);
            }
            (Packet::Leaving, _) => Some(Parting::Left),
            (Packet::Segment { ticket, epoch, header }, bytes) => {
                self.take(visits, &caller, (ticket, epoch), (header, bytes))
            }
            (Packet::Here { .. } | Packet::Dismissed { .. }, _) => None,
        };
        if let Some((how, visit)) =
            outcome.and_then(|how| Some((how, visits.remove_entry(&caller)?)))
        {
            self.dismiss(visit, how, broker);
        }
    }

    /// A client of another dialect is answered too, so that it can say what is wrong.
    fn greet(&mut self, visits: &mut Visits, caller: Caller, silence: Duration, broker: &Broker) {
        if visits.len() >= MOST_VISITS && !visits.contains_key(&caller) {
            return;
        }
        let visit = visits.entry(caller).or_insert_with_key(|caller| {
            self.log.note("client_joined", &format!("{} joined", caller.name()));
            self.next_ticket = self.next_ticket.wrapping_add(1).max(NO_TICKET + 1);
            Visit {
                subject: caller.heard_from(&self.name).into(),
                ticket: self.next_ticket,
                lease: silence.clamp(LEAST_SILENCE, MOST_SILENCE) * SILENCES_PER_LEASE,
                silent_for: Duration::ZERO,
                guest: Guest::new(0),
            }
        });
        visit.silent_for = Duration::ZERO;
        visit.guest.stream.probe();
        let here = Packet::Here { dialect: PROTOCOL_VERSION.into(), ticket: visit.ticket };
        broker.send(&visit.subject, &here, &[]);
    }

    /// Takes in a segment. Says why, if its sender is to be dismissed.
    fn take(
        &self,
        visits: &mut Visits,
        caller: &Caller,
        (ticket, epoch): (u64, u64),
        segment: (Header, &[u8]),
    ) -> Option<Parting> {
        let is_other =
            |(other, visit): &(&Caller, &Visit)| *other != caller && visit.guest.is_working();
        let is_full = visits.iter().filter(is_other).count() >= self.most_clients;
        let refusal = || {
            let why = || format!("agent `{}` has its {} clients", self.name, self.most_clients);
            is_full.then(|| Failure::resources(why()))
        };
        let visit =
            visits.get_mut(caller).filter(|it| it.ticket == ticket && it.guest.epoch <= epoch)?;
        if visit.guest.epoch < epoch {
            visit.guest = Guest::new(epoch);
        }
        visit.silent_for = Duration::ZERO;
        visit.guest.hear(segment, &self.house, &refusal).err().map(|_| Parting::Garbled)
    }
}
