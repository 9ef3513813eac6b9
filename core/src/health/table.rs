//! The health of all lanes and devices, and of the runtime itself.

use super::record::HealthRecord;
use super::samples::KeptLaunch;
use crate::protocol::{
    DeviceId, Lane, LaneId, Notice, Outbox, QueueId, Share, Unit, ValueId, WorkerId,
};
use crate::timer::Timer;
use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec::Vec;
use core::time::Duration;
use tercet_policies::{
    Advice, Assessment, Breaker, Concern, Finding, HealthState, Policy, Quarantine, Recent,
};

/// A unit with no record is healthy. A lane is as bad as the worst unit that it is part of.
#[derive(Debug, Default)]
pub(crate) struct Health {
    records: BTreeMap<Unit, HealthRecord>,
    /// Stops launches when too many quarantines come at once.
    breaker: Breaker,
    /// The latest advice for each device that has sensors.
    assessments: BTreeMap<DeviceId, Assessment>,
    worker_losses: Recent<WorkerId>,
    /// Lanes that a fresh worker put right.
    cures: Recent<LaneId>,
    /// Read-backs that arrived damaged, whose source is being hashed again.
    damaged_fetches: Vec<(QueueId, ValueId)>,
    /// Findings from outside any vote, until they go into the record of an open launch.
    incidents: Vec<(Lane, Finding)>,
    /// Set when an internal check fails, and never cleared.
    latched: Option<String>,
}

impl Health {
    pub fn record(&self, unit: Unit) -> Option<&HealthRecord> {
        self.records.get(&unit)
    }

    pub fn record_mut(&mut self, unit: Unit) -> Option<&mut HealthRecord> {
        self.records.get_mut(&unit)
    }

    pub fn record_or_new(&mut self, unit: Unit) -> &mut HealthRecord {
        self.records.entry(unit).or_default()
    }

    /// The unit's record, unless the unit was released or an operator has taken over.
    pub fn record_on_probation(&mut self, unit: Unit) -> Option<&mut HealthRecord> {
        self.record_mut(unit).filter(|record| record.probation_lane().is_some())
    }

    pub fn records(&self) -> impl Iterator<Item = (Unit, &HealthRecord)> {
        self.records.iter().map(|(&unit, record)| (unit, record))
    }

    pub fn has_records(&self) -> bool {
        !self.records.is_empty()
    }

    fn records_of(&self, lane: &Lane) -> impl Iterator<Item = &HealthRecord> {
        lane.units().into_iter().filter_map(|unit| self.record(unit))
    }

    pub fn is_serving(&self, lane: &Lane) -> bool {
        self.records_of(lane).all(HealthRecord::is_serving)
    }

    pub fn state(&self, lane: &Lane, now: Duration) -> HealthState {
        self.records_of(lane).map(|record| record.state(now)).max().unwrap_or(HealthState::Healthy)
    }

    /// The units on probation, each with the lane whose probation runs count towards it.
    pub fn probationers(&self, now: Duration) -> impl Iterator<Item = (Unit, Lane)> {
        self.records().filter_map(move |(unit, record)| {
            let lane = record.probation_lane().filter(|_| !record.is_serving())?;
            (self.state(&lane, now) == HealthState::Probation).then_some((unit, lane))
        })
    }

    /// Whether the lane is taking the tests that come before its probation runs.
    pub fn is_taking_probation_tests(&self, lane: &Lane, now: Duration) -> bool {
        let mut due = self.records_of(lane).filter_map(HealthRecord::probation_due);
        due.any(|(at, tested)| tested == *lane && at <= now)
    }

    /// Lets a lane that a kernel could use serve the probation of an inherited quarantine. Until
    /// then no worker is started for that unit. True if the lane's tests or probation runs are due.
    pub fn offer_probation_lane(&mut self, lane: &Lane, now: Duration) -> bool {
        for unit in lane.units() {
            let is_whole_unit = unit == Unit::Lane(lane.id) || lane.share == Share::Whole;
            if let Some(record) = self.record_mut(unit).filter(|_| is_whole_unit) {
                record.offer_probation_lane(lane);
            }
        }
        self.is_taking_probation_tests(lane, now) || self.state(lane, now) == HealthState::Probation
    }

    /// Counts a quarantine. False if so many came at once that their cause must be a common one.
    pub fn admit_quarantine(&mut self, rules: &Quarantine, now: Duration) -> bool {
        self.breaker.admit(rules, now)
    }

    /// Whether a common cause has stopped launches.
    pub fn has_common_cause(&self, now: Duration) -> bool {
        self.breaker.is_open(now)
    }

    pub fn assess(&mut self, device: DeviceId, assessment: Assessment) {
        self.assessments.insert(device, assessment);
    }

    pub fn assessment(&self, device: DeviceId) -> Option<&Assessment> {
        self.assessments.get(&device)
    }

    /// Why the sensors want new work kept off this lane, if they do.
    pub fn should_wait(&self, lane: &Lane) -> Option<Concern> {
        self.assessment(lane.device).filter(|it| it.advice == Advice::Wait)?.concern
    }

    pub fn note_worker_loss(&mut self, worker: WorkerId, expires: Duration) {
        self.worker_losses.push(worker, expires);
    }

    pub fn keeps_being_lost(&self, worker: WorkerId, now: Duration) -> bool {
        self.worker_losses.stands_out(worker, now)
    }

    /// Gives the finding for a lane that a fresh worker has just put right.
    pub fn note_cure(&mut self, lane: LaneId, policy: &Policy, timer: &Timer) -> Finding {
        self.cures.push(lane, timer.after(policy.rules.quarantine.window));
        Finding::of_worker_state(self.cures.stands_out(lane, timer.now()))
    }

    pub fn note_damaged_fetch(&mut self, queue: QueueId, value: ValueId) {
        self.damaged_fetches.push((queue, value));
    }

    /// True, once, if the lane's copy is being hashed because a read-back of it arrived damaged.
    pub fn take_damaged_fetch(&mut self, queue: QueueId, value: ValueId) -> bool {
        let at = self.damaged_fetches.iter().position(|&fetch| fetch == (queue, value));
        at.map(|at| self.damaged_fetches.swap_remove(at)).is_some()
    }

    pub fn note_incident(&mut self, lane: &Lane, finding: Finding) {
        self.incidents.push((*lane, finding));
    }

    pub fn drain_incidents(&mut self) -> impl Iterator<Item = (Lane, Finding)> {
        self.incidents.drain(..)
    }

    /// Stops the runtime for good. The first reason stands.
    pub fn latch(&mut self, why: String, out: &mut Outbox) {
        if self.latched.is_none() {
            out.notify(Notice::Latched(why.clone()));
            self.latched = Some(why);
        }
    }

    pub fn latched(&self) -> Option<&str> {
        self.latched.as_deref()
    }

    /// Forgets all but the latch and the incidents, and hands over the launches that were kept.
    pub fn reset(&mut self) -> Vec<KeptLaunch> {
        let Self { records, mut assessments, incidents, latched, .. } = core::mem::take(self);
        assessments.values_mut().for_each(|assessment| *assessment = Assessment::UNKNOWN);
        (self.assessments, self.incidents, self.latched) = (assessments, incidents, latched);
        records.into_values().filter_map(|mut record| record.reinstate()).collect()
    }
}
