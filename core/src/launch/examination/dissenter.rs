//! The experiments on a lane that was outvoted, its repair, and the finding that follows.

use super::controls::{ControlRuns, Steadiness};
use super::experiment::{Conclusion, PaddingExperiment};
use super::nans::{Differs, NanCheck};
use super::repair::Repair;
use crate::operations::execution::Execution;
use crate::operations::known_answers::KnownAnswerTest;
use crate::operations::quarantine::FindingContext;
use crate::operations::{SchedulerState, sanctions};
use crate::protocol::{
    ByteRanges, Command, Diagnosis, Digests, Entry, Lane, QueueId, Record, Reply, Task, Version,
    Work,
};
use crate::store::{Kernel, LaunchSpec};
use crate::workers::ReplyKey;
use alloc::vec::Vec;
use core::time::Duration;
use tercet_policies::{Blame, Cause, Dissent, ErrorKind, Finding, Quarantine, Rerun};

/// Where control runs cannot clear the kernel, a quarantine takes this many times the strikes.
const STRIKES_WITHOUT_CONTROLS: usize = 3;

/// The stages in their order. A stage is skipped when the earlier ones leave nothing for it to
/// show.
#[derive(Debug)]
enum Stage {
    Start,
    /// The lane hashes its inputs again.
    Rehash(Vec<(ReplyKey, Version)>),
    /// The lane runs the launch again.
    Rerun(Execution),
    /// The lane repeats its answer, and is unlike the lanes that won.
    Nans(NanCheck),
    KnownAnswers(KnownAnswerTest),
    /// A lane that won runs the launch with this lane's padding.
    Experiment(PaddingExperiment),
    Repair(Repair),
    /// The lane runs the launch with its code loaded anew, which spares its worker's other lanes.
    FreshCode(Execution),
    /// The lane takes the known-answer test in a fresh worker, and then runs the launch there.
    FreshTest(KnownAnswerTest),
    FreshRerun(Execution),
    /// This is the finding, unless it would quarantine the lane for what may be the kernel's fault.
    Found(Finding),
    /// In that case control runs come first.
    Controls(Finding),
}

pub(in crate::launch) enum ExaminationOutcome {
    /// The lane was not wrong: its answer differs only in the NaNs that its device makes.
    Cleared,
    Judged(Diagnosis),
}

/// Ends in exactly one outcome, and applies at most one sanction.
#[derive(Debug)]
pub(in crate::launch) struct Examination {
    lane: Lane,
    padding: u8,
    wrong: Digests,
    /// The kernel itself faulted on the lane.
    trapped: bool,
    /// The lane was out of service, so its worker is not ruled out as the cause.
    kept_its_worker: bool,
    evidence: Dissent,
    /// When the launch began.
    began: Duration,
    stage: Stage,
    /// These two wait here until their stages begin.
    nan_check: Option<NanCheck>,
    experiment: Option<PaddingExperiment>,
    controls: ControlRuns,
    differences: Vec<(usize, ByteRanges)>,
}

impl Examination {
    /// Examines the lane of `entry`, in a launch that `began` then.
    pub fn new(
        record: &Record,
        entry: &Entry,
        evidence: Dissent,
        began: Duration,
        nan_check: Option<NanCheck>,
        experiment: Option<PaddingExperiment>,
    ) -> Self {
        Self {
            lane: entry.lane,
            padding: entry.padding,
            wrong: entry.digests().unwrap_or_default().into(),
            trapped: entry.failure().is_some_and(|it| it.kind == ErrorKind::KernelFault),
            kept_its_worker: false,
            evidence,
            began,
            stage: Stage::Start,
            nan_check,
            experiment,
            controls: ControlRuns::new(record, &entry.lane),
            differences: Vec::new(),
        }
    }

    /// For a lane whose fault is already known.
    pub fn with_finding(record: &Record, entry: &Entry, finding: Finding) -> Self {
        let blank = Self::new(record, entry, Dissent::default(), Duration::ZERO, None, None);
        Self { stage: Stage::Found(finding), ..blank }
    }

