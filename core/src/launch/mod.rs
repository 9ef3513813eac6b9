//! One launch, from its first placement until its last lane has answered.
//!
//! The caller has its result as soon as a quorum agrees. The launch then stays open, with its
//! inputs and outputs pinned, while late ballots are judged and dissenters examined.

mod aftermath;
mod bind;
mod controls;
mod criteria;
mod experiment;
mod inquiry;
mod nans;
mod place;
mod reconcile;
mod recover;
mod vote;

pub(crate) use aftermath::{LATE_FACTOR, LEAST_LATE};
pub(crate) use bind::{bind, check_sequence};

use crate::buffers::Buffers;
use crate::execution::{Execution, Job};
use crate::placement::Lanes;
use crate::site::Site;
use crate::{
    Answer, Arg, BufferId, Comparison, Entry, Error, Failure, Lane, LaneId, Part, Record, Ticket,
    Unit, ValueId,
};
use alloc::boxed::Box;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::time::Duration;
use experiment::Experiment;
use inquiry::Inquiry;
use nans::NanCheck;
use reconcile::Reconciliation;
use smallvec::SmallVec;

/// The lanes that still owe an earlier launch something, and so get no later one yet.
pub(crate) type Owing = SmallVec<[LaneId; 8]>;

#[derive(Debug)]
enum Phase {
    /// The next attempt begins at this moment, or later if `patient` and lanes are missing.
    Placing {
        not_before: Duration,
        patient: bool,
    },
    Voting,
    /// The vote is won. The outputs are on their way to the caller's check, or with it.
    Reviewing {
        asked: bool,
        verdict: Option<Result<(), String>>,
    },
    /// The lanes differ, and an experiment is to show whether the kernel is at fault. If it is
    /// not, the launch fails with this error, or with none goes back to its vote.
    Experimenting(Option<Error>),
    /// It will fail with this error, once that says how far apart the answers are.
    Measuring(Error),
    /// The caller has its result. Lanes count as late from this moment.
    Over {
        late_at: Duration,
    },
}

/// The working state beside each entry of the record.
#[derive(Debug)]
struct Seat {
    execution: Option<Execution>,
    altered_input: bool,
    blameless: bool,
    judged: bool,
}

/// A lane on probation, which runs the launch without voting.
#[derive(Debug)]
struct Shadow {
    unit: Unit,
    execution: Execution,
    result: Option<Result<Answer, Failure>>,
    nans: Option<NanCheck>,
}

#[derive(Debug)]
pub(crate) struct Launch {
    pub ticket: Ticket,
    job: Job,
    /// The buffers that a commit changes, and their new values.
    written: SmallVec<[(BufferId, ValueId); 3]>,
    /// The buffer behind each operand.
    operands: SmallVec<[Option<BufferId>; 6]>,
    review: bool,
    probe: Option<crate::Probe>,
    fields: criteria::Fields,
    /// For each output, how it may differ between lanes. Empty if none may.
    criteria: Vec<Option<Comparison>>,
    reconciliation: Reconciliation,
    record: Record,
    seats: SmallVec<[Seat; 3]>,
    shadows: Vec<Shadow>,
    inquiries: Vec<Inquiry>,
    /// The one that the launch itself waits for, or last did in this attempt.
    experiment: Option<Box<Experiment>>,
    phase: Phase,
    pool: usize,
    /// The latest attempt's two lanes each have half of their device.
    on_halves: bool,
    /// Lanes that a failover wants replaced.
    avoided: Lanes,
    /// Why the latest attempt failed.
    last_error: Option<Error>,
    /// The outputs have their digests, and dissent can be judged against them.
    decided: bool,
    closed: bool,
    began: Duration,
    attempt_began: Duration,
}

impl Launch {
    /// Moves an undecided launch on, and gives its result once it has one.
    pub fn advance(
        &mut self,
        site: &mut Site,
        buffers: &mut Buffers,
        owing: &Owing,
    ) -> Option<Result<(), Error>> {
        loop {
            let news = self.poll_lanes(site, owing);
            let next = match self.phase {
                Phase::Placing { not_before, patient } => self.place(site, not_before, patient),
                Phase::Voting if self.job.tolerant => self.reconcile(site),
                Phase::Experimenting(_) => self.finish_experiment(site),
                Phase::Measuring(_) => self.finish_measuring(site),
                Phase::Voting if news => self.count_votes(site),
                Phase::Reviewing { .. } => self.seek_approval(site),
                Phase::Voting | Phase::Over { .. } => Next::Wait,
            };
            match next {
                Next::Wait if self.widen_past_straggler(site) => {}
                Next::Wait => return None,
                Next::Again => {}
                Next::Commit => {
                    self.written
                        .iter()
                        .for_each(|&(buffer, value)| buffers.commit(site, buffer, value));
                    return Some(Ok(()));
                }
                Next::Fail(error) => {
                    self.retest_after_split(site, &error);
                    return Some(Err(self.name_operand(site, buffers, error)));
                }
            }
        }
    }

