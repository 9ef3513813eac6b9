//! Acts on what a device's own sensors say.

use crate::site::Site;
use crate::{DeviceId, Evidence, Failure, Lane, Notice, QuarantineBasis, Unit};
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use tercet_policies::{Advice, Assessment, Blame, Concern, ErrorKind};

impl Site {
    /// Why new work should keep off this lane, if it should.
    pub fn resting(&self, lane: &Lane) -> Option<Concern> {
        self.health.assessments.get(&lane.device).filter(|a| a.advice == Advice::Wait)?.concern
    }

    pub fn follow_advice(&mut self, device: DeviceId, assessment: Assessment) {
        self.health.assessments.insert(device, assessment);
        let reason = || assessment.concern.map(|why| why.to_string()).unwrap_or_default();
        match assessment.advice {
            Advice::Use | Advice::Wait => {}
            Advice::Restart => {
                let name = self.topology.name(Unit::Device(device));
                let message = format!("the workers of {name} were replaced: {}", reason());
                let failure = Failure::fatal(ErrorKind::WorkerLost, Blame::Driver, message);
                let lanes = self.topology.lanes.iter().filter(|lane| lane.device == device);
                for worker in lanes.map(|lane| lane.worker).collect::<Vec<_>>() {
                    self.end_worker(worker, failure.clone());
                }
            }
            Advice::Remove => self.remove(Unit::Device(device), reason()),
        }
    }

    /// A device that reports its own failure may well pass known answers, so it gets no probation.
    /// It counts towards a common cause, but stays out even if there is one.
    fn remove(&mut self, unit: Unit, reason: String) {
        let case = self.health.cases.entry(unit).or_default();
        let was_serving = case.standing.is_serving();
        let grounds = core::mem::take(&mut case.grounds);
        if case.accused.take().is_none() && grounds == QuarantineBasis::default() && !was_serving {
            return;
        }
        case.standing.quarantine(None, self.now);
        self.notify(Notice::Quarantined(unit, reason.clone()));
        self.record(Evidence::Quarantine(unit, reason, QuarantineBasis::default()));
        if was_serving && !self.health.breaker.admit(&self.policy.rules.quarantine, self.now) {
            self.notify(Notice::CommonCause);
        }
    }
}
