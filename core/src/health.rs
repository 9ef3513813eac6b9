//! Carries out what findings call for: strikes, quarantine and their withdrawal.

use crate::execution::Job;
use crate::flaws::Flaws;
use crate::kernels::Build;
use crate::lanes::{LaneState, Pending, Purpose};
use crate::record::Digests;
use crate::retest::Retest;
use crate::site::Site;
use crate::{
    DeviceId, Evidence, Failure, Lane, LaneId, Notice, ProbationProgress, QuarantineBasis,
    StrikeReason, Task, Unit, ValueId, WorkerId,
};
use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::time::Duration;
use tercet_policies::{
    Assessment, Breaker, Cause, Finding, HealthState, Quarantine, Recent, Sanction, Standing,
};

/// A launch that a lane got wrong, with the right answer.
pub(crate) type Exhibit = (Job, Digests);

/// The launch that a finding arose from.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Occasion<'a> {
    pub job: &'a Job,
    pub winner: Option<&'a Digests>,
    /// See [`StrikeReason::repeatable`].
    pub repeatable: bool,
    /// The kernel may yet prove to be at fault, so a strike is no reason to quarantine.
    pub inconclusive: bool,
}

/// What is on file about one lane or device.
#[derive(Debug, Default)]
pub(crate) struct Case {
    pub standing: Standing<StrikeReason>,
    /// What its quarantine rests on, and the rules that its probation follows.
    pub grounds: QuarantineBasis,
    pub rules: Quarantine,
    /// The lane that serves its probation.
    pub accused: Option<Lane>,
    /// Kept, with its inputs pinned, for the replay that probation asks for.
    pub exhibit: Option<Exhibit>,
    /// Another runtime imposed the quarantine, so the launch that it failed is gone.
    pub inherited: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Health {
    pub cases: BTreeMap<Unit, Case>,
    pub flaws: Flaws,
    pub breaker: Breaker,
    /// The latest word from each device that has sensors.
    pub assessments: BTreeMap<DeviceId, Assessment>,
    /// Lanes that are being tried in a fresh worker, apart from any launch.
    pub retests: Vec<Retest>,
    losses: Recent<WorkerId>,
    /// Lanes that a fresh worker put right.
    cures: Recent<LaneId>,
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
            let lane = case.accused.filter(|_| !case.standing.is_serving())?;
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

    /// The finding for a lane that a fresh worker has just put right.
    pub fn note_cure(&mut self, lane: &Lane) -> Finding {
        self.health.cures.push(lane.id, self.after(self.policy.rules.quarantine.window));
        Finding::of_worker_state(self.health.cures.stands_out(lane.id, self.now))
    }

    pub fn strikes(&self, lane: &Lane) -> usize {
        self.health.cases.get(&self.unit_of(lane)).map_or(0, |it| it.standing.strikes(self.now))
    }

    /// Whether the lane has a strike for a fault that a fresh worker did not cure.
    pub fn has_repeatable_fault(&self, lane: &Lane) -> bool {
        let case = self.health.cases.get(&self.unit_of(lane));
        case.is_some_and(|it| it.standing.has_strike(|offence| offence.repeatable, self.now))
    }

    pub fn sanction(&mut self, lane: &Lane, finding: Finding, occasion: Option<Occasion<'_>>) {
        self.notify(Notice::Found(lane.id, finding));
        let job = occasion.map(|it| it.job);
        let rules = job.map_or(&self.policy.rules, |job| &job.terms.rules).quarantine;
        match (finding.sanction, job) {
            (Sanction::Strike, _) => self.strike(lane, finding, rules, occasion),
            (Sanction::Quarantine, _) => {
                let reason = "it failed its known-answer test".into();
                self.quarantine(lane, rules, reason, false, occasion);
            }
            (Sanction::BarKernel, Some(job)) => {
                let why = format!("this kernel keeps going wrong on {}", self.lane_name(lane));
                for id in &job.terms.kernels {
                    if let Some(kernel) = self.kernels.get_mut(id) {
                        kernel
                            .builds
                            .insert(lane.id, Build::Barred(Failure::unsupported(why.clone())));
                    }
                }
                // A replay that waits for this lane has had its turn, and must choose another.
                self.wake = self.now;
            }
            (_, Some(job)) if finding == Finding::UNDEFINED_READ => {
                self.blame_undefined_read(job, Some(lane));
            }
            (Sanction::TakeBackStrikes, Some(job)) => self.blame_kernel(job, Some(lane)),
            _ => {}
        }
    }

    fn strike(
        &mut self,
        lane: &Lane,
        finding: Finding,
        rules: Quarantine,
        occasion: Option<Occasion<'_>>,
    ) {
        let (unit, expires) = (self.unit_of(lane), self.after(rules.window));
        let of_kernel = occasion.filter(|_| could_be_the_kernel(finding));
        let offence = StrikeReason {
            cause: Some(finding.cause),
            kernel: of_kernel.map(|it| self.kernel_digest(it.job)),
            repeatable: of_kernel.is_some_and(|it| it.repeatable),
        };
        self.health.cases.entry(unit).or_default().standing.strike(offence, expires);
        self.notify(Notice::Strike(unit));
        self.record(Evidence::Strike(unit, offence));
        let strikes = self.strikes(lane);
        let is_open = self.is_retesting(lane) || occasion.is_some_and(|it| it.inconclusive);
        if strikes >= rules.strikes && !is_open {
            let (window, cause) = (rules.window, finding.cause);
            let reason = format!("{strikes} strikes within {window:?}; the last cause: {cause}");
            self.quarantine(lane, rules, reason, true, of_kernel);
        } else if strikes + 1 == rules.strikes && !self.has_repeatable_fault(lane) {
            // The strike that quarantines it must be earned in a fresh worker.
            self.retest(lane, false);
        } else if of_kernel.is_none() {
            self.call_for_known_answers(lane);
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

    pub fn unit_of(&self, lane: &Lane) -> Unit {
        self.lanes.get(lane.id).map_or(Unit::Lane(lane.id), |state| state.unit)
    }

    /// Quarantines the smallest unit that the evidence supports, unless the breaker objects.
    pub fn quarantine(
        &mut self,
        lane: &Lane,
        rules: Quarantine,
        reason: String,
        refutable: bool,
        occasion: Option<Occasion<'_>>,
    ) {
        if !self.health.is_serving(lane) {
            return;
        }
        if !self.health.breaker.admit(&rules, self.now) {
            return self.notify(Notice::CommonCause);
        }
        let replayable = occasion.filter(|it| rules.probation_after.is_some() && !it.job.tolerant);
        let exhibit = replayable.and_then(|it| Some((it.job.clone(), it.winner?.clone())));
        exhibit.iter().for_each(|(job, _)| self.pin_job(job));
        let (unit, kernel) = (self.unit_of(lane), occasion.map(|it| self.kernel_digest(it.job)));
        // Without the data that it fails on, shadow runs would show nothing.
        let needs_its_data = refutable && self.has_repeatable_fault(lane);
        let case = self.health.cases.entry(unit).or_default();
        let has_its_data = occasion.is_some_and(|it| it.repeatable);
        case.standing.quarantine(
            rules.probation_after.filter(|_| has_its_data || !needs_its_data),
            self.now,
        );
        let progress = ProbationProgress { relapses: case.standing.relapses(), agreed: 0 };
        let probation = rules.probation_after.filter(|_| !needs_its_data).map(|_| progress);
        let grounds = QuarantineBasis { kernel, refutable, probation };
        (case.grounds, case.rules, case.inherited) = (grounds, rules, false);
        (case.accused, case.exhibit) = (Some(*lane), exhibit);
        self.notify(Notice::Quarantined(unit, reason.clone()));
        self.record(Evidence::Quarantine(unit, reason, grounds));
    }

    /// Ends a quarantine on this runtime's own evidence.
    pub fn release(&mut self, unit: Unit) {
        if self.reinstate(unit) {
            self.record(Evidence::Release(unit));
        }
    }

    /// Puts a unit back in service. False if it already was.
    pub fn reinstate(&mut self, unit: Unit) -> bool {
        let Some(case) = self.health.cases.get_mut(&unit).filter(|c| !c.standing.is_serving())
        else {
            return false;
        };
        case.standing.release();
        (case.accused, case.grounds) = Default::default();
        if let Some((job, _)) = case.exhibit.take() {
            self.unpin_job(&job);
        }
        self.notify(Notice::Released(unit));
        true
    }

    /// Follows a quarantine that an operator or another runtime imposed, `age` ago.
    pub fn inherit_quarantine(&mut self, unit: Unit, grounds: QuarantineBasis, age: Duration) {
        let (rules, case) =
            (self.policy.rules.quarantine, self.health.cases.entry(unit).or_default());
        let is_stricter = grounds.probation.is_none_or(|it| it.relapses > case.standing.relapses());
        if case.standing.is_serving() || is_stricter {
            let wait = grounds.probation.and(rules.probation_after);
            let relapses = grounds.probation.unwrap_or_default().relapses;
            case.standing.resume(wait, relapses, age, self.now);
            (case.grounds, case.rules, case.accused, case.inherited) = (grounds, rules, None, true);
        }
    }

    pub fn inherit_strike(&mut self, unit: Unit, offence: StrikeReason, expires: Duration) {
        self.health.cases.entry(unit).or_default().standing.strike(offence, expires);
        if let Some(kernel) = offence.kernel.filter(|_| offence.cause != Some(Cause::WorkerLost)) {
            self.health.flaws.note_dissent(kernel, unit, expires, self.now);
        }
    }
}

/// Damaged memory and transfers are the lane's doing, whichever kernel ran.
pub(crate) fn could_be_the_kernel(finding: Finding) -> bool {
    finding.sanction == Sanction::Strike
        && !matches!(finding.cause, Cause::Memory | Cause::Transfer)
}