    pub fn lane(&self) -> Lane {
        self.lane
    }

    pub fn poll(
        &mut self,
        state: &mut SchedulerState,
        spec: &LaunchSpec,
        winner: &Digests,
    ) -> Option<ExaminationOutcome> {
        let queue = spec.queue_on(&self.lane);
        loop {
            // `None` ends the experiments, and goes on to the repair.
            let further = match &mut self.stage {
                Stage::Start => Some(Stage::Rehash(ask_for_hashes(state, queue, &spec.work))),
                Stage::Rehash(asked) => {
                    asked.retain(|&(key, input)| {
                        let reply = state.queues.collect(key);
                        self.evidence.input_damaged |=
                            matches!(reply, Some(Reply::Hashed(d)) if d != input.digest);
                        reply.is_none()
                    });
                    asked.is_empty().then_some(())?;
                    (!self.evidence.input_damaged).then(|| match spec.tolerant {
                        true => self.known_answers(spec),
                        false => Stage::Rerun(self.rerun()),
                    })
                }
                Stage::Rerun(execution) => {
                    self.evidence.rerun = match execution.poll(state, spec)? {
                        Ok(answer) if answer.digests == *winner => Rerun::Agreed,
                        Ok(answer) if answer.digests == self.wrong => Rerun::SameWrong,
                        Ok(_) => Rerun::OtherWrong,
                        Err(_) => Rerun::Unfinished,
                    };
                    match (self.evidence.rerun, self.nan_check.take()) {
                        (Rerun::SameWrong, Some(check)) => Some(Stage::Nans(check)),
                        (Rerun::SameWrong | Rerun::OtherWrong, _) => Some(self.known_answers(spec)),
                        // What is left in work-group memory differs from run to run.
                        _ if state.kernels.any(spec, Kernel::has_uncleared_local) => {
                            self.experiment.take().map(Stage::Experiment)
                        }
                        _ => None,
                    }
                }
                Stage::Nans(check) => match check.poll(state, spec, winner)? {
                    Differs::OnlyInNans => return Some(ExaminationOutcome::Cleared),
                    Differs::Otherwise => Some(self.known_answers(spec)),
                    Differs::Unknown => {
                        self.discount_rerun();
                        None
                    }
                },
                Stage::KnownAnswers(test) => {
                    let failure = test.poll(state)?.err();
                    self.evidence.failed_known_answers =
                        failure.is_some_and(|f| f.kind == ErrorKind::Mismatch);
                    let unexplained = !self.evidence.failed_known_answers;
                    self.experiment.take().filter(|_| unexplained).map(Stage::Experiment)
                }
                Stage::Experiment(experiment) => {
                    match experiment.poll(state, spec)? {
                        Conclusion::Follows(_) => self.evidence.reads_undefined = true,
                        // With a tolerance, answers may vary.
                        _ if spec.tolerant => {}
                        Conclusion::Unchanged => {}
                        Conclusion::Changed | Conclusion::Unsteady
                            if state.kernels.any(spec, Kernel::has_uncleared_local) =>
                        {
                            self.evidence.kernel_unsteady = true
                        }
                        Conclusion::Changed | Conclusion::Unsteady | Conclusion::Unfinished => {
                            self.discount_rerun()
                        }
                    }
                    None
                }
                Stage::Repair(repair) => {
                    self.differences = repair.poll(state, spec, queue, &self.wrong, winner)?;
                    Some(self.after_repair(state, spec))
                }
                Stage::FreshCode(execution) => Some(match execution.poll(state, spec)? {
                    Ok(answer) if answer.digests == *winner => self.cured(state, spec),
                    _ => Stage::FreshTest(KnownAnswerTest::in_fresh_worker(self.lane, false)),
                }),
                Stage::FreshTest(test) => {
                    let result = test.poll(state)?;
                    self.evidence.failed_known_answers =
                        result.as_ref().is_err_and(|f| f.kind == ErrorKind::Mismatch);
                    Some(match result {
                        Ok(()) if spec.tolerant => Stage::Found(self.note_cure(state)),
                        Ok(()) => Stage::FreshRerun(self.rerun()),
                        Err(why) if why.kind == ErrorKind::Mismatch => {
                            Stage::Found(self.judge(state, spec))
                        }
                        Err(_) => self.judge_without_fresh_worker(state, spec),
                    })
                }
                Stage::FreshRerun(execution) => Some(match execution.poll(state, spec)? {
                    Ok(answer) if answer.digests == *winner => self.cured(state, spec),
                    Ok(answer) => {
                        if answer.digests != self.wrong {
                            self.evidence.rerun = Rerun::OtherWrong;
                        }
                        Stage::Found(self.judge(state, spec))
                    }
                    Err(_) => self.judge_without_fresh_worker(state, spec),
                }),
                &mut Stage::Found(finding) => {
                    let is_last = sanctions::strikes(state, &self.lane) + 1
                        >= spec.rules().quarantine.strikes;
                    if !(is_last
                        && sanctions::could_be_the_kernel(finding)
                        && state.health.is_serving(&self.lane))
                    {
                        return Some(self.conclude(state, spec, winner, finding, false));
                    }
                    Some(Stage::Controls(finding))
                }
                &mut Stage::Controls(finding) => {
                    let steadiness = self.controls.poll(state, spec)?;
                    let (finding, inconclusive) =
                        self.weigh_controls(state, spec, finding, steadiness);
                    return Some(self.conclude(state, spec, winner, finding, inconclusive));
                }
            };
            self.stage = further.unwrap_or(Stage::Repair(Repair::default()));
        }
    }

