//! The checks on what the engine tells its caller. The oracle runs each call by itself, with no
//! lanes and no faults. A broken promise panics, and the first word names the check.

use crate::coverage::Coverage;
use crate::kernel::{self, Behaviour, CODE, ROUNDING};
use crate::ledger::Ledger;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;
use tercet_core::{
    Access, Arg, BufferId, Call, Digests, Error, Event, Evidence, Lane, LaneId, MOST_SALVAGED,
    Notice, QueueId, Record, Reply, Sequence, Task, Ticket, Unit, Usage, ValueId,
};
use tercet_policies::{ErrorKind, Guarantee, Policy};
use tercet_voter::Separation;

/// A little more than the log counts for the largest sequence that is made here.
const LARGEST_ENTRY: u64 = 4096;

#[derive(Debug)]
struct Buffer {
    len: u64,
    contents: Option<u64>,
    named_lost: bool,
    /// The latest made of the calls that have written it, and of those that have used it.
    last_writer: Option<Ticket>,
    last_user: Option<Ticket>,
}

/// The latest attempt of a launch.
#[derive(Clone, Debug, Default, Hash)]
pub struct Vote {
    attempt: u32,
    /// The queues that were given it, and whether each was to run on half of its device.
    pub voters: BTreeMap<QueueId, bool>,
    ballots: BTreeSet<(LaneId, Digests)>,
    /// Those voters that then found their bytes close to a nominee, whatever they hashed to.
    endorsers: BTreeSet<LaneId>,
}

#[derive(Debug)]
pub struct Pending {
    pub call: Call,
    delivered: Vec<u64>,
    deadline: Duration,
    cancelled: bool,
    approved: bool,
}

/// A launch that committed, and whose record is still to come.
#[derive(Debug)]
struct Committed {
    /// What its outputs must hold, but for rounding.
    right: Vec<u64>,
    /// For each launch that was open then, the lanes whose ballots for that answer had arrived.
    backers: BTreeMap<u64, Vec<LaneId>>,
    quorum: usize,
    least: Option<Separation>,
}

#[derive(Debug, Default)]
pub struct Oracle {
    pub policy: Policy,
    pub lanes: Vec<Lane>,
    pub behaviours: Vec<Behaviour>,
    pub pending: BTreeMap<Ticket, Pending>,
    pub results: BTreeMap<Ticket, Result<Option<u64>, Box<Error>>>,
    pub records: BTreeMap<Ticket, Record>,
    pub quarantined: BTreeSet<Unit>,
    pub ledger: Ledger,
    /// The lanes that some fault has touched.
    pub faulty: BTreeSet<LaneId>,
    /// Something has happened that checkpoints do not cover.
    pub may_lose: bool,
    pub scratch: Option<BufferId>,
    pub sabotaged: bool,
    pub latched: bool,
    pub coverage: Coverage,
    names: Vec<String>,
    buffers: Vec<Buffer>,
    committed: BTreeMap<Ticket, Committed>,
    /// What each value that the caller has written holds.
    pub written: BTreeMap<ValueId, u64>,
    /// By the launch's number.
    pub votes: BTreeMap<u64, Vote>,
    /// The numbers of the launches whose records are closed.
    closed: BTreeSet<u64>,
    longest_run: Duration,
}

impl Oracle {
    pub fn new(policy: Policy, lanes: Vec<Lane>) -> Self {
        Self { may_lose: !policy.checkpoint.enabled, policy, lanes, ..Self::default() }
    }

    pub fn add_kernel(&mut self, name: &str, behaviour: Behaviour) {
        self.names.push(name.into());
        self.behaviours.push(behaviour);
    }

    pub fn add_buffer(&mut self, len: u64) {
        self.buffers.push(Buffer {
            len,
            contents: None,
            named_lost: false,
            last_writer: None,
            last_user: None,
        });
    }

    pub fn len(&self, buffer: BufferId) -> u64 {
        self.buffers[buffer.number() as usize].len
    }

    pub fn contents(&self, buffer: BufferId) -> Option<u64> {
        self.buffers[buffer.number() as usize].contents
    }

