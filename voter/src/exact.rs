//! The voter.

use crate::ballot::{Ballot, Verdict, Vote};
use crate::digest::Digest;

/// Votes on digests.
///
/// A ballot counts only if it is on the vote's subject and comes from a seated lane of the
/// right generation. A member backs an answer if it cast such a ballot and none that differs,
/// so doubled ballots count once and a member that contradicts itself counts for nothing.
pub fn tally<'a>(vote: &Vote<'_>, ballots: &[Ballot<'a>]) -> Verdict<'a> {
    let counted = || ballots.iter().filter_map(|ballot| Some((member_of(vote, ballot)?, ballot)));
    let backers = |answer: &[Digest]| {
        let backs = |member| counted().all(|(m, ballot)| m != member || ballot.digests == answer);
        let first_of_member = |at, member| counted().take(at).all(|(m, _)| m != member);
        counted().enumerate().filter(|&(at, (m, _))| first_of_member(at, m) && backs(m)).count()
    };

    let mut answers = counted().map(|(_, ballot)| ballot.digests);
    let Some(winner) = answers.find(|answer| backers(answer) >= vote.needed()) else {
        return Verdict::None;
    };
    let all_answered = vote.seats.iter().all(|seat| counted().any(|(_, b)| b.lane == seat.lane));
    if all_answered && counted().all(|(_, ballot)| ballot.digests == winner) {
        Verdict::Unanimous(winner)
    } else {
        Verdict::Majority(winner)
    }
}

fn member_of(vote: &Vote<'_>, ballot: &Ballot<'_>) -> Option<u32> {
    let seat = vote.seats.iter().find(|seat| seat.lane == ballot.lane)?;
    let counts = seat.generation == ballot.generation
        && ballot.subject == vote.subject
        && ballot.digests.len() == vote.outputs;
    counts.then_some(seat.member)
}
