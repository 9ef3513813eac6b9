//! The experiments on a lane that was outvoted, its repair, and the finding that follows.

use super::controls::{Controls, Steadiness};
use super::experiment::{Conclusion, Experiment};
use super::nans::{Differs, NanCheck};
use crate::execution::{Execution, Job};
use crate::health::{Occasion, could_be_the_kernel};
use crate::lanes::Claim;
use crate::record::Digests;
use crate::retest::KnownAnswers;
use crate::site::Site;
use crate::store::Holding;
use crate::{ByteRanges, Command, Diagnosis, Entry, Lane, LaneId, Record, Reply, Task, Version};
use alloc::vec::Vec;
use core::time::Duration;
use tercet_policies::{Blame, Cause, Dissent, ErrorKind, Finding, Quarantine, Rerun};

/// Where control runs cannot clear the kernel, a quarantine takes this many times the strikes.
const STRIKES_WITHOUT_CONTROLS: usize = 3;

#[derive(Debug)]
enum Stage {
    Opening,
    /// Its inputs are being hashed again.
    Rehash(Vec<(Claim, Version)>),
    Rerun(Execution),
    /// It is steady, and unlike the lanes that won.
    Nans(NanCheck),
    KnownAnswers(KnownAnswers),
    /// A lane that won runs the launch with this lane's padding.
    Experiment(Experiment),
    /// Its outputs are put right one by one.
    Repair {
        output: usize,
        claim: Option<Claim>,
    },
    /// It runs the launch with its code loaded anew, which spares the other lanes of its worker.
    FreshCode(Execution),
    /// It takes the test in a fresh worker, and then runs the launch there.
    FreshTest(KnownAnswers),
    FreshRerun(Execution),
    /// This is the finding, unless it would lead to a quarantine that the kernel may be behind.
    Found(Finding),
    Controls(Finding),
}

pub(super) enum Outcome {
    /// The lane was not wrong: its answer differs only in the NaNs that its device makes.
    Cleared,
    Judged(Diagnosis),
}

#[derive(Debug)]
pub(super) struct Inquiry {
    lane: Lane,
    padding: u8,
    wrong: Digests,
    /// The kernel itself faulted there.
    trapped: bool,
    evidence: Dissent,
    /// When the launch began.
    began: Duration,
    stage: Stage,
    /// The stages of those names, until they begin.
    pub nans: Option<NanCheck>,
    pub experiment: Option<Experiment>,
    controls: Controls,
    differences: Vec<(usize, ByteRanges)>,
}

impl Inquiry {
    pub fn new(record: &Record, entry: &Entry, evidence: Dissent, began: Duration) -> Self {
        Self {
            lane: entry.lane,
            padding: entry.padding,
            wrong: entry.digests().unwrap_or_default().into(),
            trapped: entry.failure().is_some_and(|it| it.kind == ErrorKind::KernelFault),
            evidence,
            began,
            stage: Stage::Opening,
            nans: None,
            experiment: None,
            controls: Controls::new(record, &entry.lane),
            differences: Vec::new(),
        }
    }

    /// For a lane that needs no examination.
    pub fn with_finding(record: &Record, entry: &Entry, finding: Finding) -> Self {
        let inquiry = Self::new(record, entry, Dissent::default(), Duration::ZERO);
        Self { stage: Stage::Found(finding), ..inquiry }
    }

    pub fn lane(&self) -> LaneId {
        self.lane.id
    }

