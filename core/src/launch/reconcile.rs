//! Voting with a tolerance, or on all but the NaNs of unlike devices, and measuring how far lanes
//! differ where an exact vote has failed.
//!
//! One lane's answer is nominated. It goes to the host, which must have it anyway because such a
//! result cannot be replayed, and from there to the other lanes, which must have it anyway if it
//! wins. Each compares it with its own answer where that lies, and endorses it or not.

use super::{Launch, Next, Phase, criteria};
use crate::lanes::Claim;
use crate::record::Digests;
use crate::site::Site;
use crate::{Comparison, Error, Lane, Reply, Task, ValueId, Version};
use alloc::format;
use alloc::vec::Vec;
use core::time::Duration;
use tercet_policies::ErrorKind;
use tercet_voter::Difference;

/// One lane's answer, and its comparison with the nominee.
#[derive(Debug)]
struct Replica {
    /// Its place among the record's entries.
    entry: usize,
    lane: Lane,
    digests: Digests,
    /// The names that the lane now has its outputs under.
    values: Vec<ValueId>,
    /// How many outputs have been compared.
    compared: usize,
    claim: Option<Claim>,
    difference: Difference,
    /// A comparison could not be made, which says nothing against the lane.
    broken_off: bool,
}

#[derive(Debug, Default)]
pub(super) struct Reconciliation {
    replicas: Vec<Replica>,
    nominee: Option<Vec<Version>>,
    /// Answers that were nominated, each with the number of ballots cast by then.
    tried: Vec<(Digests, usize)>,
    /// Answers whose lanes were too slow to send them. They are nominated again only after all others.
    withheld: Vec<Digests>,
    /// When enough ballots for a quorum were first in.
    enough_at: Option<Duration>,
    /// Every nominee's values, pinned until the launch is wound up.
    pub pinned: Vec<ValueId>,
    /// The attempt's answers have been compared for their NaNs.
    tried_nans: bool,
    /// All the differences seen in this launch.
    largest: Difference,
}

impl Reconciliation {
    /// The lanes whose comparison is not over.
    pub fn unfinished(&self) -> impl Iterator<Item = (usize, Lane)> {
        let outputs = self.nominee.as_ref().map_or(0, Vec::len);
        let open = self.replicas.iter().filter(move |r| !r.broken_off && r.compared < outputs);
        open.map(|replica| (replica.entry, replica.lane))
    }

    /// Whether this entry's answer was compared to the end.
    pub fn was_compared(&self, entry: usize) -> bool {
        self.replicas.iter().any(|replica| replica.entry == entry && !replica.broken_off)
    }

    /// Ends the comparisons that have nothing under way.
    pub fn break_off(&mut self) {
        let outputs = self.nominee.as_ref().map_or(0, Vec::len);
        for replica in &mut self.replicas {
            replica.broken_off |= replica.claim.is_none() && replica.compared < outputs;
        }
    }

    pub fn begin_attempt(&mut self) {
        *self = Self {
            pinned: core::mem::take(&mut self.pinned),
            largest: self.largest,
            ..Self::default()
        };
    }
}

impl Launch {
    /// Moves a vote with a tolerance on.
    pub(super) fn reconcile(&mut self, site: &mut Site) -> Next {
        self.compare(site);
        let pending = self.seats.iter().any(|seat| seat.execution.is_some());
        let winner = match self.winner(site) {
            Ok(winner) => winner,
            Err(error) => return Next::Fail(error),
        };
        let Some(nominee) = self.reconciliation.nominee.clone() else {
            if winner.is_none() && pending && !self.has_waited_for_stragglers(site) {
                return Next::Wait;
            }
            return match self.nominate(site, winner) {
                true => Next::Again,
                false if pending => Next::Wait,
                false => self.end_attempt(site),
            };
        };
        let (mut on_host, must_save) =
            (Ok::<_, crate::Failure>(true), site.policy.checkpoint.enabled);
        for version in nominee.iter().filter(|_| must_save) {
            let there = site.bring_to_host(version.value);
            on_host = on_host.and_then(|all| Ok(all && there?));
        }
        let is_nominee = |winner: &Digests| winner.iter().eq(nominee.iter().map(|v| &v.digest));
        let (suspect, comparing) =
            (self.is_suspect(site), self.reconciliation.unfinished().next().is_some());
        let is_far =
            |entry: &crate::Entry| entry.choice().is_some_and(|it| Some(it) != winner.as_deref());
        let has_dissent = self.record.last_attempt().any(is_far);
        if self.withdraw_if_overdue(site, &nominee) {
            return Next::Again;
        }
        match (winner.filter(is_nominee), on_host) {
            (Some(_), _) if suspect && (pending || comparing) => Next::Wait,
            (Some(_), _) if suspect && has_dissent && self.begin_experiment(None) => Next::Again,
            (Some(winner), Ok(true)) => {
                let shadows = self.job.work.outputs().map(|(shadow, _)| shadow);
                let renamed: Vec<_> = shadows.zip(nominee).collect();
                self.accept(site, winner, &renamed)
            }
            (Some(_), Ok(false)) => Next::Wait,
            _ if comparing => Next::Wait,
            _ => {
                self.withdraw_nominee();
                Next::Again
            }
        }
    }

