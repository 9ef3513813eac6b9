//! One queue of a simulated lane. It treats each task as the real lane loop does, unless a fault strikes.

use crate::fault::{Damage, Fault};
use crate::kernel::{self, Behaviour, ROUNDING, digest, mix};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;
use tercet_core::{
    Answer, Built, ByteRanges, Digests, Failure, KernelId, Lane, Limits, QueueId, Reply, Run, Task,
    ValueId, Version,
};
use tercet_policies::{Blame, ErrorKind};
use tercet_voter::{Difference, Digest, Subject, Tolerance};

/// What comes of a task.
#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "nearly every outcome is a reply")]
pub enum Outcome {
    /// A reply, and the bytes that a fetch sent ahead of it.
    Reply(Reply, u64),
    Silence,
    Death,
}

#[derive(Clone, Copy, Debug)]
pub struct LaneCopy {
    pub contents: u64,
    /// Its digest when it was written.
    pub digest: Digest,
}

#[derive(Debug)]
pub struct SimLane {
    pub lane: Lane,
    pub queue: QueueId,
    pub generation: u32,
    /// The worker's start, or the queue's opening, stands here as a known-answer test.
    pub inbox: VecDeque<Task>,
    /// One entry per reply that the driver expects, with the value that a fetch brings.
    pub expected_replies: VecDeque<Option<Version>>,
    /// The bytes of each load in the inbox.
    pub payloads: VecDeque<u64>,
    pub started: bool,
    pub stuck: bool,
    /// The lane has misreported what it did, so the engine cannot know what it holds.
    pub garbled: bool,
    pub values: BTreeMap<ValueId, LaneCopy>,
    /// The contents of the buffers that its last worker left.
    pub salvageable: Vec<u64>,
    pub kernels: BTreeSet<KernelId>,
    /// When the lane will be done with its first task, and how long that takes.
    pub due: Option<(Duration, Duration)>,
    pub damage: Option<Damage>,
    pub runs: u64,
    /// Runs of a kernel that seldom races, by their padding, and whether they vote.
    races: BTreeMap<(u8, bool), u32>,
}

pub fn fatal(kind: ErrorKind) -> Failure {
    Failure::fatal(kind, Blame::Unknown, kind.name())
}

impl SimLane {
    pub fn new(lane: Lane, queue: QueueId, generation: u32) -> Self {
        Self {
            lane,
            queue,
            generation,
            inbox: [Task::SelfTest].into(),
            expected_replies: [None].into(),
            payloads: VecDeque::new(),
            started: false,
            stuck: false,
            garbled: false,
            values: BTreeMap::new(),
            salvageable: Vec::new(),
            kernels: BTreeSet::new(),
            due: None,
            damage: None,
            runs: 0,
            races: BTreeMap::new(),
        }
    }

    pub fn next_task(&self) -> Option<&Task> {
        self.inbox.front().filter(|_| !self.stuck)
    }

    /// Does the tasks that have no reply, up to the next that has one.
    pub fn do_tasks_without_reply(&mut self) {
        loop {
            match self.next_task() {
                Some(&Task::Drop(value)) => drop(self.values.remove(&value)),
                Some(&Task::Unload(kernel)) => drop(self.kernels.remove(&kernel)),
                Some(&Task::Rename(old, new)) => {
                    let copy = self.values.remove(&old);
                    self.values.extend(copy.map(|copy| (new, copy)));
                }
                _ => return,
            }
            self.inbox.pop_front();
        }
    }

