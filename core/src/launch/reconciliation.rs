//! Votes with a tolerance, or on all but the NaNs of unlike devices, and measures how far lanes
//! differ where an exact vote has failed.
//!
//! One lane's answer is nominated. The nominee goes to the host, which needs it anyway because such
//! a result cannot be replayed, and from there to the other lanes, which need it anyway if it wins.
//! Each lane compares the nominee with its own answer, and endorses it or not.
//!
//! A kernel that has proved repeatable needs no nominee if all its lanes give equal digests. That
//! answer is logged for replay, as after an exact vote.

use super::attempts::Attempts;
use super::comparison::LaneComparison;
use super::criteria::OutputFields;
use super::examination::PaddingExperiment;
use super::vote::VoteOutcome;
use super::{criteria, vote};
use crate::operations::{SchedulerState, transfer};
use crate::protocol::{Comparison, Digests, Entry, Error, Failure, Outbox, Record, Version};
use crate::store::{LaunchSpec, PinnedSpec, Store, ValuePin};
use crate::timer::Timer;
use alloc::vec::Vec;
use core::time::Duration;
use tercet_voter::Difference;

/// There is at most one nominee, and endorsements are always of that one. Every nominee's values
/// stay pinned until the launch has settled.
#[derive(Debug)]
#[must_use = "its pins must be released"]
pub(super) struct Reconciliation {
    fields: OutputFields,
    /// For each output, how it may differ between lanes. Empty if none may.
    criteria: Vec<Option<Comparison>>,
    round: Round,
    pins: Vec<ValuePin>,
    /// All the differences seen in this launch.
    largest: Difference,
}

/// What belongs to one attempt.
#[derive(Debug, Default)]
struct Round {
    /// One for each lane that has answered.
    comparisons: Vec<LaneComparison>,
    nominee: Option<Vec<Version>>,
    /// Answers that were nominated, each with the number of ballots cast by then.
    tried: Vec<(Digests, usize)>,
    /// Answers whose lanes were too slow to send them. These are nominated again only last.
    overdue: Vec<Digests>,
    /// When enough ballots for a quorum were first in.
    enough_at: Option<Duration>,
    tried_nans: bool,
}

impl Reconciliation {
    pub fn new(fields: OutputFields, criteria: Vec<Option<Comparison>>) -> Self {
        let (round, pins, largest) = Default::default();
        Self { fields, criteria, round, pins, largest }
    }

    pub fn begin_attempt(&mut self) {
        self.round = Round::default();
    }

    pub fn unpin(self, store: &mut Store, out: &mut Outbox) {
        self.pins.into_iter().for_each(|pin| store.unpin(pin, out));
    }

    pub fn fields(&self) -> &OutputFields {
        &self.fields
    }

    pub fn largest_difference(&self) -> Difference {
        self.largest
    }

    /// The comparisons that are not over.
    pub fn unfinished(&self) -> impl Iterator<Item = &LaneComparison> {
        let nominee = self.round.nominee.as_deref().unwrap_or_default();
        self.round.comparisons.iter().filter(|comparison| comparison.is_unfinished(nominee))
    }

    pub fn is_comparing(&self) -> bool {
        self.unfinished().next().is_some()
    }

    /// Whether this entry's answer was compared to the end.
    pub fn was_compared(&self, entry: usize) -> bool {
        self.round.comparisons.iter().any(|it| it.entry() == entry && !it.is_abandoned())
    }

