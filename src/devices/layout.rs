//! The lanes that the scheduler may use, and what the worker of each opens.

use super::cards::{self, ProbeResults};
use super::cores::Cores;
use super::filter::Filter;
use super::host::{Host, split_id};
use super::selection::Selection;
use crate::transport::{Remote, RemoteProcess, Transports};
use std::sync::{Arc, Weak};
use tercet_backends::{Cache, DeviceKind, Division, NativeIds, Offer, WorkerSpec};
use tercet_core::{
    Device, DeviceId, Error, Failure, Lane, LaneId, QueueId, Share, Topology, Unit, WorkerId,
};
use tercet_policies::{Blame, ErrorKind};
use tercet_worker::Wakeups;

/// What the id of a virtual device starts with.
pub(crate) const VIRTUAL: &str = "virtual:";

#[derive(Clone, Debug, Default)]
pub(crate) struct LaneLayout {
    pub topology: Topology,
    /// What each worker opens.
    pub workers: Vec<WorkerSpec>,
    /// Where a worker with no cores of its own may run.
    pub cores: Vec<usize>,
    /// Each device as each backend sees it, the best first.
    pub offers: Vec<(&'static str, Offer)>,
    /// Backends that cannot run kernels, and why.
    pub unavailable: Vec<(&'static str, String)>,
    /// Why each GPU of this host that no backend lists cannot be used.
    pub unlisted_gpus: Vec<String>,
    cache: Cache,
    pub selection: Arc<Selection>,
    pub filter: Filter,
    /// This host.
    pub home: Host,
    /// The other hosts. Lanes number them from 1.
    pub agents: Vec<Host>,
    /// Each open runtime that has this layout keeps it alive.
    pub remote: Option<Weak<dyn Remote>>,
    compilers: Vec<String>,
    models: Vec<String>,
}

/// The place of `item` in `list`, which gains it if need be.
fn intern<T: PartialEq>(list: &mut Vec<T>, item: T) -> u32 {
    let at = list.iter().position(|other| *other == item).unwrap_or(list.len());
    list.extend((at == list.len()).then_some(item));
    at as u32
}

impl LaneLayout {
    /// Each device gets a whole lane through each backend, and beside it `split` lanes for when
    /// it must outvote itself. None costs anything until it is used.
    pub fn new(
        mut findings: ProbeResults,
        filter: &Filter,
        virtual_devices: Option<usize>,
        split: usize,
        cores: &Cores,
        cache: Cache,
    ) -> Self {
        let unavailable = cards::identify(&mut findings);
        let mut layout = Self { cache, filter: filter.clone(), unavailable, ..Self::default() };
        layout.cores.clone_from(&cores.allowed);
        let mut offers = Vec::new();
        for (backend, found) in findings {
            let found = found.unwrap_or_else(|reason| {
                layout.unavailable.push((backend, reason));
                Vec::new()
            });
            for offer in found {
                if let Err(reason) = &offer.compiler {
                    layout.unavailable.push((backend, reason.clone()));
                }
                match virtual_devices {
                    None => offers.push((backend, offer, cores.clone(), 1)),
                    Some(count) if offer.kind == DeviceKind::Cpu => {
                        offers.extend((0..count).map(|at| {
                            let offer = Offer { id: format!("{VIRTUAL}{at}"), ..offer.clone() };
                            (
                                backend,
                                offer,
                                Cores { allowed: cores.share(at, count), ..cores.clone() },
                                count,
                            )
                        }))
                    }
                    Some(_) => {}
                }
            }
        }
        offers.retain(|(backend, offer, ..)| filter.admits_offer(backend, offer));
        offers.sort_by_key(|(_, offer, ..)| offer.kind);

        for (backend, offer, cores, peers) in offers {
            layout.add(backend, &offer, split, &cores, peers);
            layout.offers.push((backend, offer));
        }
        layout
    }

    /// Notes what was left out, for errors that find no device, and fails if that is everything.
    pub fn check_not_empty(&mut self) -> Result<(), Error> {
        let filter = &self.filter.text;
        let filtered = (!filter.is_empty()).then(|| format!("the device filter is `{filter}`"));
        let absent =
            self.unavailable.iter().map(|(backend, reason)| format!("{backend}: {reason}"));
        self.topology.exclusions =
            filtered.into_iter().chain(absent).collect::<Vec<_>>().join("; ");
        if self.offers.is_empty() {
            let message = format!("no device is left ({})", self.topology.exclusions);
            return Err(Error::new(ErrorKind::NoDevice, Blame::Caller, message));
        }
        Ok(())
    }

    /// How each backend sees the device with this id, the preferred first.
    pub fn offers_of(&self, id: &str) -> impl Iterator<Item = &(&'static str, Offer)> {
        self.offers.iter().filter(move |(_, offer)| offer.device_id() == id)
    }

    /// What any backend knows of its identifiers. An instance shares only its address.
    pub fn native_ids(&self, id: &str) -> NativeIds {
        let all = || self.offers_of(id).map(|(_, offer)| offer);
        let own = || all().filter(|offer| offer.id == id);
        NativeIds {
            uuid: own().find_map(|offer| offer.native.uuid.clone()),
            pci: all().find_map(|offer| offer.native.pci.clone()),
            ordinal: own().find_map(|offer| offer.native.ordinal),
        }
    }

    /// What the lane's backend found of its device.
    pub fn offer(&self, lane: LaneId) -> Option<&Offer> {
        Some(&self.workers.get(self.topology.lane(lane)?.worker.0 as usize)?.offer)
    }

    /// What the unit was called, if its card has been known by its [`Offer::fallback_id`].
    pub fn fallback_name(&self, unit: Unit) -> Option<String> {
        let name = self.topology.name(unit);
        self.offers.iter().find_map(|(_, offer)| {
            let rest =
                name.strip_prefix(&offer.id).filter(|it| it.is_empty() || it.starts_with('/'))?;
            let agent = offer.id.strip_suffix(split_id(&offer.id).1)?;
            Some(format!("{agent}{}{rest}", offer.fallback_id()?))
        })
    }

    /// The lane or device with this id.
    pub fn unit(&self, id: &str) -> Option<Unit> {
        let lanes = self.topology.lanes.iter();
        let mut units = lanes.flat_map(|lane| [Unit::Device(lane.instance), Unit::Lane(lane.id)]);
        let is_named = |unit: &Unit| self.fallback_name(*unit).is_some_and(|name| name == id);
        self.topology.unit(id).or_else(|| units.find(is_named))
    }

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
    ) -> Option<Result<Transports, Failure>> {
        let (host, lane) = split_id(self.lanes_of(id).next()?.0);
        let links = self.queues_of(id).count() as u32;
        Some(self.start_on(host?, RemoteProcess::Worker(lane.into()), links, wakeups))
    }

    /// A worker's queues with their lanes, in the order of its links.
    pub fn queues_of(&self, worker: WorkerId) -> impl Iterator<Item = (Lane, QueueId)> {
        (0..QueueId::PER_LANE).flat_map(move |index| {
            let lanes = self
                .topology
                .lanes
                .iter()
                .filter(move |it| it.worker == worker && index < it.queues);
            lanes.map(move |lane| (*lane, lane.queue(index)))
        })
    }

    /// Spares this host's lanes the threads and the memory for more than one queue.
    pub fn keep_first_queues(&mut self) {
        for lane in self.topology.lanes.iter_mut().filter(|lane| lane.host == 0) {
            lane.queues = 1;
            self.workers.get_mut(lane.worker.0 as usize).into_iter().for_each(|it| it.queues = 1);
        }
    }

    /// Has the agent of this name start a process with so many links.
    pub fn start_on(
        &self,
        host: &str,
        process: RemoteProcess,
        links: u32,
        wakeups: &Arc<Wakeups>,
    ) -> Result<Transports, Failure> {
        let remote = self.remote.as_ref().and_then(Weak::upgrade);
        let closed = || Failure::invalid("the connection to the agents has been closed");
        Ok(remote.ok_or_else(closed)?.start(host, process, links, wakeups))
    }

    /// `peers` is how many devices, this one included, are made of the host's cores.
    fn add(&mut self, backend: &str, offer: &Offer, split: usize, cores: &Cores, peers: usize) {
        let cache = self.cache.clone();
        let has_queues = tercet_backends::backend(backend).is_ok_and(|it| it.has_queues());
        let spec = |lanes: usize, partitioned, on: Vec<usize>, busy_threads: usize| WorkerSpec {
            interpreter: Vec::new(),
            backend: backend.into(),
            offer: offer.clone(),
            lanes: lanes as u32,
            queues: if has_queues { QueueId::PER_LANE } else { 1 },
            partitioned,
            cores: on,
            cpu_quota: cores.quota.map(|quota| (quota / busy_threads.max(1)).max(1)),
            process_settings: cores.process_settings.clone(),
            // Linux stops a real-time thread that never sleeps, for 50 ms in every second.
            spin: cores.usable > busy_threads && cores.process_settings.priority.is_none(),
            cache: cache.clone(),
        };
        let prefix = format!("{}/{backend}", offer.id);
        let numbered = |at| format!("{prefix}/{at}");
        match offer.division {
            Division::Workers => {
                // Alone on the host's cores, it leaves room for the threads of two other lanes.
                let own = if peers > 1 || cores.allowed.len() <= split {
                    cores.allowed.clone()
                } else {
                    cores.allowed.iter().copied().skip(split).collect()
                };
                let cpu_quota = cores.quota.map(|quota| (quota / peers).max(1));
                let whole = WorkerSpec { cpu_quota, ..spec(1, false, own, split.max(peers)) };
                self.add_worker(whole, 0, [(prefix.clone(), Share::Whole)]);
                for at in 0..split {
                    let own = cores.share(at, split);
                    let share = if own.is_empty() { Share::Shared } else { Share::Partition };
                    let own = if own.is_empty() && peers == 1 { cores.reserved(at) } else { own };
                    self.add_worker(spec(1, false, own, split * peers), 0, [(numbered(at), share)]);
                }
            }
            Division::Queues { most_partitions } => {
                self.add_worker(
                    spec(1, false, Vec::new(), split),
                    0,
                    [(prefix.clone(), Share::Whole)],
                );
                let partitioned = most_partitions as usize >= split;
                let share = if partitioned { Share::Partition } else { Share::Shared };
                self.add_worker(
                    spec(split, partitioned, Vec::new(), split),
                    0,
                    (0..split).map(|at| (numbered(at), share)),
                );
            }
        }
    }

    /// The topology's device with this id, which is added if need be, and has at least `memory`.
    fn device(&mut self, id: &str, memory: u64) -> DeviceId {
        let devices = &mut self.topology.devices;
        let at = devices.iter().position(|device| device.name == id).unwrap_or(devices.len());
        match devices.get_mut(at) {
            Some(known) => known.memory = known.memory.max(memory),
            None => devices.push(Device { name: id.into(), memory }),
        }
        DeviceId(at as u32)
    }

    pub fn add_worker(
        &mut self,
        spec: WorkerSpec,
        host: u32,
        lanes: impl IntoIterator<Item = (String, Share)>,
    ) {
        let offer = &spec.offer;
        let siblings = self.offers_of(offer.device_id());
        let memory = siblings
            .filter(|(backend, other)| *backend == spec.backend && other.id != offer.id)
            .fold(offer.memory, |sum, (_, other)| sum.saturating_add(other.memory));
        let device = self.device(offer.device_id(), memory);
        let instance = self.device(&offer.id, offer.memory);
        let topology = &mut self.topology;
        let first = topology.lanes.len() as u32;
        topology.halves.extend(spec.has_halves().then_some([first, first + 1].map(LaneId)));
        for (name, share) in lanes {
            topology.lanes.push(Lane {
                id: LaneId(topology.lanes.len() as u32),
                worker: WorkerId(self.workers.len() as u32),
                device,
                instance,
                host,
                backend: intern(&mut topology.backends, spec.backend.clone()),
                share,
                compiler: intern(
                    &mut self.compilers,
                    format!("{} {:?}", spec.backend, offer.compiler),
                ),
                model: intern(&mut self.models, offer.name.clone()),
                queues: spec.queues,
            });
            topology.lane_names.push(name);
        }
        self.workers.push(spec);
    }
}

#[cfg(all(test, feature = "rust"))]
mod tests {
    use super::*;
    use tercet_backends::ProcessSettings;

    #[test]
    fn the_workers_that_run_together_share_a_quota() {
        let findings = tercet_worker::probe(|name| name == "rust", Default::default(), drop);
        let (findings, filter) = (findings.unwrap(), Filter::default());
        let shares = |quota, devices| {
            let cores = Cores {
                allowed: (0..64).collect(),
                quota,
                ..Cores::new(ProcessSettings::default())
            };
            let layout =
                LaneLayout::new(findings.clone(), &filter, devices, 3, &cores, Cache::default());
            layout.workers.iter().take(4).map(|spec| spec.cpu_quota).collect::<Vec<_>>()
        };
        assert_eq!(shares(None, None), [None; 4]);
        assert_eq!(shares(Some(7), None), [7, 2, 2, 2].map(Some));
        assert_eq!(shares(Some(7), Some(3)), [2, 1, 1, 1].map(Some));
    }
}
