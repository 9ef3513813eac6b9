//! What a worker is asked to open.

use super::{DeviceKind, Offer};
use crate::compile::Cache;
use serde::{Deserialize, Serialize};

/// What one worker opens.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WorkerSpec {
    /// The backend's name.
    pub backend: String,
    /// The device, as that backend offered it.
    pub offer: Offer,
    /// How many lanes to make of it.
    pub lanes: u32,
    /// How many queues each lane has: 1, or all that a backend with queues offers.
    pub queues: u8,
    /// The lanes must have disjoint compute units; if they cannot, opening fails.
    pub partitioned: bool,
    /// The cores that the worker is confined to before it opens anything. Empty for any.
    pub cores: Vec<usize>,
    /// Its share of a container's CPU quota, in whole cores, if there is such a quota.
    pub cpu_quota: Option<usize>,
    /// What the policy demands of the operating system for it.
    pub process_settings: ProcessSettings,
    /// Each lane has a core to itself, so it may wait by spinning.
    pub spin: bool,
    /// Where it keeps what it compiles.
    pub cache: Cache,
    /// The command of an interpreter that is to be the worker. Empty for the usual program.
    pub interpreter: Vec<std::ffi::OsString>,
}

impl WorkerSpec {
    /// One lane on the whole device, with no cache and nothing asked of the operating system.
    pub fn new(backend: &str, offer: Offer) -> Self {
        Self {
            backend: backend.into(),
            offer,
            lanes: 1,
            queues: 1,
            partitioned: false,
            cores: Vec::new(),
            cpu_quota: None,
            process_settings: ProcessSettings::default(),
            spin: false,
            cache: Cache::default(),
            interpreter: Vec::new(),
        }
    }

    /// How many threads a driver may run a CPU device's work-groups on.
    pub fn driver_threads(&self) -> usize {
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

    /// Whether the queues with this index may wait by spinning. Beyond a lane's first queue, that
    /// takes cores to spare, or the spinning would slow the other queues.
    pub fn spins_on(&self, index: u8) -> bool {
        let has_spare_cores = || match self.offer.kind {
            DeviceKind::Cpu => self.threads_per_lane() > 1,
            _ => self.driver_threads() > self.lanes as usize * usize::from(self.queues),
        };
        self.spin && (index == 0 || has_spare_cores())
    }

    /// Whether its first two lanes can also run on half of the device each.
    pub fn has_halves(&self) -> bool {
        self.partitioned && self.lanes > 2
    }
}

/// What every worker must get from the operating system. The default asks for nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProcessSettings {
    /// The cores that no worker may leave. Empty for no such rule.
    pub cores: Vec<usize>,
    /// A priority under `SCHED_RR`.
    pub priority: Option<u8>,
    /// Whether all memory is locked.
    pub lock_memory: bool,
}
