//! A runtime's use of agents: finding them, and giving the driver transports to their lanes.
//!
//! - `transport`: a remote lane, on the driver's side.
//! - `channel`: the queues between a transport and the connection's thread.
//! - `client_loop`: that thread's loop, which keeps a `session` with each agent.
//! - `discovery`: waiting for the first agents.

mod channel;
mod client_loop;
mod discovery;
mod session;
mod transport;

use super::broker_access::BrokerAccess;
use super::connection::Connection;
use super::protocol::{ClientId, random};
use crate::devices::LaneLayout;
use crate::driver::SharedDriver;
use crate::error::{Error, Result};
use crate::transport::{Remote, RemoteProcess, Transports, boxed};
use channel::{Inbound, LaneChannel};
use client_loop::{ClientLoop, StartRequest, disconnected};
use crossbeam::channel::{Receiver, SendError, Sender, bounded, unbounded};
use discovery::{Discovery, first_agents, refused_by};
use std::collections::BTreeSet;
use std::sync::Arc;
use tercet_policies::Policy;
use tercet_worker::Wakeups;
use tokio::sync::Notify;
use transport::RemoteTransport;

/// The most discoveries that may be queued, and the most problems that are remembered.
const MOST_DISCOVERIES: usize = 4096;

fn host_error(cause: std::io::Error) -> Error {
    Error::host(cause.to_string()).with_source(cause)
}

/// Starts processes on agents, through the connection's thread.
#[derive(Debug)]
struct RemoteHosts {
    starts: Sender<StartRequest>,
    wake_loop: Arc<Notify>,
    connection: Connection,
}

impl Remote for RemoteHosts {
    fn start(
        &self,
        host: &str,
        kind: RemoteProcess,
        lanes: u32,
        wakeups: &Arc<Wakeups>,
    ) -> Transports {
        let channels: Vec<_> = (0..lanes).map(|_| LaneChannel::new(wakeups)).collect();
        let transports = boxed(channels.iter().map(|it| RemoteTransport::new(it, &self.wake_loop)));
        if let Err(SendError((.., channels))) = self.starts.send((host.into(), kind, channels)) {
            let ended = || Inbound::Ended(disconnected(host, self.connection.refusal()));
            channels.iter().for_each(|channel| channel.deliver(ended()));
        }
        self.wake_loop.notify_one();
        transports
    }
}

/// A connection whose first agents have been added to a layout. The layout holds it only weakly, so
/// this keeps it open until the runtime has taken it over.
pub(crate) struct Joined {
    _hosts: Arc<dyn Remote>,
    discoveries: Receiver<Discovery>,
    problems: BTreeSet<String>,
}

/// Connects, and adds the lanes of the agents that answer to `layout`.
pub(crate) fn join(
    access: BrokerAccess,
    policy: &Policy,
    layout: &mut LaneLayout,
) -> Result<Joined> {
    let client_id = ClientId::new(access.user()?, random().map_err(host_error)?);
    let ((starts, to_start), (notify, discoveries)) = (unbounded(), bounded(MOST_DISCOVERIES));
    let (subjects, wake) = (vec![client_id.replies_from("*")], Arc::new(Notify::new()));
    let (settings, lanes_per_device) = (access.settings().clone(), policy.lanes_per_device());
    let client_loop = ClientLoop::new(
        client_id,
        settings,
        lanes_per_device,
        to_start,
        notify.clone(),
        Arc::clone(&wake),
    );
    let (report_problem, brokers) =
        (move |why| _ = notify.try_send(Discovery::Problem(why)), access.to_string());
    let run = async move |broker: &mut _| client_loop.run(broker).await;
    let connection = Connection::open(access, subjects, Arc::new(report_problem), run)?;
    let hosts: Arc<dyn Remote> = Arc::new(RemoteHosts { starts, wake_loop: wake, connection });
    layout.remote = Some(Arc::downgrade(&hosts));

    let (found, problems) = first_agents(&discoveries, policy, &brokers);
    layout.unavailable.extend(problems.iter().map(|why| ("nats", why.clone())));
    found.into_iter().for_each(|agent| layout.admit(agent));
    Ok(Joined { _hosts: hosts, discoveries, problems })
}

impl Joined {
    /// Adds agents that come later to the runtime, on a thread that ends with the connection.
    pub fn follow(self, shared: &Arc<SharedDriver>) -> Result<()> {
        let (Self { discoveries, mut problems, .. }, shared) = (self, Arc::downgrade(shared));
        let follow = move || {
            for (discovery, shared) in
                discoveries.into_iter().map_while(|it| Some((it, shared.upgrade()?)))
            {
                let message = match discovery {
                    Discovery::Agent(agent) => {
                        shared.add_agent(&agent.name.clone(), |layout| layout.admit(agent));
                        continue;
                    }
                    Discovery::Refusal(agent) => refused_by(&agent),
                    Discovery::Problem(message) => message,
                };
                // Most problems are reported again at every tick, and are announced once.
                if problems.len() < MOST_DISCOVERIES && problems.insert(message.clone()) {
                    shared.with(|driver, _| {
                        driver.announce(crate::telemetry::Event::Network { message })
                    });
                }
            }
        };
        let spawned = std::thread::Builder::new().name("tercet-agents".into()).spawn(follow);
        spawned.map(drop).map_err(host_error)
    }
}
