//! The hosts that lanes are on, and how another host's lanes enter the layout.

use crate::driver::{Errand, Lines};
use crate::layout::Layout;
use serde::{Deserialize, Serialize};
use std::sync::{Arc, Weak};
use tercet_backends::{Bells, WorkerSpec};
use tercet_core::{Failure, Lane, Share, Unit, WorkerId};
use tercet_policies::LOCAL_HOST;

/// Bounds what hosts that come and go can add to one runtime.
const MOST_LANES: usize = 1 << 14;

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
        Self { id: Self::secret("tercet machine id"), name }
    }

    /// A key that only programs on this machine can work out.
    pub fn secret(purpose: &str) -> [u8; 32] {
        let boot = std::fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        blake3::derive_key(purpose, &boot)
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

/// A worker that a host can start, and its lanes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Berth {
    pub spec: WorkerSpec,
    pub lanes: Vec<(String, Share)>,
}

/// A host that has answered, with its own ids.
#[derive(Clone, Debug)]
pub(crate) struct Arrival {
    pub host: Host,
    pub berths: Vec<Berth>,
}

impl Layout {
    pub fn host_of(&self, lane: &Lane) -> &Host {
        let agent = (lane.host as usize).checked_sub(1).and_then(|at| self.agents.get(at));
        agent.unwrap_or(&self.home)
    }

    fn lanes_of(&self, worker: WorkerId) -> impl Iterator<Item = (&str, Share)> {
        let lanes = self.topology.lanes.iter().filter(move |lane| lane.worker == worker);
        lanes.map(|lane| (self.topology.name(Unit::Lane(lane.id)), lane.share))
    }

    /// What this host offers to others.
    #[cfg(feature = "nats")]
    pub fn berths(&self) -> Vec<Berth> {
        let berth = |(at, spec): (u32, &WorkerSpec)| Berth {
            spec: spec.clone(),
            lanes: self.lanes_of(WorkerId(at)).map(|(name, share)| (name.into(), share)).collect(),
        };
        (0..).zip(&self.workers).map(berth).collect()
    }

    /// Adds the lanes that pass the filter. Those that are known keep their numbers.
    pub fn admit(&mut self, Arrival { host, berths }: Arrival) {
        let prefixed = |id: &str| format!("{}/{id}", host.name);
        let known = self.agents.iter().position(|agent| agent.name == host.name);
        let at = known.unwrap_or(self.agents.len());
        for Berth { mut spec, mut lanes } in berths {
            spec.offer.id = prefixed(&spec.offer.id);
            lanes.iter_mut().for_each(|(name, _)| *name = prefixed(name));
            let backend = crate::BACKENDS.iter().find(|&&name| name == spec.backend);
            let Some(&backend) = backend.filter(|it| self.filter.admits(it, &spec.offer.id)) else {
                continue;
            };
            let worker = match lanes.first().and_then(|(name, _)| self.topology.unit(name)) {
                Some(Unit::Lane(lane)) => self.topology.lane(lane).map(|lane| lane.worker),
                _ => None,
            };
            if worker.is_none() && self.topology.lanes.len() + lanes.len() > MOST_LANES {
                continue;
            }
            match self.offers.iter_mut().find(|it| it.0 == backend && it.1.id == spec.offer.id) {
                Some((_, offer)) => offer.clone_from(&spec.offer),
                None => self.offers.push((backend, spec.offer.clone())),
            }
            match worker.and_then(|worker| self.workers.get_mut(worker.0 as usize)) {
                Some(old) => old.offer = spec.offer,
                None => self.add_worker(spec, at as u32 + 1, lanes),
            }
        }
        match self.agents.get_mut(at) {
            Some(agent) => *agent = host,
            None => self.agents.push(host),
        }
    }

    /// Has the host of a worker start it. `None` if that host is this one.
    pub fn start_remote(&self, id: WorkerId, bells: &Arc<Bells>) -> Option<Result<Lines, Failure>> {
        let (host, lane) = split_id(self.lanes_of(id).next()?.0);
        let lanes = self.lanes_of(id).count() as u32;
        Some(self.start_on(host?, Errand::Worker(lane.into()), lanes, bells))
    }

    pub fn start_on(
        &self,
        host: &str,
        errand: Errand,
        lanes: u32,
        bells: &Arc<Bells>,
    ) -> Result<Lines, Failure> {
        let remote = self.remote.as_ref().and_then(Weak::upgrade);
        let closed = || Failure::invalid("the connection to the agents has been closed");
        Ok(remote.ok_or_else(closed)?.start(host, errand, lanes, bells))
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
