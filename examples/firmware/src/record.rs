//! Reads records of votes, in the format of docs/reference/embedded.md, and counts their ballots again.

use crate::Alarm;
use tercet_policies::ErrorKind;
use tercet_voter::{Ballot, Digest, Seat, Subject, Verdict, Vote, confirm, tally};

const MAGIC: [u8; 4] = *b"TCT1";
const SEATS: usize = 5;
const RECORD_LEN: usize = 16 + 32 + SEATS * 34 + 32;
/// The host is not trusted to say that one lane is enough.
const LEAST_QUORUM: usize = 2;

/// A launch whose verdict holds.
pub struct Confirmed {
    /// Its number.
    pub launch: u64,
    /// The answer that won, if one did.
    pub answer: Option<Digest>,
}

/// Gathers bytes into records, and judges each.
pub struct Auditor {
    record: [u8; RECORD_LEN],
    filled: usize,
    last_launch: Option<u64>,
}

impl Default for Auditor {
    fn default() -> Self {
        Self { record: [0; RECORD_LEN], filled: 0, last_launch: None }
    }
}

impl Auditor {
    /// Takes the next byte, and answers if it ends a record.
    pub fn hear(&mut self, byte: u8) -> Result<Option<Confirmed>, Alarm> {
        self.record[self.filled] = byte;
        self.filled = (self.filled + 1) % RECORD_LEN;
        if self.filled > 0 {
            return Ok(None);
        }
        let damaged = Alarm(ErrorKind::InvalidInput, "a record is damaged");
        let confirmed = Record::parse(&self.record).ok_or(damaged)?.recount()?;
        if self.last_launch.replace(confirmed.launch) >= Some(confirmed.launch) {
            return Err(Alarm(ErrorKind::InvalidInput, "a record is stale"));
        }
        Ok(Some(confirmed))
    }
}

struct Record {
    launch: u64,
    verdict: u8,
    quorum: usize,
    placed: usize,
    answer: [Digest; 1],
    /// Each lane's member, and its answer if it cast a ballot.
    lanes: [(u8, Option<[Digest; 1]>); SEATS],
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

impl Record {
    fn parse(bytes: &[u8]) -> Option<Self> {
        let (mut body, seal) = bytes.split_last_chunk()?;
        if Digest::of(body) != Digest(*seal) || take(&mut body)? != MAGIC {
            return None;
        }
        let launch = u64::from_le_bytes(take(&mut body)?);
        let [verdict @ 0..=3, quorum, placed, 0] = take(&mut body)? else { return None };
        let answer = [Digest(take(&mut body)?)];
        let mut lanes = [(0, None); SEATS];
        for lane in lanes.get_mut(..placed.into())? {
            let ([member, cast], answer) = (take(&mut body)?, Digest(take(&mut body)?));
            *lane = (member, (cast == 1).then_some([answer]));
        }
        Some(Self { launch, verdict, quorum: quorum.into(), placed: placed.into(), answer, lanes })
    }

    fn recount(&self) -> Result<Confirmed, Alarm> {
        let subject = Subject { launch: self.launch, ..Subject::default() };
        let seats: [_; SEATS] = core::array::from_fn(|at| Seat {
            lane: at as u32,
            generation: 0,
            member: self.lanes[at].0.into(),
        });
        // A ballot with no digest does not count.
        let ballots: [_; SEATS] = core::array::from_fn(|at| Ballot {
            lane: at as u32,
            generation: 0,
            subject,
            digests: self.lanes[at].1.as_ref().map_or(&[], |answer| answer),
        });
        let quorum = self.quorum.max(LEAST_QUORUM);
        let vote = Vote { subject, seats: &seats[..self.placed], quorum, outputs: 1 };
        let claimed = match self.verdict {
            3 => return Err(Alarm(ErrorKind::NoDevice, "a launch ran unchecked, on one lane")),
            2 => Verdict::Unanimous(&self.answer),
            1 => Verdict::Majority(&self.answer),
            _ => Verdict::None,
        };
        if tally(&vote, &ballots) != claimed || !confirm(&vote, &ballots, claimed) {
            return Err(Alarm(ErrorKind::Mismatch, "the ballots do not give the verdict"));
        }
        Ok(Confirmed { launch: self.launch, answer: claimed.winner().map(|_| self.answer[0]) })
    }
}
