//! The loop of a client's thread: it finds agents, keeps a session with each, and notices which
//! have gone.

use super::channel::{Inbound, LaneChannel};
use super::discovery::Discovery;
use super::session::AgentSession;
use crate::error::Error;
use crate::remote::broker::{Broker, BrokerEvent, TICKS_PER_SILENCE};
use crate::remote::inventory::DiscoveredAgent;
use crate::remote::protocol::{ClientId, NO_SESSION, PROTOCOL_VERSION, Packet, agent_of};
use crate::transport::RemoteProcess;
use crossbeam::channel::{Receiver, Sender};
use std::collections::BTreeMap;
use std::sync::Arc;
use tercet_core::Failure;
use tercet_policies::{Blame, ErrorKind, Nats};
use tokio::sync::Notify;

const MOST_AGENTS: usize = 1024;
/// An agent that is silent for this many ticks, while its name announces a new session, has
/// been restarted.
const TICKS_UNTIL_REPLACED: u32 = 3;

/// An agent's name, a process that it is to start, and the channels of that process's lanes.
pub(super) type StartRequest = (String, RemoteProcess, Vec<Arc<LaneChannel>>);

pub(super) struct ClientLoop {
    client_id: ClientId,
    settings: Nats,
    lanes_per_device: usize,
    starts: Receiver<StartRequest>,
    discoveries: Sender<Discovery>,
    /// Notified by other threads when they have queued something to send.
    wake: Arc<Notify>,
    sessions: BTreeMap<String, AgentSession>,
    /// The epoch of the latest session. Each new one has a higher epoch.
    epoch: u64,
}

fn gone(agent: &str, how: &str) -> Failure {
    Failure::fatal(ErrorKind::DeviceLost, Blame::Unknown, format!("agent `{agent}` {how}"))
}

/// The failure of an agent's lanes once the connection has ended.
pub(super) fn disconnected(agent: &str, refusal: Option<&Error>) -> Failure {
    let why = refusal.map_or("the connection has ended", Error::message);
    gone(agent, &format!("is out of reach: {why}"))
}

impl ClientLoop {
    pub fn new(
        client_id: ClientId,
        settings: Nats,
        lanes_per_device: usize,
        starts: Receiver<StartRequest>,
        discoveries: Sender<Discovery>,
        wake: Arc<Notify>,
    ) -> Self {
        let sessions = BTreeMap::new();
        Self {
            client_id,
            settings,
            lanes_per_device,
            starts,
            discoveries,
            wake,
            sessions,
            epoch: 0,
        }
    }

    pub async fn run(mut self, broker: &mut Broker) {
        let (to_all, wake) = (self.client_id.to_all().into(), Arc::clone(&self.wake));
        let discover =
            Packet::Discover { version: PROTOCOL_VERSION.into(), silence: self.settings.silence };
        let mut has_more = false;
        loop {
            let mut is_tick = false;
            tokio::select! {
                biased;
                event = broker.next_event(has_more) => match event {
                    BrokerEvent::Received(subject, packet, bytes) => {
                        if let Some(agent) = agent_of(&subject) {
                            self.receive(agent, packet, &bytes);
                        }
                    }
                    BrokerEvent::Foreign(subject, Packet::Announce { version, .. }) => {
                        if let Some(agent) = agent_of(&subject) {
                            self.on_announce(agent, &version, NO_SESSION);
                        }
                    }
                    BrokerEvent::Tick(counts) => {
                        broker.send(&to_all, &discover, &[]);
                        if counts {
                            self.drop_silent_agents();
                        }
                        is_tick = true;
                    }
                    BrokerEvent::Foreign(..) | BrokerEvent::Idle => {}
                    BrokerEvent::Stop => break,
                },
                () = wake.notified() => {}
            }
            // Before the starts, so that an agent ends a worker before it starts its successor.
            self.sessions.values_mut().for_each(|session| session.collect(is_tick));
            while let Ok(start) = self.starts.try_recv() {
                self.start(start);
            }
            // One segment for each agent in turn, so that on a slow network none times out.
            has_more = false;
            for session in self.sessions.values_mut() {
                has_more |= session.transmit(broker) && session.has_more();
            }
        }
        broker.send(&to_all, &Packet::Leaving, &[]);
        for (agent, session) in self.sessions {
            session.fail(&disconnected(&agent, broker.refusal()));
        }
    }

    fn start(&mut self, (agent, kind, channels): StartRequest) {
        match self.sessions.get_mut(&agent) {
            Some(session) => {
                session.start(kind, channels);
                session.collect(false);
            }
            None => {
                let absent = || Inbound::Ended(gone(&agent, "does not answer"));
                channels.iter().for_each(|channel| channel.deliver(absent()));
            }
        }
    }

