//! Carries out what findings call for: strikes, quarantine and their withdrawal.

use crate::execution::Job;
use crate::kernels::Build;
use crate::lanes::{LaneState, Pending, Purpose};
use crate::record::Digests;
use crate::site::Site;
use crate::{DeviceId, Failure, KernelId, Lane, LaneId, Notice, Task, Unit, ValueId, WorkerId};
use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::time::Duration;
use tercet_policies::{
    Assessment, Breaker, Finding, HealthState, Quarantine, Recent, Sanction, Standing,
};

/// A launch that a lane got wrong, with the right answer.
pub(crate) type Exhibit = (Job, Digests);

/// What is on file about one lane or device.
#[derive(Debug, Default)]
pub(crate) struct Case {
    pub standing: Standing<KernelId>,
    /// The lane that was at fault, and the rules that its probation follows.
    pub accused: Option<(Lane, Quarantine)>,
    /// Kept, with its inputs pinned, for the replay that probation asks for.
    pub exhibit: Option<Exhibit>,
    by_strikes: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Health {
    pub cases: BTreeMap<Unit, Case>,
    pub breaker: Breaker,
    /// The latest word from each device that has sensors.
    pub assessments: BTreeMap<DeviceId, Assessment>,
    losses: Recent<WorkerId>,
    /// Read-backs that arrived damaged, whose source is being hashed again.
    pub doubted_fetches: Vec<(LaneId, ValueId)>,
}

impl Health {
    fn cases_of(&self, lane: &Lane) -> impl Iterator<Item = (Unit, &Case)> {
        lane.units().into_iter().filter_map(|unit| Some((unit, self.cases.get(&unit)?)))
    }

    pub fn is_serving(&self, lane: &Lane) -> bool {
        self.cases_of(lane).all(|(_, case)| case.standing.is_serving())
    }

    pub fn state(&self, lane: &Lane, now: Duration) -> HealthState {
        let states = self.cases_of(lane).map(|(_, case)| case.standing.state(now));
        states.max().unwrap_or(HealthState::Healthy)
    }

    /// The units on probation, each with the lane whose shadow runs count towards it.
    pub fn probationers(&self, now: Duration) -> impl Iterator<Item = (Unit, Lane)> {
        self.cases.iter().filter_map(move |(&unit, case)| {
            let (lane, _) = case.accused.filter(|_| !case.standing.is_serving())?;
            (self.state(&lane, now) == HealthState::Probation).then_some((unit, lane))
        })
    }

    pub fn note_loss(&mut self, worker: WorkerId, expires: Duration) {
        self.losses.push(worker, expires);
    }

    pub fn keeps_being_lost(&self, worker: WorkerId, now: Duration) -> bool {
        self.losses.stands_out(worker, now)
    }
}

impl Site {
    /// Acts on a finding that arose outside any vote.
    pub fn incident(&mut self, lane: &Lane, finding: Finding) {
        self.incidents.push((*lane, finding));
        self.sanction(lane, finding, None);
    }

    /// Acts on a damaged copy that was found outside any examination.
    pub fn charge_for_copy(&mut self, lane: &Lane, id: ValueId) {
        let now = self.now;
        self.store.update(id, |value| {
            value.spoiled.retain(|(other, _)| *other != lane.id);
            value.spoiled.push((lane.id, now));
        });
        self.incident(lane, Finding::MEMORY);
    }

    /// The finding for a dissenter that was charged for one of the job's inputs since the launch
    /// `began`. That explains the dissent, and one fault must not cost two strikes.
    pub fn already_explained(&self, lane: &Lane, job: &Job, began: Duration) -> Option<Finding> {
        let inputs = job.work.inputs().filter_map(|input| self.store.get(input.value));
        let mut charges = inputs.flat_map(|value| &value.spoiled);
        let charged = charges.any(|&(other, at)| other == lane.id && at >= began);
        charged.then_some(Finding { sanction: Sanction::None, ..Finding::MEMORY })
    }