    /// Moves a vote with a tolerance on. For `is_suspect`, see [`vote::count_exact`].
    pub fn count(
        &mut self,
        state: &mut SchedulerState,
        spec: &LaunchSpec,
        attempts: &mut Attempts,
        is_suspect: bool,
    ) -> Result<VoteOutcome, Error> {
        self.compare(state, spec, attempts);
        let pending = attempts.has_pending();
        let winner = vote::winner(state, spec, attempts.record())?;
        let Some(nominee) = self.round.nominee.clone() else {
            let may_be_replayed =
                attempts.record().tolerant && !state.kernels.any(spec, |it| !it.is_repeatable());
            if let Some(winner) = &winner
                && may_be_replayed
                && self.round.tried.is_empty()
                && attempts.record().all_gave(winner)
            {
                return Ok(VoteOutcome::Won(winner.clone(), Vec::new()));
            }
            let wants_all = winner.is_none() || may_be_replayed;
            if wants_all && pending && !self.has_waited(&mut state.timer, attempts) {
                return Ok(VoteOutcome::Pending);
            }
            return Ok(match self.nominate(state, winner) {
                true => VoteOutcome::Progressed,
                false if pending => VoteOutcome::Pending,
                false => VoteOutcome::NoQuorum,
            });
        };
        let (mut on_host, must_save) = (Ok::<_, Failure>(true), state.policy.checkpoint.enabled);
        for version in nominee.iter().filter(|_| must_save) {
            let there = transfer::bring_to_host(state, version.value);
            on_host = on_host.and_then(|all| Ok(all && there?));
        }
        let answer: Digests = nominee.iter().map(|version| version.digest).collect();
        let (record, comparing) = (attempts.record(), self.is_comparing());
        let has_dissent = record.last_attempt().filter_map(Entry::choice).any(|it| *it != *answer);
        let is_overdue = self.set_aside_if_overdue(state, &nominee, &answer, record.quorum);
        Ok(match (winner.filter(|winner| *winner == answer), on_host) {
            _ if is_overdue => self.withdraw_nominee(attempts),
            (Some(_), _) if is_suspect && (pending || comparing) => VoteOutcome::Pending,
            (Some(_), _)
                if is_suspect
                    && has_dissent
                    && let Some(test) = PaddingExperiment::on_split(spec, record) =>
            {
                VoteOutcome::Doubtful(test)
            }
            (Some(winner), Ok(true)) => VoteOutcome::Won(winner, nominee),
            (Some(_), Ok(false)) => VoteOutcome::Pending,
            _ if comparing => VoteOutcome::Pending,
            _ => self.withdraw_nominee(attempts),
        })
    }

    /// Equal digests are the better evidence, so the other lanes get as long again as a quorum's
    /// worth of ballots took.
    fn has_waited(&mut self, timer: &mut Timer, attempts: &Attempts) -> bool {
        let record = attempts.record();
        if self.round.comparisons.len() < record.quorum.max(record.last_attempt().count() / 2 + 1) {
            return false;
        }
        let enough_at = *self.round.enough_at.get_or_insert(timer.now());
        timer.reached(enough_at.saturating_add(enough_at.saturating_sub(attempts.attempt_began())))
    }

    /// Puts an answer forward that has not been tried against these ballots. False if none is left.
    fn nominate(&mut self, state: &mut SchedulerState, preferred: Option<Digests>) -> bool {
        let Round { comparisons, nominee, tried, overdue, .. } = &mut self.round;
        let cast = comparisons.len();
        let untried =
            comparisons.iter_mut().filter(|it| !tried.contains(&(it.digests().clone(), cast)));
        let chosen = untried.min_by_key(|it| {
            (overdue.contains(it.digests()), Some(it.digests()) != preferred.as_ref(), it.entry())
        });
        let Some(chosen) = chosen else { return false };
        let (answer, mut versions) = (chosen.digests().clone(), Vec::new());
        for (output, &digest) in answer.iter().enumerate() {
            let pin = state.store.create(chosen.len_of(output), Some(digest));
            chosen.rename(state, output, pin.id());
            versions.push(Version { value: pin.id(), digest });
            self.pins.push(pin);
        }
        tried.push((answer, cast));
        *nominee = Some(versions);
        comparisons.iter_mut().for_each(LaneComparison::restart);
        true
    }

    fn withdraw_nominee(&mut self, attempts: &mut Attempts) -> VoteOutcome {
        self.round.nominee = None;
        attempts.withdraw_endorsements();
        VoteOutcome::Progressed
    }

    /// A lane that stops between its ballot and sending its answer must not hold up the others.
    fn set_aside_if_overdue(
        &mut self,
        state: &mut SchedulerState,
        nominee: &[Version],
        answer: &Digests,
        quorum: usize,
    ) -> bool {
        let Round { comparisons, tried, overdue, .. } = &mut self.round;
        let is_overdue = comparisons.iter().filter(|it| it.digests() != answer).count() >= quorum
            && !overdue.contains(answer)
            && !comparisons.iter().any(LaneComparison::is_sent)
            && nominee.iter().any(|version| transfer::is_fetch_overdue(state, version.value));
        if is_overdue {
            tried.retain(|(other, _)| other != answer);
            overdue.push(answer.clone());
        }
        is_overdue
    }

