//! How a backend describes a device that it has found.

use super::Identity;
use crate::capability::{Capabilities, Language};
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
    /// The languages that it builds, if it has a compiler.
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
    /// Whether its lanes run Rust closures, in the calling process.
    pub fn runs_closures(&self) -> bool {
        self.languages == [Language::Rust]
    }

    /// The id of the physical device, which is what votes at `device` separation.
    pub fn device_id(&self) -> &str {
        self.identity.card.as_ref().unwrap_or(&self.id)
    }

    /// The id that a ROCm card has where its address is unknown. Filters and ledgers may hold it.
    pub fn fallback_id(&self) -> Option<String> {
        let is_rocm = self.identity.vendor == Identity::AMD && self.native.uuid.is_none();
        let id = Identity::id_by_order(Identity::AMD, self.native.ordinal.filter(|_| is_rocm)?);
        (!self.id.ends_with(&id)).then_some(id)
    }

    /// Whether this and another driver's offer may be one card. Only their places or their makers
    /// tell them apart, since two drivers can give one card different UUIDs.
    pub fn may_be(&self, other: &Self) -> bool {
        let (own, theirs) = (&self.identity, &other.identity);
        // A host has one integrated GPU, and Arm's driver gives it a vendor id that no other does.
        let is_integrated = |it: &Self| it.kind == DeviceKind::Gpu && it.host_memory;
        let one_maker = own.vendor == theirs.vendor
            || [own.vendor, theirs.vendor].contains(&0)
            || (is_integrated(self) && is_integrated(other));
        let one_card = match own.slot.zip(theirs.slot) {
            Some((a, b)) if a.domain.and(b.domain).is_some() => a == b,
            Some((a, b)) => one_maker && (a.bus, a.device) == (b.bus, b.device),
            None => one_maker,
        };
        self.id == other.id || (one_card && ![self.kind, other.kind].contains(&DeviceKind::Cpu))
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
