//! Taking in an agent that joins, or comes back, while the runtime is open.

use super::growth::offer;
use super::{Driver, Shared};
use crate::layout::Layout;
use crate::remote::Arrival;
use std::sync::{Arc, PoisonError};
use std::time::Duration;
use tercet_core::Lane;

impl Driver {
    fn grow(&mut self, layout: &Arc<Layout>, host: &str, now: Duration) {
        let old = std::mem::replace(&mut self.layout, Arc::clone(layout));
        for code in self.kernels.values_mut() {
            // The host may have come back with another driver, or as another machine.
            let worker = |lane| old.topology.lane(lane).map(|lane| lane.worker);
            let is_same = |worker| offer(&old, worker) == offer(layout, worker);
            code.images.retain(|&lane, _| worker(lane).is_some_and(is_same));
        }
        self.catch_up_from(&old);
        self.inherit_evidence(&old.topology, now);
        let is_there = |lane: &&Lane| layout.host_of(lane).name == host;
        for lane in layout.topology.lanes.iter().filter(is_there) {
            self.engine.restart_soon(lane.worker);
        }
        self.announce(crate::Event::AgentJoined { name: host.into() });
        self.stale = true;
    }
}

impl Shared {
    /// Adds what an agent offers. Only one thread may do this.
    pub fn welcome(&self, arrival: Arrival) {
        let (mut layout, host) = (Layout::clone(&self.layout()), arrival.name.clone());
        layout.admit(arrival);
        let layout = Arc::new(layout);
        self.with(|driver, now| {
            *self.layout.write().unwrap_or_else(PoisonError::into_inner) = Arc::clone(&layout);
            driver.grow(&layout, &host, now);
        });
    }
}