    pub fn unclosed_records(&self) -> usize {
        let begun = self.closed.last().max(self.votes.keys().last());
        self.committed.len().max(begun.map_or(0, |&last| last as usize + 1 - self.closed.len()))
    }

    pub fn submitted(&mut self, ticket: Ticket, call: Call, deadline: Duration) {
        let (delivered, cancelled, approved) = Default::default();
        self.pending.insert(ticket, Pending { call, delivered, deadline, cancelled, approved });
    }

    pub fn delivered(&mut self, ticket: Ticket, contents: u64) {
        self.pending.get_mut(&ticket).unwrap().delivered.push(contents & !ROUNDING);
    }

    pub fn cancelled(&mut self, ticket: Ticket) {
        self.pending.entry(ticket).and_modify(|pending| pending.cancelled = true);
    }

    pub fn sent(&mut self, queue: QueueId, task: &Task) {
        let is_salvage = |name: ValueId| name > ValueId::salvaged(MOST_SALVAGED);
        let run = match *task {
            Task::Rename(name, _) if is_salvage(name) => {
                return self.coverage.hit("salvage", "kept");
            }
            Task::Drop(name) if is_salvage(name) => return self.coverage.hit("salvage", "dropped"),
            Task::CopyFrom(..) => return self.coverage.hit("task", "copy"),
            Task::Run(ref run) => run,
            _ => return,
        };
        self.ledger.sent(&self.lanes[queue.lane.0 as usize], run);
        if run.attempt == 0 {
            let what = match run.keep {
                false => "rerun",
                true if self.closed.contains(&run.launch) => "replay",
                true => "silent run",
            };
            return self.coverage.hit("task", what);
        }
        if queue.index > 0 {
            self.coverage
                .hit("queue", if queue.index == QueueId::URGENT { "urgent" } else { "other" });
        }
        let vote = self.votes.entry(run.launch).or_default();
        if run.attempt > vote.attempt {
            *vote = Vote { attempt: run.attempt, ..Vote::default() };
        }
        if run.attempt == vote.attempt {
            vote.voters.insert(queue, run.on_half);
            let halves = vote.voters.values().filter(|on_half| **on_half).count();
            assert!(halves == 0 || halves == vote.voters.len() && halves <= 2, "quorum: overlap");
            if run.on_half {
                self.coverage.hit("task", "on a half");
            }
        }
    }

    pub fn saw(&mut self, event: &Event) {
        match event {
            Event::Replied { queue, reply: Reply::Ran(answer), .. } => {
                self.longest_run = self.longest_run.max(answer.elapsed);
                let vote = self.votes.get_mut(&answer.subject.launch);
                if let Some(vote) = vote.filter(|vote| vote.attempt == answer.subject.attempt) {
                    vote.ballots.insert((queue.lane, answer.digests.clone()));
                }
            }
            Event::Replied { queue, reply: Reply::Compared(difference), .. } => {
                for vote in self.votes.values_mut().filter(|it| it.voters.contains_key(queue)) {
                    let voted = vote.ballots.iter().any(|(voter, _)| *voter == queue.lane);
                    vote.endorsers.extend((voted && difference.is_close()).then_some(queue.lane));
                }
            }
            Event::Reviewed { ticket, verdict: Ok(()) } => {
                self.pending.entry(*ticket).and_modify(|pending| pending.approved = true);
            }
            Event::Inherited { evidence: Evidence::Quarantine(unit, ..), .. } => {
                self.quarantined.insert(*unit);
            }
            Event::HostHashed { from, intact: false, .. } => {
                self.coverage
                    .hit("damaged", if from.is_some() { "read-back" } else { "host copy" });
            }
            Event::Replied { reply: Reply::Damaged, .. } => self.coverage.hit("damaged", "upload"),
            _ => {}
        }
    }

