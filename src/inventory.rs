//! The devices, as `tercet devices` lists them.

use crate::layout::Layout;
use serde::{Deserialize, Serialize};
use tercet_backends::{DeviceKind, Language};
use tercet_core::{DeviceId, Engine, Unit};
use tercet_policies::HealthState;

/// The devices that passed the filter, and the backends that cannot run kernels.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inventory {
    /// One entry per physical device, the preferred first.
    pub devices: Vec<DeviceInfo>,
    /// Each such backend, with the reason.
    pub unavailable: Vec<Unavailable>,
}

/// One physical device.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeviceInfo {
    /// Its stable id.
    pub id: String,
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
}

/// How a device stands.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Health {
    /// In a word.
    pub state: HealthState,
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
    pub(crate) fn new(layout: &Layout, engine: &Engine) -> Self {
        let describe = |(at, device): (u32, &tercet_core::Device)| {
            let offers = || layout.offers.iter().filter(|(_, offer)| offer.id == device.name);
            let (_, first) = offers().next()?;
            // Closures run wherever the caller does, which is no fact about the machine.
            let listed = || offers().filter(|(_, offer)| offer.languages != [Language::Rust]);
            let toolchains = listed().map(|(backend, offer)| Toolchain {
                backend: (*backend).into(),
                driver: offer.driver.clone(),
                compiler: offer.compiler.clone().ok(),
            });
            Some(DeviceInfo {
                id: device.name.clone(),
                name: first.name.clone(),
                kind: first.kind,
                memory: device.memory,
                host_memory: first.host_memory,
                backends: listed().map(|(backend, _)| (*backend).into()).collect(),
                toolchains: toolchains.collect(),
                health: Health { state: engine.health(Unit::Device(DeviceId(at))) },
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
        }
    }
}
