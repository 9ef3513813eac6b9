//! The voter's rules, and its agreement with the checker.

use tercet_voter::{Ballot, Digest, Seat, Subject, Verdict, Vote, confirm, tally};

const ANSWERS: [&[Digest]; 3] = [&[Digest([0; 32])], &[Digest([1; 32])], &[Digest([2; 32])]];
const ZEROS: &[Digest] = ANSWERS[0];
const RIGHT: &[Digest] = ANSWERS[1];
const SUBJECT: Subject = Subject { launch: 7, attempt: 1, work: Digest([9; 32]) };

fn seats(members: &[u32]) -> Vec<Seat> {
    (0..).zip(members).map(|(lane, &member)| Seat { lane, generation: 1, member }).collect()
}

fn ballot(lane: u32, digests: &[Digest]) -> Ballot<'_> {
    Ballot { lane, generation: 1, subject: SUBJECT, digests }
}

/// The verdict, after making sure that the checker accepts it and no other.
fn verdict<'a>(members: &[u32], quorum: usize, ballots: &[Ballot<'a>]) -> Verdict<'a> {
    let vote = Vote { subject: SUBJECT, seats: &seats(members), quorum, outputs: 1 };
    let verdict = tally(&vote, ballots);
    let claims = ANSWERS.iter().flat_map(|a| [Verdict::Unanimous(a), Verdict::Majority(a)]);
    for claim in claims.chain([Verdict::None]) {
        assert_eq!(confirm(&vote, ballots, claim), claim == verdict, "{claim:?} of {ballots:?}");
    }
    verdict
}

#[test]
fn two_of_three_win_and_three_are_unanimous() {
    let (a, b) = (ballot(0, RIGHT), ballot(1, RIGHT));
    assert_eq!(verdict(&[0, 1, 2], 2, &[a, b]), Verdict::Majority(RIGHT));
    assert_eq!(verdict(&[0, 1, 2], 2, &[ballot(2, ZEROS), a, b]), Verdict::Majority(RIGHT));
    assert_eq!(verdict(&[0, 1, 2], 2, &[a, b, ballot(2, RIGHT)]), Verdict::Unanimous(RIGHT));
}

#[test]
fn the_quorum_never_shrinks_to_whoever_answered() {
    assert_eq!(verdict(&[0, 1, 2], 2, &[ballot(2, RIGHT)]), Verdict::None);
    assert_eq!(verdict(&[0, 1, 2, 3, 4], 2, &[ballot(0, RIGHT), ballot(1, RIGHT)]), Verdict::None);
}

#[test]
fn two_partitions_of_one_device_count_once() {
    let ballots = [ballot(0, ZEROS), ballot(1, ZEROS), ballot(2, RIGHT)];
    assert_eq!(verdict(&[0, 0, 1], 2, &ballots), Verdict::None);
}

#[test]
fn stale_foreign_and_doubled_ballots_add_nothing() {
    let good = ballot(1, RIGHT);
    let useless = [
        ballot(0, RIGHT),
        Ballot { generation: 0, ..good },
        Ballot { lane: 3, ..good },
        Ballot { subject: Subject { launch: 6, ..SUBJECT }, ..good },
        Ballot { subject: Subject { attempt: 2, ..SUBJECT }, ..good },
        Ballot { subject: Subject { work: Digest([8; 32]), ..SUBJECT }, ..good },
        Ballot { digests: &[], ..good },
    ];
    for second in useless {
        assert_eq!(verdict(&[0, 1, 2], 2, &[ballot(0, RIGHT), second]), Verdict::None);
    }
}

#[test]
fn a_lane_that_contradicts_itself_backs_nothing() {
    let ballots = [ballot(0, RIGHT), ballot(1, RIGHT), ballot(1, ZEROS)];
    assert_eq!(verdict(&[0, 1, 2], 2, &ballots), Verdict::None);
}

#[test]
fn every_pattern_of_five_lanes_follows_the_count() {
    for pattern in 0..4usize.pow(5) {
        let choice = |lane: u32| ANSWERS.get(pattern >> (2 * lane) & 3).copied();
        let ballots: Vec<_> = (0..5).filter_map(|l| Some(ballot(l, choice(l)?))).collect();
        let count = |answer| ballots.iter().filter(|b| b.digests == answer).count();
        for quorum in 1..=5 {
            let expected = ANSWERS.into_iter().find(|&answer| count(answer) >= quorum.max(3));
            assert_eq!(verdict(&[0, 1, 2, 3, 4], quorum, &ballots).winner(), expected);
        }
    }
}

#[test]
fn a_digest_is_plain_blake3_in_hexadecimal() {
    let json = "\"af1349b9f5f9a1a6a0404dea36dcc9499bcb25c9adc112b7cc9a93cae41f3262\"";
    assert_eq!(serde_json::to_string(&Digest::of(b"")).unwrap(), json);
    assert_eq!(serde_json::from_str::<Digest>(json).unwrap(), Digest::of(b""));
    assert!(serde_json::from_str::<Digest>("\"af13\"").is_err());
}
