//! A whole policy, and the tables that hold for all kernels alike.

use crate::{HealthRules, Nats, Rules, named_enum};
use alloc::collections::BTreeMap;
use alloc::string::String;
use core::time::Duration;

/// A whole policy. The default is what an empty file gives.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Policy {
    /// The rules for every kernel that has none of its own.
    pub rules: Rules,
    /// Complete rules for single kernels, by name.
    pub kernels: BTreeMap<String, Rules>,
    /// What is kept so that lost buffers can be rebuilt.
    pub checkpoint: Checkpoint,
    /// Checks made while nothing else runs.
    pub scrub: Scrub,
    /// How many calls may wait, and whether they overlap.
    pub queue: Queue,
    /// How workers are kept.
    pub workers: Workers,
    /// How devices' sensors are read and judged.
    pub health: HealthRules,
    /// The sign of life for an outside watchdog.
    pub heartbeat: Heartbeat,
    /// The record of what a runtime did.
    pub journal: Journal,
    /// How lanes on other hosts are reached.
    pub nats: Nats,
}

impl Policy {
    /// The rules that `kernel` runs under.
    pub fn rules_for(&self, kernel: &str) -> &Rules {
        self.kernels.get(kernel).unwrap_or(&self.rules)
    }

    /// The general rules, then each kernel's.
    pub fn all_rules(&self) -> impl Iterator<Item = &Rules> {
        [&self.rules].into_iter().chain(self.kernels.values())
    }

    /// The same policy for a runtime that only tests or inspects. It feeds no watchdog, and adds
    /// nothing to the journal, of a program that may be running beside it.
    #[must_use]
    pub fn without_reporting(mut self) -> Self {
        (self.heartbeat.path, self.heartbeat.systemd, self.journal.path) = (None, false, None);
        self
    }

    /// How many lanes a single device is divided into.
    pub fn lanes_per_device(&self) -> usize {
        let wanted = |rules: &Rules| {
            rules.redundancy.lanes_wanted().max(rules.redundancy.max_replicas.unwrap_or(0))
        };
        self.all_rules().map(wanted).fold(0, usize::max)
    }
}

/// The `[checkpoint]` table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Checkpoint {
    /// Without checkpoints, losing every lane that holds a result gives the `basic` guarantee.
    pub enabled: bool,
    /// The most run time that the replay log may hold.
    pub replay_time: Duration,
    /// The most bytes for the replay log, counting old inputs that nothing else keeps alive.
    pub log_memory: u64,
}

impl Default for Checkpoint {
    fn default() -> Self {
        Self { enabled: true, replay_time: Duration::from_secs(4), log_memory: 64 << 20 }
    }
}

/// The `[scrub]` table. `None` turns a check off.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Scrub {
    /// How often idle buffers are hashed again, on the lanes and on the host.
    pub buffers: Option<Duration>,
    /// How often each lane repeats its known-answer test, in which the hasher must see a
    /// flipped bit.
    pub hasher: Option<Duration>,
}

impl Default for Scrub {
    fn default() -> Self {
        Self { buffers: Some(Duration::from_secs(60)), hasher: Some(Duration::from_secs(10)) }
    }
}

named_enum! {
    /// What a call does when the queue is full.
    pub enum WhenFull {
        /// It waits for room, until its deadline.
        Wait = "wait",
        /// It fails at once with `resources`.
        Fail = "fail",
    }
}

/// The `[queue]` table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Queue {
    /// Calls that may be admitted and not yet finished.
    pub depth: usize,
    /// What further calls do.
    pub when_full: WhenFull,
    /// Calls that share no written buffer run at the same time. If false, one runs at a time.
    pub overlap: bool,
}

impl Default for Queue {
    fn default() -> Self {
        Self { depth: 256, when_full: WhenFull::Wait, overlap: true }
    }
}

/// The `[workers]` table.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Workers {
    /// Keep a started spare for each worker process, so that a replacement is quick.
    pub spare: bool,
    /// Without `spare`, still keep one for a GPU's worker if it takes under 2% of the card's memory.
    /// In a file this has no key: it holds unless `spare` is written.
    pub spare_if_cheap: bool,
    /// How long a worker may take to start and pass its known-answer test.
    pub start: Duration,
    /// The cores that workers may use, by Linux's numbers. Empty for those of the calling thread.
    pub cores: heapless::Vec<u16, 256>,
    /// Workers' real-time priority under `SCHED_RR`, from 1 to 99.
    pub priority: Option<u8>,
    /// Lock all memory of the workers and of the calling process into RAM.
    pub lock_memory: bool,
}

impl Default for Workers {
    fn default() -> Self {
        Self {
            spare: false,
            spare_if_cheap: true,
            start: Duration::from_secs(30),
            cores: heapless::Vec::new(),
            priority: None,
            lock_memory: false,
        }
    }
}

/// The `[heartbeat]` table.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Heartbeat {
    /// The absolute path of the file, FIFO or watchdog device that each beat is written to.
    pub path: Option<String>,
    /// The time between beats.
    pub interval: Duration,
    /// Beats stop while no launch has succeeded for this long.
    pub result_within: Option<Duration>,
    /// Each beat also tells systemd that the service is ready and alive.
    pub systemd: bool,
}

impl Default for Heartbeat {
    fn default() -> Self {
        Self { path: None, interval: Duration::from_secs(1), result_within: None, systemd: false }
    }
}

/// The `[journal]` table.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Journal {
    /// The absolute path of its folder. Without one there is no journal.
    pub path: Option<String>,
    /// The most bytes that its files take together.
    pub size: u64,
}

impl Default for Journal {
    fn default() -> Self {
        Self { path: None, size: 256 << 20 }
    }
}