    /// Ends a message with the buffer that it is about, and the parameter that it was passed as.
    fn name_operand(&self, site: &Site, buffers: &Buffers, mut error: Error) -> Error {
        let Some(operand) = error.operand.take() else { return error };
        let Some(id) = self.operands.get(operand as usize) else { return error };
        let buffer = id.map(|id| buffers.get(id).map(|buffer| &buffer.about.name));
        let Ok(name) = buffer.unwrap_or(Ok(&site.status_name)) else { return error };
        error.message += &format!("; the buffer is `{name}`");
        let param = self.job.work.steps.iter().find_map(|step| {
            let signature = site.kernels.get(&step.kernel)?.signatures.first()?;
            let is_it =
                |arg: &Arg| matches!(*arg, Arg::Buffer { operand: it, .. } if it == operand);
            signature.matched(step).find(|((_, arg), _)| is_it(arg))
        });
        if let Some((_, param)) = param.filter(|(_, it)| !["", name].contains(&&*it.name)) {
            error.message += &format!(", passed as {param}");
        }
        error
    }

    pub fn reviewed(&mut self, answer: Result<(), String>) {
        if let Phase::Reviewing { verdict, .. } = &mut self.phase {
            *verdict = Some(answer);
        }
    }

    /// Drives each lane's execution. True if a seat got its result.
    fn poll_lanes(&mut self, site: &mut Site, owing: &Owing) -> bool {
        let mut poll = |execution: &mut Execution| {
            let free = execution.is_sent() || !owing.contains(&execution.lane.id);
            free.then(|| execution.poll(site, &self.job))?
        };
        let mut news = false;
        for (seat, entry) in self.seats.iter_mut().zip(&mut self.record.entries) {
            let Some(execution) = &mut seat.execution else { continue };
            let result = poll(execution);
            (entry.generation, seat.altered_input, seat.blameless) =
                (execution.generation, execution.altered_input, execution.blameless);
            if let Some(result) = result {
                entry.part = result.map_or_else(Part::Failed, Part::Voted);
                (seat.execution, news) = (None, true);
            }
        }
        for shadow in self.shadows.iter_mut().filter(|shadow| shadow.result.is_none()) {
            shadow.result = poll(&mut shadow.execution);
        }
        news
    }

    /// The lanes that have yet to answer this launch, or are being examined because of it.
    pub fn owing(&self) -> impl Iterator<Item = LaneId> {
        let seats = self.seats.iter().filter_map(|seat| seat.execution.as_ref());
        let shadows = self.shadows.iter().map(|shadow| &shadow.execution);
        let comparing = self.reconciliation.unfinished().map(|(_, lane)| lane.id);
        let examined = self.inquiries.iter().map(Inquiry::lane);
        let tested = self.experiment.as_ref().and_then(|it| it.lane_at_work()).map(|lane| lane.id);
        let running = seats.chain(shadows).map(|execution| execution.lane.id);
        running.chain(examined).chain(comparing).chain(tested)
    }

    /// Whether the lane has a ballot here that is yet to come, or to be judged by what it holds.
    pub fn may_examine(&self, lane: &Lane) -> bool {
        let will_be_judged = self.decided || matches!(self.phase, Phase::Voting);
        let is_open = |(entry, seat): (&Entry, &Seat)| {
            let has_begun =
                seat.execution.as_ref().map_or(entry.digests().is_some(), Execution::is_sent);
            entry.lane == *lane
                && entry.attempt == self.record.attempts
                && has_begun
                && !seat.judged
        };
        self.inquiries.iter().any(|inquiry| inquiry.lane() == lane.id)
            || (will_be_judged && self.record.entries.iter().zip(&self.seats).any(is_open))
    }

    pub fn has_lane(&self, lane: &Lane) -> bool {
        !self.closed && self.record.entries.iter().any(|entry| entry.lane.id == lane.id)
    }

    pub fn record(&self) -> &Record {
        &self.record
    }

    pub fn record_mut(&mut self) -> &mut Record {
        &mut self.record
    }

    pub fn is_closed(&self) -> bool {
        self.closed
    }

    pub fn bytes_written(&self) -> u64 {
        self.job.work.outputs().map(|(_, operand)| operand.len).fold(0, u64::saturating_add)
    }

    pub fn inputs(&self) -> impl Iterator<Item = ValueId> {
        self.job.work.inputs().map(|input| input.value)
    }

    /// The lanes of the latest attempt.
    pub fn placed(&self) -> impl Iterator<Item = Lane> {
        self.record.last_attempt().map(|entry| entry.lane)
    }
}

/// What one step of a launch leads to.
enum Next {
    Wait,
    Again,
    Commit,
    Fail(Error),
}
