//! What an agent offers, and how that enters a client's layout.

use super::sanitize::sanitize;
use crate::devices::{Host, LaneLayout, Machine};
use serde::{Deserialize, Serialize};
use tercet_backends::{Cache, Offer, WorkerSpec};
use tercet_core::{QueueId, Share, Unit, WorkerId};
use tercet_policies::MAX_LANES;

/// The most workers taken from one agent.
const MOST_WORKERS: usize = 1024;
/// Bounds what agents that come and go can add to one runtime.
const MOST_LANES: usize = 1 << 14;

/// A worker that an agent can start, and its lanes, by the agent's own ids.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct OfferedWorker {
    pub spec: WorkerSpec,
    pub lanes: Vec<(String, Share)>,
}

impl OfferedWorker {
    /// Whether its ids are fit for receipts and the ledger, and its lanes all on its device.
    fn is_valid(&self) -> bool {
        let is_plain = |id: &str| id.len() <= 128 && id.chars().all(|c| c.is_ascii_graphic());
        let device = &self.spec.offer.id;
        let is_on_device = |lane: &str| lane.split_once('/').is_some_and(|(id, _)| id == device);
        (1..=2 * MAX_LANES).contains(&self.lanes.len())
            && self.lanes.iter().all(|(lane, _)| is_plain(lane) && is_on_device(lane))
            && self.spec.offer.identity.card.iter().all(|id| is_plain(id) && !id.contains('/'))
            && [1, QueueId::PER_LANE].contains(&self.spec.queues)
            && !self.spec.offer.runs_closures()
            && (self.lanes.len() > 1 || !self.spec.has_halves())
    }

    fn sanitize(&mut self) {
        let Offer { native, name, driver, compiler, capabilities, locator, .. } =
            &mut self.spec.offer;
        let (Ok(compiler) | Err(compiler)) = compiler;
        let texts = [name, driver, compiler, &mut capabilities.architecture, locator];
        texts.into_iter().chain(&mut native.uuid).chain(&mut native.pci).for_each(sanitize);
    }
}

/// All that an agent offers. A client checks it before use.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct AgentInventory {
    pub machine: Machine,
    pub workers: Vec<OfferedWorker>,
}

impl AgentInventory {
    /// What `layout` offers to a client that may hold `memory` bytes.
    pub fn of(layout: &LaneLayout, memory: u64) -> Self {
        let worker = |(at, spec): (u32, &WorkerSpec)| {
            let mut spec = WorkerSpec { cache: Cache::default(), ..spec.clone() };
            spec.offer.memory = spec.offer.memory.min(memory);
            let lanes = layout.lanes_of(WorkerId(at)).map(|(name, share)| (name.into(), share));
            OfferedWorker { spec, lanes: lanes.collect() }
        };
        let workers = (0..).zip(&layout.workers).map(worker).collect();
        Self { machine: layout.home.machine.clone(), workers }
    }
}

/// An agent that has answered.
#[derive(Debug)]
pub(crate) struct DiscoveredAgent {
    pub name: String,
    pub(super) inventory: AgentInventory,
}

impl LaneLayout {
    /// Adds an agent's lanes that pass the filter. Lanes that are known already keep their numbers.
    pub fn admit(&mut self, DiscoveredAgent { name, mut inventory }: DiscoveredAgent) {
        let known = self.agents.iter().position(|agent| agent.name == name);
        let (at, mut is_used) = (known.unwrap_or(self.agents.len()), false);
        for mut worker in
            inventory.workers.into_iter().take(MOST_WORKERS).filter(OfferedWorker::is_valid)
        {
            let Offer { id, identity, .. } = &mut worker.spec.offer;
            let ids =
                worker.lanes.iter_mut().map(|(id, _)| id).chain([id]).chain(&mut identity.card);
            ids.for_each(|id| *id = format!("{name}/{id}"));
            worker.sanitize();
            is_used |= self.admit_worker(worker, at as u32 + 1).is_some();
        }
        sanitize(&mut inventory.machine.name);
        let host = Host { name, machine: inventory.machine };
        match self.agents.get_mut(at) {
            Some(agent) => *agent = host,
            None => self.agents.extend(is_used.then_some(host)),
        }
    }

    fn admit_worker(
        &mut self,
        OfferedWorker { spec, lanes }: OfferedWorker,
        host: u32,
    ) -> Option<()> {
        let backend =
            *tercet_backends::known_backend_names().iter().find(|&&name| name == spec.backend)?;
        let worker = match self.topology.unit(&lanes.first()?.0) {
            Some(Unit::Lane(lane)) => Some(self.topology.lane(lane)?.worker),
            _ => None,
        };
        let fits = worker.is_some() || self.topology.lanes.len() + lanes.len() <= MOST_LANES;
        (fits && self.filter.admits_offer(backend, &spec.offer)).then_some(())?;
        match self.offers.iter_mut().find(|it| it.0 == backend && it.1.id == spec.offer.id) {
            Some((_, offer)) => offer.clone_from(&spec.offer),
            None => self.offers.push((backend, spec.offer.clone())),
        }
        match worker {
            Some(worker) => self.workers.get_mut(worker.0 as usize)?.offer = spec.offer,
            None => self.add_worker(spec, host, lanes),
        }
        Some(())
    }
}

#[cfg(test)]
#[cfg(feature = "native")]
mod tests {
    use super::*;
    use crate::Runtime;

    #[test]
    fn an_inventory_is_checked_and_sanitized() {
        let rt = Runtime::builder().devices("native").stateless().nats("").open().unwrap();
        let mut layout = LaneLayout::clone(&rt.0.shared.layout());
        let honest = AgentInventory::of(&layout, u64::MAX);
        let mut admit = |name: &str, spoil: fn(&mut OfferedWorker)| {
            let mut inventory = honest.clone();
            inventory.machine.name = "\x1b[2J".into();
            inventory.workers.truncate(1);
            inventory.workers.iter_mut().for_each(spoil);
            layout.admit(DiscoveredAgent { name: name.into(), inventory });
        };
        admit("stray", |worker| worker.lanes[0].0 = "gpu:1/native".into());
        admit("halved", |worker| (worker.spec.partitioned, worker.spec.lanes) = (true, 3));
        admit("wild", |worker| worker.spec.offer.name = "\x1b[2J".into());
        let [host] = &layout.agents[..] else { panic!("{:?}", layout.agents) };
        let offer = &layout.workers.last().unwrap().offer;
        assert_eq!([&host.name, &host.machine.name, &offer.name], ["wild", "?[2J", "?[2J"]);
    }

    #[test]
    fn an_instance_belongs_to_its_own_agents_card() {
        let rt = Runtime::builder().devices("native").stateless().nats("").open().unwrap();
        let mut layout = LaneLayout::clone(&rt.0.shared.layout());
        let mut inventory = AgentInventory::of(&layout, u64::MAX);
        inventory.workers.truncate(1);
        for (name, card) in [("a", "gpu:3b"), ("b", "gpu:3b"), ("c", "a/gpu:3b")] {
            inventory.workers[0].spec.offer.identity.card = Some(card.into());
            layout.admit(DiscoveredAgent { name: name.into(), inventory: inventory.clone() });
        }
        let far = layout.topology.lanes.iter().filter(|lane| lane.host > 0);
        let cards: Vec<_> = far.map(|it| layout.topology.name(Unit::Device(it.device))).collect();
        assert_eq!(cards, ["a/gpu:3b", "b/gpu:3b"]);
    }
}