    fn known_answers(&self, spec: &LaunchSpec) -> Stage {
        Stage::KnownAnswers(KnownAnswerTest::new(self.lane, spec.queue))
    }

    fn rerun(&self) -> Execution {
        Execution::digests_only(self.lane, Some(self.padding.into()))
    }

    fn judge(&self, state: &SchedulerState, spec: &LaunchSpec) -> Finding {
        let explained =
            sanctions::already_explained(&state.store, self.lane.id, &spec.work, self.began);
        let explained = explained.filter(|_| !self.evidence.failed_known_answers);
        explained.unwrap_or_else(|| self.evidence.judge())
    }

    /// Whether a right answer in a fresh worker would clear the lane. A lane whose answers vary may
    /// be right by chance, so it gets that chance only if its first strike would also be its last.
    fn could_be_its_worker(&self, spec: &LaunchSpec) -> bool {
        let has_one_chance = spec.rules().quarantine.strikes == 1;
        self.evidence.rerun == Rerun::SameWrong
            || (self.evidence.rerun == Rerun::OtherWrong && has_one_chance)
    }

    /// Tries a fresh worker if the lane stays wrong, and nothing else explains that.
    fn after_repair(&mut self, state: &mut SchedulerState, spec: &LaunchSpec) -> Stage {
        let finding = self.judge(state, spec);
        let is_unexplained = finding.blame != Blame::Kernel
            && finding.cause != Cause::Memory
            && self.could_be_its_worker(spec)
            && !sanctions::has_repeatable_fault(state, &self.lane);
        let failed_test = self.evidence.failed_known_answers;
        let has_siblings = state.workers.is_shared(self.lane.worker);
        self.kept_its_worker = is_unexplained && !state.health.is_serving(&self.lane);
        if !(failed_test || is_unexplained) || !state.health.is_serving(&self.lane) {
            Stage::Found(finding)
        } else if has_siblings && !failed_test {
            state.out.push(Command::ForgetCode(self.lane.id));
            state.kernels.reload_on(self.lane.id);
            // Launches on the lane's other queues must ask for their kernels again.
            state.timer.wake_now();
            Stage::FreshCode(self.rerun())
        } else {
            Stage::FreshTest(KnownAnswerTest::in_fresh_worker(self.lane, false))
        }
    }

    /// The fresh worker gave no answer, so the old one may still have been the cause.
    fn judge_without_fresh_worker(&mut self, state: &SchedulerState, spec: &LaunchSpec) -> Stage {
        self.discount_rerun();
        Stage::Found(self.judge(state, spec))
    }

