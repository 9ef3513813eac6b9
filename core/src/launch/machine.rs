//! The states of a launch, from its admission to the caller's result.

use super::examination::{Conclusion, PaddingExperiment};
use super::lane_work::LaneWork;
use super::outputs::Outputs;
use super::placer::Placer;
use super::recovery::Remedy;
use super::settlement::Settlement;
use super::vote::VoteOutcome;
use super::{explain, placer, recovery, transaction, vote};
use crate::operations::maintenance::rerun;
use crate::operations::{SchedulerState, kernel_blame, planning, transfer};
use crate::protocol::{
    BufferId, Command, Digests, Dims, Entry, Error, Lane, Part, Record, Sequence, Ticket,
    Transfers, Version, Work,
};
use crate::store::{Kernel, LaunchSpec, PinnedSpec};
use crate::workers::{BusyQueues, Purpose};
use alloc::boxed::Box;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::time::Duration;
use smallvec::SmallVec;
use tercet_policies::{Action, Blame, ErrorKind, Finding};
use tercet_voter::Digest;

/// The states until the caller has its result; a [`Settlement`] holds the later ones.
/// `docs/reference/architecture.md` has the diagram.
#[derive(Debug)]
enum LaunchState {
    /// The next attempt begins at `not_before`. If too few lanes are left then, the launch recovers
    /// as from a failed attempt, unless it `waits_for_lanes`.
    Placing { not_before: Duration, waits_for_lanes: bool },
    /// The lanes are running the launch, or comparing their answers.
    Voting,
    /// The lanes differ, and a padding experiment is to show whether the kernel reads memory that
    /// nothing wrote. If not, `Some(error)` fails the launch, and `None` returns to the vote that
    /// it had won.
    Experimenting(Option<Error>),
    /// The launch will fail with this error, once that says how far apart the answers are.
    Measuring(Error),
    /// The vote is won. The outputs are on their way to the caller's acceptance check, or with it.
    Reviewing { asked: bool, verdict: Option<Result<(), String>> },
    /// The result is accepted, and a transaction's reads are on their way to the host.
    Reading,
}

/// What one step of a launch leads to.
enum Next {
    Wait,
    Again,
    Commit,
    Fail(Error),
}

/// A launch whose caller is still waiting.
#[derive(Debug)]
#[must_use = "it must be settled, which releases its pins"]
pub(crate) struct Launch {
    phase: LaunchState,
    ticket: Ticket,
    /// That of the sequence.
    checksum: u64,
    spec: PinnedSpec,
    /// The buffer behind each operand.
    buffers: SmallVec<[Option<BufferId>; 6]>,
    needs_review: bool,
    transfers: Transfers,
    outputs: Outputs,
    placer: Placer,
    lane_work: LaneWork,
    /// Why the attempt before this one failed.
    last_error: Option<Error>,
}

/// What a launch was asked for and what it committed, for the check of its call.
pub(crate) struct Commit<'a> {
    pub checksum: u64,
    pub work: &'a Work,
    pub buffers: &'a [Option<BufferId>],
    pub needs_review: bool,
    pub transfers: &'a Transfers,
    pub winner: &'a [Digest],
    /// Those of the resizable outputs.
    pub shapes: &'a [Dims],
}

impl Launch {
    pub(super) fn new(
        ticket: Ticket,
        spec: PinnedSpec,
        sequence: &mut Sequence,
        outputs: Outputs,
        lane_work: LaneWork,
    ) -> Self {
        Self {
            phase: LaunchState::Placing { not_before: Duration::ZERO, waits_for_lanes: false },
            ticket,
            checksum: sequence.checksum,
            spec,
            buffers: core::mem::take(&mut sequence.buffers),
            needs_review: sequence.review,
            transfers: core::mem::take(&mut sequence.transfers),
            outputs,
            placer: Placer::new(sequence.probe.take()),
            lane_work,
            last_error: None,
        }
    }

