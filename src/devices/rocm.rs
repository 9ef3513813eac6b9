//! Completes the PCI addresses that ROCm gives, which have no domain, from those that Linux lists.

use super::cards::ProbeResults;
use std::path::Path;
use tercet_backends::{Identity, Offer, Slot};

/// Gives each such card its address, which is its id and leads to its sensors. `root` holds `sys`.
pub(crate) fn add_addresses(findings: &mut ProbeResults, root: &Path) {
    for offers in findings.iter_mut().filter_map(|(_, found)| found.as_mut().ok()) {
        let slots: Vec<_> = offers.iter().filter_map(|offer| offer.identity.slot).collect();
        for Offer { id, native, identity, .. } in offers {
            let is_partial =
                |slot: &Slot| slot.domain.is_none() && identity.vendor == Identity::AMD;
            let Some(slot) = identity.slot.filter(is_partial) else { continue };
            let Some((domain, address)) = address_of(slot, root) else { continue };
            // Several devices in one slot are the card's partitions, and need ids of their own.
            if native.uuid.is_none() && slots.iter().filter(|it| **it == slot).count() == 1 {
                *id = format!("gpu:{address}");
            }
            identity.slot = Some(Slot { domain: Some(domain), ..slot });
            native.pci = Some(address);
        }
    }
}

/// The domain and the address of the one card of amdgpu in such a slot. Where several domains have
/// one, as in some virtual machines, a guess could give a card another's health.
fn address_of(Slot { bus, device, .. }: Slot, root: &Path) -> Option<(u32, String)> {
    let slot = format!("{bus:02x}:{device:02x}.");
    let cards = std::fs::read_dir(root.join("sys/bus/pci/drivers/amdgpu")).ok()?;
    let mut found = cards.flatten().filter_map(|card| {
        let address = card.file_name().into_string().ok()?;
        let (domain, _) = address.split_once(':').filter(|(_, rest)| rest.starts_with(&slot))?;
        Some((u32::from_str_radix(domain, 16).ok()?, address))
    });
    found.next().filter(|_| found.next().is_none())
}
