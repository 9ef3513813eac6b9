//! The experiments on a lane that was outvoted, and then its repair.

use super::experiment::{Conclusion, Experiment, has_uncleared_local};
use super::nans::{Differs, NanCheck};
use crate::execution::{Execution, Job};
use crate::lanes::Claim;
use crate::probation::KnownAnswers;
use crate::record::Digests;
use crate::site::Site;
use crate::store::Holding;
use crate::{ByteRanges, Diagnosis, Entry, Lane, LaneId, Reply, Task, Version};
use alloc::vec::Vec;
use core::time::Duration;
use tercet_policies::{Dissent, ErrorKind, Finding, Rerun};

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
    /// Judged. Its outputs are put right one by one.
    Repair {
        finding: Finding,
        output: usize,
        claim: Option<Claim>,
    },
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
    evidence: Dissent,
    /// When the launch began.
    began: Duration,
    stage: Stage,
    /// The stages of those names, until they begin.
    nans: Option<NanCheck>,
    experiment: Option<Experiment>,
    differences: Vec<(usize, ByteRanges)>,
}

impl Inquiry {
    pub fn new(
        entry: &Entry,
        evidence: Dissent,
        began: Duration,
        nans: Option<NanCheck>,
        experiment: Option<Experiment>,
    ) -> Self {
        let (stage, differences) = (Stage::Opening, Vec::new());
        let (&Entry { lane, padding, .. }, wrong) =
            (entry, entry.digests().unwrap_or_default().into());
        Self { lane, padding, wrong, evidence, began, stage, nans, experiment, differences }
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
                        false => {
                            Stage::Rerun(Execution::probe(self.lane, Some(self.padding.into())))
                        }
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
                        _ if has_uncleared_local(site, job) => {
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
                            if has_uncleared_local(site, job) =>
                        {
                            self.evidence.kernel_unsteady = true
                        }
                        Conclusion::Changed => {}
                        Conclusion::Unsteady | Conclusion::Unfinished => self.leave_open(),
                    }
                    None
                }
                Stage::Repair { .. } => return self.repair(site, job, winner).map(Outcome::Judged),
            };
            self.stage = further.unwrap_or_else(|| {
                let explained = site.already_explained(&self.lane, job, self.began);
                let explained = explained.filter(|_| !self.evidence.failed_known_answers);
                let finding = explained.unwrap_or_else(|| self.evidence.judge());
                site.sanction(&self.lane, finding, Some((job, winner)));
                Stage::Repair { finding, output: 0, claim: None }
            });
        }
    }

    /// What might have cleared the lane could not be done, so its rerun does not count against it.
    fn leave_open(&mut self) {
        (self.evidence.rerun, self.evidence.stands_out) = (Rerun::Unfinished, false);
    }

    /// Sends the lane the right bytes, which also shows where its own were wrong. A repair that
    /// fails is harmless: the lane's copy stays unproven, so no launch uses it.
    fn repair(&mut self, site: &mut Site, job: &Job, winner: &Digests) -> Option<Diagnosis> {
        let Stage::Repair { finding, output, claim } = &mut self.stage else { return None };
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
                *claim = Some(site.ask(self.lane.id, Task::Load(Version { value, digest })));
                return None;
            }
            *output += 1;
        }
        let differences = core::mem::take(&mut self.differences);
        Some(Diagnosis { lane: self.lane, finding: *finding, differences })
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