    fn withdraw_nominee(&mut self) {
        self.reconciliation.nominee = None;
        self.record.entries.iter_mut().for_each(|entry| entry.endorsed = None);
    }

    /// A lane that stops between its ballot and sending its answer must not hold up the others.
    fn withdraw_if_overdue(&mut self, site: &mut Site, nominee: &[Version]) -> bool {
        let Reconciliation { replicas, tried, withheld, .. } = &mut self.reconciliation;
        let answer: Digests = nominee.iter().map(|version| version.digest).collect();
        let others = replicas.iter().filter(|replica| replica.digests != answer).count();
        let is_overdue = others >= self.record.quorum
            && !withheld.contains(&answer)
            && replicas.iter().all(|replica| replica.claim.is_none())
            && nominee.iter().any(|version| site.is_fetch_overdue(version.value));
        if is_overdue {
            tried.retain(|(other, _)| *other != answer);
            withheld.push(answer);
            self.withdraw_nominee();
        }
        is_overdue
    }

    /// Once in an attempt, lets unlike lanes that differ go on as if they had a tolerance for the
    /// NaNs that their devices make.
    pub(super) fn compare_nans(&mut self) -> bool {
        let voters = || self.record.last_attempt().filter(|entry| entry.digests().is_some());
        let split = voters()
            .any(|a| voters().any(|b| a.digests() != b.digests() && !a.lane.is_like(&b.lane)));
        if !split || self.job.tolerant || self.reconciliation.tried_nans {
            return false;
        }
        self.criteria = criteria::for_nans(&self.job.work, &self.fields);
        (self.job.tolerant, self.reconciliation.tried_nans) = (!self.criteria.is_empty(), true);
        self.job.tolerant
    }

    /// Goes back to an exact vote, if NaNs were being compared.
    pub(super) fn stop_comparing_nans(&mut self) {
        if self.job.tolerant && !self.record.tolerant {
            self.job.tolerant = false;
            self.criteria.clear();
            self.reconciliation.tried.clear();
        }
    }

    /// Equal digests are the better evidence, so the rest get as long again as a quorum's worth took.
    fn has_waited_for_stragglers(&mut self, site: &mut Site) -> bool {
        let needed = self.record.quorum.max(self.placed().count() / 2 + 1);
        if self.reconciliation.replicas.len() < needed {
            return false;
        }
        let enough_at = *self.reconciliation.enough_at.get_or_insert(site.now);
        site.reached(enough_at.saturating_add(enough_at.saturating_sub(self.attempt_began)))
    }

    /// Puts an answer forward that has not been tried against these ballots. False if none is left.
    fn nominate(&mut self, site: &mut Site, preferred: Option<Digests>) -> bool {
        let Reconciliation { replicas, nominee, tried, withheld, pinned, .. } =
            &mut self.reconciliation;
        let cast = replicas.len();
        let untried = replicas.iter_mut().filter(|r| !tried.contains(&(r.digests.clone(), cast)));
        let Some(chosen) = untried.min_by_key(|r| {
            (withheld.contains(&r.digests), Some(&r.digests) != preferred.as_ref(), r.entry)
        }) else {
            return false;
        };
        tried.push((chosen.digests.clone(), cast));
        let mut versions = Vec::new();
        for (((_, operand), &digest), own) in
            self.job.work.outputs().zip(&chosen.digests).zip(&mut chosen.values)
        {
            let value = site.store.create(operand.len);
            site.store.update(value, |value| value.digest = Some(digest));
            site.rename(chosen.lane.id, own, value);
            pinned.push(value);
            versions.push(Version { value, digest });
        }
        *nominee = Some(versions);
        for replica in replicas {
            (replica.compared, replica.difference, replica.broken_off) =
                (0, Difference::default(), false);
        }
        true
    }

