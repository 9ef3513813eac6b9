//! Where injected faults enter the driver, and where a campaign watches what comes of them.

use super::Driver;
use crate::Event;
use std::time::Duration;
use tercet_core::{self as core, LaneId, Record, Task, Unit};
use tercet_policies::{Baseline, Blame, ErrorKind};
use tercet_worker::Request;

/// What the runtime has said since a trial began.
#[derive(Debug, Default)]
pub(crate) struct Witness {
    pub events: Vec<Event>,
    /// The records in which some lane did not agree at the first attempt.
    pub records: Vec<Record>,
    pub errors: Vec<(ErrorKind, Blame)>,
    /// When it first had any of these to report.
    pub alarmed: Option<Duration>,
    pub launches: u64,
    pub first_lanes: Vec<LaneId>,
    pub separation: Option<crate::Separation>,
    pub slowest_launch: Duration,
    /// Over all lanes.
    pub uploads: u64,
    pub read_backs: u64,
}

impl Witness {
    pub fn event(&mut self, event: &Event, now: Duration) {
        self.alarmed.get_or_insert(now);
        self.events.push(event.clone());
    }

    pub fn error(&mut self, error: &core::Error, now: Duration) {
        self.alarmed.get_or_insert(now);
        self.errors.push((error.kind, error.blame));
    }

    pub fn record(&mut self, record: &Record, now: Duration) {
        if self.launches == 0 {
            self.first_lanes = record.last_attempt().map(|entry| entry.lane.id).collect();
        }
        self.launches += 1;
        self.separation = self.separation.into_iter().chain([record.separation]).min();
        self.slowest_launch = self.slowest_launch.max(record.to_quorum);
        if !record.is_unanimous() || record.attempts > 1 {
            self.alarmed.get_or_insert(now);
            self.records.push(record.clone());
        }
    }
}

impl Driver {
    /// Tells the witness, if there is one.
    pub(super) fn testify(&mut self, tell: impl FnOnce(&mut Witness, Duration)) {
        if let Some(witness) = &mut self.witness {
            tell(witness, self.engine.now());
        }
    }

    /// Sends the lane whatever is to go wrong with this request, ahead of it.
    pub(super) fn sabotage(&mut self, lane: LaneId, request: &Request, now: Duration) {
        self.testify(|witness, _| {
            witness.uploads += u64::from(matches!(request, Request::Task(Task::Load(..))));
            witness.read_backs += u64::from(matches!(request, Request::Task(Task::Fetch(..))));
        });
        let Some(port) = self.ports.iter_mut().find(|port| port.lane.id == lane) else { return };
        for sabotage in self.injector.strike(&self.layout.topology, &port.lane, request, now) {
            port.link.send(&Request::Sabotage(sabotage));
        }
        while let Some((device, reading)) = self.injector.take_reading() {
            let (assessment, _) =
                self.engine.policy().health.assess(&reading, Baseline::default(), now);
            let id = self.layout.topology.name(Unit::Device(device)).to_owned();
            for xid in reading.xids.into_iter().flatten() {
                self.announce(Event::Xid { id: id.clone(), xid });
            }
            if let Some(concern) = assessment.concern {
                let (advice, reason) = (assessment.advice, Some(format!("{concern} (injected)")));
                self.announce(Event::Advised { id, advice, reason });
            }
            self.handle(core::Event::Assessed { device, assessment }, now);
        }
    }

    /// Whether the engine has acted on all that it was told, and has nothing under way.
    pub fn is_at_rest(&self) -> bool {
        !self.stale && self.engine.is_at_rest()
    }

    /// Removes the faults and all that the runtime holds against its lanes, and calls a new witness.
    pub fn start_afresh(&mut self) {
        self.injector.rewind();
        self.engine.reset_health();
        self.quarantined.clear();
        (self.witness, self.stale) = (Some(Witness::default()), true);
    }
}
