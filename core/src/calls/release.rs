//! Tests the units that an operator wants back in service.

use crate::health::Health;
use crate::operations::known_answers::KnownAnswerTest;
use crate::operations::{SchedulerState, quarantine};
use crate::protocol::{Error, Lane, Share, Topology, Unit};
use alloc::vec::Vec;

/// The units are put back only if every one of their tests passes.
#[derive(Debug)]
pub(super) struct Release {
    units: Vec<Unit>,
    tests: Vec<KnownAnswerTest>,
}

impl Release {
    pub fn new(units: Vec<Unit>, topology: &Topology, health: &Health) -> Self {
        let is_tested = |lane: &&Lane| {
            let is_whole = |unit: &Unit| unit.covers(lane) && lane.share == Share::Whole;
            units.contains(&Unit::Lane(lane.id)) || units.iter().any(is_whole)
        };
        let test = |lane: &Lane| match health.is_serving(lane) {
            true => KnownAnswerTest::new(*lane, 0),
            false => KnownAnswerTest::in_fresh_worker(*lane, true),
        };
        Self { tests: topology.lanes.iter().filter(is_tested).map(test).collect(), units }
    }

    pub fn poll(&mut self, state: &mut SchedulerState) -> Option<Result<(), Error>> {
        let mut failure = None;
        self.tests.retain_mut(|test| {
            let Some(result) = test.poll(state) else { return true };
            failure = result.err().or(failure.take());
            false
        });
        if let Some(failure) = failure {
            return Some(Err(failure.into()));
        }
        self.tests.is_empty().then(|| {
            self.units.iter().for_each(|&unit| _ = quarantine::reinstate(state, unit));
            Ok(())
        })
    }

    /// The tests that are not over, whose replies must still be collected.
    pub fn into_unfinished(self) -> Vec<KnownAnswerTest> {
        self.tests
    }
}
