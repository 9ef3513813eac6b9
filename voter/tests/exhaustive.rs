//! The voter and the checker against a plain specification, on every pattern of up to 7 lanes.
//!
//! A pattern groups the lanes into members and gives each lane a conduct. Only the naming of
//! lanes, members and answers is left out, as a symmetry.
#![cfg(test)]

use std::collections::BTreeSet;
use tercet_voter::{Ballot, Digest, Seat, Subject, Verdict, Vote, confirm, tally};

const SUBJECT: Subject = Subject { launch: 7, attempt: 2, work: Digest([9; 32]) };

/// They differ only in the last byte of the last digest.
static ANSWERS: [[Digest; 2]; 8] = {
    let mut answers = [[Digest([0; 32]); 2]; 8];
    let mut at = 0;
    while at < answers.len() {
        answers[at][1].0[31] = at as u8;
        at += 1;
    }
    answers
};

/// What one lane does. Numbers name answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Conduct {
    Votes(usize),
    Silent,
    /// Casts a ballot for the first answer that must not count.
    Foreign,
    /// Casts two ballots: one for the first answer, and one for this.
    Doubles(usize),
}

/// Each lane's member and conduct.
type Pattern = [(u32, Conduct)];

/// The specification: an answer wins if the members that said it, and nothing else, are a quorum
/// and more than half as many as the lanes.
fn specified(pattern: &Pattern) -> impl Fn(usize) -> Verdict<'static> {
    let said = |conduct| match conduct {
        Conduct::Votes(answer) => BTreeSet::from([answer]),
        Conduct::Doubles(answer) => BTreeSet::from([0, answer]),
        Conduct::Silent | Conduct::Foreign => BTreeSet::new(),
    };
    let mut members = vec![BTreeSet::new(); pattern.len()];
    pattern.iter().for_each(|&(member, conduct)| members[member as usize].extend(said(conduct)));
    let backers = |answer| members.iter().filter(|said| said.iter().eq([&answer])).count();
    let (backers, best) = (0..ANSWERS.len()).map(|answer| (backers(answer), answer)).max().unwrap();
    let unanimous = pattern.iter().all(|&(_, conduct)| said(conduct).iter().eq([&best]));
    let majority = 2 * backers > pattern.len();
    move |quorum| match (majority && backers >= quorum, unanimous) {
        (false, _) => Verdict::None,
        (true, false) => Verdict::Majority(&ANSWERS[best]),
        (true, true) => Verdict::Unanimous(&ANSWERS[best]),
    }
}

fn ballots(pattern: &Pattern, turn: usize) -> Vec<Ballot<'static>> {
    let mut ballots = Vec::new();
    for (lane, &(_, conduct)) in (0..).zip(pattern) {
        let first = Ballot { lane, generation: 1, subject: SUBJECT, digests: &ANSWERS[0] };
        let other = |answer: usize| Ballot { digests: &ANSWERS[answer], ..first };
        match conduct {
            Conduct::Silent => {}
            Conduct::Votes(answer) => ballots.push(other(answer)),
            Conduct::Doubles(answer) => ballots.extend([first, other(answer)]),
            Conduct::Foreign => ballots.extend([
                Ballot { lane: lane + 100, ..first },
                Ballot { generation: 0, ..first },
                Ballot { subject: Subject { launch: 6, ..SUBJECT }, ..first },
                Ballot { subject: Subject { attempt: 1, ..SUBJECT }, ..first },
                Ballot { subject: Subject { work: Digest([8; 32]), ..SUBJECT }, ..first },
                Ballot { digests: &ANSWERS[0][..1], ..first },
            ]),
        }
    }
    let turn = turn % ballots.len().max(1);
    ballots.rotate_left(turn);
    ballots
}

fn check(pattern: &Pattern, turn: usize) {
    let seat = |(lane, &(member, _))| Seat { lane, generation: 1, member };
    let seats: Vec<Seat> = (0..).zip(pattern).map(seat).collect();
    let (ballots, specified) = (ballots(pattern, turn), specified(pattern));
    // A higher quorum cannot make an answer win, so one past the last that does is the last tried.
    for quorum in 1..=pattern.len() + 1 {
        let vote = Vote { subject: SUBJECT, seats: &seats, quorum, outputs: 2 };
        let right = specified(quorum);
        assert_eq!(tally(&vote, &ballots), right, "quorum {quorum} of {pattern:?}");
        let answers = ANSWERS.iter().take(answers_in(pattern) + 1);
        let claims = answers.flat_map(|a| [Verdict::Unanimous(a), Verdict::Majority(a)]);
        for claim in claims.chain([Verdict::None]) {
            let confirmed = confirm(&vote, &ballots, claim);
            assert_eq!(confirmed, claim == right, "{claim:?}, quorum {quorum} of {pattern:?}");
        }
        if right == Verdict::None {
            break;
        }
    }
}

fn answers_in(pattern: &Pattern) -> usize {
    let named = pattern.iter().map(|&(_, conduct)| match conduct {
        Conduct::Votes(answer) | Conduct::Doubles(answer) => answer + 1,
        Conduct::Foreign => 1,
        Conduct::Silent => 0,
    });
    named.max().unwrap_or(0)
}

/// Checks `pattern` and all that begin with it, and counts them. Members come largest first, a
/// member's lanes are sorted, and answers are numbered as they first appear.
fn explore(pattern: &mut Vec<(u32, Conduct)>, most: usize, odd: &[Conduct], count: &mut usize) {
    *count += 1;
    check(pattern, *count);
    if pattern.len() == most {
        return;
    }
    let last = pattern.last().copied();
    let size = |member| pattern.iter().filter(|(other, _)| *other == member).count();
    let may_grow = |&member: &u32| member == 0 || size(member) < size(member - 1);
    let current = last.map(|(member, _)| member);
    for member in current.filter(may_grow).into_iter().chain([current.map_or(0, |m| m + 1)]) {
        let votes = (0..=answers_in(pattern)).map(Conduct::Votes);
        for conduct in votes.chain(odd.iter().copied()) {
            if Some((member, conduct)) >= last {
                pattern.push((member, conduct));
                explore(pattern, most, odd, count);
                pattern.pop();
            }
        }
    }
}

fn patterns(most: usize, odd: &[Conduct]) -> usize {
    let mut count = 0;
    explore(&mut Vec::new(), most, odd, &mut count);
    println!("{count} patterns");
    count
}

#[test]
fn every_pattern_of_answers_and_silence_on_up_to_seven_lanes() {
    assert!(patterns(7, &[Conduct::Silent]) > 10_000);
}

#[test]
fn every_pattern_with_foreign_and_doubled_ballots_on_up_to_five_lanes() {
    let odd = [Conduct::Silent, Conduct::Foreign, Conduct::Doubles(0), Conduct::Doubles(1)];
    assert!(patterns(5, &odd) > 10_000);
}