    /// Acts on a finding. `launch` is the one that it arose from, with the answer that won.
    pub fn sanction(&mut self, lane: &Lane, finding: Finding, launch: Option<(&Job, &Digests)>) {
        self.notify(Notice::Found(lane.id, finding));
        let kernels = launch.map_or(&[][..], |(job, _)| &job.terms.kernels);
        let rules = launch.map_or(&self.policy.rules, |(job, _)| &job.terms.rules).quarantine;
        let (unit, now) = (self.unit_of(lane), self.now);
        match finding.sanction {
            Sanction::None => {}
            Sanction::Strike => {
                // Damaged memory and transfers are the lane's doing, whichever kernel ran.
                let by_kernel = ![Finding::MEMORY, Finding::TRANSFER].contains(&finding);
                let standing = &mut self.health.cases.entry(unit).or_default().standing;
                standing.strike(
                    kernels.first().copied().filter(|_| by_kernel),
                    now.saturating_add(rules.window),
                );
                let strikes = standing.strikes(now);
                self.notify(Notice::Strike(unit));
                if strikes >= rules.strikes {
                    let reason = format!(
                        "{strikes} strikes within {:?}; the last cause: {}",
                        rules.window, finding.cause
                    );
                    if let Some(case) = self.quarantine(lane, rules, reason, launch) {
                        case.by_strikes = true;
                    }
                } else if !by_kernel {
                    self.call_for_known_answers(lane);
                }
            }
            Sanction::Quarantine => {
                self.quarantine(lane, rules, "it failed its known-answer test".into(), launch);
            }
            Sanction::BarKernel => {
                let why = format!(
                    "{} keeps giving an answer of its own to this kernel",
                    self.lane_name(lane)
                );
                for id in kernels {
                    if let Some(kernel) = self.kernels.get_mut(id) {
                        kernel
                            .builds
                            .insert(lane.id, Build::Barred(Failure::unsupported(why.clone())));
                    }
                }
                // A replay that waits for this lane has had its turn, and must choose another.
                self.wake = self.now;
            }
            Sanction::TakeBackStrikes => self.take_back_strikes(kernels),
        }
    }

    /// Damage to a copy is known by the lane's own hasher, which may be what is broken; and if the
    /// damage lasts, the lane should not go on voting until its strikes have added up.
    fn call_for_known_answers(&mut self, lane: &Lane) {
        let is_test = |task: &Pending| task.purpose == Purpose::SelfTest;
        let is_free = |state: &LaneState| state.ready && !state.queue.iter().any(is_test);
        if self.health.is_serving(lane) && self.lanes.get(lane.id).is_some_and(is_free) {
            self.send_chore(lane.id, Task::SelfTest, None);
        }
    }

    fn unit_of(&self, lane: &Lane) -> Unit {
        self.lanes.get(lane.id).map_or(Unit::Lane(lane.id), |state| state.unit)
    }

    /// Quarantines the smallest unit that the evidence supports, unless the breaker objects.
    pub fn quarantine(
        &mut self,
        lane: &Lane,
        rules: Quarantine,
        reason: String,
        launch: Option<(&Job, &Digests)>,
    ) -> Option<&mut Case> {
        if !self.health.is_serving(lane) {
            return None;
        }
        if !self.health.breaker.admit(&rules, self.now) {
            self.notify(Notice::CommonCause);
            return None;
        }
        let unit = self.unit_of(lane);
        self.notify(Notice::Quarantined(unit, reason));
        let launch = launch.filter(|(job, _)| rules.probation_after.is_some() && !job.tolerant);
        let exhibit = launch.map(|(job, winner)| (job.clone(), winner.clone()));
        exhibit.iter().for_each(|(job, _)| self.pin_job(job));
        let case = self.health.cases.entry(unit).or_default();
        case.standing.quarantine(rules.probation_after, self.now);
        (case.accused, case.exhibit, case.by_strikes) = (Some((*lane, rules)), exhibit, false);
        Some(case)
    }

    /// Sends a probationer back to quarantine, for twice as long.
    pub fn relapse(&mut self, unit: Unit, failed: &str) {
        let Some(case) = self.health.cases.get_mut(&unit).filter(|c| !c.standing.is_serving())
        else {
            return;
        };
        case.standing
            .quarantine(case.accused.and_then(|(_, rules)| rules.probation_after), self.now);
        self.notify(Notice::Quarantined(unit, format!("on probation, it failed {failed}")));
    }

    pub fn release(&mut self, unit: Unit) {
        let Some(case) = self.health.cases.get_mut(&unit).filter(|c| !c.standing.is_serving())
        else {
            return;
        };
        case.standing.release();
        case.accused = None;
        if let Some((job, _)) = case.exhibit.take() {
            self.unpin_job(&job);
        }
        self.notify(Notice::Released(unit));
    }

    /// Clears the lanes of what a kernel did, and frees any that it alone put in quarantine.
    pub fn take_back_strikes(&mut self, kernels: &[KernelId]) {
        let Some(&kernel) = kernels.first() else { return };
        for unit in self.health.cases.keys().copied().collect::<Vec<_>>() {
            let Some(case) = self.health.cases.get_mut(&unit) else { continue };
            let taken = case.standing.take_back(kernel);
            let left = case.standing.strikes(self.now);
            let cleared =
                case.by_strikes && case.accused.is_some_and(|(_, rules)| left < rules.strikes);
            (0..taken).for_each(|_| self.notify(Notice::StrikeTakenBack(unit)));
            if taken > 0 && cleared {
                self.release(unit);
            }
        }
    }

    /// Follows the ledger. What an operator put in quarantine, only an operator lets out.
    pub fn obey_ruling(&mut self, unit: Unit, quarantined: bool) {
        let standing = &mut self.health.cases.entry(unit).or_default().standing;
        match quarantined {
            true if standing.is_serving() => standing.quarantine(None, self.now),
            true => {}
            false => self.release(unit),
        }
    }
}
