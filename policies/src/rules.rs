//! The tables of a policy that one kernel can override.

use crate::{ErrorKind, Recovery, named_enum};
use core::time::Duration;
use tercet_voter::Separation;

/// The most lanes that can take part in one vote.
pub const MAX_LANES: usize = 15;

/// A backend's name. The decision logic compares these and never looks inside.
pub type BackendName = heapless::String<16>;

/// The rules that a launch runs under.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Rules {
    /// How many lanes vote, and how far apart.
    pub redundancy: Redundancy,
    /// Time limits.
    pub deadline: Deadline,
    /// What follows a failed attempt.
    pub recovery: Recovery,
    /// When a lane or device is taken out, and how it comes back.
    pub quarantine: Quarantine,
    /// How launches rank against other work.
    pub schedule: Schedule,
}

impl Rules {
    /// The earliest start of each attempt within the deadline, if every one fails with `kind`.
    /// A timeout takes the whole `attempt` time; any other error may come at once.
    pub fn starts(&self, kind: ErrorKind) -> impl Iterator<Item = Duration> {
        let each = if kind == ErrorKind::Timeout { self.deadline.attempt } else { Duration::ZERO };
        self.recovery.starts(kind, each).filter(|&start| start < self.deadline.limit())
    }
}

/// The `[redundancy]` table.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Redundancy {
    /// Lanes started at once. 2 is "pair first": a third runs only if they do not agree.
    pub replicas: usize,
    /// Voters that must agree. `None` is a majority of `replicas`.
    pub quorum: Option<usize>,
    /// How far a split vote may widen. `None` is 5, or `replicas` if that is more.
    pub max_replicas: Option<usize>,
    /// The least separation allowed. `None` is `best`.
    pub separation: Option<Separation>,
    /// If not empty, one lane on each of these backends.
    pub backends: heapless::Vec<BackendName, MAX_LANES>,
}

impl Redundancy {
    /// The quorum in force.
    pub fn quorum(&self) -> usize {
        self.quorum.unwrap_or(self.replicas / 2 + 1)
    }

    /// The most lanes that one attempt may use.
    pub fn max_replicas(&self) -> usize {
        self.max_replicas.unwrap_or(5).max(self.replicas)
    }

    /// How many lanes a separation level must offer to count as the best.
    pub fn lanes_wanted(&self) -> usize {
        self.replicas.max(3)
    }
}

impl Default for Redundancy {
    fn default() -> Self {
        Self {
            replicas: 3,
            quorum: None,
            max_replicas: None,
            separation: None,
            backends: heapless::Vec::new(),
        }
    }
}

/// The `[deadline]` table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Deadline {
    /// For one run on one lane. A lane that takes longer has its worker replaced.
    pub attempt: Duration,
    /// For a launch, a write or a read, with queueing and all recovery.
    pub launch: Duration,
    /// For a whole cycle of writes, launches and reads. `None` leaves each its own deadline.
    pub cycle: Option<Duration>,
    /// For loading a kernel: starting its workers and compiling it.
    pub build: Duration,
}

impl Deadline {
    /// The most that one launch can take: `launch`, or `cycle` if that is less.
    pub fn limit(&self) -> Duration {
        self.cycle.map_or(self.launch, |cycle| cycle.min(self.launch))
    }
}

impl Default for Deadline {
    fn default() -> Self {
        Self {
            attempt: Duration::from_secs(60),
            launch: Duration::from_secs(300),
            cycle: None,
            build: Duration::from_secs(120),
        }
    }
}

named_enum! {
    /// How a call ranks against other work.
    pub enum Priority {
        /// It shares the lanes with other work.
        Normal = "normal",
        /// It has a queue of its own on each lane, which goes before the others.
        Urgent = "urgent",
    }
}

/// The `[schedule]` table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Schedule {
    /// The priority of a launch whose caller gives none.
    pub priority: Priority,
}

impl Default for Schedule {
    fn default() -> Self {
        Self { priority: Priority::Normal }
    }
}

/// The `[quarantine]` table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Quarantine {
    /// Strikes within `window` that quarantine a lane or device; at most [`Self::MAX_STRIKES`].
    pub strikes: usize,
    /// How long a strike counts.
    pub window: Duration,
    /// The wait before probation, which doubles each time that it fails. With `None`, only an
    /// operator ends a quarantine.
    pub probation_after: Option<Duration>,
    /// Runs on probation, which do not vote. All must agree before the lane votes again.
    pub shadow_runs: u32,
    /// Quarantines allowed within `window`. One more means a common cause, and stops launches.
    pub limit: usize,
}

impl Quarantine {
    /// The most strikes that are remembered for one lane or device.
    pub const MAX_STRIKES: usize = 32;
}

impl Default for Quarantine {
    fn default() -> Self {
        Self {
            strikes: 3,
            window: Duration::from_secs(600),
            probation_after: Some(Duration::from_secs(60)),
            shadow_runs: 100,
            limit: 3,
        }
    }
}
