//! Offering this host's devices to runtimes on other hosts.
//!
//! - `agent_loop`: the loop of the connection's thread, which keeps a `session` with each client.
//! - `process`: a worker or monitor that a session has started, on one of the `devices`.
//! - `relay`: the traffic of one of its lanes.
//! - `log`: the events that an agent logs.

mod agent_loop;
mod devices;
mod log;
mod process;
mod relay;
mod session;

pub(crate) use devices::LocalDevices;

use super::broker_access::BrokerAccess;
use super::connection::Connection;
use super::protocol::{ClientId, random};
use crate::background::Systemd;
use crate::driver::supervisor::ending_of;
use crate::error::{Error, Result};
use agent_loop::AgentLoop;
use log::Log;
use process::{AgentResources, ProcessCount};
use std::sync::Arc;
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

/// Runs other hosts' kernels on this host's devices, until it is dropped. See
/// [`Builder::agent`](crate::Builder::agent).
#[derive(Debug)]
pub struct Agent {
    devices: Vec<String>,
    brokers: String,
    connection: Connection,
}

impl Agent {
    /// `probes` are the processes that listed the devices. They were killed, and are reaped here.
    pub(crate) fn start(
        name: &str,
        caps: Caps,
        access: BrokerAccess,
        local: LocalDevices,
        probes: Vec<Worker>,
        systemd: Option<Systemd>,
    ) -> Result<Self> {
        let mut layout = local.survey.layout(1);
        layout.check_not_empty()?;
        let devices = &layout.topology.devices;
        let largest = devices.iter().map(|device| device.memory).max().unwrap_or(0);
        let devices = devices.iter().map(|device| format!("{name}/{}", device.name)).collect();

        let cannot = |cause| Error::from_host("the agent cannot start", cause);
        let wakeups = Arc::new(Wakeups::new().map_err(cannot)?);
        let (random, log) = (random().map_err(cannot)?, Log::of_this_thread());
        let (anyone, brokers) = (ClientId::any(), access.to_string());
        let (subjects, name) = (vec![anyone.to_all(), anyone.to_agent(name)], name.to_owned());
        let report_problem = Arc::new({
            let log = log.clone();
            move |why: String| log.network_problem(&why)
        });
        let run = async move |broker: &mut _| {
            for mut probe in probes {
                tokio::task::spawn_local(async move { ending_of(&mut probe).await });
            }
            let memory_cap = caps.client_memory.unwrap_or(largest / 2);
            let unreaped = ProcessCount::default();
            let resources = AgentResources { devices: local, wakeups, memory_cap, unreaped };
            let agent_loop = AgentLoop::new(name, resources, caps.clients, random, log.clone());
            if let Err(cause) = agent_loop.run(broker, systemd).await {
                log.agent_failed(&cause);
            }
        };
        let connection = Connection::open(access, subjects, report_problem, run)?;
        Ok(Self { devices, brokers, connection })
    }

    /// The ids that clients know its devices by.
    pub fn devices(&self) -> &[String] {
        &self.devices
    }

    /// The brokers' addresses, with no secret in them.
    pub fn brokers(&self) -> &str {
        &self.brokers
    }

    /// False once it has failed for good. An unreachable broker is no failure.
    pub fn is_serving(&self) -> bool {
        self.connection.is_open()
    }

    /// Why it has stopped serving, if that was because a broker turned out to let in anyone.
    pub fn refusal(&self) -> Option<Error> {
        self.connection.refusal().cloned()
    }
}