    /// `lent` is what another queue holds of the value that the task is to copy.
    pub fn serve(
        &mut self,
        behaviours: &[Behaviour],
        lent: Option<u64>,
        fault: Option<Fault>,
    ) -> Outcome {
        let task = self.inbox.pop_front().unwrap();
        let elapsed = self.due.take().map_or(Duration::from_micros(1), |(_, takes)| takes);
        let is_load = matches!(task, Task::Load(..));
        let mut bytes = self.payloads.pop_front_if(|_| is_load).unwrap_or(0);
        let salvageable = std::mem::take(&mut self.salvageable);
        let fault = match (&task, self.damage) {
            (Task::SelfTest, Some(Damage::Heap)) => fault.or(Some(Fault::KnownAnswers)),
            (Task::Run(_), Some(_)) => fault.or(Some(Fault::Wrong(mix(self.lane.id.0.into(), 9)))),
            _ => fault,
        };
        let reply = match (task, fault) {
            (_, Some(Fault::Crash)) => return Outcome::Death,
            (_, Some(Fault::Hang)) => return self.hang(),
            (_, Some(Fault::Trap)) => Reply::Failed(fatal(ErrorKind::KernelFault)),
            (_, Some(Fault::DeviceLost)) => Reply::Failed(fatal(ErrorKind::DeviceLost)),
            (
                task @ (Task::Run(_) | Task::Load(..) | Task::Fetch(..)),
                Some(Fault::OutOfMemory),
            ) => {
                if let Task::Load(version, _) = task {
                    self.values.remove(&version.value);
                }
                Reply::Failed(Failure::resources("out of memory"))
            }
            (Task::SelfTest, Some(Fault::OutOfMemory)) if self.queue.index > 0 && !self.started => {
                Reply::Failed(Failure::resources("out of memory"))
            }
            (Task::CopyFrom(version, ..), _) => match lent {
                Some(contents) => self.load(version, contents, fault),
                None => {
                    self.values.remove(&version.value);
                    Reply::Missing
                }
            },
            (Task::Build(_), Some(Fault::BrokenCompiler)) => {
                Reply::Failed(Failure::build("no cc1"))
            }
            (Task::Build(_), Some(Fault::Unsupported)) => {
                Reply::Failed(Failure::unsupported("no such type here"))
            }
            (
                Task::SelfTest,
                Some(Fault::KnownAnswers | Fault::LyingHasher(_) | Fault::StuckHasher(_)),
            ) => Reply::Failed(Failure::new(ErrorKind::Mismatch, Blame::Hardware, "known answers")),
            (Task::SelfTest, _) if !salvageable.is_empty() => self.salvage(&salvageable),
            (Task::SelfTest, _) => Reply::Passed,
            (Task::Build(kernel), _)
                if behaviours[kernel.number() as usize] == Behaviour::Unbuildable =>
            {
                Reply::Failed(Failure::build("syntax error"))
            }
            (Task::Build(kernel), _) => {
                if !self.kernels.insert(kernel) {
                    self.damage.take_if(|damage| *damage == Damage::KernelCode);
                }
                Reply::Built(Built {
                    signature: None,
                    limits: Limits::NONE,
                    uncleared_local: false,
                    uses_atomics: false,
                    may_race: kernel.number() % 2 == 1
                        || behaviours[kernel.number() as usize] == Behaviour::SeldomRaces,
                })
            }
            (Task::Fetch(Version { value, .. }, _), _) => match self.values.get(&value) {
                Some(copy) => {
                    bytes = copy.contents ^ u64::from(fault == Some(Fault::ReadBack)) << 40;
                    Reply::Fetched
                }
                None => Reply::Missing,
            },
            (Task::Hash(value), _) => self.values.get(&value).map_or(Reply::Missing, |copy| {
                Reply::Hashed(match fault {
                    Some(Fault::LyingHasher(_)) => copy.digest,
                    Some(Fault::StuckHasher(salt)) => digest(salt),
                    _ => digest(copy.contents),
                })
            }),
            (Task::Load(version, _), _) => self.load(version, bytes, fault),
            (Task::Run(run), _) => {
                let mut behaviours_used =
                    run.work.steps.iter().map(|s| behaviours[s.kernel.number() as usize]);
                match behaviours_used.find(|behaviour| !behaviour.is_sound()) {
                    _ if !self.has_all_for(&run) => Reply::Missing,
                    Some(Behaviour::Crashes) => return Outcome::Death,
                    Some(Behaviour::Hangs) => return self.hang(),
                    Some(Behaviour::Traps) => Reply::Failed(fatal(ErrorKind::KernelFault)),
                    Some(Behaviour::WritesInputs) => self.write_input(&run),
                    flaw => {
                        Reply::Ran(Answer { elapsed, ..self.run(behaviours, &run, flaw, fault) })
                    }
                }
            }
            (Task::Compare(a, b, how), _) => match self.values.get(&a).zip(self.values.get(&b)) {
                Some((a, b)) => {
                    let is_exact = how.tolerance == Some(Tolerance::Ulp(0));
                    let beyond =
                        u64::from(a.contents ^ b.contents > if is_exact { 0 } else { ROUNDING });
                    let unbridgeable = beyond * u64::from(how.tolerance.is_none());
                    Reply::Compared(Difference { beyond, unbridgeable, ..Difference::default() })
                }
                None => Reply::Missing,
            },
            (Task::Drop(_) | Task::Unload(_) | Task::Rename(..) | Task::Open, _) => {
                panic!("a task without a reply was left in the inbox")
            }
        };
        self.stuck = matches!(&reply, Reply::Failed(failure) if failure.fatal);
        self.garbled |= matches!(fault, Some(Fault::Garbled(_) | Fault::LostReply));
        self.do_tasks_without_reply();
        match fault {
            Some(Fault::LostReply) => Outcome::Silence,
            Some(Fault::Garbled(how)) => Outcome::Reply(garble(reply, how), bytes),
            _ => Outcome::Reply(reply, bytes),
        }
    }

    fn hang(&mut self) -> Outcome {
        self.stuck = true;
        Outcome::Silence
    }

    fn salvage(&mut self, salvageable: &[u64]) -> Reply {
        let copy = |&contents| LaneCopy { contents, digest: digest(contents) };
        self.values.extend((0..).map(ValueId::salvaged).zip(salvageable.iter().map(copy)));
        Reply::Salvaged(salvageable.iter().copied().map(digest).collect())
    }