    pub fn after_pump(&self, now: Duration, wake: Duration, usage: Usage) {
        for (ticket, Pending { deadline, cancelled, .. }) in &self.pending {
            assert!(*deadline > now && !cancelled, "deadline: {ticket:?} is overdue");
            assert!(wake <= *deadline, "deadline: the engine would sleep past {ticket:?}");
        }
        // Each launch that began before the log was full may take it past its limit, as may an
        // urgent one for each buffer. Writes may then retire the inputs of what is logged.
        let limits = &self.policy.checkpoint;
        let all_buffers = self.buffers.iter().map(|buffer| buffer.len).sum::<u64>();
        let over = if self.policy.queue.overlap { 2 * self.buffers.len() as u32 } else { 1 };
        assert!(
            usage.replay_time
                <= limits.replay_time.saturating_add(self.longest_run.saturating_mul(over))
                && usage.logged_launches as u64 <= limits.log_memory / 1024 + u64::from(over)
                && usage.log_memory
                    <= limits.log_memory
                        + u64::from(over) * (LARGEST_ENTRY + all_buffers)
                        + all_buffers,
            "log: {usage:?} is past {limits:?}"
        );
    }

    /// What a transaction's launches find in a buffer.
    fn contents_in(&self, sequence: &Sequence, buffer: BufferId) -> Option<u64> {
        let write = sequence.transfers.writes.iter().rfind(|(to, _)| *to == buffer);
        write.map(|(_, value)| self.written[value]).or(self.contents(buffer))
    }

    /// What a sequence must leave in its operands, and which of them it writes.
    fn expect(&self, sequence: &Sequence) -> (Vec<u64>, Vec<usize>) {
        let args = || sequence.requests.iter().flat_map(|request| &request.args);
        let uses = |at: usize| {
            args().filter_map(move |arg| match *arg {
                Arg::Buffer { operand, access } if operand as usize == at => Some(access),
                _ => None,
            })
        };
        let before = |(at, buffer): (usize, &Option<BufferId>)| match buffer {
            Some(buffer) if uses(at).next() != Some(Access::Out) => self
                .contents_in(sequence, *buffer)
                .expect("wrong: a launch read a buffer that was never written"),
            _ => 0,
        };
        let mut operands: Vec<u64> = sequence.buffers.iter().enumerate().map(before).collect();
        for request in &sequence.requests {
            let behaviour = self.behaviours[request.kernel.number() as usize];
            assert!(
                behaviour.is_sound(),
                "wrong: the result of a {behaviour:?} kernel was accepted"
            );
        }
        let steps = sequence.requests.iter().map(|request| (request.kernel, &request.args[..]));
        let iterations = sequence.iterations.clone();
        kernel::run(&self.behaviours, steps, iterations, &mut operands, status(sequence), [0; 2]);
        let written = (0..operands.len()).filter(|&at| uses(at).any(|a| a != Access::In));
        let is_output = |&at: &usize| sequence.buffers[at].is_none_or(|b| Some(b) != self.scratch);
        let written = written.filter(is_output).collect();
        (operands, written)
    }

    pub fn review(&mut self, ticket: Ticket, shown: &[(BufferId, u64)]) {
        let Call::Launch(sequence) = &self.pending[&ticket].call else { panic!("not a launch") };
        let (operands, written) = self.expect(sequence);
        let right = written.iter().filter_map(|&at| Some((sequence.buffers[at]?, operands[at])));
        let shown = shown.iter().map(|&(buffer, contents)| (buffer, contents & !ROUNDING));
        assert!(shown.eq(right), "wrong: the acceptance check saw other data");
        self.coverage.hit("call", "review");
    }

    pub fn shared(&mut self, ticket: Ticket, named: tercet_voter::Digest) {
        let Call::Share(buffer, _) = self.pending[&ticket].call else {
            panic!("impossible: another call shared a value")
        };
        let right = self
            .contents(buffer)
            .is_some_and(|contents| fits(&[named].into_iter().collect(), &[contents]));
        assert!(right, "wrong: a share named other data");
        self.note_use(ticket, buffer);
        self.coverage.hit("call", "share");
    }