    /// Has each lane that answered compare its answer with the nominee.
    pub(super) fn compare(&mut self, site: &mut Site) {
        let Reconciliation { replicas, nominee, largest, .. } = &mut self.reconciliation;
        let (attempt, matters) = (self.record.attempts, self.decided || !self.closed);
        for (at, entry) in
            self.record.entries.iter().enumerate().filter(|(_, e)| e.attempt == attempt && matters)
        {
            if let Some(digests) =
                entry.digests().filter(|_| replicas.iter().all(|r| r.entry != at))
            {
                replicas.push(Replica {
                    entry: at,
                    lane: entry.lane,
                    digests: digests.into(),
                    values: self.job.work.outputs().map(|(shadow, _)| shadow).collect(),
                    compared: 0,
                    claim: None,
                    difference: Difference::default(),
                    broken_off: false,
                });
            }
        }
        let Some(nominee) = nominee else { return };
        let gave_it = |r: &&Replica| r.digests.iter().eq(nominee.iter().map(|it| &it.digest));
        let nominator = replicas.iter().find(gave_it).map(|replica| replica.lane);
        for replica in replicas.iter_mut().filter(|r| !r.broken_off && r.compared < nominee.len()) {
            if replica.poll(site, nominee, &self.criteria).is_some() && !replica.broken_off {
                // A comparison of NaNs measures nothing.
                let of_nans = self.job.tolerant && !self.record.tolerant;
                if !of_nans {
                    largest.merge(&replica.difference);
                }
                let differs =
                    !replica.digests.iter().eq(nominee.iter().map(|version| &version.digest));
                if let Some(entry) = self.record.entries.get_mut(replica.entry).filter(|_| differs)
                {
                    let has_twin = nominator.is_some_and(|lane| lane.is_like(&replica.lane));
                    let endorses = self.job.tolerant
                        && replica.difference.is_close()
                        && !(of_nans && has_twin);
                    entry.endorsed =
                        endorses.then(|| nominee.iter().map(|version| version.digest).collect());
                    entry.difference = (!of_nans).then(|| replica.difference.into());
                }
            }
        }
    }

    /// Before a split vote fails for good, finds out how far apart the answers are.
    pub(super) fn measure(&mut self, site: &mut Site, error: Error) -> Next {
        if !matches!(error.kind, ErrorKind::Nondeterministic | ErrorKind::Numerics) {
            return Next::Fail(error);
        }
        if self.job.tolerant {
            return Next::Fail(self.with_differences(error));
        }
        self.criteria = criteria::for_measuring(&self.job.work, &self.fields);
        self.compare(site);
        if self.criteria.iter().all(Option::is_none) || !self.nominate(site, None) {
            return Next::Fail(error);
        }
        self.phase = Phase::Measuring(error);
        Next::Again
    }

    pub(super) fn finish_measuring(&mut self, site: &mut Site) -> Next {
        self.compare(site);
        match &self.phase {
            Phase::Measuring(error) if self.reconciliation.unfinished().next().is_none() => {
                Next::Fail(self.with_differences(error.clone()))
            }
            _ => Next::Wait,
        }
    }

    fn with_differences(&self, mut error: Error) -> Error {
        let largest @ Difference { abs, rel, .. } = self.reconciliation.largest;
        if abs > 0.0 {
            error.message +=
                &format!(". The largest difference seen is {abs:.1e}, and {rel:.1e} relative");
        }
        match largest.suggested_tolerance() {
            _ if largest == Difference::default() => {}
            Some(tolerance) => {
                error.message +=
                    &format!(". If that is rounding, give the kernel `tolerance = {tolerance}`")
            }
            None => {
                error.message += ". That is more than rounding explains, so no tolerance is advised"
            }
        }
        error
    }
}

impl Replica {
    /// Gives `Some` once, when the last output has been compared or the comparison is broken off.
    fn poll(
        &mut self,
        site: &mut Site,
        nominee: &[Version],
        criteria: &[Option<Comparison>],
    ) -> Option<()> {
        while let (Some(&other), Some(own)) =
            (nominee.get(self.compared), self.values.get_mut(self.compared))
        {
            match (self.claim, criteria.get(self.compared).and_then(Option::as_ref)) {
                (Some(claim), _) => {
                    let reply = site.lanes.collect(claim)?;
                    self.claim = None;
                    match reply {
                        Reply::Compared(difference) => self.difference.merge(&difference),
                        _ => self.broken_off = true,
                    }
                }
                _ if self.digests.get(self.compared) == Some(&other.digest) => {
                    site.rename(self.lane.id, own, other.value);
                }
                (None, None) => self.difference.unbridgeable += 1,
                (None, Some(comparison)) => {
                    let still_held =
                        site.store.get(*own).is_some_and(|v| v.holding(self.lane.id).is_some());
                    match still_held.then(|| site.bring_to_lane(&self.lane, other)) {
                        Some(Ok(false)) => return None,
                        Some(Ok(true)) => {
                            let task = Task::Compare(*own, other.value, comparison.clone());
                            self.claim = Some(site.ask(self.lane.id, task));
                            return None;
                        }
                        None | Some(Err(_)) => self.broken_off = true,
                    }
                }
            }
            if self.broken_off {
                break;
            }
            self.compared += 1;
        }
        Some(())
    }
}