    pub fn poll(&mut self, site: &mut Site, job: &Job, winner: &Digests) -> Option<Outcome> {
        loop {
            let further = match &mut self.stage {
                Stage::Opening => Some(Stage::Rehash(rehash_inputs(site, &self.lane, job))),
                Stage::Rehash(asked) => {
                    asked.retain(|&(claim, input)| {
                        let reply = site.lanes.collect(claim);
                        self.evidence.input_damaged |=
                            matches!(reply, Some(Reply::Hashed(d)) if d != input.digest);
                        reply.is_none()
                    });
                    asked.is_empty().then_some(())?;
                    (!self.evidence.input_damaged).then(|| match job.tolerant {
                        true => Stage::KnownAnswers(KnownAnswers::new(self.lane)),
                        false => Stage::Rerun(self.rerun()),
                    })
                }
                Stage::Rerun(execution) => {
                    self.evidence.rerun = match execution.poll(site, job)? {
                        Ok(answer) if answer.digests == *winner => Rerun::Agreed,
                        Ok(answer) if answer.digests == self.wrong => Rerun::SameWrong,
                        Ok(_) => Rerun::OtherWrong,
                        Err(_) => Rerun::Unfinished,
                    };
                    match (self.evidence.rerun, self.nans.take()) {
                        (Rerun::SameWrong, Some(check)) => Some(Stage::Nans(check)),
                        (Rerun::SameWrong | Rerun::OtherWrong, _) => {
                            Some(Stage::KnownAnswers(KnownAnswers::new(self.lane)))
                        }
                        // What is left in work-group memory differs from run to run.
                        _ if site.has_uncleared_local(job) => {
                            self.experiment.take().map(Stage::Experiment)
                        }
                        _ => None,
                    }
                }
                Stage::Nans(check) => match check.poll(site, job, winner)? {
                    Differs::OnlyInNans => return Some(Outcome::Cleared),
                    Differs::Otherwise => Some(Stage::KnownAnswers(KnownAnswers::new(self.lane))),
                    Differs::Unknown => {
                        self.leave_open();
                        None
                    }
                },
                Stage::KnownAnswers(test) => {
                    let failure = test.poll(site)?.err();
                    self.evidence.failed_known_answers =
                        failure.is_some_and(|f| f.kind == ErrorKind::Mismatch);
                    let unexplained = !self.evidence.failed_known_answers;
                    self.experiment.take().filter(|_| unexplained).map(Stage::Experiment)
                }
                Stage::Experiment(experiment) => {
                    match experiment.poll(site, job)? {
                        Conclusion::Follows(_) => self.evidence.reads_undefined = true,
                        // With a tolerance, answers may vary.
                        _ if job.tolerant => {}
                        Conclusion::Unchanged => {}
                        Conclusion::Changed | Conclusion::Unsteady
                            if site.has_uncleared_local(job) =>
                        {
                            self.evidence.kernel_unsteady = true
                        }
                        Conclusion::Changed => {}
                        Conclusion::Unsteady | Conclusion::Unfinished => self.leave_open(),
                    }
                    None
                }
                Stage::Repair { .. } => {
                    self.repair(site, job, winner)?;
                    Some(self.after_repair(site, job))
                }
                Stage::FreshCode(execution) => Some(match execution.poll(site, job)? {
                    Ok(answer) if answer.digests == *winner => self.cured(site, job),
                    _ => Stage::FreshTest(KnownAnswers::in_fresh_worker(self.lane, false)),
                }),
                Stage::FreshTest(test) => {
                    let result = test.poll(site)?;
                    self.evidence.failed_known_answers =
                        result.as_ref().is_err_and(|f| f.kind == ErrorKind::Mismatch);
                    Some(match result {
                        Ok(()) if job.tolerant => Stage::Found(site.note_cure(&self.lane)),
                        Ok(()) => Stage::FreshRerun(self.rerun()),
                        Err(why) if why.kind == ErrorKind::Mismatch => {
                            Stage::Found(self.judge(site, job))
                        }
                        Err(_) => self.untried(site, job),
                    })
                }
                Stage::FreshRerun(execution) => Some(match execution.poll(site, job)? {
                    Ok(answer) if answer.digests == *winner => self.cured(site, job),
                    Ok(_) => Stage::Found(self.judge(site, job)),
                    Err(_) => self.untried(site, job),
                }),
                &mut Stage::Found(finding) => {
                    let is_last =
                        site.strikes(&self.lane) + 1 >= job.terms.rules.quarantine.strikes;
                    if !(is_last
                        && could_be_the_kernel(finding)
                        && site.health.is_serving(&self.lane))
                    {
                        return Some(self.conclude(site, job, winner, finding, false));
                    }
                    Some(Stage::Controls(finding))
                }
                &mut Stage::Controls(finding) => {
                    let steadiness = self.controls.poll(site, job)?;
                    let (finding, inconclusive) = self.weigh(site, job, finding, steadiness);
                    return Some(self.conclude(site, job, winner, finding, inconclusive));
                }
            };
            self.stage = further.unwrap_or(Stage::Repair { output: 0, claim: None });
        }
    }

    fn rerun(&self) -> Execution {
        Execution::probe(self.lane, Some(self.padding.into()))
    }

    fn judge(&self, site: &Site, job: &Job) -> Finding {
        let explained = site.already_explained(&self.lane, job, self.began);
        let explained = explained.filter(|_| !self.evidence.failed_known_answers);
        explained.unwrap_or_else(|| self.evidence.judge())
    }

    /// Whether a fresh worker that is right would clear the lane. Answers that vary are too likely
    /// to be right by chance, unless the first strike is also the last.
    fn could_be_its_worker(&self, job: &Job) -> bool {
        let has_one_chance = job.terms.rules.quarantine.strikes == 1;
        self.evidence.rerun == Rerun::SameWrong
            || (self.evidence.rerun == Rerun::OtherWrong && has_one_chance)
    }

    /// Tries a fresh worker if the lane stays wrong, and nothing else explains that.
    fn after_repair(&self, site: &mut Site, job: &Job) -> Stage {
        let finding = self.judge(site, job);
        let is_unexplained = finding.blame != Blame::Kernel
            && finding.cause != Cause::Memory
            && self.could_be_its_worker(job)
            && !site.has_repeatable_fault(&self.lane);
        let failed_test = self.evidence.failed_known_answers;
        let has_siblings = site.lanes.worker(self.lane.worker).is_some_and(|w| w.lanes.len() > 1);
        if !(failed_test || is_unexplained) || !site.health.is_serving(&self.lane) {
            Stage::Found(finding)
        } else if has_siblings && !failed_test {
            site.out.push_back(Command::ForgetCode(self.lane.id));
            site.reload_code(self.lane.id);
            Stage::FreshCode(self.rerun())
        } else {
            Stage::FreshTest(KnownAnswers::in_fresh_worker(self.lane, false))
        }
    }

