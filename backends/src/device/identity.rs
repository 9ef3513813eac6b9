//! What tells one card from another, when its drivers give it different ids.

use serde::{Deserialize, Serialize};

/// A card's place on the PCI bus. The functions at one place are parts of one card.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Slot {
    /// ROCm does not give it.
    pub domain: Option<u32>,
    /// The bus's number.
    pub bus: u32,
    /// The device's number on that bus.
    pub device: u32,
}

impl Slot {
    /// From a domain, bus, device and function.
    #[cfg(any(feature = "cuda", feature = "opencl"))]
    pub(crate) fn at([domain, bus, device, _]: [u32; 4]) -> Self {
        Self { domain: Some(domain), bus, device }
    }

    /// The id of a card that is known only by its instances.
    pub fn id(self) -> String {
        let domain = self.domain.map(|domain| format!("{domain:04x}:")).unwrap_or_default();
        format!("gpu:{domain}{:02x}:{:02x}.0", self.bus, self.device)
    }
}

/// What is known of the card behind an [`Offer`](super::Offer).
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    /// Its maker's PCI id, or 0 if that is unknown.
    pub vendor: u32,
    /// Where it is.
    pub slot: Option<Slot>,
    /// Its id, if the offer's own names only an instance of it.
    pub card: Option<String>,
}

impl Identity {
    /// AMD's PCI id.
    pub const AMD: u32 = 0x1002;

    /// The id of a vendor's `nth` card, of which nothing better is known.
    pub(crate) fn id_by_order(vendor: u32, nth: u32) -> String {
        format!("gpu:vendor-{vendor:04x}-{nth}")
    }
}
