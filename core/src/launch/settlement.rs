//! A launch whose caller has its result: late ballots, dissenters, and closing the record.

use super::examination::{Examination, ExaminationOutcome};
use super::lane_work::LaneWork;
use super::outputs::Outputs;
use super::{judgement, vote};
use crate::operations::SchedulerState;
use crate::protocol::{Lane, Outbox, QueueId, Record, Ticket};
use crate::store::{LaunchSpec, PinnedSpec};
use crate::timer::Timer;
use crate::workers::BusyQueues;
use alloc::vec::Vec;
use core::time::Duration;
use tercet_policies::Finding;

/// The states that follow those of `LaunchState`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum SettlementState {
    /// The record takes late ballots and findings.
    Open,
    /// The driver has the record. Replies that are on their way are still collected and judged.
    Closed,
}

/// The record is closed exactly once, and in bounded time. The pins are held until no lane is at
/// work for the launch.
#[derive(Debug)]
#[must_use = "its pins must be released"]
pub(crate) struct Settlement {
    phase: SettlementState,
    ticket: Ticket,
    /// Lanes count as late from this moment.
    late_at: Duration,
    spec: PinnedSpec,
    outputs: Outputs,
    lane_work: LaneWork,
    examinations: Vec<Examination>,
}

impl Settlement {
    pub(super) fn new(
        ticket: Ticket,
        spec: PinnedSpec,
        outputs: Outputs,
        mut lane_work: LaneWork,
        timer: &Timer,
    ) -> Self {
        let (phase, late_at) = (SettlementState::Open, lane_work.attempts.end(timer));
        Self { phase, ticket, late_at, spec, outputs, lane_work, examinations: Vec::new() }
    }

    pub fn ticket(&self) -> Ticket {
        self.ticket
    }

    pub fn record(&self) -> &Record {
        self.lane_work.attempts.record()
    }

    pub fn spec(&self) -> &LaunchSpec {
        &self.spec
    }

    pub fn late_at(&self) -> Duration {
        self.late_at
    }

    pub fn is_closed(&self) -> bool {
        self.phase == SettlementState::Closed
    }

    pub fn bytes_written(&self) -> u64 {
        let sizes =
            self.spec.work.output_sizes(vote::winning_shapes(self.record()).unwrap_or_default());
        sizes.map(|(len, _)| len).fold(0, u64::saturating_add)
    }

    /// The queues that have yet to answer this launch.
    pub fn running_queues(&self) -> impl Iterator<Item = QueueId> {
        self.lane_work.busy().map(|lane| self.spec.queue_on(&lane))
    }

    /// The queues that are being examined because of it.
    pub fn examined_queues(&self) -> impl Iterator<Item = QueueId> {
        self.examinations.iter().map(|examination| self.spec.queue_on(&examination.lane()))
    }

    pub fn busy_queues(&self) -> impl Iterator<Item = QueueId> {
        self.running_queues().chain(self.examined_queues())
    }

    /// Whether it has failed, and still keeps a quorum of lanes at work.
    pub fn is_abandoned(&self) -> bool {
        let attempts = &self.lane_work.attempts;
        !attempts.is_decided() && attempts.pending().count() >= self.record().quorum
    }

    /// Whether the launch may still want evidence from the lane's present worker.
    pub fn may_examine(&self, lane: &Lane) -> bool {
        let attempts = &self.lane_work.attempts;
        self.examinations.iter().any(|examination| examination.lane().id == lane.id)
            || (attempts.is_decided() && attempts.has_unjudged_ballot(lane))
    }

    /// Records a finding from outside the vote. False if it does not belong in this record.
    pub fn add_incident(&mut self, lane: Lane, finding: Finding) -> bool {
        !self.is_closed() && self.lane_work.attempts.add_incident(lane, finding)
    }

    /// Moves the launch on. True once nothing more can come of it, and it must be unpinned.
    pub fn advance(&mut self, state: &mut SchedulerState, busy: &BusyQueues) -> bool {
        self.lane_work.poll(state, &self.spec, busy);
        if self.is_closed() {
            self.lane_work.withdraw_unsent();
        }
        let LaneWork { attempts, reconciliation, experiment, .. } = &mut self.lane_work;
        experiment.iter_mut().for_each(|experiment| experiment.settle(state, &self.spec));
        reconciliation.settle(state, &self.spec, attempts);
        self.judge(state);
        self.examine(state);
        if !self.is_closed() {
            self.close_if_due(state);
        }
        self.is_closed() && self.busy_queues().next().is_none()
    }

    fn judge(&mut self, state: &mut SchedulerState) {
        let LaneWork { attempts, reconciliation, probation_runs, .. } = &mut self.lane_work;
        for at in 0..attempts.record().entries.len() {
            let is_comparing = reconciliation.unfinished().any(|it| it.entry() == at);
            if !is_comparing
                && attempts.take_for_judgement(at)
                && let Some(examination) =
                    judgement::judge_lane(state, &self.spec, attempts, reconciliation, at)
            {
                self.examinations.push(examination);
            }
        }
        probation_runs.judge(state, &self.spec, attempts, reconciliation.fields());
    }

    fn examine(&mut self, state: &mut SchedulerState) {
        let attempts = &mut self.lane_work.attempts;
        self.examinations.retain_mut(|examination| {
            let Some(winner) = &attempts.record().winner else { return true };
            match examination.poll(state, &self.spec, winner) {
                None => return true,
                Some(ExaminationOutcome::Judged(diagnosis)) => attempts.add_diagnosis(diagnosis),
                Some(ExaminationOutcome::Cleared) => attempts.endorse_winner(examination.lane().id),
            }
            false
        });
    }

    /// The record waits for ballots until they are late, and for examinations one deadline longer.
    fn close_if_due(&mut self, state: &mut SchedulerState) {
        let LaneWork { attempts, reconciliation, probation_runs, .. } = &self.lane_work;
        let answered = !attempts.has_pending() && probation_runs.is_empty();
        let examined = self.examinations.is_empty()
            && !reconciliation.is_comparing()
            && !self.record().placed().any(|lane| state.retests.contains(&lane));
        let examined_by = self.late_at.saturating_add(self.spec.rules().deadline.launch);
        if (answered || state.timer.reached(self.late_at))
            && (examined || state.timer.reached(examined_by))
        {
            // A lane that never got as far as the run would hold up each later launch in turn.
            let unsent = attempts.pending().filter(|execution| !execution.is_sent());
            unsent.for_each(|execution| {
                state.lanes.leave_behind(self.spec.queue_on(&execution.lane()))
            });
            self.close(&mut state.out);
            if !answered {
                // The lanes that were just given up on can now be judged.
                state.timer.wake_now();
            }
        }
    }

    /// Closes the record as it stands. A lane that has not been sent its run by now never will be.
    pub fn close(&mut self, out: &mut Outbox) {
        if !self.is_closed() {
            self.phase = SettlementState::Closed;
            self.lane_work.withdraw_unsent();
            out.close(self.ticket, self.record().clone());
        }
    }

    pub fn unpin(self, state: &mut SchedulerState) {
        self.outputs.unpin(&mut state.store, &mut state.out);
        self.lane_work.reconciliation.unpin(&mut state.store, &mut state.out);
        let spec = state.unpin(self.spec);
        state.store.recycle_work(spec.work);
    }
}
