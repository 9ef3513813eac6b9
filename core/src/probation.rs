//! The way back from quarantine: known answers, then the launch that the lane got wrong.
//! The shadow runs that follow belong to the launches that they accompany.

use crate::execution::Execution;
use crate::health::Exhibit;
use crate::lanes::Claim;
use crate::site::Site;
use crate::{Failure, Lane, Notice, Reply, Task, Unit};
use alloc::vec::Vec;

/// One known-answer test, on a lane that may have to start first.
#[derive(Debug)]
pub(crate) struct KnownAnswers {
    lane: Lane,
    claim: Option<Claim>,
}

impl KnownAnswers {
    pub fn new(lane: Lane) -> Self {
        Self { lane, claim: None }
    }

    pub fn is_sent(&self) -> bool {
        self.claim.is_some()
    }

    pub fn poll(&mut self, site: &mut Site) -> Option<Result<(), Failure>> {
        let Some(claim) = self.claim else {
            match site.bring_up(&self.lane) {
                Ok(up) => self.claim = up.then(|| site.ask(self.lane.id, Task::SelfTest)),
                Err(failure) => return Some(Err(failure)),
            }
            return None;
        };
        let reply = site.lanes.collect(claim)?;
        self.claim = None;
        Some(match reply {
            Reply::Passed => Ok(()),
            Reply::Failed(failure) => Err(failure),
            _ => Err(site.nonsense(&self.lane, "no result of its known-answer test")),
        })
    }
}

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "there is one for each lane on trial")]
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
        if site.health.cases.is_empty() {
            return;
        }
        let waiting = site.health.cases.iter().filter_map(|(&unit, case)| {
            Some((unit, case.standing.probation_at()?, case.accused?.0))
        });
        for (unit, due, lane) in waiting.collect::<Vec<_>>() {
            if self.trials.iter().all(|(other, _)| *other != unit) && site.reached(due) {
                self.trials.push((unit, Stage::KnownAnswers(KnownAnswers::new(lane))));
            }
        }
        self.trials.retain_mut(|(unit, stage)| {
            let Some(result) = stage.poll(site, *unit) else { return true };
            match result {
                Ok(()) => site.begin_shadowing(*unit),
                Err(failed) => site.relapse(*unit, failed),
            }
            // A relapse has set a new time, which the next pass must see.
            site.wake = site.now;
            false
        });
    }
}

impl Stage {
    /// When the trial is over: whether it passed, or what it failed.
    fn poll(&mut self, site: &mut Site, unit: Unit) -> Option<Result<(), &'static str>> {
        match self {
            Self::KnownAnswers(test) => {
                if test.poll(site)?.is_err() {
                    return Some(Err("its known-answer test"));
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
                let agreed =
                    execution.poll(site, job)?.is_ok_and(|answer| answer.digests == *right);
                site.unpin_job(job);
                Some(agreed.then_some(()).ok_or("the replay of the launch that it got wrong"))
            }
        }
    }
}

impl Site {
    fn begin_shadowing(&mut self, unit: Unit) {
        let Some(case) = self.health.cases.get_mut(&unit) else { return };
        let Some((_, rules)) = case.accused else { return };
        case.standing.begin_shadowing(&rules);
        self.notify(Notice::Probation(unit));
        self.release_if_served(unit);
    }

    pub fn shadow_agreed(&mut self, unit: Unit) {
        self.health.cases.entry(unit).and_modify(|case| case.standing.shadow_agreed());
        self.release_if_served(unit);
    }

    fn release_if_served(&mut self, unit: Unit) {
        if self.health.cases.get(&unit).is_some_and(|case| case.standing.has_served_probation()) {
            self.release(unit);
        }
    }
}
