//! One launch, from its first placement until its last lane has answered.
//!
//! The caller has its result as soon as a quorum agrees. The launch then stays open, with its
//! inputs and outputs pinned, while late ballots are judged and dissenters examined.

mod aftermath;
mod bind;
mod criteria;
mod inquiry;
mod place;
mod reconcile;
mod recover;
mod vote;

pub(crate) use bind::{bind, check_sequence};

use crate::buffers::Buffers;
use crate::execution::{Execution, Job};
use crate::placement::Lanes;
use crate::site::Site;
use crate::{
    Answer, BufferId, Comparison, Error, Failure, Lane, LaneId, Part, Record, Ticket, Unit, ValueId,
};
use alloc::string::String;
use alloc::vec::Vec;
use core::time::Duration;
use inquiry::Inquiry;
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
}

#[derive(Debug)]
pub(crate) struct Launch {
    pub ticket: Ticket,
    job: Job,
    /// The buffers that a commit changes, and their new values.
    written: SmallVec<[(BufferId, ValueId); 3]>,
    review: bool,
    fields: criteria::Fields,
    /// For each output, how it may differ between lanes. Empty if none may.
    criteria: Vec<Option<Comparison>>,
    reconciliation: Reconciliation,
    record: Record,
    seats: SmallVec<[Seat; 3]>,
    shadows: Vec<Shadow>,
    inquiries: Vec<Inquiry>,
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
                Phase::Measuring(_) => self.finish_measuring(site),
                Phase::Voting if news => self.count_votes(site),
                Phase::Reviewing { .. } => self.seek_approval(site),
                Phase::Voting | Phase::Over { .. } => Next::Wait,
            };
            match next {
                Next::Wait => return None,
                Next::Again => {}
                Next::Commit => {
                    self.written
                        .iter()
                        .for_each(|&(buffer, value)| buffers.commit(site, buffer, value));
                    return Some(Ok(()));
                }
                Next::Fail(error) => return Some(Err(error)),
            }
        }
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
        seats.chain(shadows).map(|execution| execution.lane.id).chain(examined).chain(comparing)
    }

    pub fn has_lane(&self, lane: &Lane) -> bool {
        !self.closed && self.record.entries.iter().any(|entry| entry.lane.id == lane.id)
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
