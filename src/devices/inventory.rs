//! The devices, as `tercet devices` lists them.

use super::Outage;
use super::layout::LaneLayout;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use tercet_backends::{Capabilities, DeviceKind, NativeIds, Offer};
use tercet_core::{DeviceId, Engine, Unit};
use tercet_policies::{Advice, HealthState, Reading};

/// The devices that passed the filter, and the backends that cannot run kernels.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inventory {
    /// One entry per physical device, the preferred first.
    pub devices: Vec<DeviceInfo>,
    /// Each such backend, with the reason.
    pub unavailable: Vec<Unavailable>,
    /// Why the quarantine ledger cannot be read or written just now. A quarantine that is not in
    /// it ends with this runtime.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ledger_error: Option<String>,
    /// Why the journal cannot be written, if that is so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub journal_error: Option<String>,
    /// The lanes and devices that are out of service. With any, the runtime is degraded.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub out_of_service: Vec<Outage>,
}

/// One physical device.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeviceInfo {
    /// Its stable id.
    pub id: String,
    /// What vendors' tools call it. The ordinal is that of its first backend.
    pub native: NativeIds,
    /// Its model.
    pub name: String,
    /// Its sort.
    pub kind: DeviceKind,
    /// Bytes of memory.
    pub memory: u64,
    /// Whether that memory is the host's.
    pub host_memory: bool,
    /// The backends that reach it, the preferred first.
    pub backends: Vec<String>,
    /// The driver and compiler behind each of those.
    pub toolchains: Vec<Toolchain>,
    /// How it stands.
    pub health: Health,
    /// What its drivers list under other ids than its own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub instances: Vec<Instance>,
}

/// A MIG instance of a card, or a driver's view that cannot be told apart from the card.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Instance {
    /// Its stable id.
    pub id: String,
    /// Its model.
    pub name: String,
    /// Bytes of memory.
    pub memory: u64,
    /// How it stands.
    pub state: HealthState,
}

/// What one backend uses for one device.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Toolchain {
    /// The backend's name.
    pub backend: String,
    /// The driver's name and version.
    pub driver: String,
    /// The compiler's name and version, if there is one.
    pub compiler: Option<String>,
    /// What the device can do through it.
    #[serde(default)]
    pub capabilities: Capabilities,
}

/// How a device stands.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Health {
    /// In a word.
    pub state: HealthState,
    /// What its latest reading calls for.
    pub advice: Advice,
    /// Why it should not simply be used, or why its sensors tell nothing.
    pub reason: Option<String>,
    /// Its latest reading.
    pub reading: Option<Reading>,
    /// Where that came from: `nvml` or `kernel`.
    pub source: Option<String>,
    /// Milliseconds since it came.
    pub age_ms: Option<u64>,
    /// Its monitor has stopped answering, so the reading no longer counts.
    pub stale: bool,
    /// The latest Xid events since the runtime was opened, the oldest first.
    pub recent_xids: Vec<u32>,
}

/// A backend that cannot run kernels.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unavailable {
    /// Its name.
    pub backend: String,
    /// Why not.
    pub reason: String,
}

impl Inventory {
    pub(crate) fn new(layout: &LaneLayout, engine: &Engine) -> Self {
        let describe = |(at, device): (u32, &tercet_core::Device)| {
            let offers = || layout.offers_of(&device.name);
            let (_, first) = offers().next()?;
            let mut listed: Vec<_> = offers().filter(|(_, offer)| !offer.runs_closures()).collect();
            listed.dedup_by_key(|(backend, _)| *backend);
            let mut seen = BTreeSet::from([&device.name]);
            let instances = offers().filter(|(_, offer)| seen.insert(&offer.id));
            let instances = instances.filter_map(|(_, Offer { id, name, memory, .. })| {
                let state = engine.health(layout.topology.unit(id)?);
                Some(Instance { id: id.clone(), name: name.clone(), memory: *memory, state })
            });
            let toolchains = listed.iter().map(|(backend, offer)| Toolchain {
                backend: (*backend).into(),
                driver: offer.driver.clone(),
                compiler: offer.compiler.clone().ok(),
                capabilities: offer.capabilities.clone(),
            });
            Some(DeviceInfo {
                id: device.name.clone(),
                native: layout.native_ids(&device.name),
                name: first.name.clone(),
                kind: first.kind,
                memory: device.memory,
                host_memory: first.host_memory,
                backends: listed.iter().map(|(backend, _)| (*backend).into()).collect(),
                toolchains: toolchains.collect(),
                health: Health {
                    state: engine.health(Unit::Device(DeviceId(at))),
                    advice: Advice::Use,
                    reason: Some("its sensors are not read".into()),
                    reading: None,
                    source: None,
                    age_ms: None,
                    stale: false,
                    recent_xids: Vec::new(),
                },
                instances: instances.collect(),
            })
        };
        let unavailable = layout.unavailable.iter();
        Self {
            devices: (0..).zip(&layout.topology.devices).filter_map(describe).collect(),
            unavailable: unavailable
                .map(|(backend, reason)| Unavailable {
                    backend: (*backend).into(),
                    reason: reason.clone(),
                })
                .collect(),
            ledger_error: None,
            journal_error: None,
            out_of_service: Vec::new(),
        }
    }
}