    pub fn finished(
        &mut self,
        ticket: Ticket,
        result: Result<Option<u64>, Box<Error>>,
        now: Duration,
    ) {
        let pending = self.pending.remove(&ticket).expect("once: a call ended twice");
        let overtook = self.pending.keys().next().is_some_and(|first| *first < ticket);
        if overtook && result.is_ok() {
            self.coverage.hit("call", "overtook");
        }
        match (&result, &pending.call) {
            (Err(error), _) => self.failed(&pending, error),
            (Ok(_), _) if now >= pending.deadline || pending.cancelled => {
                panic!("deadline: a call took effect after its deadline or its cancellation")
            }
            (Ok(_), call) if overtook && (!self.policy.queue.overlap || *call == Call::Settle) => {
                panic!("order: a call overtook another")
            }
            (Ok(_), _) if self.latched => panic!("latch: a stopped runtime did work"),
            (Ok(_), Call::Write { buffer, version, .. }) => {
                self.commit(ticket, *buffer, self.written[&version.value])
            }
            (Ok(read), Call::Read(buffer)) => {
                self.note_use(ticket, *buffer);
                let read = read.map(|contents| contents & !ROUNDING);
                assert!(read == self.contents(*buffer), "wrong: a read gave other data");
                assert!(
                    !self.buffers[buffer.number() as usize].named_lost,
                    "basic: it was not lost"
                );
            }
            (Ok(_), Call::Launch(sequence)) => {
                assert!(pending.approved || !sequence.review, "wrong: committed with no approval");
                self.launched(ticket, sequence);
                let reads = &sequence.transfers.reads;
                reads.iter().for_each(|&buffer| self.note_use(ticket, buffer));
                let right = reads.iter().map(|&buffer| self.contents(buffer));
                assert!(
                    right.eq(pending.delivered.iter().copied().map(Some)),
                    "wrong: a transaction read other data"
                );
                if !reads.is_empty() {
                    self.coverage.hit("call", "transaction");
                }
            }
            (Ok(_), Call::Release(units)) => {
                units.iter().for_each(|&unit| self.ledger.write(Evidence::Release(unit), now));
            }
            (Ok(_), _) => {}
        }
        self.results.insert(ticket, result);
    }

    /// Results are worked out as calls end. They are those of running the calls one at a time, in
    /// the order made, as long as this check and that of `commit` hold.
    fn note_use(&mut self, ticket: Ticket, buffer: BufferId) {
        let buffer = &mut self.buffers[buffer.number() as usize];
        assert!(buffer.last_writer <= Some(ticket), "order: a call saw the write of a later one");
        buffer.last_user = buffer.last_user.max(Some(ticket));
    }

    fn commit(&mut self, ticket: Ticket, buffer: BufferId, contents: u64) {
        self.note_use(ticket, buffer);
        let buffer = &mut self.buffers[buffer.number() as usize];
        assert!(
            buffer.last_user == Some(ticket),
            "order: a call missed the write of an earlier one"
        );
        (buffer.contents, buffer.named_lost, buffer.last_writer) =
            (Some(contents), false, Some(ticket));
    }

    fn launched(&mut self, ticket: Ticket, sequence: &Sequence) {
        let (operands, written) = self.expect(sequence);
        let code = status(sequence).map_or(0, |at| operands[at]);
        assert_eq!(code, 0, "wrong: a launch that reported an error was committed");
        let right: Vec<u64> = written.iter().map(|&at| operands[at]).collect();
        let backers_in = |vote: &Vote| {
            let backs = |(lane, digests): &&(LaneId, Digests)| {
                fits(digests, &right) || vote.endorsers.contains(lane)
            };
            vote.ballots.iter().filter(backs).map(|(lane, _)| *lane).collect()
        };
        let open = self.votes.iter().filter(|(launch, _)| !self.closed.contains(launch));
        let backers = open.map(|(&launch, vote)| (launch, backers_in(vote))).collect();
        let names =
            sequence.requests.iter().map(|request| &self.names[request.kernel.number() as usize]);
        let rules = names.map(|name| &self.policy.rules_for(name).redundancy);
        let quorum = rules.clone().map(|rules| rules.quorum()).max().unwrap();
        let least = rules.map(|rules| rules.separation).max().unwrap();
        assert!(!self.records.contains_key(&ticket), "record: closed before its commit");
        self.committed.insert(ticket, Committed { right, backers, quorum, least });
        sequence.buffers.iter().flatten().for_each(|&buffer| self.note_use(ticket, buffer));
        for &(buffer, value) in &sequence.transfers.writes {
            self.commit(ticket, buffer, self.written[&value]);
        }
        for at in written {
            sequence.buffers[at]
                .into_iter()
                .for_each(|buffer| self.commit(ticket, buffer, operands[at]));
        }
    }

