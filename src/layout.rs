//! From the devices that the backends offer to the lanes that the scheduler may use.

use crate::driver::Remote;
use crate::filter::Filter;
use crate::hosts::Host;
use crate::selection::Selection;
use crate::{Error, Result};
use std::cell::Cell;
use tercet_backends::{Cache, DeviceKind, Division, NativeIds, Offer, ProcessSettings, WorkerSpec};
use tercet_core::{Device, DeviceId, Lane, LaneId, Share, Topology, WorkerId};
use tercet_policies::{Blame, ErrorKind};

/// What the id of a virtual device starts with.
pub(crate) const VIRTUAL: &str = "virtual:";

/// What each backend found, the preferred backend first.
pub(crate) type Findings = Vec<(&'static str, Result<Vec<Offer>, String>)>;

/// The cores that workers may use.
#[derive(Clone, Debug)]
pub(crate) struct Cores {
    pub allowed: Vec<usize>,
    /// How many can be busy at once, which a container's quota may make fewer.
    pub usable: usize,
    /// That quota, if it binds.
    quota: Option<usize>,
    process_settings: ProcessSettings,
    /// How many lanes run a launch at first.
    pub replicas: usize,
}

thread_local! {
    /// The part of a container's quota that runtimes opened by this thread have, if not all of it.
    pub(crate) static QUOTA_SHARE: Cell<Option<usize>> = const { Cell::new(None) };
}

impl Cores {
    pub fn new(process_settings: ProcessSettings) -> Self {
        let set = rustix::thread::sched_getaffinity(None).ok();
        let is_allowed = |core: &usize| set.is_some_and(|set| set.is_set(*core));
        let allowed: Vec<_> = (0..rustix::thread::CpuSet::MAX_CPU).filter(is_allowed).collect();
        let usable = std::thread::available_parallelism().map_or(1, usize::from);
        let usable = usable.min(QUOTA_SHARE.get().unwrap_or(usize::MAX));
        let quota = (usable < allowed.len()).then_some(usable);
        if process_settings.cores.is_empty() {
            return Self { allowed, usable, quota, process_settings, replicas: 0 };
        }
        let with_callers =
            process_settings.cores.len() + usize::from(process_settings.spares_a_core());
        let usable = with_callers.min(quota.unwrap_or(usize::MAX));
        Self {
            allowed: process_settings.cores.clone(),
            usable,
            quota,
            process_settings,
            replicas: 0,
        }
    }

    /// The `part`th of `parts` disjoint sets, or none if there are too few cores. The first core
    /// is left to the caller where there is one to spare, unless the policy named the cores.
    fn share(&self, part: usize, parts: usize) -> Vec<usize> {
        let spare =
            usize::from(self.process_settings.cores.is_empty() && self.allowed.len() > parts);
        let each = (self.allowed.len() - spare) / parts.max(1);
        self.allowed.iter().copied().skip(spare + part * each).take(each).collect()
    }

    /// With a core for each replica but none for the lanes in reserve, the replicas get one each.
    /// Left to itself, Linux often runs them in turn on one.
    fn home(&self, part: usize) -> Vec<usize> {
        let fits = self.process_settings.cores.is_empty() && self.allowed.len() == self.replicas;
        self.allowed.get(part).filter(|_| fits).into_iter().copied().collect()
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Layout {
    pub topology: Topology,
    /// What each worker opens.
    pub workers: Vec<WorkerSpec>,
    /// Where a worker with no cores of its own may run.
    pub cores: Vec<usize>,
    /// Each device as each backend sees it, the best first.
    pub offers: Vec<(&'static str, Offer)>,
    /// Backends that cannot run kernels, and why.
    pub unavailable: Vec<(&'static str, String)>,
    cache: Cache,
    pub selection: std::sync::Arc<Selection>,
    pub filter: Filter,
    pub home: Host,
    /// The other hosts. Lanes number them from 1.
    pub agents: Vec<Host>,
    /// Each open runtime that has this layout keeps it alive.
    pub remote: Option<std::sync::Weak<dyn Remote>>,
    compilers: Vec<String>,
    models: Vec<String>,
}

/// The place of `item` in `list`, which gains it if need be.
fn intern<T: PartialEq>(list: &mut Vec<T>, item: T) -> u32 {
    let at = list.iter().position(|other| *other == item).unwrap_or(list.len());
    list.extend((at == list.len()).then_some(item));
    at as u32
}

impl Layout {
    /// Each device gets a whole lane through each backend, and beside it `split` lanes for when
    /// it must outvote itself. None costs anything until it is used.
    pub fn new(
        mut findings: Findings,
        filter: &Filter,
        virtual_devices: Option<usize>,
        split: usize,
        cores: &Cores,
        cache: Cache,
    ) -> Self {
        let unavailable = crate::cards::identify(&mut findings);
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
    pub fn check_not_empty(&mut self) -> Result<()> {
        let filter = &self.filter.text;
        let filtered = (!filter.is_empty()).then(|| format!("the device filter is `{filter}`"));
        let absent =
            self.unavailable.iter().map(|(backend, reason)| format!("{backend}: {reason}"));
        self.topology.exclusions =
            filtered.into_iter().chain(absent).collect::<Vec<_>>().join("; ");
        if self.offers.is_empty() {
            let message = format!("no device is left ({})", self.topology.exclusions);
            return Err(Error::of(ErrorKind::NoDevice, Blame::Caller, message));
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

    /// `peers` is how many devices, this one included, are made of the host's cores.
    fn add(&mut self, backend: &str, offer: &Offer, split: usize, cores: &Cores, peers: usize) {
        let cache = self.cache.clone();
        let spec = |lanes: usize, partitioned, on: Vec<usize>, busy_threads: usize| WorkerSpec {
            backend: backend.into(),
            offer: offer.clone(),
            lanes: lanes as u32,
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
                    let own = if own.is_empty() && peers == 1 { cores.home(at) } else { own };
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
            });
            topology.lane_names.push(name);
        }
        self.workers.push(spec);
    }
}

#[cfg(all(test, feature = "rust"))]
mod tests {
    use super::*;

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
                Layout::new(findings.clone(), &filter, devices, 3, &cores, Cache::default());
            layout.workers.iter().take(4).map(|spec| spec.cpu_quota).collect::<Vec<_>>()
        };
        assert_eq!(shares(None, None), [None; 4]);
        assert_eq!(shares(Some(7), None), [7, 2, 2, 2].map(Some));
        assert_eq!(shares(Some(7), Some(3)), [2, 1, 1, 1].map(Some));
    }
}