    /// The fresh worker gave no answer, so the old one may still have been the cause.
    fn untried(&mut self, site: &Site, job: &Job) -> Stage {
        self.leave_open();
        Stage::Found(self.judge(site, job))
    }

    fn cured(&mut self, site: &mut Site, job: &Job) -> Stage {
        let is_cured = self.could_be_its_worker(job) && !self.evidence.kernel_unsteady;
        let finding = if is_cured { site.note_cure(&self.lane) } else { self.judge(site, job) };
        self.evidence.rerun = Rerun::Agreed;
        Stage::Found(finding)
    }

    /// What becomes of a last strike after the control runs, and whether it is still inconclusive.
    fn weigh(
        &self,
        site: &Site,
        job: &Job,
        finding: Finding,
        steadiness: Steadiness,
    ) -> (Finding, bool) {
        let (mut dissents, unit) = (site.dissents(job), site.unit_of(&self.lane));
        // A lane that is in quarantine has been taken to explain its own dissents.
        dissents
            .forget(|unit| site.health.cases.get(unit).is_some_and(|it| !it.standing.is_serving()));
        let enough = STRIKES_WITHOUT_CONTROLS * job.terms.rules.quarantine.strikes;
        let has_enough = site.strikes(&self.lane) + 1 >= enough.min(Quarantine::MAX_STRIKES);
        let others_dissent = dissents.is_spread(self.controls.placed, site.now)
            && !dissents.stands_out(unit, site.now);
        // Only a lane with this one's layout of memory, or its order of work-items, could show these.
        let is_beyond_controls =
            self.trapped || (site.uses_atomics(job) && !self.controls.has_twin);
        match steadiness {
            Steadiness::Unsteady => (Finding::NONDETERMINISTIC, false),
            _ if is_beyond_controls => (Finding::BAD_MATCH, false),
            Steadiness::Unknown if !has_enough => (finding, true),
            _ => (finding, others_dissent),
        }
    }

    fn conclude(
        &mut self,
        site: &mut Site,
        job: &Job,
        winner: &Digests,
        finding: Finding,
        inconclusive: bool,
    ) -> Outcome {
        let repeatable = self.evidence.rerun == Rerun::SameWrong;
        site.sanction(
            &self.lane,
            finding,
            Some(Occasion { job, winner: Some(winner), repeatable, inconclusive }),
        );
        let differences = core::mem::take(&mut self.differences);
        Outcome::Judged(Diagnosis { lane: self.lane, finding, differences })
    }

    /// What might have cleared the lane could not be done, so its rerun does not count against it.
    fn leave_open(&mut self) {
        (self.evidence.rerun, self.evidence.stands_out) = (Rerun::Unfinished, false);
    }

    /// Sends the lane the right bytes, which also shows where its own were wrong. A repair that
    /// fails is harmless: the lane's copy stays unproven, so no launch uses it.
    fn repair(&mut self, site: &mut Site, job: &Job, winner: &Digests) -> Option<()> {
        let Stage::Repair { output, claim } = &mut self.stage else { return None };
        // After a vote with a tolerance, the lane got the winner in order to compare it.
        let outputs = || job.work.outputs().zip(winner).filter(|_| !job.tolerant);
        while let Some(((value, _), &digest)) = outputs().nth(*output) {
            let holding = site.store.get(value).and_then(|v| v.holding(self.lane.id));
            let still_held = matches!(holding, Some(Holding::Unproven(_)));
            if let Some(sent) = *claim {
                if let Reply::Loaded(ranges) = site.lanes.collect(sent)? {
                    self.differences.push((*output, ranges));
                }
                *claim = None;
            } else if self.wrong.get(*output) == Some(&digest) {
                site.store.prove(value, self.lane.id);
            } else if still_held && let Ok(on_host) = site.bring_to_host(value) {
                on_host.then_some(())?;
                site.mark_loading(&self.lane, value);
                let load = site.load_task(Version { value, digest });
                *claim = Some(site.ask(self.lane.id, load));
                return None;
            }
            *output += 1;
        }
        Some(())
    }
}

fn rehash_inputs(site: &mut Site, lane: &Lane, job: &Job) -> Vec<(Claim, Version)> {
    let mut asked = Vec::new();
    for input in job.work.inputs() {
        if site
            .store
            .get(input.value)
            .is_some_and(|value| value.holding(lane.id) == Some(Holding::Verified))
        {
            asked.push((site.ask(lane.id, Task::Hash(input.value)), input));
        }
    }
    asked
}