    fn failed(&mut self, pending: &Pending, error: &Error) {
        self.coverage.hit("error", error.kind.name());
        self.coverage.hit("guarantee", error.guarantee.name());
        self.coverage.hit("blame", error.blame.name());
        let stopped = error.guarantee == Guarantee::None || error.kind == ErrorKind::Internal;
        assert!(!stopped || self.latched, "latch: an internal error did not stop it: {error}");
        assert!(
            stopped || (error.guarantee == Guarantee::Basic) != error.lost.is_empty(),
            "basic: the guarantee and the lost buffers disagree: {error:?}"
        );
        assert!(!error.message.ends_with("was dropped"), "order: a drop overtook a call");
        assert!(self.may_lose || error.lost.is_empty(), "strong: a buffer was lost: {error}");
        for name in &error.lost {
            let at: usize = name.strip_prefix("buffer").unwrap().parse().unwrap();
            self.buffers[at].named_lost = true;
        }
        if let (Some(code), Call::Launch(sequence)) = (error.code, &pending.call) {
            let reported = status(sequence).map(|at| self.expect(sequence).0[at]);
            assert_eq!((code, reported), (CODE, Some(CODE.into())), "wrong: a false error code");
        }
    }

    pub fn closed(&mut self, ticket: Ticket, record: Record) {
        let replicas = self.policy.all_rules().map(|rules| rules.redundancy.replicas).max();
        self.coverage.count_record(&record, replicas.unwrap());
        match self.committed.remove(&ticket) {
            Some(Committed { right, backers, quorum, least }) => {
                let won = record.winner.as_ref().is_some_and(|winner| fits(winner, &right));
                assert!(won, "wrong: another answer won");
                let member = |lane: &LaneId| match (self.lanes[lane.0 as usize], record.separation)
                {
                    (lane, Separation::Host) => lane.host,
                    (lane, Separation::Device) => lane.device.0,
                    (lane, _) => lane.id.0,
                };
                let backers = backers.get(&record.launch).into_iter().flatten();
                let members = backers.map(member).collect::<BTreeSet<_>>().len();
                assert!(
                    members >= quorum && 2 * members > record.last_attempt().count(),
                    "quorum: committed with {members} members"
                );
                assert!(Some(record.separation) >= least, "quorum: the lanes were too close");
            }
            None => assert!(self.pending.contains_key(&ticket), "record: late, or a second one"),
        }
        self.closed.insert(record.launch);
        assert!(self.records.insert(ticket, record).is_none(), "record: a second one");
    }

    pub fn recorded(&mut self, evidence: Evidence, now: Duration) {
        if matches!(evidence, Evidence::Release(unit) if self.ledger.is_inherited(unit)) {
            self.coverage.hit("restart", "released");
        }
        self.ledger.record(evidence, now);
    }

    pub fn notified(&mut self, notice: &Notice) {
        self.coverage.count_notice(notice);
        match notice {
            Notice::Quarantined(unit, why) => {
                let covered = |lane: &LaneId| unit.covers(&self.lanes[lane.0 as usize]);
                // That action takes out a lane that changes its answer, with no control runs.
                if why.starts_with("the policy")
                    && self.behaviours.contains(&Behaviour::SeldomRaces)
                {
                    self.faulty.extend(self.lanes.iter().map(|lane| lane.id).filter(covered));
                }
                assert!(self.faulty.iter().any(covered), "innocent: quarantined, since {why}");
                self.quarantined.insert(*unit);
            }
            Notice::Released(unit) => drop(self.quarantined.remove(unit)),
            Notice::Latched(why) => {
                assert!(self.sabotaged, "latch: the runtime stopped, since {why}");
                self.latched = true;
            }
            _ => {}
        }
    }
}

fn fits(digests: &Digests, right: &[u64]) -> bool {
    let rounded = |(digest, right): (&_, &u64)| {
        (0..=ROUNDING).any(|bits| *digest == kernel::digest(right | bits))
    };
    digests.len() == right.len() && digests.iter().zip(right).all(rounded)
}

fn status(sequence: &Sequence) -> Option<usize> {
    sequence.buffers.iter().position(Option::is_none)
}