    fn note_cure(&self, state: &mut SchedulerState) -> Finding {
        state.health.note_cure(self.lane.id, &state.policy, &state.timer)
    }

    /// Fresh code or a fresh worker gave the right answer.
    fn cured(&mut self, state: &mut SchedulerState, spec: &LaunchSpec) -> Stage {
        let is_cured = self.could_be_its_worker(spec) && !self.evidence.kernel_unsteady;
        let finding = if is_cured { self.note_cure(state) } else { self.judge(state, spec) };
        self.evidence.rerun = Rerun::Agreed;
        Stage::Found(finding)
    }

    /// What becomes of a last strike after the control runs, and whether it is still inconclusive.
    fn weigh_controls(
        &self,
        state: &SchedulerState,
        spec: &LaunchSpec,
        finding: Finding,
        steadiness: Steadiness,
    ) -> (Finding, bool) {
        let (mut dissents, unit) =
            (state.flaws.dissents(spec, &state.kernels), state.lanes.unit_of(&self.lane));
        // A lane that is in quarantine has been taken to explain its own dissents.
        dissents.forget(|unit| state.health.record(*unit).is_some_and(|it| !it.is_serving()));
        let enough = STRIKES_WITHOUT_CONTROLS * spec.rules().quarantine.strikes;
        let has_enough =
            sanctions::strikes(state, &self.lane) + 1 >= enough.min(Quarantine::MAX_STRIKES);
        let others_dissent = self.controls.is_spread(&dissents, state.now())
            && !dissents.stands_out(unit, state.now());
        // A trap depends on the lane's layout of memory, and atomics on its order of work-items,
        // so control runs on other lanes cannot reproduce them.
        let is_beyond_controls = self.trapped
            || (state.kernels.any(spec, Kernel::uses_atomics) && !self.controls.has_like_lane());
        // A race can pass the control runs, since it depends on how each lane's threads happen to
        // be scheduled. Unless the lane repeats one wrong answer, only more dissents tell.
        let could_be_rare_race = matches!(finding.cause, Cause::Transient | Cause::DataDependent)
            && self.evidence.rerun != Rerun::SameWrong
            && state.kernels.any(spec, Kernel::may_race);
        match steadiness {
            Steadiness::Unsteady => (Finding::NONDETERMINISTIC, false),
            _ if is_beyond_controls => (Finding::BAD_MATCH, false),
            Steadiness::Doubtful => (finding, true),
            Steadiness::Unknown if !has_enough => (finding, true),
            Steadiness::Steady if could_be_rare_race && !has_enough => (finding, true),
            _ => (finding, others_dissent),
        }
    }

    fn conclude(
        &mut self,
        state: &mut SchedulerState,
        spec: &LaunchSpec,
        winner: &Digests,
        finding: Finding,
        inconclusive: bool,
    ) -> ExaminationOutcome {
        let repeatable = self.evidence.rerun == Rerun::SameWrong && !self.kept_its_worker;
        let context = FindingContext { spec, winner: Some(winner), repeatable, inconclusive };
        sanctions::apply(state, &self.lane, finding, Some(context));
        let differences = core::mem::take(&mut self.differences);
        ExaminationOutcome::Judged(Diagnosis { lane: self.lane, finding, differences })
    }

    /// What might have cleared the lane could not be done, so its rerun does not count against it.
    fn discount_rerun(&mut self) {
        (self.evidence.rerun, self.evidence.stands_out) = (Rerun::Unfinished, false);
    }
}

/// Has the lane hash again each input that it is trusted to hold. The replies must be collected.
fn ask_for_hashes(
    state: &mut SchedulerState,
    queue: QueueId,
    work: &Work,
) -> Vec<(ReplyKey, Version)> {
    let mut asked = Vec::new();
    for input in work.inputs() {
        if state.store.is_verified_on(input.value, queue) {
            asked.push((state.ask(queue, Task::Hash(input.value)), input));
        }
    }
    asked
}
