//! The loop of an agent's thread: it answers clients, and drops those that have gone silent.

use super::log::Log;
use super::process::AgentResources;
use super::session::ClientSession;
use crate::background::Systemd;
use crate::remote::broker::{Broker, BrokerEvent};
use crate::remote::protocol::{ClientId, CloseReason, NO_SESSION, PROTOCOL_VERSION, Packet};
use crate::remote::stream::Header;
use std::collections::BTreeMap;
use std::io;
use std::time::Duration;
use tercet_core::Failure;
use tercet_policies::{LEAST_SILENCE, MOST_SILENCE};
use tercet_worker::Wakeup;
use tokio::net::unix::pipe;

/// The most clients that are known at once, whether or not they have workers.
const MOST_KNOWN_CLIENTS: usize = 256;
/// A client is dropped when it has been silent for this many times its own `silence`.
const SILENCES_PER_LEASE: u32 = 3;
/// How long stopping waits for killed workers to end.
const REAP_LIMIT: Duration = Duration::from_secs(2);

struct KnownClient {
    /// How long the client may be silent.
    lease: Duration,
    silent_for: Duration,
    session: ClientSession,
}

pub(super) struct AgentLoop {
    name: String,
    resources: AgentResources,
    /// How many clients may have workers at once.
    most_working: usize,
    clients: BTreeMap<ClientId, KnownClient>,
    last_session_id: u64,
    log: Log,
}

impl AgentLoop {
    /// Session ids count up from `random`, so that a restarted agent does not repeat one.
    pub fn new(
        name: String,
        resources: AgentResources,
        most_working: usize,
        random: u64,
        log: Log,
    ) -> Self {
        Self {
            name,
            resources,
            most_working,
            clients: BTreeMap::new(),
            last_session_id: random,
            log,
        }
    }

    pub async fn run(mut self, broker: &mut Broker, systemd: Option<Systemd>) -> io::Result<()> {
        // An eventfd reads like a pipe.
        let wakeup = self.resources.wakeups.fd(Wakeup::Supervisor).try_clone_to_owned()?;
        let wakeup = pipe::Receiver::from_owned_fd_unchecked(wakeup)?;
        let mut scratch = vec![0; tercet_worker::DATA_FRAME_LEN];
        let mut may_sleep = true;
        let second = Duration::from_secs(1);
        let mut beats =
            tokio::time::interval(systemd.as_ref().map_or(second, |it| it.interval(second)));
        beats.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                biased;
                // From this loop, so that an agent that is stuck falls silent.
                _ = beats.tick(), if systemd.is_some() => {
                    let status = format!("agent {}; clients: {}", self.name, self.clients.len());
                    systemd.iter().for_each(|systemd| systemd.report(true, &status));
                }
                event = broker.next_event(!may_sleep) => match event {
                    BrokerEvent::Received(subject, packet, bytes) => {
                        if let Some(id) = ClientId::sender_on(&subject) {
                            self.receive(id, packet, &bytes, broker);
                        }
                    }
                    BrokerEvent::Foreign(subject, Packet::Discover { .. }) => {
                        self.refuse(&subject, broker);
                    }
                    BrokerEvent::Tick(true) => self.expire_leases(broker),
                    BrokerEvent::Foreign(..) | BrokerEvent::Tick(false) | BrokerEvent::Idle => {}
                    BrokerEvent::Stop => break,
                },
                Ok(()) = wakeup.readable() => while wakeup.try_read(&mut [0; 8]).is_ok() {},
            }
            may_sleep = true;
            for KnownClient { session, .. } in self.clients.values_mut() {
                session.pump(self.resources.memory_cap, &mut scratch, broker);
                may_sleep &= session.arm();
            }
        }
        let all: Vec<_> = self.clients.keys().cloned().collect();
        all.iter().for_each(|id| self.close(id, CloseReason::AgentStops, broker));
        let all_reaped = async {
            while self.resources.unreaped.get() > 0 {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        };
        let _ = tokio::time::timeout(REAP_LIMIT, all_reaped).await;
        Ok(())
    }

    /// Answers another user's client, so that it need not wait, and keeps nothing for it.
    fn refuse(&self, subject: &str, broker: &Broker) {
        if let Some(id) = ClientId::sender_on(subject) {
            let refusal =
                Packet::Announce { version: PROTOCOL_VERSION.into(), session_id: NO_SESSION };
            broker.send(&id.replies_from(&self.name).into(), &refusal, &[]);
        }
    }

    fn close(&mut self, id: &ClientId, why: CloseReason, broker: &Broker) {
        if let Some(client) = self.clients.remove(id) {
            client.session.close(why, broker);
            self.log.client_gone(id, why);
        }
    }

    /// Counts one tick of silence against every client.
    fn expire_leases(&mut self, broker: &Broker) {
        let (tick, mut expired) = (broker.tick_length(), Vec::new());
        for (id, client) in &mut self.clients {
            client.silent_for += tick;
            if client.silent_for > client.lease.max(tick) {
                expired.push(id.clone());
            }
        }
        expired.iter().for_each(|id| self.close(id, CloseReason::TimedOut, broker));
    }

    fn receive(&mut self, id: ClientId, packet: Packet, bytes: &[u8], broker: &Broker) {
        match packet {
            Packet::Discover { silence, .. } => self.on_discover(id, silence, broker),
            Packet::Leaving => self.close(&id, CloseReason::Left, broker),
            Packet::Segment { session_id, epoch, header } => {
                self.on_segment(&id, (session_id, epoch), (header, bytes), broker);
            }
            Packet::Announce { .. } | Packet::Closed { .. } => {}
        }
    }

    /// A client of another protocol version is answered too, so that it can say what is wrong.
    fn on_discover(&mut self, id: ClientId, silence: Duration, broker: &Broker) {
        if self.clients.len() >= MOST_KNOWN_CLIENTS && !self.clients.contains_key(&id) {
            return;
        }
        let client = self.clients.entry(id).or_insert_with_key(|id| {
            self.log.client_joined(id);
            self.last_session_id = self.last_session_id.wrapping_add(1).max(NO_SESSION + 1);
            let subject = id.replies_from(&self.name).into();
            KnownClient {
                lease: silence.clamp(LEAST_SILENCE, MOST_SILENCE) * SILENCES_PER_LEASE,
                silent_for: Duration::ZERO,
                session: ClientSession::new(subject, self.last_session_id),
            }
        });
        client.silent_for = Duration::ZERO;
        client.session.announce(broker);
    }

    fn on_segment(
        &mut self,
        id: &ClientId,
        (session_id, epoch): (u64, u64),
        segment: (Header, &[u8]),
        broker: &Broker,
    ) {
        let others = self.clients.iter().filter(|(other, _)| *other != id);
        let is_full = others.filter(|(_, it)| it.session.has_worker()).count() >= self.most_working;
        let refusal = || {
            let why = || format!("agent `{}` has its {} clients", self.name, self.most_working);
            is_full.then(|| Failure::resources(why()))
        };
        if let Some(client) = self.clients.get_mut(id)
            && client.session.accept(session_id, epoch)
        {
            client.silent_for = Duration::ZERO;
            if client.session.receive(segment, &self.resources, &refusal).is_err() {
                self.close(id, CloseReason::ProtocolError, broker);
            }
        }
    }
}
