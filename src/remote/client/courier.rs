//! The client's loop: it hails the agents, keeps a stream with each, and notices which are gone.

use super::Notice;
use super::contact::Contact;
use super::mailbox::{Inbound, Mailbox};
use crate::error::Error;
use crate::remote::broker::{BEATS, Broker, Turn};
use crate::remote::catalogue::Arrival;
use crate::remote::protocol::{Caller, NO_TICKET, PROTOCOL_VERSION, Packet, agent_of};
use crate::transport::RemoteProcess;
use crossbeam::channel::{Receiver, Sender};
use std::collections::BTreeMap;
use std::sync::Arc;
use tercet_core::Failure;
use tercet_policies::{Blame, ErrorKind, Nats};
use tokio::sync::Notify;

const MOST_AGENTS: usize = 1024;
/// An agent that is silent for this many beats, while its name answers anew, has been restarted.
const BEATS_UNTIL_REPLACED: u32 = 3;

/// A process that an agent is to start, and the mailboxes of its lanes.
pub(super) type Start = (String, RemoteProcess, Vec<Arc<Mailbox>>);

pub(super) struct Courier {
    pub caller: Caller,
    pub settings: Nats,
    pub split: usize,
    pub starts: Receiver<Start>,
    pub notices: Sender<Notice>,
    pub wake: Arc<Notify>,
    pub contacts: BTreeMap<String, Contact>,
    pub epoch: u64,
}

fn gone(agent: &str, how: &str) -> Failure {
    Failure::fatal(ErrorKind::DeviceLost, Blame::Unknown, format!("agent `{agent}` {how}"))
}

/// What becomes of an agent's lanes once the connection has ended.
pub(super) fn disconnected(agent: &str, refusal: Option<&Error>) -> Failure {
    let why = refusal.map_or("the connection has ended", Error::message);
    gone(agent, &format!("is out of reach: {why}"))
}

impl Courier {
    pub async fn run(mut self, broker: &mut Broker) {
        let (to_all, wake) = (self.caller.to_all().into(), Arc::clone(&self.wake));
        let hail =
            Packet::Hail { dialect: PROTOCOL_VERSION.into(), silence: self.settings.silence };
        let mut has_more = false;
        loop {
            let mut is_beat = false;
            tokio::select! {
                biased;
                turn = broker.turn(has_more) => match turn {
                    Turn::Heard(subject, packet, bytes) => {
                        if let Some(agent) = agent_of(&subject) {
                            self.hear(agent, packet, &bytes);
                        }
                    }
                    Turn::Foreign(subject, Packet::Here { dialect, .. }) => {
                        if let Some(agent) = agent_of(&subject) {
                            self.greet(agent, &dialect, NO_TICKET);
                        }
                    }
                    Turn::Beat(counts) => {
                        broker.send(&to_all, &hail, &[]);
                        self.beat(counts);
                        is_beat = true;
                    }
                    Turn::Foreign(..) | Turn::Glance => {}
                    Turn::Stop => break,
                },
                () = wake.notified() => {}
            }
            // First, so that an agent ends a worker before it starts its successor.
            self.contacts.values_mut().for_each(|contact| contact.collect(is_beat));
            while let Ok(start) = self.starts.try_recv() {
                self.start(start);
            }
            // A segment for each in turn, so that on a slow network none is left in silence.
            has_more = false;
            for contact in self.contacts.values_mut() {
                has_more |= contact.speak(broker) && contact.has_more();
            }
        }
        broker.send(&to_all, &Packet::Leaving, &[]);
        for (agent, contact) in self.contacts {
            contact.fail(&disconnected(&agent, broker.refusal()));
        }
    }

    fn start(&mut self, (agent, errand, mailboxes): Start) {
        match self.contacts.get_mut(&agent) {
            Some(contact) => {
                contact.start(errand, mailboxes);
                contact.collect(false);
            }
            None => {
                let absent = || Inbound::Ended(gone(&agent, "does not answer"));
                mailboxes.iter().for_each(|mailbox| mailbox.deliver(absent()));
            }
        }
    }

    fn beat(&mut self, counts: bool) {
        let is_gone = |_: &String, contact: &mut Contact| {
            contact.silent_for += u32::from(counts);
            contact.silent_for > BEATS
        };
        for (agent, contact) in self.contacts.extract_if(.., is_gone) {
            contact.fail(&gone(&agent, &format!("was silent for {:?}", self.settings.silence)));
        }
    }

