//! What the driver keeps for lanes that may join while the runtime is open.

use super::Driver;
use crate::layout::Layout;
use tercet_backends::{Form, Offer};
use tercet_core::WorkerId;

pub(super) fn offer(layout: &Layout, worker: WorkerId) -> Option<&Offer> {
    layout.workers.get(worker.0 as usize).map(|spec| &spec.offer)
}

impl Driver {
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
