//! Works out which of the backends' offers are on one card, so that no card gets two votes.

use std::collections::BTreeSet;
use tercet_backends::Offer;

/// What each backend found, the preferred backend first.
pub(crate) type ProbeResults = Vec<(&'static str, Result<Vec<Offer>, String>)>;

/// Gives each offer its card. One that may be any of several cards is left out, with the reason.
pub(crate) fn identify(findings: &mut ProbeResults) -> Vec<(&'static str, String)> {
    let (mut known, mut left_out) = (Vec::<Offer>::new(), Vec::new());
    for (backend, found) in findings {
        let Ok(offers) = found else { continue };
        mark_instances(offers);
        let mut seen = BTreeSet::new();
        offers.retain_mut(|offer| match join(offer, &known) {
            Ok(()) => seen.insert(offer.id.clone()),
            Err(cards) => {
                let reason = format!(
                    "{} is left out, since its driver does not tell whether it is the same card as \
                     {cards}; to use it, set the device filter to `{backend}`",
                    offer.id
                );
                left_out.push((*backend, reason));
                false
            }
        });
        known.extend_from_slice(offers);
    }
    left_out
}

/// What one backend lists under several ids in one slot is one card's instances, as with MIG.
fn mark_instances(offers: &mut [Offer]) {
    let places: Vec<_> = offers.iter().map(|it| (it.identity.slot, it.id.clone())).collect();
    for Offer { id, identity, .. } in offers {
        let is_shared = places.iter().any(|(slot, other)| *slot == identity.slot && other != id);
        if let Some(slot) = identity.slot.filter(|_| is_shared) {
            identity.card = Some(slot.id());
        }
    }
}

/// Puts `offer` on the card that it may be of those that other backends have; or names the several.
fn join(offer: &mut Offer, known: &[Offer]) -> Result<(), String> {
    let (uuid, pci) = (&offer.native.uuid, &offer.native.pci);
    let at_address = known.iter().find(|it| pci.is_some() && it.native.pci == *pci);
    if let (None, Some(same)) = (uuid, at_address) {
        offer.id.clone_from(&same.id);
    }
    let cards: BTreeSet<_> = match known.iter().find(|it| it.id == offer.id) {
        Some(same) => [same.device_id()].into(),
        None => known.iter().filter(|it| it.may_be(offer)).map(Offer::device_id).collect(),
    };
    match *Vec::from_iter(cards) {
        [] => {}
        [card] => offer.identity.card = (card != offer.id).then(|| card.into()),
        ref several => return Err(several.join(" or ")),
    }
    Ok(())
}
