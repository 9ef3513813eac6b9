//! What a backend offers, and what a worker is asked to open.

use crate::{Cache, Capabilities, Identity, Language};
use serde::{Deserialize, Serialize};
use tercet_policies::named_enum;

named_enum! {
    /// The sort of device, the preferred sort first.
    pub enum DeviceKind {
        /// A graphics processor.
        Gpu = "gpu",
        /// Any other accelerator.
        Accelerator = "accelerator",
        /// The host's processor.
        Cpu = "cpu",
    }
}

/// How a backend makes several lanes of one device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Division {
    /// One worker per lane, each confined to its own cores where there are enough.
    Workers,
    /// One worker for all lanes. Up to `most_partitions` of them get disjoint compute units;
    /// more than that share the whole device.
    Queues {
        /// 1 if the driver has no partitions.
        most_partitions: u32,
    },
}

/// What vendors' tools call a device, as far as it is known.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NativeIds {
    /// Lower case, 8-4-4-4-12.
    pub uuid: Option<String>,
    /// `DDDD:BB:DD.F`.
    pub pci: Option<String>,
    /// Its place in its driver's list, which may change at a reboot.
    pub ordinal: Option<u32>,
}

/// One physical device, or one instance of it, as one backend sees it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Offer {
    /// `cpu`, `gpu:UUID` (lower case, 8-4-4-4-12), or `gpu:DDDD:BB:DD.F` where only the PCI
    /// address is known.
    pub id: String,
    /// What its driver calls it.
    pub native: NativeIds,
    /// Which card it is on.
    pub identity: Identity,
    /// The model's name.
    pub name: String,
    /// The sort of device.
    pub kind: DeviceKind,
    /// Bytes of memory.
    pub memory: u64,
    /// Whether that memory is the host's.
    pub host_memory: bool,
    /// How it divides into lanes.
    pub division: Division,
    /// The source that it builds, if it has a compiler.
    pub languages: Vec<Language>,
    /// The driver's name and version.
    pub driver: String,
    /// The compiler's name and version, or why there is none.
    pub compiler: Result<String, String>,
    /// What it can do.
    pub capabilities: Capabilities,
    /// Anything more that the backend needs to find the device again.
    pub locator: String,
}

impl Offer {
    /// Whether it is the calling process, which is no fact about the machine.
    pub fn runs_closures(&self) -> bool {
        self.languages == [Language::Rust]
    }
}

#[cfg(any(feature = "cuda", feature = "opencl"))]
impl NativeIds {
    /// `pci` is the domain, bus, device and function. A UUID of zeros is none.
    pub(crate) fn new(uuid: Option<[u8; 16]>, pci: Option<[u32; 4]>, ordinal: u32) -> Self {
        let uuid = uuid.map(u128::from_be_bytes).filter(|&uuid| uuid != 0).map(|uuid| {
            let mut text = format!("{uuid:032x}");
            [20, 16, 12, 8].into_iter().for_each(|at| text.insert(at, '-'));
            text
        });
        let pci = pci
            .map(|[domain, bus, slot, part]| format!("{domain:04x}:{bus:02x}:{slot:02x}.{part:x}"));
        Self { uuid, pci, ordinal: Some(ordinal) }
    }

    /// Each [`Offer::id`] that a card with these identifiers can have, the better first.
    pub(crate) fn ids(&self) -> impl Iterator<Item = String> {
        self.uuid.iter().chain(&self.pci).map(|name| format!("gpu:{name}"))
    }
}

/// What one worker opens.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WorkerSpec {
    /// The backend's name.
    pub backend: String,
    /// The device, as that backend offered it.
    pub offer: Offer,
    /// How many lanes to make of it.
    pub lanes: u32,
    /// The lanes must have disjoint compute units; if they cannot, opening fails.
    pub partitioned: bool,
    /// The cores that the worker is confined to before it opens anything. Empty for any.
    pub cores: Vec<usize>,
    /// Its share of a container's CPU quota, in whole cores, if there is such a quota.
    pub cpu_quota: Option<usize>,
    /// What the policy demands for it.
    pub process_settings: crate::ProcessSettings,
    /// Each lane has a core to itself, so it may wait by spinning.
    pub spin: bool,
    /// Where it keeps what it compiles.
    pub cache: Cache,
}

impl WorkerSpec {
    /// How many threads a driver may run a CPU device's work-groups on.
    pub(crate) fn driver_threads(&self) -> usize {
        self.within_quota(match self.cores.len() {
            0 => std::thread::available_parallelism().map_or(1, usize::from),
            cores => cores,
        })
    }

    /// How many threads each lane has for Tercet's own work on the host. 0 counts as 1.
    pub(crate) fn threads_per_lane(&self) -> usize {
        self.within_quota(self.cores.len()) / self.lanes.max(1) as usize
    }

    fn within_quota(&self, threads: usize) -> usize {
        threads.min(self.cpu_quota.unwrap_or(usize::MAX))
    }

    /// Whether its first two lanes can also run on half of the device each.
    pub fn has_halves(&self) -> bool {
        self.partitioned && self.lanes > 2
    }
}