    /// Moves the launch on, and gives its result once it has one. Lanes that are `busy` with an
    /// earlier launch are sent nothing yet.
    pub fn advance(
        &mut self,
        state: &mut SchedulerState,
        busy: &BusyQueues,
    ) -> Option<Result<(), Error>> {
        loop {
            let has_result = self.lane_work.poll(state, &self.spec, busy);
            let next = match self.phase {
                LaunchState::Placing { not_before, waits_for_lanes } => {
                    self.place(state, not_before, waits_for_lanes)
                }
                LaunchState::Voting if has_result || self.spec.tolerant => self.count_votes(state),
                LaunchState::Voting => Next::Wait,
                LaunchState::Experimenting(_) => self.poll_experiment(state),
                LaunchState::Measuring(_) => self.poll_measuring(state),
                LaunchState::Reviewing { .. } => self.poll_review(state),
                LaunchState::Reading => self.poll_reads(state),
            };
            match next {
                Next::Wait if self.widen_past_straggler(state) => {}
                Next::Wait => return None,
                Next::Again => {}
                Next::Commit => {
                    transaction::commit(state, &self.transfers, &self.outputs);
                    return Some(Ok(()));
                }
                Next::Fail(error) => {
                    recovery::retest_after_split(state, &self.spec, self.record(), &error);
                    let error = explain::with_operand(error, state, &self.spec.work, &self.buffers);
                    return Some(Err(error));
                }
            }
        }
    }

    /// Hands the launch on once its caller has the result.
    pub fn settle(self, state: &mut SchedulerState) -> Settlement {
        if !self.is_decided() {
            self.leave_suspects(state);
        }
        Settlement::new(self.ticket, self.spec, self.outputs, self.lane_work, &state.timer)
    }

    fn leave_suspects(&self, state: &mut SchedulerState) {
        if state.suspects.remove_launch(self.spec.number) {
            state.timer.wake_now();
        }
    }

    /// Whether its vote is won, so that it has no more work for the lanes.
    pub fn is_decided(&self) -> bool {
        self.lane_work.attempts.is_decided()
    }

    pub fn spec(&self) -> &LaunchSpec {
        &self.spec
    }

