//! Checks the record of a launch against itself, with the voter and its checker.

use super::{BallotReport, Outcome, Report, VERSION, Verdict};
use std::collections::BTreeMap;
use tercet_policies::LOCAL_HOST;
use tercet_policies::MAX_LANES;
use tercet_voter::{self as voter, Ballot, Digest, Seat, Separation, Subject, Vote};

type Answer = BTreeMap<String, Digest>;

impl Report {
    /// Votes again on each attempt's ballots, and lists all that the record says otherwise.
    /// The list is empty if the record is sound.
    pub fn discrepancies(&self) -> Vec<String> {
        self.discrepancies_in_version(VERSION)
    }

    /// The same, for a record from a receipt of this version. Version 1 calls one lane unanimous,
    /// lets lanes agree with other digests only under a tolerance, and calls every ballot that did
    /// not win a dissent.
    pub fn discrepancies_in_version(&self, version: u64) -> Vec<String> {
        let mut found = Vec::new();
        if version == 1 && self.ballots.iter().any(|ballot| ballot.other_nans) {
            found.push("version 1 has no `other_nans`".into());
        }
        let attempts: Vec<_> = self.ballots.chunk_by(|a, b| a.attempt == b.attempt).collect();
        let numbers = attempts.iter().filter_map(|ballots| Some(ballots.first()?.attempt));
        if !numbers.eq(1..=self.attempts) {
            found.push(format!("the ballots are not those of {} attempts", self.attempts));
        }

        let mut last = (Verdict::None, None);
        for (ballots, attempt) in attempts.into_iter().zip(1..) {
            match self.recount(attempt, ballots) {
                Ok(result) => last = result,
                Err(what) => {
                    found.push(format!("attempt {attempt}: {what}"));
                    return found;
                }
            }
        }

        let (mut verdict, winner) = last;
        if version == 1 && verdict == Verdict::Unchecked {
            verdict = Verdict::Unanimous;
        }
        if verdict != self.verdict {
            found.push(format!("the verdict is {}, but the ballots give {verdict}", self.verdict));
        }
        if winner.map_or(!self.outputs.is_empty(), |winner| *winner != self.outputs) {
            found.push("its outputs are not the digests that won the vote".into());
        }
        found.extend(self.ballots.iter().filter_map(|ballot| {
            let what = self.flaw(ballot, winner, version)?;
            Some(format!("attempt {}: lane {} {what}", ballot.attempt, ballot.lane))
        }));
        found
    }

    /// What a lane voted for. Its word that its own answer was close is taken, since the receipt
    /// holds no data to check it against.
    fn choice<'a>(&'a self, ballot: &'a BallotReport) -> &'a Answer {
        let is_close = ballot.difference.is_some_and(|difference| difference.is_close());
        let endorsed = ballot.other_nans || (self.tolerant && is_close);
        if endorsed && ballot.outcome == Outcome::Agreed { &self.outputs } else { &ballot.digests }
    }

    /// Whether the record leaves room for this lane to have agreed in all but its NaNs.
    fn may_have_other_nans(&self, ballot: &BallotReport) -> bool {
        let is_unlike_winner = |other: &BallotReport| {
            other.digests == self.outputs
                && (&other.device, &other.backend) != (&ballot.device, &ballot.backend)
        };
        !self.tolerant
            && ballot.outcome == Outcome::Agreed
            && ballot.digests != self.outputs
            && ballot.digests.keys().eq(self.outputs.keys())
            && ballot.difference.is_none_or(|difference| difference.is_close())
            && self.ballots.iter().any(is_unlike_winner)
    }

