//! One lane on its own: a runtime in which it has no peer to outvote it and no second try.

use super::answers::{self, Digests, PATTERNS, Task};
use super::{Outcome, Request, Test};
use crate::devices::LaneLayout;
use crate::{DeviceKind, Error, ErrorKind, HealthState, Kernel, Runtime};
use std::collections::btree_map::{BTreeMap, Entry};
use std::time::Instant;
use tercet_core::{Lane, Unit};
use tercet_policies::Deadline;

/// Work-items of an arithmetic test: enough to reach every compute unit of a large device.
const CARD_ITEMS: usize = 1 << 18;
const PROCESSOR_ITEMS: usize = 1 << 15;
/// The memory test of a card must outgrow its cache. The host's memory is shared by many lanes.
const CARD_MEMORY: u64 = 256 << 20;
const HOST_MEMORY: u64 = 16 << 20;
/// Words of the copy test, which end inside a piece of the link.
const COPY_WORDS: usize = (1 << 20) + 77;
/// Lengths in words, on both sides of the hasher's block, its chunk and its work-group.
const HASH_WORDS: [usize; 9] = [1, 16, 17, 256, 257, 513, 32_768, 65_537, 300_001];

/// Why a test did not pass.
pub(super) struct Stop(pub Outcome, pub String);

impl Stop {
    pub fn out_of_time() -> Self {
        Self(Outcome::Unfinished, "the time budget ran out".into())
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        match error.kind() {
            ErrorKind::Cancelled => Self::out_of_time(),
            ErrorKind::Resources => Self(Outcome::Unfinished, error.to_string()),
            ErrorKind::Unsupported => Self(Outcome::Skipped, error.to_string()),
            _ => Self(Outcome::Failed, error.to_string()),
        }
    }
}

pub(super) struct Tester<'a> {
    pub runtime: Runtime,
    lane: &'a str,
    memory_words: usize,
    arithmetic_items: usize,
    digests: &'a Digests,
    deadline: Instant,
    /// By their parts.
    kernels: BTreeMap<u32, Kernel>,
}

impl<'a> Tester<'a> {
    pub fn new(
        layout: &'a LaneLayout,
        lane: &Lane,
        request: &Request,
        digests: &'a Digests,
        deadline: Instant,
    ) -> Result<Self, Stop> {
        let offer = layout.offer(lane.id);
        let own_memory = offer.filter(|offer| !offer.host_memory).map(|offer| offer.memory);
        let usual = own_memory.map_or(HOST_MEMORY, |bytes| CARD_MEMORY.min(bytes / 32));
        let is_card = offer.is_some_and(|offer| offer.kind != DeviceKind::Cpu);
        let (lane, memory, budget) = (lane.id, request.memory.unwrap_or(usual), request.budget);

        // A lane that hangs must leave time for the others.
        let limits =
            Deadline { attempt: budget / 4, launch: 2 * budget, cycle: None, build: 2 * budget };
        Ok(Self {
            runtime: crate::api::solo::alone(layout, lane, limits)?,
            lane: layout.topology.name(Unit::Lane(lane)),
            memory_words: usize::try_from(memory.div_ceil(4096) * 1024).unwrap_or(usize::MAX),
            arithmetic_items: if is_card { CARD_ITEMS } else { PROCESSOR_ITEMS },
            digests,
            deadline,
            kernels: BTreeMap::new(),
        })
    }

    pub fn run(&mut self, test: Test) -> Result<(), Stop> {
        let items = self.arithmetic_items;
        match test {
            Test::Sensors => {}
            // A release is the known-answer test, and has nothing to release here.
            Test::Start => self.runtime.release(self.lane)?,
            Test::Memory => {
                for given in PATTERNS {
                    let name = format!("the pattern {:08x} ^ {:x} * index", given[0], given[1]);
                    self.ask(&name, Task::Pattern, &given, self.memory_words)?;
                }
            }
            Test::Integer => {
                self.ask("integers", Task::Integers, &answers::noise(0, items), items)?;
            }
            Test::Float | Test::Double => {
                let task = if test == Test::Double { Task::Doubles } else { Task::Floats };
                self.ask(test.name(), task, &answers::noise(0, items), items)?;
            }
            Test::Copy => {
                let given = answers::noise(0, COPY_WORDS);
                self.ask("a copy", Task::Flip, &given, COPY_WORDS)?.read_bytes()?;
            }
            Test::Hasher => {
                for count in HASH_WORDS {
                    let mut given = vec![0; count];
                    given.last_mut().into_iter().for_each(|word| *word = 1 << 31);
                    self.ask("a planted flip", Task::Flip, &given, count)?;
                }
            }
        }
        // The runtime mends a damaged copy by itself, which here must not hide it.
        self.runtime.settle()?;
        if self.runtime.health(self.lane)? > HealthState::Unknown {
            let why = "data was damaged in its memory or on the way, and had to be sent again";
            return Err(Stop(Outcome::Failed, why.into()));
        }
        Ok(())
    }

    /// Runs a task over `count` words, and holds the result against the host's.
    fn ask(
        &mut self,
        name: &str,
        task: Task,
        given: &[u32],
        count: usize,
    ) -> Result<crate::Buffer<u32>, Stop> {
        let kernel = match self.kernels.entry(task.parts()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(self.runtime.kernel(answers::source(task.parts()))?),
        };
        let before = answers::noise(1, if task == Task::Flip { count } else { 0 });
        let input = self.runtime.upload(given)?;
        let launch = kernel.launch([count]).scalar(task as u32).input(&input);
        let (found, receipt);
        if before.is_empty() {
            found = self.runtime.zeros::<u32>(count)?;
            receipt = launch.output(&found).run()?;
        } else {
            found = self.runtime.upload(&before)?;
            receipt = launch.in_out(&found).run()?;
        }

        let right = |at| answers::answer(task, given, at, before.get(at).map_or(0, |w| *w));
        let digest = self.digests.of(name, count, right, self.deadline);
        let (digest, report) = (digest.ok_or_else(Stop::out_of_time)?, receipt.report());
        let is_own = report.ballots.iter().all(|ballot| ballot.lane == self.lane);
        if is_own && report.outputs.values().eq([&digest]) {
            return Ok(found);
        }
        let how = match found.read() {
            Ok(words) => match words.iter().enumerate().find(|&(at, &word)| word != right(at)) {
                Some((at, word)) => {
                    format!("byte {} starts {word:08x}, not {:08x}", 4 * at, right(at))
                }
                None => "another lane answered".into(),
            },
            Err(_) => {
                "its digest is wrong, and does not match the bytes that the lane returns".into()
            }
        };
        Err(Stop(Outcome::Failed, format!("{name} in {} bytes: {how}", 4 * count)))
    }
}
