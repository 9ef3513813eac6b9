//! What the driver keeps for lanes that may join while the runtime is open.

use super::Driver;
use crate::layout::Layout;
use std::time::Duration;
use tercet_backends::{Form, Offer};
use tercet_core::{self as core, Unit, WorkerId};

/// What the ledger says about a lane or device.
#[derive(Clone, Copy, Debug)]
pub(super) enum Ruling {
    Quarantined(bool),
    /// A strike was given this long before the runtime began.
    Struck(Duration),
}

impl Ruling {
    fn about(self, unit: Unit, now: Duration) -> core::Event {
        match self {
            Self::Quarantined(quarantined) => core::Event::Ruled { unit, quarantined },
            Self::Struck(age) => core::Event::PastStrike { unit, age: age.saturating_add(now) },
        }
    }
}

pub(super) fn offer(layout: &Layout, worker: WorkerId) -> Option<&Offer> {
    layout.workers.get(worker.0 as usize).map(|spec| &spec.offer)
}

impl Driver {
    /// Tells the engine, now or when the unit with this id joins.
    pub(super) fn rule(&mut self, id: &str, ruling: Ruling, now: Duration) {
        match self.layout.topology.unit(id) {
            Some(unit) => self.handle(ruling.about(unit, now), now),
            None => self.rulings_on_absent.push((id.into(), ruling)),
        }
    }

    /// Offers each kernel the lanes that `old` did not have.
    pub fn catch_up_from(&mut self, old: &Layout) {
        let (Self { engine, kernels, layout, .. }, known) = (self, old.topology.lanes.len());
        if layout.topology.lanes.len() > known {
            engine.grow(layout.topology.clone(), known, |kernel, lane| {
                let found = kernels.get(&kernel).zip(offer(layout, lane.worker));
                found.is_some_and(|(code, offer)| Form::suiting(&code.forms, offer).is_ok())
            });
        }
    }
}