    /// Counts one tick of silence against every agent.
    fn drop_silent_agents(&mut self) {
        let is_gone = |_: &String, session: &mut AgentSession| {
            session.count_silent_tick();
            session.silent_ticks() > TICKS_PER_SILENCE
        };
        for (agent, session) in self.sessions.extract_if(.., is_gone) {
            session.fail(&gone(&agent, &format!("was silent for {:?}", self.settings.silence)));
        }
    }

    fn end_session(&mut self, agent: &str, failure: &Failure) {
        self.sessions.remove(agent).into_iter().for_each(|session| session.fail(failure));
    }

    /// With a full queue the report is dropped. A problem that lasts is reported at a later tick.
    fn report_problem(&self, why: String) {
        let _ = self.discoveries.try_send(Discovery::Problem(why));
    }

    fn receive(&mut self, agent: &str, packet: Packet, bytes: &[u8]) {
        match (packet, self.sessions.get_mut(agent)) {
            (Packet::Announce { version, session_id }, _) => {
                self.on_announce(agent, &version, session_id)
            }
            (Packet::Closed { session_id, why }, Some(session)) if session.has_id(session_id) => {
                self.end_session(agent, &gone(agent, why.said_of_agent()));
            }
            (Packet::Segment { session_id, epoch, header }, Some(session))
                if session.accepts(session_id, epoch) =>
            {
                match session.receive(header, bytes) {
                    Ok(None) => {}
                    Ok(Some(inventory)) => {
                        let found =
                            Discovery::Agent(DiscoveredAgent { name: agent.into(), inventory });
                        if self.discoveries.try_send(found).is_err() {
                            self.end_session(
                                agent,
                                &gone(agent, "was dropped: too many agents answered at once"),
                            );
                        }
                    }
                    Err(failure) => {
                        let why = &failure.message;
                        self.report_problem(format!(
                            "`{agent}` may be another build of Tercet: {why}"
                        ));
                        self.end_session(agent, &failure);
                    }
                }
            }
            _ => {}
        }
    }

    /// Begins a session with an agent that is new, or has been restarted.
    fn on_announce(&mut self, agent: &str, version: &str, session_id: u64) {
        let wanted = &self.settings.agents;
        if !wanted.is_empty() && !wanted.iter().any(|name| name == agent) {
            return;
        }
        if version != PROTOCOL_VERSION {
            let version: String = version.escape_debug().take(64).collect();
            return self.report_problem(format!(
                "agent `{agent}` is Tercet {version}; this is {PROTOCOL_VERSION}"
            ));
        }
        match self.sessions.get(agent) {
            Some(session) if session.has_id(session_id) => return,
            // Anyone can forge a refusal, so none may end or replace a session.
            Some(_) if session_id == NO_SESSION => return,
            None if session_id == NO_SESSION => {
                return drop(self.discoveries.try_send(Discovery::Refusal(agent.into())));
            }
            Some(session) if session.silent_ticks() >= TICKS_UNTIL_REPLACED => {
                self.end_session(agent, &gone(agent, "was restarted, or dropped this client"));
            }
            Some(session) if session.silent_ticks() == 0 => {
                return self
                    .report_problem(format!("several agents are called `{agent}`; one is used"));
            }
            Some(_) => return,
            None if self.sessions.len() >= MOST_AGENTS => return,
            None => {}
        }
        self.epoch += 1;
        let session = AgentSession::new(
            self.client_id.to_agent(agent),
            session_id,
            self.epoch,
            self.lanes_per_device,
        );
        self.sessions.insert(agent.into(), session);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::remote::stream::Stream;
    use crossbeam::channel::{never, unbounded};

    #[test]
    fn an_agent_that_cannot_be_understood_is_named_with_the_reason() {
        let (discoveries, received) = unbounded();
        let (id, settings) = (ClientId::new("alice", 1), Nats::default());
        let mut client = ClientLoop::new(id, settings, 3, never(), discoveries, Arc::default());
        client.on_announce("old", "0.0.1", 7);
        client.on_announce("odd", PROTOCOL_VERSION, 7);
        let mut stream = Stream::default();
        stream.push(&u32::MAX, &[]);
        let (header, bytes) = stream.segment().unwrap();
        client.receive("odd", Packet::Segment { session_id: 7, epoch: 1, header }, bytes);
        assert!(client.sessions.is_empty());
        for reason in ["agent `old` is Tercet 0.0.1", "`odd` may be another build"] {
            let Ok(Discovery::Problem(why)) = received.try_recv() else {
                panic!("no problem was reported")
            };
            assert!(why.starts_with(reason), "{why}");
        }
    }
}
