//! Offering this host's devices to runtimes on other hosts.

mod estate;
mod guest;
mod reception;
mod relay;

pub(crate) use estate::Estate;

use super::access::Access;
use super::broker::{BEATS, Connection};
use super::protocol::{Caller, random};
use crate::error::{Error, Result};
use guest::House;
use reception::Reception;
use std::sync::Arc;
use tercet_policies::{Blame, ErrorKind};
use tercet_worker::{Wakeups, Worker};

/// What an agent lets its clients have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Caps {
    /// Bytes of buffers for each client, over all its lanes. The default is half the memory of
    /// the largest device.
    pub client_memory: Option<u64>,
    /// How many clients may have workers at once. The default is 16.
    pub clients: usize,
}

impl Default for Caps {
    fn default() -> Self {
        Self { client_memory: None, clients: 16 }
    }
}

/// The logger of whoever started the agent. The connection's thread has none of its own.
#[derive(Clone)]
struct Log(tracing::Dispatch);

impl Log {
    fn note(&self, event: &str, message: &str) {
        tracing::dispatcher::with_default(&self.0, || tracing::info!(event, message));
    }

    fn warn(&self, event: &str, message: &str) {
        tracing::dispatcher::with_default(&self.0, || tracing::warn!(event, message));
    }
}

/// Runs other hosts' kernels on this host's devices, until it is dropped. See
/// [`Builder::agent`](crate::Builder::agent).
#[derive(Debug)]
pub struct Agent {
    devices: Vec<String>,
    brokers: String,
    connection: Connection,
}

impl Agent {
    /// `probes` were killed, and have yet to be reaped.
    pub(crate) fn start(
        name: &str,
        caps: Caps,
        access: Access,
        estate: Estate,
        probes: Vec<Worker>,
    ) -> Result<Self> {
        let mut layout = estate.survey.layout(1);
        layout.check_not_empty()?;
        let devices = &layout.topology.devices;
        let largest = devices.iter().map(|device| device.memory).max().unwrap_or(0);
        let devices = devices.iter().map(|device| format!("{name}/{}", device.name)).collect();

        let cannot = |cause| {
            Error::of(ErrorKind::Resources, Blame::Host, format!("the agent cannot start: {cause}"))
        };
        let (wakeups, next_ticket) =
            (Arc::new(Wakeups::new().map_err(cannot)?), random().map_err(cannot)?);
        let log = Log(tracing::dispatcher::get_default(Clone::clone));
        let (anyone, brokers, beat) = (Caller::any(), access.to_string(), access.silence() / BEATS);
        let (subjects, name) = (vec![anyone.to_all(), anyone.to_agent(name)], name.to_owned());
        let complain = Arc::new({
            let log = log.clone();
            move |why: String| log.warn("network", &why)
        });
        let run = async move |broker: &mut _| {
            for mut probe in probes {
                tokio::task::spawn_local(async move {
                    crate::driver::supervisor::ending_of(&mut probe).await
                });
            }
            let memory_cap = caps.client_memory.unwrap_or(largest / 2);
            let house = House { estate, wakeups, memory_cap, processes: Default::default() };
            let most_clients = caps.clients;
            let reception =
                Reception { name, house, most_clients, beat, next_ticket, log: log.clone() };
            if let Err(cause) = reception.run(broker).await {
                log.warn("agent_failed", &cause.to_string());
            }
        };
        Ok(Self {
            devices,
            brokers,
            connection: Connection::open(access, subjects, complain, run)?,
        })
    }

    /// The ids that clients know its devices by.
    pub fn devices(&self) -> &[String] {
        &self.devices
    }

    /// The brokers' addresses, with no secret in them.
    pub fn brokers(&self) -> &str {
        &self.brokers
    }

    /// False once it has failed for good. A broker that is away is no failure.
    pub fn is_serving(&self) -> bool {
        self.connection.is_open()
    }

    /// Why it has stopped serving, if that was because a broker turned out to let in anyone.
    pub fn refusal(&self) -> Option<Error> {
        self.connection.refusal().cloned()
    }
}
