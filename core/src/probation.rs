//! The way back from quarantine: known answers in a fresh worker, then the launch that the lane got
//! wrong. The shadow runs that follow belong to the launches that they accompany.

use crate::execution::{Execution, Job};
use crate::health::{Case, Exhibit};
use crate::retest::KnownAnswers;
use crate::site::Site;
use crate::{Evidence, Lane, Notice, ProbationProgress, Share, Unit};
use alloc::format;
use alloc::vec::Vec;
use core::time::Duration;
use tercet_policies::HealthState;

const KNOWN_ANSWERS: &str = "its known-answer test";

#[derive(Debug)]
enum Stage {
    KnownAnswers(KnownAnswers),
    Replay(Execution, Exhibit),
}

#[derive(Debug, Default)]
pub(crate) struct Probation {
    trials: Vec<(Unit, Stage)>,
}

impl Probation {
    pub fn advance(&mut self, site: &mut Site) {
        if site.health.cases.is_empty() && self.trials.is_empty() {
            return;
        }
        let waiting =
            site.health.cases.iter().filter_map(|(&unit, case)| {
                Some((unit, case.standing.probation_at()?, case.accused?))
            });
        for (unit, due, lane) in waiting.collect::<Vec<_>>() {
            if self.trials.iter().all(|(other, _)| *other != unit) && site.reached(due) {
                let test = KnownAnswers::in_fresh_worker(lane, false);
                self.trials.push((unit, Stage::KnownAnswers(test)));
            }
        }
        self.trials.retain_mut(|(unit, stage)| {
            let Some(result) = stage.poll(site, *unit) else { return true };
            match result {
                Ok(()) => site.begin_shadowing(*unit),
                Err(Some(failed)) => site.relapse(*unit, failed),
                Err(None) => site.postpone_probation(*unit),
            }
            // A relapse has set a new time, which the next pass must see.
            site.wake = site.now;
            false
        });
    }
}

impl Stage {
    /// When the trial is over: whether it passed, or what it failed. A limit of the host is no
    /// failure of the lane's.
    fn poll(&mut self, site: &mut Site, unit: Unit) -> Option<Result<(), Option<&'static str>>> {
        match self {
            Self::KnownAnswers(test) => {
                if let Err(why) = test.poll(site)? {
                    return Some(Err((!why.is_host_limit()).then_some(KNOWN_ANSWERS)));
                }
                let Some(exhibit) = site.health.cases.get(&unit).and_then(|c| c.exhibit.clone())
                else {
                    return Some(Ok(()));
                };
                site.pin_job(&exhibit.0);
                *self = Self::Replay(Execution::probe(test.lane, None), exhibit);
                self.poll(site, unit)
            }
            Self::Replay(execution, (job, right)) => {
                let answer = execution.poll(site, job)?;
                site.unpin_job(job);
                Some(match answer {
                    Ok(answer) if answer.digests == *right => Ok(()),
                    Err(why) if why.is_host_limit() => Err(None),
                    _ => Err(Some("the replay of the launch that it got wrong")),
                })
            }
        }
    }
}

impl Site {
    /// Lets a lane that a kernel could use serve the probation of an inherited quarantine. Until
    /// then no worker is started for it. True if the lane's tests or shadow runs are due.
    pub fn enlist(&mut self, lane: &Lane) -> bool {
        for unit in lane.units() {
            let is_all_of_it = unit == Unit::Lane(lane.id) || lane.share == Share::Whole;
            if let Some(case) = self.health.cases.get_mut(&unit)
                && case.standing.probation_at().is_some()
                && is_all_of_it
            {
                case.accused.get_or_insert(*lane);
            }
        }
        self.is_on_trial(lane) || self.health.state(lane, self.now) == HealthState::Probation
    }

    /// The same for a launch, since a quarantine or a lane may have come after its kernel's load.
    pub fn enlist_for(&mut self, job: &Job) {
        let is_waiting =
            |case: &Case| case.accused.is_none() && case.standing.probation_at().is_some();
        if self.health.cases.values().any(is_waiting) {
            job.terms.plan.lanes().for_each(|lane| _ = self.enlist(lane));
        }
    }

    /// Whether the lane is taking the tests that come before its shadow runs.
    pub fn is_on_trial(&self, lane: &Lane) -> bool {
        lane.units().iter().filter_map(|unit| self.health.cases.get(unit)).any(|case| {
            case.accused == Some(*lane)
                && case.standing.probation_at().is_some_and(|at| at <= self.now)
        })
    }

    /// Whether a shadow run of this job tells anything about the unit.
    pub fn may_shadow(&self, unit: Unit, job: &Job) -> bool {
        let is_fit = |case: &Case| !case.inherited || self.is_what_it_failed(case, job);
        self.health.cases.get(&unit).is_some_and(is_fit) && !self.is_flawed(job)
    }

    fn is_what_it_failed(&self, case: &Case, job: &Job) -> bool {
        case.grounds.kernel.is_none_or(|kernel| kernel == self.kernel_digest(job))
    }

    /// The unit's case, unless it was released meanwhile or an operator has taken it over.
    fn open_case(&mut self, unit: Unit) -> Option<&mut Case> {
        self.health.cases.get_mut(&unit).filter(|case| case.accused.is_some())
    }

    fn begin_shadowing(&mut self, unit: Unit) {
        let Some(case) = self.open_case(unit) else { return };
        let left = case
            .rules
            .shadow_runs
            .saturating_sub(case.grounds.probation.unwrap_or_default().agreed);
        // No replay has shown that it gets its kernel right.
        let least = u32::from(case.inherited && case.grounds.kernel.is_some());
        case.standing.begin_shadowing(left.max(least));
        self.notify(Notice::Probation(unit));
        self.release_if_served(unit);
    }

    pub fn shadow_agreed(&mut self, unit: Unit, job: &Job) {
        let lasts = self.health.cases.get(&unit).is_some_and(|it| self.is_what_it_failed(it, job));
        let now = self.now;
        let is_shadowing = |case: &&mut Case| case.standing.state(now) == HealthState::Probation;
        let Some(case) = self.open_case(unit).filter(is_shadowing) else { return };
        case.standing.shadow_agreed();
        if let Some(progress) = case.grounds.probation.as_mut().filter(|_| lasts) {
            progress.agreed = progress.agreed.saturating_add(1);
            let evidence = Evidence::Probation(unit, case.grounds);
            self.record(evidence);
        }
        self.release_if_served(unit);
    }

    /// Sends a probationer back to quarantine, for twice as long.
    pub fn relapse(&mut self, unit: Unit, failed: &str) {
        let now = self.now;
        let Some(case) = self.open_case(unit) else { return };
        case.standing.quarantine(case.rules.probation_after, now);
        let progress = ProbationProgress { relapses: case.standing.relapses(), agreed: 0 };
        case.grounds.probation = case.grounds.probation.map(|_| progress);
        case.grounds.refutable &= failed != KNOWN_ANSWERS;
        let evidence = Evidence::Probation(unit, case.grounds);
        self.notify(Notice::Quarantined(unit, format!("on probation, it failed {failed}")));
        self.record(evidence);
    }

    fn postpone_probation(&mut self, unit: Unit) {
        let now = self.now;
        let Some(Case { standing, rules, .. }) = self.open_case(unit) else { return };
        standing.resume(rules.probation_after, standing.relapses(), Duration::ZERO, now);
    }

    fn release_if_served(&mut self, unit: Unit) {
        if self.health.cases.get(&unit).is_some_and(|case| case.standing.has_served_probation()) {
            self.release(unit);
        }
    }
}
