//! A launch's record, and the run of each lane that the launch was placed on.

use crate::operations::SchedulerState;
use crate::operations::execution::Execution;
use crate::protocol::{
    Diagnosis, Digests, Entry, Failure, Lane, LaneId, Padding, Part, Record, Version,
};
use crate::store::LaunchSpec;
use crate::timer::{Timer, late_after};
use crate::workers::BusyQueues;
use alloc::boxed::Box;
use alloc::vec::Vec;
use core::time::Duration;
use smallvec::SmallVec;
use tercet_policies::{Action, ErrorKind, Finding};
use tercet_voter::Difference;

/// The working state beside one entry of the record.
#[derive(Debug)]
struct LaneRun {
    /// `None` once the run has its result, or was withdrawn.
    execution: Option<Execution>,
    altered_input: bool,
    blameless: bool,
    judged: bool,
}

/// There is one run for each entry of the record, in the same order. Each lane is judged once, by
/// its last entry, and only after the vote is decided.
#[derive(Debug)]
pub(super) struct Attempts {
    record: Record,
    runs: SmallVec<[LaneRun; 3]>,
    /// The winner is final, so dissent can be judged against it.
    decided: bool,
    launch_began: Duration,
    attempt_began: Duration,
}

impl Attempts {
    pub fn new(record: Record, now: Duration) -> Self {
        Self {
            record,
            runs: SmallVec::new(),
            decided: false,
            launch_began: now,
            attempt_began: now,
        }
    }

    pub fn record(&self) -> &Record {
        &self.record
    }

    pub fn launch_began(&self) -> Duration {
        self.launch_began
    }

    pub fn attempt_began(&self) -> Duration {
        self.attempt_began
    }

    /// Begins an attempt, which has no lanes yet.
    pub fn begin(&mut self, now: Duration) {
        self.record.attempts += 1;
        (self.record.winner, self.attempt_began) = (None, now);
    }

    /// Adds a lane to the latest attempt, for which the policy wants `replicas`.
    pub fn add_lane(&mut self, lane: Lane, on_half: bool, padding: Padding, replicas: usize) {
        let (attempt, is_first) =
            (self.record.attempts, self.record.last_attempt().next().is_none());
        self.record.entries.push(Entry {
            attempt,
            lane,
            generation: 0,
            padding: padding.byte,
            part: Part::Silent,
            endorsed: None,
            difference: None,
        });
        let execution = Some(Execution::vote(lane, attempt, on_half, is_first, padding));
        self.runs.push(LaneRun {
            execution,
            altered_input: false,
            blameless: false,
            judged: false,
        });
        self.record.degraded = self.record.last_attempt().count() < replicas;
    }

    /// Drives each lane's run. True if one got its result.
    pub fn poll(
        &mut self,
        state: &mut SchedulerState,
        spec: &LaunchSpec,
        busy: &BusyQueues,
    ) -> bool {
        let mut has_result = false;
        for (run, entry) in self.runs.iter_mut().zip(&mut self.record.entries) {
            let Some(execution) = &mut run.execution else { continue };
            let result = execution.poll_unless_busy(state, spec, busy);
            entry.generation = execution.generation();
            (run.altered_input, run.blameless) =
                (execution.altered_input(), execution.is_blameless());
            if let Some(result) = result {
                entry.part = result.map_or_else(Part::Failed, Part::Voted);
                (run.execution, has_result) = (None, true);
            }
        }
        has_result
    }

    /// The runs that have no result yet.
    pub fn pending(&self) -> impl Iterator<Item = &Execution> {
        self.runs.iter().filter_map(|run| run.execution.as_ref())
    }

    pub fn has_pending(&self) -> bool {
        self.pending().next().is_some()
    }

    /// Gives up the runs that their lanes have not been sent.
    pub fn withdraw_unsent(&mut self) {
        for run in &mut self.runs {
            run.execution.take_if(|execution| !execution.is_sent());
        }
    }