    fn load(&mut self, version: Version, sent: u64, fault: Option<Fault>) -> Reply {
        let Version { value, digest: right } = version;
        let old = self.values.remove(&value);
        let contents = match fault {
            Some(Fault::LyingHasher(salt)) => mix(sent, salt),
            Some(Fault::Upload | Fault::StuckHasher(_)) => return Reply::Damaged,
            _ if digest(sent) != right => return Reply::Damaged,
            _ => sent,
        };
        self.values.insert(value, LaneCopy { contents, digest: right });
        let mut differences = ByteRanges::default();
        if let Some(old) = old {
            differences.compare(0, &old.contents.to_le_bytes(), &sent.to_le_bytes());
        }
        Reply::Loaded(differences)
    }

    fn has_all_for(&self, run: &Run) -> bool {
        let holds = |v: Version| self.values.get(&v.value).is_some_and(|h| h.digest == v.digest);
        run.work.steps.iter().all(|step| self.kernels.contains(&step.kernel))
            && run.work.inputs().all(holds)
    }

    fn write_input(&mut self, run: &Run) -> Reply {
        let mut operands = (0..).zip(&run.work.operands);
        match operands.find_map(|(at, operand)| Some((at, operand.base?))) {
            Some((at, input)) => {
                self.values.remove(&input.value);
                Reply::Altered(vec![at])
            }
            None => Reply::Failed(Failure { fatal: false, ..fatal(ErrorKind::KernelFault) }),
        }
    }

    fn run(
        &mut self,
        behaviours: &[Behaviour],
        run: &Run,
        flaw: Option<Behaviour>,
        fault: Option<Fault>,
    ) -> Answer {
        let (work, status) = (&run.work, run.work.status.map(|at| at as usize));
        let base = |base: Option<Version>| base.map_or(0, |v| self.values[&v.value].contents);
        let mut operands: Vec<u64> = work.operands.iter().map(|o| base(o.base)).collect();
        let steps = work.steps.iter().map(|step| (step.kernel, &step.args[..]));
        kernel::run(
            behaviours,
            steps,
            work.iterations.clone(),
            &mut operands,
            status,
            [mix(self.lane.id.0.into(), run.launch), self.lane.compiler.into()],
        );

        let written = || (0..work.operands.len()).filter(|&at| work.operands[at].shadow.is_some());
        let last = written().rfind(|&at| Some(at) != status).unwrap();
        self.runs += 1;
        let own = mix(self.lane.id.0.into(), 0);
        let wrong = if let Some(Fault::Wrong(salt)) = fault { Some(salt) } else { None };
        let flawed = flaw.map(|flaw| match flaw {
            Behaviour::Racy => mix(mix(own, self.generation.into()), self.runs),
            Behaviour::Overreads => run.padding.of(0).into(),
            _ => own,
        });
        let seeks_minimum = work
            .steps
            .iter()
            .any(|it| behaviours[it.kernel.number() as usize] == Behaviour::OverreadsForAMinimum);
        let padding = run.padding.of(0);
        let flawed = flawed.or((seeks_minimum && padding >= 0x80).then_some(padding.into()));
        let may_race = work
            .steps
            .iter()
            .any(|it| behaviours[it.kernel.number() as usize] == Behaviour::SeldomRaces);
        let turn = self.races.entry((padding, run.attempt > 0)).or_insert(self.lane.id.0);
        *turn += u32::from(may_race);
        let flawed = flawed.or((may_race && turn.is_multiple_of(4)).then_some(mix(own, self.runs)));
        operands[last] = wrong.into_iter().chain(flawed).fold(operands[last], mix);

        let mut digests: Digests = written().map(|at| digest(operands[at])).collect();
        match fault {
            Some(Fault::LyingHasher(salt)) => operands[last] = mix(operands[last], salt),
            Some(Fault::StuckHasher(salt)) => digests.fill(digest(salt)),
            _ => {}
        }
        for (at, &digest) in written().zip(&digests).filter(|_| run.keep) {
            let value = work.operands[at].shadow.unwrap();
            self.values.insert(value, LaneCopy { contents: operands[at], digest });
        }
        let work = work.digest(kernel::source);
        Answer {
            subject: Subject { launch: run.launch, attempt: run.attempt, work },
            generation: self.generation,
            digests,
            status: status.map_or(0, |at| operands[at] as u32),
            shapes: Vec::new(),
            is_unsteady: run.repeats && flaw == Some(Behaviour::Racy),
            elapsed: Duration::ZERO,
        }
    }
}

fn garble(reply: Reply, how: u64) -> Reply {
    let Reply::Ran(mut answer) = reply else {
        let salvaged = Reply::Salvaged(vec![digest(how); (how >> 8) as usize % 20]);
        let others =
            [Reply::Passed, Reply::Missing, Reply::Damaged, Reply::Hashed(digest(how)), salvaged];
        return others[how as usize % others.len()].clone();
    };
    match how % 9 {
        0 => answer.subject.launch ^= 1,
        1 => answer.subject.attempt ^= 1,
        2 => answer.subject.work = digest(how),
        3 => answer.generation ^= 1,
        4 => drop(answer.digests.pop()),
        5 => answer.status ^= 1,
        6 => answer.elapsed = Duration::MAX,
        7 => return Reply::Altered(vec![(how >> 8) as u32 % 4]),
        _ => return Reply::Missing,
    }
    Reply::Ran(answer)
}