    /// One attempt's verdict, and the answer that won it.
    fn recount<'a>(
        &'a self,
        attempt: u32,
        lanes: &'a [BallotReport],
    ) -> Result<(Verdict, Option<&'a Answer>), String> {
        if lanes.len() > MAX_LANES {
            return Err(format!("it has {} lanes, and no vote has over {MAX_LANES}", lanes.len()));
        }
        let mut seats = Vec::new();
        for (lane, record) in (0..).zip(lanes) {
            if lanes.iter().filter(|other| other.lane == record.lane).count() > 1 {
                return Err(format!("lane {} is listed twice", record.lane));
            }
            let member = lanes.iter().take_while(|other| other.member != record.member).count();
            seats.push(Seat { lane, generation: record.generation, member: member as u32 });
        }

        let cast: Vec<(_, &Answer, Vec<_>)> = (seats.iter().zip(lanes))
            .filter(|(_, record)| !matches!(record.outcome, Outcome::Failed | Outcome::Late))
            .map(|(seat, lane)| {
                (seat, self.choice(lane), self.choice(lane).values().copied().collect())
            })
            .collect();
        if !cast.array_windows().all(|[a, b]| a.1.keys().eq(b.1.keys())) {
            return Err("its ballots name different buffers".into());
        }
        let subject = Subject { launch: self.launch, attempt, work: self.work };
        let outputs = cast.first().map_or(0, |(_, answer, _)| answer.len());
        let vote = Vote { subject, seats: &seats, quorum: self.quorum, outputs };
        let ballots: Vec<_> = (cast.iter())
            .map(|&(&Seat { lane, generation, .. }, _, ref digests)| Ballot {
                lane,
                generation,
                subject,
                digests,
            })
            .collect();

        let tallied = voter::tally(&vote, &ballots);
        if !voter::confirm(&vote, &ballots, tallied) {
            return Err("the voter and its checker disagree".into());
        }
        let winner = cast.iter().find(|(_, _, digests)| tallied.winner() == Some(digests));
        let verdict = match tallied {
            voter::Verdict::Unanimous(_) if lanes.len() == 1 => Verdict::Unchecked,
            voter::Verdict::Unanimous(_) => Verdict::Unanimous,
            voter::Verdict::Majority(_) => Verdict::Majority,
            voter::Verdict::None => Verdict::None,
        };
        Ok((verdict, winner.map(|&(_, answer, _)| answer)))
    }

    /// Whether anything speaks against a ballot that did not win.
    fn is_contradicted(&self, ballot: &BallotReport, winner: Option<&Answer>) -> bool {
        let attempt = || self.ballots.iter().filter(|other| other.attempt == ballot.attempt);
        let cast = attempt().map(|other| &other.digests).filter(|digests| !digests.is_empty());
        let is_far = |other: &BallotReport| other.difference.is_some_and(|it| !it.is_close());
        (winner.is_some() && ballot.attempt == self.attempts)
            || (cast.chain(winner).any(|answer| *answer != ballot.digests)
                && (!self.tolerant || attempt().any(is_far)))
    }

    /// What is wrong with one lane's entry, given the answer that won the launch.
    fn flaw(
        &self,
        ballot: &BallotReport,
        winner: Option<&Answer>,
        version: u64,
    ) -> Option<&'static str> {
        let won = winner == Some(self.choice(ballot));
        let member = match self.separation {
            Separation::Host => crate::devices::split_id(&ballot.device).0.unwrap_or(LOCAL_HOST),
            Separation::Device => &ballot.device,
            Separation::Partition | Separation::Shared => &ballot.lane,
        };
        match ballot.outcome {
            Outcome::Agreed if !won => Some("is marked as agreed, but its answer did not win"),
            Outcome::Dissented if won => Some("is marked as dissented, but its answer won"),
            Outcome::Dissented if version > 1 && !self.is_contradicted(ballot, winner) => {
                Some("is marked as dissented, but no answer differs from it")
            }
            Outcome::Unconfirmed if version == 1 => Some("has an outcome that version 1 lacks"),
            Outcome::Unconfirmed if won || self.is_contradicted(ballot, winner) => {
                Some("is marked as unconfirmed, but it agreed or dissented")
            }
            Outcome::Failed | Outcome::Late if !ballot.digests.is_empty() => {
                Some("has digests, but is marked as having cast no ballot")
            }
            outcome if (outcome == Outcome::Failed) != ballot.failure.is_some() => {
                Some("has an outcome that does not go with its `failure`")
            }
            _ if ballot.other_nans && !self.may_have_other_nans(ballot) => {
                Some("is marked with `other_nans`, which the rest of the record rules out")
            }
            _ if member != ballot.member => {
                Some("has a `member` that does not match its host, device or lane")
            }
            _ => None,
        }
    }
}
