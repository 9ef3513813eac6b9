//! A runtime's use of agents: finding them, and giving the driver lines to their lanes.

mod contact;
mod courier;
mod mailbox;

use super::access::Access;
use super::broker::Connection;
use super::catalogue::Arrival;
use super::protocol::{Caller, random};
use super::user_key;
use crate::devices::LaneLayout;
use crate::driver::SharedDriver;
use crate::error::{Error, Result};
use crate::transport::{Remote, RemoteProcess, Transports, boxed};
use courier::{Courier, Start, disconnected};
use crossbeam::channel::{Receiver, SendError, Sender, bounded, unbounded};
use mailbox::{Inbound, Mailbox, RemoteTransport};
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tercet_policies::{Blame, ErrorKind, Policy};
use tercet_worker::Wakeups;
use tokio::sync::Notify;

/// With enough agents for a vote, opening waits this long after the latest for one more.
const STRAGGLER: Duration = Duration::from_millis(50);
/// While agents have only refused, opening waits this long for one that does not.
const AFTER_REFUSAL: Duration = Duration::from_secs(1);
/// The most refusals, and the most other troubles, that are kept while opening.
const MOST_TROUBLES: usize = 16;
const MOST_NOTICES: usize = 4096;

enum Notice {
    Arrival(Arrival),
    /// The agent of this name has not the same key.
    Refusal(String),
    Trouble(String),
}

fn refused_by(agent: &str) -> String {
    let place = user_key::path().map(|path| format!(" ({})", path.display())).unwrap_or_default();
    format!(
        "agent `{agent}` does not share this user's key{place}: on a broker that needs no \
         credentials, an agent serves only the user that it runs as"
    )
}

#[derive(Debug)]
struct Fleet {
    starts: Sender<Start>,
    courier: Arc<Notify>,
    connection: Connection,
}

impl Remote for Fleet {
    fn start(
        &self,
        host: &str,
        errand: RemoteProcess,
        lanes: u32,
        wakeups: &Arc<Wakeups>,
    ) -> Transports {
        let mailboxes: Vec<_> = (0..lanes).map(|_| Mailbox::new(wakeups)).collect();
        let lines = boxed(mailboxes.iter().map(|it| RemoteTransport::new(it, &self.courier)));
        if let Err(SendError((.., mailboxes))) = self.starts.send((host.into(), errand, mailboxes))
        {
            let ended = || Inbound::Ended(disconnected(host, self.connection.refusal()));
            mailboxes.iter().for_each(|mailbox| mailbox.deliver(ended()));
        }
        self.courier.notify_one();
        lines
    }
}

/// A connection whose first agents are in a layout. It closes unless a runtime takes that up.
pub(crate) struct Joined {
    _fleet: Arc<dyn Remote>,
    notices: Receiver<Notice>,
    troubles: BTreeSet<String>,
}

/// Connects, and adds the lanes of the agents that answer to `layout`.
pub(crate) fn join(access: Access, policy: &Policy, layout: &mut LaneLayout) -> Result<Joined> {
    let cannot = |cause| Error::of(ErrorKind::Resources, Blame::Host, format!("{cause}"));
    let caller = Caller::new(access.user()?, random().map_err(cannot)?);
    let ((starts, to_start), (notify, notices)) = (unbounded(), bounded(MOST_NOTICES));
    let (subjects, wake) = (vec![caller.heard_from("*")], Arc::new(Notify::new()));
    let courier = Courier {
        caller,
        settings: access.settings().clone(),
        split: policy.lanes_per_device(),
        starts: to_start,
        notices: notify.clone(),
        wake: Arc::clone(&wake),
        contacts: Default::default(),
        epoch: 0,
    };
    let (complain, brokers) =
        (move |why| _ = notify.try_send(Notice::Trouble(why)), access.to_string());
    let run = async move |broker: &mut _| courier.run(broker).await;
    let connection = Connection::open(access, subjects, Arc::new(complain), run)?;
    let fleet: Arc<dyn Remote> = Arc::new(Fleet { starts, courier: wake, connection });
    layout.remote = Some(Arc::downgrade(&fleet));

    let (mut arrivals, refusers, mut troubles) = gather(&notices, policy);
    let is_absent = |name: &&String| arrivals.iter().all(|arrival| arrival.name != **name);
    troubles.extend(refusers.iter().filter(is_absent).map(|name| refused_by(name)));
    let silent =
        policy.nats.agents.iter().filter(|name| is_absent(name) && !refusers.contains(*name));
    troubles.extend(silent.map(|name| format!("agent `{name}` does not answer")));
    if arrivals.is_empty() && refusers.is_empty() {
        troubles.insert(format!("no agent answers at {brokers}"));
    }
    layout.unavailable.extend(troubles.iter().map(|why| ("nats", why.clone())));
    // Their order decides ties in placement, so it must not be that of a race.
    let listed = |name: &str| policy.nats.agents.iter().position(|other| other == name);
    arrivals.sort_by_cached_key(|arrival| (listed(&arrival.name), arrival.name.clone()));
    arrivals.into_iter().for_each(|arrival| layout.admit(arrival));
    Ok(Joined { _fleet: fleet, notices, troubles })
}