    fn drop_contact(&mut self, agent: &str, failure: &Failure) {
        self.contacts.remove(agent).into_iter().for_each(|contact| contact.fail(failure));
    }

    /// One that cannot be passed on now is made again at a later beat, or is not needed.
    fn complain(&self, why: String) {
        let _ = self.notices.try_send(Notice::Trouble(why));
    }

    fn hear(&mut self, agent: &str, packet: Packet, bytes: &[u8]) {
        match (packet, self.contacts.get_mut(agent)) {
            (Packet::Here { dialect, ticket }, _) => self.greet(agent, &dialect, ticket),
            (Packet::Dismissed { ticket, why }, Some(contact)) if contact.ticket == ticket => {
                self.drop_contact(agent, &gone(agent, why.words().1));
            }
            (Packet::Segment { ticket, epoch, header }, Some(contact))
                if (contact.ticket, contact.epoch) == (ticket, epoch) =>
            {
                match contact.hear(header, bytes) {
                    Ok(None) => {}
                    Ok(Some(catalogue)) => {
                        let arrival = Notice::Arrival(Arrival { name: agent.into(), catalogue });
                        if self.notices.try_send(arrival).is_err() {
                            self.drop_contact(agent, &gone(agent, "came too soon after others"));
                        }
                    }
                    Err(failure) => {
                        let why = &failure.message;
                        self.complain(format!("`{agent}` may be another build of Tercet: {why}"));
                        self.drop_contact(agent, &failure);
                    }
                }
            }
            _ => {}
        }
    }

    fn greet(&mut self, agent: &str, dialect: &str, ticket: u64) {
        let wanted = &self.settings.agents;
        if !wanted.is_empty() && !wanted.iter().any(|name| name == agent) {
            return;
        }
        if dialect != PROTOCOL_VERSION {
            let dialect: String = dialect.escape_debug().take(64).collect();
            return self.complain(format!(
                "agent `{agent}` is Tercet {dialect}; this is {PROTOCOL_VERSION}"
            ));
        }
        match self.contacts.get(agent) {
            Some(contact) if contact.ticket == ticket => return,
            // Anyone can forge a refusal, so none may end or replace a contact.
            Some(_) if ticket == NO_TICKET => return,
            None if ticket == NO_TICKET => {
                return drop(self.notices.try_send(Notice::Refusal(agent.into())));
            }
            Some(contact) if contact.silent_for >= BEATS_UNTIL_REPLACED => {
                self.drop_contact(agent, &gone(agent, "was restarted, or gave this client up"));
            }
            Some(contact) if contact.silent_for == 0 => {
                return self.complain(format!("several agents are called `{agent}`; one is used"));
            }
            Some(_) => return,
            None if self.contacts.len() >= MOST_AGENTS => return,
            None => {}
        }
        self.epoch += 1;
        let contact = Contact::new(self.caller.to_agent(agent), ticket, self.epoch, self.split);
        self.contacts.insert(agent.into(), contact);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::remote::stream::Stream;
    use crossbeam::channel::{never, unbounded};

    #[test]
    fn an_agent_that_cannot_be_understood_is_named_with_the_reason() {
        let (notices, heard) = unbounded();
        let mut courier = Courier {
            caller: Caller::new("alice", 1),
            settings: Nats::default(),
            split: 3,
            starts: never(),
            notices,
            wake: Arc::default(),
            contacts: BTreeMap::new(),
            epoch: 0,
        };
        courier.greet("old", "0.0.1", 7);
        courier.greet("odd", PROTOCOL_VERSION, 7);
        let mut stream = Stream::default();
        stream.push(&u32::MAX, &[]);
        let (header, bytes) = stream.segment().unwrap();
        courier.hear("odd", Packet::Segment { ticket: 7, epoch: 1, header }, bytes);
        assert!(courier.contacts.is_empty());
        for reason in ["agent `old` is Tercet 0.0.1", "`odd` may be another build"] {
            let Ok(Notice::Trouble(why)) = heard.try_recv() else { panic!("no complaint") };
            assert!(why.starts_with(reason), "{why}");
        }
    }
}
