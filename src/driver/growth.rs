//! Taking in hosts that join, or come back, while the runtime is open.

use super::{Driver, Shared};
use crate::hosts::Arrival;
use crate::layout::Layout;
use std::sync::Arc;
use std::time::Duration;
use tercet_backends::{Form, Offer};
use tercet_core::{self as core, Lane, Unit, WorkerId};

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

fn offer(layout: &Layout, worker: WorkerId) -> Option<&Offer> {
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

    fn grow(&mut self, layout: &Arc<Layout>, host: &str, now: Duration) {
        let old = std::mem::replace(&mut self.layout, Arc::clone(layout));
        for code in self.kernels.values_mut() {
            // The host may have come back with another driver, or as another machine.
            code.images.retain(|&worker, _| offer(&old, worker) == offer(layout, worker));
        }
        self.catch_up_from(&old);
        for (id, ruling) in std::mem::take(&mut self.rulings_on_absent) {
            self.rule(&id, ruling, now);
        }
        let is_there = |lane: &&Lane| layout.host_of(lane).name == host;
        for lane in layout.topology.lanes.iter().filter(is_there) {
            self.engine.restart_soon(lane.worker);
        }
        self.announce(crate::Event::AgentJoined { name: host.into() });
        self.stale = true;
    }
}

impl Shared {
    /// Adds what a host offers. Only one thread may do this.
    pub fn welcome(&self, arrival: Arrival) {
        let (mut layout, host) = (Layout::clone(&self.layout()), arrival.host.name.clone());
        layout.admit(arrival);
        let layout = Arc::new(layout);
        self.with(|driver, now| {
            self.set_layout(&layout);
            driver.grow(&layout, &host, now);
        });
    }
}
