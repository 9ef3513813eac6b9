//! What an agent offers, and how that enters a client's layout.

use super::protocol::tame;
use crate::devices::LaneLayout;
use crate::devices::{Host, Machine};
use serde::{Deserialize, Serialize};
use tercet_backends::{Cache, Offer, WorkerSpec};
use tercet_core::{Share, Unit, WorkerId};
use tercet_policies::MAX_LANES;

/// The most workers taken from one agent.
const MOST_BERTHS: usize = 1024;
/// Bounds what agents that come and go can add to one runtime.
const MOST_LANES: usize = 1 << 14;

/// A worker that an agent can start, and its lanes, by the agent's own ids.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Berth {
    pub spec: WorkerSpec,
    pub lanes: Vec<(String, Share)>,
}

impl Berth {
    /// Whether its ids are fit for receipts and the ledger, and its lanes all on its device.
    fn is_proper(&self) -> bool {
        let is_plain = |id: &str| id.len() <= 128 && id.chars().all(|c| c.is_ascii_graphic());
        let device = &self.spec.offer.id;
        let is_on_device = |lane: &str| lane.split_once('/').is_some_and(|(id, _)| id == device);
        (1..=2 * MAX_LANES).contains(&self.lanes.len())
            && self.lanes.iter().all(|(lane, _)| is_plain(lane) && is_on_device(lane))
            && self.spec.offer.identity.card.iter().all(|id| is_plain(id) && !id.contains('/'))
            && !self.spec.offer.runs_closures()
            && (self.lanes.len() > 1 || !self.spec.has_halves())
    }

    fn tame(&mut self) {
        let Offer { native, name, driver, compiler, capabilities, locator, .. } =
            &mut self.spec.offer;
        let (Ok(compiler) | Err(compiler)) = compiler;
        let texts = [name, driver, compiler, &mut capabilities.architecture, locator];
        texts.into_iter().chain(&mut native.uuid).chain(&mut native.pci).for_each(tame);
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Catalogue {
    pub machine: Machine,
    pub berths: Vec<Berth>,
}

impl Catalogue {
    /// What `layout` offers to a client that may hold `memory` bytes.
    pub fn of(layout: &LaneLayout, memory: u64) -> Self {
        let berth = |(at, spec): (u32, &WorkerSpec)| {
            let mut spec = WorkerSpec { cache: Cache::default(), ..spec.clone() };
            spec.offer.memory = spec.offer.memory.min(memory);
            let lanes = layout.lanes_of(WorkerId(at)).map(|(name, share)| (name.into(), share));
            Berth { spec, lanes: lanes.collect() }
        };
        let berths = (0..).zip(&layout.workers).map(berth).collect();
        Self { machine: layout.home.machine.clone(), berths }
    }
}

/// An agent that has answered.
#[derive(Debug)]
pub(crate) struct Arrival {
    pub name: String,
    pub(super) catalogue: Catalogue,
}

impl LaneLayout {
    /// Adds an agent's lanes that pass the filter. Those that are known keep their numbers.
    pub fn admit(&mut self, Arrival { name, mut catalogue }: Arrival) {
        let known = self.agents.iter().position(|agent| agent.name == name);
        let (at, mut is_used) = (known.unwrap_or(self.agents.len()), false);
        for mut berth in catalogue.berths.into_iter().take(MOST_BERTHS).filter(Berth::is_proper) {
            let Offer { id, identity, .. } = &mut berth.spec.offer;
            let ids =
                berth.lanes.iter_mut().map(|(id, _)| id).chain([id]).chain(&mut identity.card);
            ids.for_each(|id| *id = format!("{name}/{id}"));
            berth.tame();
            is_used |= self.admit_berth(berth, at as u32 + 1).is_some();
        }
        tame(&mut catalogue.machine.name);
        let host = Host { name, machine: catalogue.machine };
        match self.agents.get_mut(at) {
            Some(agent) => *agent = host,
            None => self.agents.extend(is_used.then_some(host)),
        }
    }

    fn admit_berth(&mut self, Berth { spec, lanes }: Berth, host: u32) -> Option<()> {
        let backend = *crate::devices::BACKENDS.iter().find(|&&name| name == spec.backend)?;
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
    fn a_catalogue_is_not_taken_at_its_word() {
        let rt = Runtime::builder().devices("native").stateless().nats("").open().unwrap();
        let mut layout = LaneLayout::clone(&rt.0.shared.layout());
        let honest = Catalogue::of(&layout, u64::MAX);
        let mut admit = |name: &str, spoil: fn(&mut Berth)| {
            let mut catalogue = honest.clone();
            catalogue.machine.name = "\x1b[2J".into();
            catalogue.berths.truncate(1);
            catalogue.berths.iter_mut().for_each(spoil);
            layout.admit(Arrival { name: name.into(), catalogue });
        };
        admit("stray", |berth| berth.lanes[0].0 = "gpu:1/native".into());
        admit("halved", |berth| (berth.spec.partitioned, berth.spec.lanes) = (true, 3));
        admit("wild", |berth| berth.spec.offer.name = "\x1b[2J".into());
        let [host] = &layout.agents[..] else { panic!("{:?}", layout.agents) };
        let offer = &layout.workers.last().unwrap().offer;
        assert_eq!([&host.name, &host.machine.name, &offer.name], ["wild", "?[2J", "?[2J"]);
    }

    #[test]
    fn an_instance_belongs_to_its_own_agents_card() {
        let rt = Runtime::builder().devices("native").stateless().nats("").open().unwrap();
        let mut layout = LaneLayout::clone(&rt.0.shared.layout());
        let mut catalogue = Catalogue::of(&layout, u64::MAX);
        catalogue.berths.truncate(1);
        for (name, card) in [("a", "gpu:3b"), ("b", "gpu:3b"), ("c", "a/gpu:3b")] {
            catalogue.berths[0].spec.offer.identity.card = Some(card.into());
            layout.admit(Arrival { name: name.into(), catalogue: catalogue.clone() });
        }
        let far = layout.topology.lanes.iter().filter(|lane| lane.host > 0);
        let cards: Vec<_> = far.map(|it| layout.topology.name(Unit::Device(it.device))).collect();
        assert_eq!(cards, ["a/gpu:3b", "b/gpu:3b"]);
    }
}