/// Waits for the agents that the policy names, or else until no more seem to be coming. Gives
/// those that came, the names of those that refused, and the other troubles.
fn gather(
    notices: &Receiver<Notice>,
    policy: &Policy,
) -> (Vec<Arrival>, BTreeSet<String>, BTreeSet<String>) {
    let mut arrivals = Vec::<Arrival>::new();
    let (mut refusers, mut troubles) = (BTreeSet::new(), BTreeSet::new());
    let latest = Instant::now() + policy.nats.silence;
    let mut until = latest;
    while let Ok(notice) = notices.recv_deadline(until) {
        match notice {
            Notice::Trouble(why) => {
                troubles.extend((troubles.len() < MOST_TROUBLES).then_some(why))
            }
            Notice::Refusal(agent) => {
                refusers.extend((refusers.len() < MOST_TROUBLES).then_some(agent));
                if arrivals.is_empty() {
                    until = until.min(Instant::now() + AFTER_REFUSAL);
                }
            }
            Notice::Arrival(arrival) => {
                arrivals.retain(|other| other.name != arrival.name);
                arrivals.push(arrival);
                let has_come = |name: &String| arrivals.iter().any(|it| it.name == *name);
                let wait = match policy.nats.agents.is_empty() {
                    true if arrivals.len() >= policy.rules.redundancy.lanes_wanted() => STRAGGLER,
                    true => policy.nats.silence / 3,
                    false if policy.nats.agents.iter().all(has_come) => break,
                    false => policy.nats.silence,
                };
                until = latest.min(Instant::now() + wait);
            }
        }
        if Instant::now() >= latest {
            break;
        }
    }
    (arrivals, refusers, troubles)
}

impl Joined {
    /// Has later agents added to a runtime, on a thread that ends with the connection.
    pub fn follow(self, shared: &Arc<SharedDriver>) -> Result<()> {
        let (Self { notices, mut troubles, .. }, shared) = (self, Arc::downgrade(shared));
        let follow = move || {
            for (notice, shared) in
                notices.into_iter().map_while(|it| Some((it, shared.upgrade()?)))
            {
                let message = match notice {
                    Notice::Arrival(arrival) => {
                        shared.add_agent(&arrival.name.clone(), |layout| layout.admit(arrival));
                        continue;
                    }
                    Notice::Refusal(agent) => refused_by(&agent),
                    Notice::Trouble(message) => message,
                };
                // Most are made again at every beat.
                if troubles.len() < MOST_NOTICES && troubles.insert(message.clone()) {
                    shared.with(|driver, _| {
                        driver.announce(crate::telemetry::Event::Network { message })
                    });
                }
            }
        };
        let spawned = std::thread::Builder::new().name("tercet-agents".into()).spawn(follow);
        let cannot = |cause| Error::of(ErrorKind::Resources, Blame::Host, format!("{cause}"));
        spawned.map(drop).map_err(cannot)
    }
}
