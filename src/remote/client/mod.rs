//! A runtime's use of agents: finding them, and giving the driver lines to their lanes.

mod contact;
mod courier;
mod mailbox;

use super::access::Access;
use super::broker::Connection;
use super::catalogue::Arrival;
use super::protocol::{Caller, random};
use crate::driver::{Errand, Lines, Remote, Shared, boxed};
use crate::layout::Layout;
use crate::{Error, Result};
use courier::{Courier, Start};
use crossbeam::channel::{Receiver, Sender, bounded, unbounded};
use mailbox::{Mailbox, RemoteLine};
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tercet_backends::Bells;
use tercet_policies::{Blame, ErrorKind, Policy};
use tokio::sync::Notify;

/// With enough agents for a vote, opening waits this long after the latest for one more.
const STRAGGLER: Duration = Duration::from_millis(50);
const MOST_NOTICES: usize = 4096;

enum Notice {
    Arrival(Arrival),
    Trouble(String),
}

#[derive(Debug)]
struct Fleet {
    starts: Sender<Start>,
    courier: Arc<Notify>,
    _connection: Connection,
}

impl Remote for Fleet {
    fn start(&self, host: &str, errand: Errand, lanes: u32, bells: &Arc<Bells>) -> Lines {
        let mailboxes: Vec<_> = (0..lanes).map(|_| Mailbox::new(bells)).collect();
        let lines = boxed(mailboxes.iter().map(|it| RemoteLine::new(it, &self.courier)));
        // If the thread is gone, the lanes do not answer, and their start times out.
        let _ = self.starts.send((host.into(), errand, mailboxes));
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
pub(crate) fn join(access: Access, policy: &Policy, layout: &mut Layout) -> Result<Joined> {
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
    let _connection = Connection::open(access, subjects, Arc::new(complain), run)?;
    let fleet: Arc<dyn Remote> = Arc::new(Fleet { starts, courier: wake, _connection });
    layout.remote = Some(Arc::downgrade(&fleet));

    let (mut arrivals, mut troubles) = gather(&notices, policy);
    let is_absent = |name: &&String| arrivals.iter().all(|arrival| arrival.name != **name);
    let absent = policy.nats.agents.iter().filter(is_absent);
    troubles.extend(absent.map(|name| format!("agent `{name}` does not answer")));
    troubles.extend(arrivals.is_empty().then(|| format!("no agent answers at {brokers}")));
    layout.unavailable.extend(troubles.iter().map(|why| ("nats", why.clone())));
    // Their order decides ties in placement, so it must not be that of a race.
    let listed = |name: &str| policy.nats.agents.iter().position(|other| other == name);
    arrivals.sort_by_cached_key(|arrival| (listed(&arrival.name), arrival.name.clone()));
    arrivals.into_iter().for_each(|arrival| layout.admit(arrival));
    Ok(Joined { _fleet: fleet, notices, troubles })
}

/// Waits for the agents that the policy names, or else until no more seem to be coming.
fn gather(notices: &Receiver<Notice>, policy: &Policy) -> (Vec<Arrival>, BTreeSet<String>) {
    let (mut arrivals, mut troubles) = (Vec::<Arrival>::new(), BTreeSet::new());
    let latest = Instant::now() + policy.nats.silence;
    let mut until = latest;
    while let Ok(notice) = notices.recv_deadline(until) {
        match notice {
            Notice::Trouble(why) => troubles.extend((troubles.len() < 16).then_some(why)),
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
    (arrivals, troubles)
}

impl Joined {
    /// Has later agents added to a runtime, on a thread that ends with the connection.
    pub fn follow(self, shared: &Arc<Shared>) -> Result<()> {
        let (Self { notices, mut troubles, .. }, shared) = (self, Arc::downgrade(shared));
        let follow = move || {
            for (notice, shared) in
                notices.into_iter().map_while(|it| Some((it, shared.upgrade()?)))
            {
                match notice {
                    Notice::Arrival(arrival) => shared.welcome(arrival),
                    // Most are made again at every beat.
                    Notice::Trouble(message)
                        if troubles.len() < MOST_NOTICES && troubles.insert(message.clone()) =>
                    {
                        shared.with(|driver, _| driver.announce(crate::Event::Network { message }));
                    }
                    Notice::Trouble(_) => {}
                }
            }
        };
        let spawned = std::thread::Builder::new().name("tercet-agents".into()).spawn(follow);
        let cannot = |cause| Error::of(ErrorKind::Resources, Blame::Host, format!("{cause}"));
        spawned.map(drop).map_err(cannot)
    }
}