    /// Whether the lane's latest failure says nothing against it.
    pub fn is_blameless(&self, lane: &Lane) -> bool {
        let mut runs = self.record.entries.iter().zip(&self.runs);
        runs.rfind(|(entry, _)| entry.lane == *lane).is_some_and(|(entry, run)| {
            run.blameless || entry.failure().is_some_and(Failure::is_host_limit)
        })
    }

    /// Notes how an entry's answer compares with the nominee, and whether its lane `endorsed` that.
    pub fn note_comparison(
        &mut self,
        entry: usize,
        endorsed: Option<&[Version]>,
        difference: Option<Difference>,
    ) {
        if let Some(entry) = self.record.entries.get_mut(entry) {
            entry.endorsed = endorsed.map(|nominee| nominee.iter().map(|it| it.digest).collect());
            entry.difference = difference.map(Box::new);
        }
    }

    pub fn withdraw_endorsements(&mut self) {
        self.record.entries.iter_mut().for_each(|entry| entry.endorsed = None);
    }

    /// Counts the lane's last ballot as one for the winner.
    pub fn endorse_winner(&mut self, lane: LaneId) {
        let Record { entries, winner, .. } = &mut self.record;
        if let Some(entry) = entries.iter_mut().rfind(|entry| entry.lane.id == lane) {
            entry.endorsed = winner.as_deref().map(Box::from);
        }
    }

    pub fn note_recovery(&mut self, kind: ErrorKind, action: Action) {
        self.record.recovery.push((self.record.attempts, kind, action));
    }

    /// Notes the answer that won the latest attempt. Another attempt may still follow.
    pub fn note_winner(&mut self, winner: Digests) {
        self.record.winner = Some(winner);
    }

    pub fn decide(&mut self) {
        self.decided = true;
    }

    pub fn is_decided(&self) -> bool {
        self.decided
    }

    /// Notes that the caller has its result, and gives the moment from which lanes count as late.
    pub fn end(&mut self, timer: &Timer) -> Duration {
        self.record.to_quorum = timer.since(self.launch_began);
        self.attempt_began.saturating_add(late_after(timer.since(self.attempt_began)))
    }

    /// Whether the lane has cast a ballot in the latest attempt, or is about to, and is not judged.
    pub fn has_unjudged_ballot(&self, lane: &Lane) -> bool {
        self.record.entries.iter().zip(&self.runs).any(|(entry, run)| {
            let has_begun =
                run.execution.as_ref().map_or(entry.digests().is_some(), Execution::is_sent);
            entry.lane == *lane && entry.attempt == self.record.attempts && has_begun && !run.judged
        })
    }

    /// True, once, when this entry is its lane's last and the lane has no more to say.
    pub fn take_for_judgement(&mut self, at: usize) -> bool {
        let Some((entry, run)) = self.record.entries.get(at).zip(self.runs.get_mut(at)) else {
            return false;
        };
        let mut later = self.record.entries.iter().skip(at + 1);
        let is_due = self.decided
            && !run.judged
            && run.execution.is_none()
            && later.all(|later| later.lane != entry.lane);
        run.judged |= is_due;
        is_due
    }

    /// Whether an input changed under the kernel in this entry's run.
    pub fn altered_input(&self, at: usize) -> bool {
        self.runs.get(at).is_some_and(|run| run.altered_input)
    }

    pub fn add_diagnosis(&mut self, diagnosis: Diagnosis) {
        self.record.diagnoses.push(diagnosis);
    }

    /// Records a finding from outside the vote. False if the lane has no part in this launch.
    pub fn add_incident(&mut self, lane: Lane, finding: Finding) -> bool {
        let has_lane = self.record.entries.iter().any(|entry| entry.lane.id == lane.id);
        if has_lane {
            self.add_diagnosis(Diagnosis { lane, finding, differences: Vec::new() });
        }
        has_lane
    }
}