    pub fn commit(&self) -> Commit<'_> {
        let Self { checksum, needs_review, ref buffers, ref transfers, .. } = *self;
        let (work, record) = (&*self.spec.work, self.record());
        let winner = record.winner.as_deref().unwrap_or_default();
        let shapes = (!work.shapes.is_empty()).then(|| vote::winning_shapes(record)).flatten();
        let shapes = shapes.unwrap_or_default();
        Commit { checksum, work, buffers, needs_review, transfers, winner, shapes }
    }

    pub fn began(&self) -> Duration {
        self.lane_work.attempts.launch_began()
    }

    pub fn transfers(&self) -> &Transfers {
        &self.transfers
    }

    pub fn record(&self) -> &Record {
        self.lane_work.attempts.record()
    }

    fn place(&mut self, state: &mut SchedulerState, not_before: Duration, waits: bool) -> Next {
        if state.health.has_common_cause(state.now()) {
            let message = "launches are stopped: so many lanes failed at once that the cause must be \
                           common to them (power, cooling, the driver or the host)";
            return Next::Fail(Error::new(ErrorKind::NoDevice, Blame::Host, message));
        }
        if !state.timer.reached(not_before) {
            return Next::Wait;
        }
        // A device whose sensors advise waiting is used only if there is no quorum without it, and
        // the policy would sooner fail than wait.
        let (spec, record) = (&self.spec, self.lane_work.attempts.record());
        let advised = |lane: &Lane| state.health.should_wait(lane).is_none();
        let lanes = self.placer.choose(state, spec, record, advised).or_else(|| {
            let waits =
                waits || recovery::next_action(spec, record, ErrorKind::NoDevice) == Action::Wait;
            if waits { None } else { self.placer.choose(state, spec, record, |_| true) }
        });
        let Some(lanes) = lanes else {
            return if waits {
                Next::Wait
            } else {
                self.recover(state, planning::shortage(state, &spec.policy))
            };
        };
        if let Err(failure) = placer::check_memory(&state.topology, &spec.work, &lanes) {
            self.placer.avoid(lanes);
            return self.recover(state, failure.into());
        }
        self.begin_attempt(state, &lanes);
        Next::Again
    }

    fn begin_attempt(&mut self, state: &mut SchedulerState, lanes: &[Lane]) {
        (self.phase, self.lane_work.experiment) = (LaunchState::Voting, None);
        self.lane_work.reconciliation.begin_attempt();
        self.placer.begin_attempt(state, &self.spec, &mut self.lane_work.attempts, lanes);
        if self.record().attempts == 1 {
            self.lane_work.probation_runs.begin(state, &self.spec);
        }
    }

    fn count_votes(&mut self, state: &mut SchedulerState) -> Next {
        let LaneWork { attempts, reconciliation, experiment, .. } = &mut self.lane_work;
        let is_suspect =
            experiment.is_none() && state.kernels.any(&self.spec, Kernel::reads_undefined);
        let outcome = match self.spec.tolerant {
            true => reconciliation.count(state, &self.spec, attempts, is_suspect),
            false => vote::count_exact(state, &self.spec, attempts, is_suspect),
        };
        match outcome {
            Err(error) => Next::Fail(error),
            Ok(VoteOutcome::Pending) => Next::Wait,
            Ok(VoteOutcome::Progressed) => Next::Again,
            Ok(VoteOutcome::Doubtful(experiment)) => self.begin_experiment(experiment, None),
            Ok(VoteOutcome::Won(winner, values)) => self.take_winner(state, winner, &values),
            Ok(VoteOutcome::NoQuorum) => self.end_attempt(state),
        }
    }

    /// A pair has no lane to spare. When one lane has answered and the other takes too long, a
    /// third joins them. True if one did.
    fn widen_past_straggler(&mut self, state: &mut SchedulerState) -> bool {
        let parts = || self.record().last_attempt().map(|entry| &entry.part);
        let is_stalled = matches!(self.phase, LaunchState::Voting)
            && parts().count() == 2
            && parts().any(|part| matches!(part, Part::Voted(_)))
            && parts().any(|part| *part == Part::Silent);
        let patience = self.spec.rules().deadline.attempt.min(state.budget.allowed() / 2);
        is_stalled
            && !self.placer.is_on_halves()
            && state.timer.reached(self.lane_work.attempts.attempt_began().saturating_add(patience))
            && self.widen(state)
    }

    /// Adds the lanes that could still give the leading answer a quorum. True if there are any.
    fn widen(&mut self, state: &mut SchedulerState) -> bool {
        let Some(lanes) = self.placer.widened(state, &self.spec, self.record()) else {
            return false;
        };
        if self.placer.is_on_halves() {
            // No third lane is apart from both halves, so all vote anew on their own partitions.
            self.begin_attempt(state, &lanes);
        } else {
            let new = lanes.get(self.record().placed().count()..).unwrap_or_default();
            self.placer.add_lanes(state, &self.spec, &mut self.lane_work.attempts, new);
        }
        true
    }

    /// Every lane has had its say, and there is no quorum.
    fn end_attempt(&mut self, state: &mut SchedulerState) -> Next {
        let answers = self.record().last_attempt().filter_map(Entry::answer);
        if answers.filter(|answer| answer.is_unsteady).count() >= self.record().quorum {
            return self.fail_unsteady(state);
        }
        self.lane_work
            .reconciliation
            .stop_comparing_nans(&mut self.spec, self.lane_work.attempts.record());
        if self.widen(state)
            || self
                .lane_work
                .reconciliation
                .begin_comparing_nans(&mut self.spec, self.lane_work.attempts.record())
        {
            return Next::Again;
        }
        let error = explain::failed_attempt(state, &self.spec, self.record());
        if error.kind == ErrorKind::Mismatch {
            // With no winner no lane is examined, and a damaged input would spoil every retry.
            for voter in self.record().voters() {
                transfer::rehash_inputs(state, self.spec.queue_on(&voter.lane), &self.spec.work);
            }
        }
        self.recover(state, error)
    }

    /// Enough lanes for a quorum each gave two answers to the same work. No retry can help.
    fn fail_unsteady(&self, state: &mut SchedulerState) -> Next {
        kernel_blame::blame(state, &self.spec, None);
        Next::Fail(explain::unsteady_function(self.record()))
    }

    fn recover(&mut self, state: &mut SchedulerState, mut error: Error) -> Next {
        if state.store.has_lost_input(&self.spec.work) {
            return Next::Fail(error);
        }
        let attempts = &mut self.lane_work.attempts;
        let remedy = recovery::apply_policy(state, &self.spec, attempts, &mut self.placer, &error);
        if let Remedy::Retry { pause, waits_for_lanes } = remedy {
            self.phase =
                LaunchState::Placing { not_before: state.timer.after(pause), waits_for_lanes };
            self.last_error = Some(error);
            // It may wait for long, and must not keep a worker to itself meanwhile.
            if waits_for_lanes && !state.suspects.is_empty() {
                state.suspects.clear(self.spec.number);
                state.timer.wake_now();
            }
            return Next::Again;
        }
        if let Some(earlier) = self.last_error.take().filter(|_| error.kind == ErrorKind::NoDevice)
        {
            error.message += &format!(". Before that, {earlier}");
        }
        if matches!(error.kind, ErrorKind::Mismatch | ErrorKind::Numerics)
            && let Some(experiment) = PaddingExperiment::on_split(&self.spec, self.record())
        {
            return self.begin_experiment(experiment, Some(error));
        }
        self.begin_measuring(state, error)
    }

    fn begin_experiment(
        &mut self,
        experiment: Box<PaddingExperiment>,
        error: Option<Error>,
    ) -> Next {
        (self.phase, self.lane_work.experiment) =
            (LaunchState::Experimenting(error), Some(experiment));
        Next::Again
    }

    fn poll_experiment(&mut self, state: &mut SchedulerState) -> Next {
        let conclusion =
            self.lane_work.experiment.as_mut().and_then(|it| it.poll(state, &self.spec));
        match (conclusion, &self.phase) {
            (None, _) => Next::Wait,
            (Some(Conclusion::Follows(region)), _) => {
                kernel_blame::blame_undefined_read(state, &self.spec, None);
                Next::Fail(explain::undefined_read(&self.spec, self.record(), region))
            }
            (_, LaunchState::Experimenting(Some(error))) => {
                self.begin_measuring(state, error.clone())
            }
            _ => {
                self.phase = LaunchState::Voting;
                if self.spec.tolerant { Next::Again } else { self.count_votes(state) }
            }
        }
    }

    /// Fails the launch, but first finds out how far apart the answers are, if that could help.
    fn begin_measuring(&mut self, state: &mut SchedulerState, error: Error) -> Next {
        let LaneWork { attempts, reconciliation, .. } = &mut self.lane_work;
        if !matches!(error.kind, ErrorKind::Nondeterministic | ErrorKind::Numerics) {
            Next::Fail(error)
        } else if self.spec.tolerant {
            Next::Fail(explain::with_difference(error, reconciliation.largest_difference()))
        } else if reconciliation.begin_measuring(state, &self.spec, attempts) {
            self.phase = LaunchState::Measuring(error);
            Next::Again
        } else {
            Next::Fail(error)
        }
    }

    fn poll_measuring(&mut self, state: &mut SchedulerState) -> Next {
        let LaneWork { attempts, reconciliation, .. } = &mut self.lane_work;
        reconciliation.compare(state, &self.spec, attempts);
        match &self.phase {
            LaunchState::Measuring(error) if !reconciliation.is_comparing() => Next::Fail(
                explain::with_difference(error.clone(), reconciliation.largest_difference()),
            ),
            _ => Next::Wait,
        }
    }

    /// If the answer that won was nominated, `values` hold it.
    fn take_winner(
        &mut self,
        state: &mut SchedulerState,
        winner: Digests,
        values: &[Version],
    ) -> Next {
        self.lane_work.attempts.note_winner(winner.clone());
        let (code, elapsed) = vote::status_and_time(self.record());
        if code != 0 {
            let message =
                format!("the kernel reported error code {code}; its outputs were discarded");
            let error = Error::new(ErrorKind::KernelReported, Blame::Kernel, message);
            // Another attempt must not begin while a lane is still busy with this one.
            let retries =
                recovery::next_action(&self.spec, self.record(), error.kind) != Action::Fail;
            if retries && self.lane_work.busy().next().is_some() {
                return Next::Wait;
            }
            return self.recover(state, Error { code: Some(code), ..error });
        }
        if self.spec.repeats && self.record().winning_answers().all(|it| it.is_unsteady) {
            return self.fail_unsteady(state);
        }
        if !self.spec.work.shapes.is_empty() {
            let Some(shapes) = vote::winning_shapes(self.lane_work.attempts.record()) else {
                let message = "the lanes reported output shapes that differ from those voted for";
                return Next::Fail(Error::new(ErrorKind::Mismatch, Blame::Unknown, message));
            };
            self.outputs.resize(&self.spec.work, shapes);
            rerun::remember(state, &self.spec, &winner);
        }
        if self.spec.repeats {
            state.kernels.update_each(self.spec.kernels(), |it| it.note_repeated(self.spec.digest));
        }
        if self.record().tolerant {
            let was_equal = self.record().attempts == 1 && self.record().all_gave(&winner);
            state.kernels.update_each(self.spec.kernels(), |it| it.note_tolerant_vote(was_equal));
        }
        match values {
            [] => vote::prove_and_log(state, &self.spec, &self.lane_work.attempts, winner, elapsed),
            values => self.outputs.substitute(values),
        }
        self.lane_work.attempts.decide();
        self.leave_suspects(state);
        state.kernels.update_each(self.spec.kernels(), Kernel::note_won_vote);
        if !self.needs_review {
            return self.begin_reads(state);
        }
        self.phase = LaunchState::Reviewing { asked: false, verdict: None };
        Next::Again
    }

    fn poll_review(&mut self, state: &mut SchedulerState) -> Next {
        let LaunchState::Reviewing { asked, verdict } = &mut self.phase else { return Next::Wait };
        match verdict.take() {
            Some(Ok(())) => self.begin_reads(state),
            Some(Err(why)) => {
                let message = format!("the acceptance check refused the result: {why}");
                Next::Fail(Error::new(ErrorKind::KernelReported, Blame::Kernel, message))
            }
            None if *asked => Next::Wait,
            None => match self.outputs.bring_to_host(state) {
                Err(failure) => Next::Fail(failure.into()),
                Ok(None) => Next::Wait,
                Ok(Some(outputs)) => {
                    *asked = true;
                    state.out.push(Command::Review(self.ticket, outputs));
                    Next::Wait
                }
            },
        }
    }

    fn begin_reads(&mut self, state: &mut SchedulerState) -> Next {
        if self.transfers.reads.is_empty() {
            return Next::Commit;
        }
        transaction::check_reads(state, &self.transfers, &self.outputs);
        self.phase = LaunchState::Reading;
        Next::Again
    }

    fn poll_reads(&mut self, state: &mut SchedulerState) -> Next {
        match transaction::bring_reads(state, &self.transfers, &self.outputs) {
            Ok(true) => Next::Commit,
            Ok(false) => Next::Wait,
            Err(failure) => Next::Fail(failure.into()),
        }
    }

    /// Takes in the answer of the caller's acceptance check.
    pub fn reviewed(&mut self, answer: Result<(), String>) {
        if let LaunchState::Reviewing { verdict, .. } = &mut self.phase {
            *verdict = Some(answer);
        }
    }

    /// Whether the launch may still want evidence from the lane's present worker.
    pub fn may_examine(&self, lane: &Lane) -> bool {
        (matches!(self.phase, LaunchState::Voting) || self.is_decided())
            && self.lane_work.attempts.has_unjudged_ballot(lane)
    }

    /// Records a finding from outside the vote. False if it does not belong in this record.
    pub fn add_incident(&mut self, lane: Lane, finding: Finding) -> bool {
        self.lane_work.attempts.add_incident(lane, finding)
    }

    /// The error for a launch that its deadline cut short.
    pub fn explain_deadline(&self, state: &SchedulerState) -> Error {
        let situation = match &self.phase {
            LaunchState::Measuring(error) | LaunchState::Experimenting(Some(error)) => {
                return error.clone();
            }
            LaunchState::Placing { .. } => planning::shortage(state, &self.spec.policy).message,
            LaunchState::Voting => {
                let silent =
                    || self.record().last_attempt().filter(|entry| entry.part == Part::Silent);
                let names: Vec<_> = silent().map(|entry| state.lane_name(&entry.lane)).collect();
                let is_behind_another = |entry: &Entry| {
                    let task = state.queues.current(self.spec.queue_on(&entry.lane));
                    task.and_then(Purpose::vote).is_some_and(|other| other != self.spec.number)
                };
                let why =
                    if silent().all(is_behind_another) { ", busy with other work" } else { "" };
                format!("no answer yet from {}{why}", names.join(", "))
            }
            LaunchState::Experimenting(None) => "its lanes differed, and were being tested".into(),
            LaunchState::Reviewing { .. } => "its acceptance check had not answered".into(),
            LaunchState::Reading => "its reads had not arrived".into(),
        };
        explain::missed_deadline(&self.lane_work.attempts, &situation, self.last_error.as_ref())
    }
}
