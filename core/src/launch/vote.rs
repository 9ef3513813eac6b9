//! Counts an attempt's ballots, and logs the answer that wins.

use super::attempts::Attempts;
use super::examination::PaddingExperiment;
use crate::operations::SchedulerState;
use crate::protocol::{Answer, Digests, Dims, Error, Part, Record, Version, encode_shapes};
use crate::store::{LaunchSpec, LoggedLaunch};
use alloc::boxed::Box;
use alloc::format;
use alloc::vec::Vec;
use core::time::Duration;
use smallvec::SmallVec;
use tercet_voter::{Ballot, Checksummed, Digest, Seat, Vote};

/// How the vote of the latest attempt stands.
pub(super) enum VoteOutcome {
    /// More ballots or comparisons are to come.
    Pending,
    /// A step was taken, and the vote must be looked at again.
    Progressed,
    /// A quorum agrees, but may only have read the same garbage. This experiment will tell.
    Doubtful(Box<PaddingExperiment>),
    /// The answer, and if it was nominated the values that hold it.
    Won(Digests, Vec<Version>),
    /// Every lane has had its say, and no answer has a quorum.
    NoQuorum,
}

/// Counts an exact vote. If the kernel `is_suspect` of reading memory that nothing wrote, a quorum
/// is too little: two lanes can make the same of different garbage.
pub(super) fn count_exact(
    state: &mut SchedulerState,
    spec: &LaunchSpec,
    attempts: &Attempts,
    is_suspect: bool,
) -> Result<VoteOutcome, Error> {
    let (record, pending) = (attempts.record(), attempts.has_pending());
    Ok(match winner(state, spec, record)? {
        Some(_) if is_suspect && pending => VoteOutcome::Pending,
        Some(_) if is_suspect && let Some(test) = PaddingExperiment::on_split(spec, record) => {
            VoteOutcome::Doubtful(test)
        }
        Some(winner) => VoteOutcome::Won(winner, Vec::new()),
        None if pending => VoteOutcome::Pending,
        None => VoteOutcome::NoQuorum,
    })
}

/// The answer that the voter finds and the checker confirms. If they disagree, the runtime latches.
pub(super) fn winner(
    state: &mut SchedulerState,
    spec: &LaunchSpec,
    record: &Record,
) -> Result<Option<Digests>, Error> {
    let (mut seats, mut ballots) =
        (SmallVec::<[Seat; 5]>::new(), SmallVec::<[Ballot<'_>; 5]>::new());
    for entry in record.last_attempt() {
        let (lane, member) = (entry.lane.id.0, entry.lane.member(record.separation));
        seats.push(Seat { lane, generation: entry.generation, member });
        if let (&Part::Voted(Answer { subject, generation, .. }), Some(digests)) =
            (&entry.part, entry.choice())
        {
            ballots.push(Ballot { lane, generation, subject, digests });
        }
    }
    let vote = Vote {
        subject: spec.subject(record.attempts),
        seats: &seats,
        quorum: record.quorum,
        outputs: record.outputs.len(),
    };
    // `tercet_voter::tally`, unless fault injection has replaced it.
    let verdict = (state.tally)(&vote, &ballots);
    if !tercet_voter::confirm(&vote, &ballots, verdict) {
        let why = format!("the checker refused the voter's verdict on launch {}", spec.number);
        state.health.latch(why.clone(), &mut state.out);
        return Err(Error::internal(why));
    }
    Ok(verdict.winner().map(Digests::from_slice))
}

/// The status code that the winning lanes reported, and how long the slowest of them took.
pub(super) fn status_and_time(record: &Record) -> (u32, Duration) {
    let agreeing = record.winning_answers();
    agreeing.fold((0, Duration::ZERO), |(_, slowest), it| (it.status, slowest.max(it.elapsed)))
}

/// The shapes of the resizable outputs. They travel beside the digests, so they count only if they
/// are what the winner's last digest stands for.
pub(super) fn winning_shapes(record: &Record) -> Option<&[Dims]> {
    let voted = record.winner.as_ref()?.last();
    let mut shapes = record.winning_answers().map(|answer| &*answer.shapes);
    shapes.find(|shapes| shapes.is_empty() || voted == Some(&Digest::of(&encode_shapes(shapes))))
}

/// After a vote on digests: gives the outputs their digests, trusts the agreeing lanes' copies, and
/// logs the launch for replay.
pub(super) fn prove_and_log(
    state: &mut SchedulerState,
    spec: &LaunchSpec,
    attempts: &Attempts,
    winner: Digests,
    elapsed: Duration,
) {
    let (store, record) = (&mut state.store, attempts.record());
    let sizes = spec.work.output_sizes(winning_shapes(record).unwrap_or_default());
    for (((output, _), &digest), (len, _)) in spec.work.outputs().zip(&winner).zip(sizes) {
        store.update(output, |value| value.decide(digest, len));
        for entry in record.last_attempt().filter(|entry| record.agreed(entry)) {
            store.prove(output, spec.queue_on(&entry.lane));
        }
        // The agreeing lanes may all have died since they voted.
        if store.get(output).is_some_and(|value| !value.is_available()) {
            store.request_replay_plan();
        }
    }
    if state.policy.checkpoint.enabled {
        // A lane's own clock is not trusted beyond what the host saw.
        let cost = elapsed.min(state.timer.since(attempts.attempt_began()));
        let agreeing = || record.last_attempt().filter(|entry| record.agreed(entry));
        let winners = agreeing().map(|entry| entry.lane.id).collect();
        let padding = agreeing().next().map_or(0, |entry| entry.padding);
        let digests = Checksummed::new(winner);
        let logged = LoggedLaunch { spec: spec.clone(), digests, winners, padding, cost };
        store.log(logged, &mut state.kernels);
    }
}