    /// Has each lane that has answered compare its answer with the nominee.
    pub fn compare(
        &mut self,
        state: &mut SchedulerState,
        spec: &LaunchSpec,
        attempts: &mut Attempts,
    ) {
        let (record, comparisons) = (attempts.record(), &mut self.round.comparisons);
        for (at, entry) in record.entries.iter().enumerate() {
            if entry.attempt == record.attempts
                && let Some(answer) = entry.answer()
                && comparisons.iter().all(|comparison| comparison.entry() != at)
            {
                comparisons.push(LaneComparison::new(at, entry.lane, answer, spec));
            }
        }
        self.poll_comparisons(state, spec, attempts);
    }

    fn poll_comparisons(
        &mut self,
        state: &mut SchedulerState,
        spec: &LaunchSpec,
        attempts: &mut Attempts,
    ) {
        let Round { comparisons, nominee: Some(nominee), .. } = &mut self.round else { return };
        let nominator = comparisons.iter().find(|it| it.gave(nominee)).map(LaneComparison::lane);
        let only_nans = spec.tolerant && !attempts.record().tolerant;
        for comparison in comparisons.iter_mut().filter(|it| it.is_unfinished(nominee)) {
            let Some(difference) = comparison.poll(state, nominee, &self.criteria) else {
                continue;
            };
            // A comparison of NaNs measures nothing.
            let measured = (!only_nans).then_some(difference);
            measured.iter().for_each(|difference| self.largest.merge(difference));
            if !comparison.gave(nominee) {
                // Like lanes must make the same NaNs.
                let is_like = nominator.is_some_and(|lane| lane.is_like(&comparison.lane()));
                let endorses = spec.tolerant && difference.is_close() && !(only_nans && is_like);
                attempts.note_comparison(comparison.entry(), endorses.then_some(nominee), measured);
            }
        }
    }

    /// After the caller has its result: compares late ballots with the winner. If there is no
    /// winner, only collects the replies that are on their way.
    pub fn settle(
        &mut self,
        state: &mut SchedulerState,
        spec: &LaunchSpec,
        attempts: &mut Attempts,
    ) {
        if self.criteria.is_empty() {
            return;
        }
        if attempts.is_decided() {
            return self.compare(state, spec, attempts);
        }
        self.poll_comparisons(state, spec, attempts);
        let nominee = self.round.nominee.as_deref().unwrap_or_default();
        self.round.comparisons.iter_mut().for_each(|it| it.abandon_if_idle(nominee));
    }

    /// Once in an attempt, lets unlike lanes that differ go on as if they had a tolerance for the
    /// NaNs that their devices make. True if they do.
    pub fn begin_comparing_nans(&mut self, spec: &mut PinnedSpec, record: &Record) -> bool {
        let differ = |a: &Entry, b: &Entry| a.digests() != b.digests() && !a.lane.is_like(&b.lane);
        let is_split = record.voters().any(|a| record.voters().any(|b| differ(a, b)));
        if !is_split || spec.tolerant || self.round.tried_nans {
            return false;
        }
        (self.criteria, self.round.tried_nans) =
            (criteria::for_nans(&spec.work, &self.fields), true);
        spec.set_tolerant(!self.criteria.is_empty());
        spec.tolerant
    }

    /// Goes back to an exact vote, if NaNs were being compared.
    pub fn stop_comparing_nans(&mut self, spec: &mut PinnedSpec, record: &Record) {
        if spec.tolerant && !record.tolerant {
            spec.set_tolerant(false);
            self.criteria.clear();
            self.round.tried.clear();
        }
    }

    /// Starts to find out how far apart the answers of an exact vote are. False if that cannot be.
    pub fn begin_measuring(
        &mut self,
        state: &mut SchedulerState,
        spec: &LaunchSpec,
        attempts: &mut Attempts,
    ) -> bool {
        self.criteria = criteria::for_measuring(&spec.work, &self.fields);
        self.compare(state, spec, attempts);
        self.criteria.iter().any(Option::is_some) && self.nominate(state, None)
    }
}
