//! The hosts that lanes are on.

use crate::driver::{Errand, Lines};
use crate::layout::Layout;
use serde::{Deserialize, Serialize};
use std::sync::{Arc, Weak};
use tercet_core::{Failure, Lane, Share, Unit, WorkerId};
use tercet_policies::LOCAL_HOST;
use tercet_worker::Wakeups;

/// Splits `AGENT/ID` into the host's name and the host's own id. An agent's name is never `cpu`
/// and holds no colon, which tells it from a device's id.
pub fn split_id(id: &str) -> (Option<&str>, &str) {
    match id.split_once('/') {
        Some((host, own)) if host != "cpu" && !host.contains(':') => (Some(host), own),
        _ => (None, id),
    }
}

/// One running kernel of an operating system. Containers on it are the same machine.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Machine {
    pub id: [u8; 32],
    pub name: String,
}

impl Machine {
    pub fn here() -> Self {
        let name = rustix::system::uname().nodename().to_string_lossy().into();
        let boot = std::fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        Self { id: blake3::derive_key("tercet machine id", &boot), name }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Host {
    pub name: String,
    pub machine: Machine,
}

impl Default for Host {
    fn default() -> Self {
        Self { name: LOCAL_HOST.into(), machine: Machine::here() }
    }
}

impl Layout {
    pub fn host_of(&self, lane: &Lane) -> &Host {
        let agent = (lane.host as usize).checked_sub(1).and_then(|at| self.agents.get(at));
        agent.unwrap_or(&self.home)
    }

    pub fn lanes_of(&self, worker: WorkerId) -> impl Iterator<Item = (&str, Share)> {
        let lanes = self.topology.lanes.iter().filter(move |lane| lane.worker == worker);
        lanes.map(|lane| (self.topology.name(Unit::Lane(lane.id)), lane.share))
    }

    /// Has the host of a worker start it. `None` if that host is this one.
    pub fn start_remote(
        &self,
        id: WorkerId,
        wakeups: &Arc<Wakeups>,
    ) -> Option<Result<Lines, Failure>> {
        let (host, lane) = split_id(self.lanes_of(id).next()?.0);
        let lanes = self.lanes_of(id).count() as u32;
        Some(self.start_on(host?, Errand::Worker(lane.into()), lanes, wakeups))
    }

    pub fn start_on(
        &self,
        host: &str,
        errand: Errand,
        lanes: u32,
        wakeups: &Arc<Wakeups>,
    ) -> Result<Lines, Failure> {
        let remote = self.remote.as_ref().and_then(Weak::upgrade);
        let closed = || Failure::invalid("the connection to the agents has been closed");
        Ok(remote.ok_or_else(closed)?.start(host, errand, lanes, wakeups))
    }
}

#[cfg(test)]
mod tests {
    use super::split_id;

    #[test]
    fn an_agents_name_is_told_from_a_device() {
        assert_eq!(split_id("east/cpu/native/0"), (Some("east"), "cpu/native/0"));
        assert_eq!(split_id("east/gpu:ab-cd"), (Some("east"), "gpu:ab-cd"));
        for own in ["cpu", "cpu/native", "gpu:ab-cd/cuda/1", "virtual:0/native"] {
            assert_eq!(split_id(own), (None, own));
        }
    }
}
