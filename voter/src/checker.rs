//! The checker. It repeats the voter's rules on purpose and shares none of its code:
//! it walks the seats where the voter walks the ballots.

use crate::ballot::{Ballot, Seat, Verdict, Vote};
use crate::digest::Digest;

/// Says whether `verdict` is the one that the raw ballots support.
pub fn confirm(vote: &Vote<'_>, ballots: &[Ballot<'_>], verdict: Verdict<'_>) -> bool {
    match verdict {
        Verdict::Unanimous(answer) => {
            wins(vote, ballots, answer) && is_unanimous(vote, ballots, answer)
        }
        Verdict::Majority(answer) => {
            wins(vote, ballots, answer) && !is_unanimous(vote, ballots, answer)
        }
        Verdict::None => !ballots.iter().any(|ballot| wins(vote, ballots, ballot.digests)),
    }
}

fn wins(vote: &Vote<'_>, ballots: &[Ballot<'_>], answer: &[Digest]) -> bool {
    let mut members = 0;
    for (at, seat) in vote.seats.iter().enumerate() {
        if vote.seats.iter().skip(at + 1).any(|later| later.member == seat.member) {
            continue;
        }
        let (mut ayes, mut noes) = (0, 0);
        for sibling in vote.seats.iter().filter(|other| other.member == seat.member) {
            let (aye, no) = cast(vote, sibling, ballots, answer);
            ayes += aye;
            noes += no;
        }
        if ayes > 0 && noes == 0 {
            members += 1;
        }
    }
    members >= vote.quorum && 2 * members > vote.seats.len()
}

fn is_unanimous(vote: &Vote<'_>, ballots: &[Ballot<'_>], answer: &[Digest]) -> bool {
    vote.seats.iter().all(|seat| matches!(cast(vote, seat, ballots, answer), (1.., 0)))
}

/// How many of a seat's ballots are for `answer`, and how many against.
fn cast(vote: &Vote<'_>, seat: &Seat, ballots: &[Ballot<'_>], answer: &[Digest]) -> (usize, usize) {
    let (mut ayes, mut noes) = (0, 0);
    for ballot in ballots {
        let foreign = ballot.lane != seat.lane
            || ballot.generation != seat.generation
            || ballot.subject.launch != vote.subject.launch
            || ballot.subject.attempt != vote.subject.attempt
            || ballot.subject.work.0 != vote.subject.work.0
            || ballot.digests.len() != vote.outputs;
        if foreign {
            continue;
        }
        let same_length = ballot.digests.len() == answer.len();
        if same_length && ballot.digests.iter().zip(answer).all(|(a, b)| a.0 == b.0) {
            ayes += 1;
        } else {
            noes += 1;
        }
    }
    (ayes, noes)
}
