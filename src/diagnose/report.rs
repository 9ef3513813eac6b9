//! What a diagnosis is asked, and what it finds.

use serde::{Deserialize, Serialize};
use std::time::Duration;
use tercet_policies::named_enum;

named_enum! {
    /// One test, in the order in which they run.
    pub enum Test {
        /// The worker starts, and the lane passes its built-in known answers.
        Start = "start",
        /// Memory holds patterns.
        Memory = "memory",
        /// Integer arithmetic.
        Integer = "integer",
        /// f32 arithmetic.
        Float = "float",
        /// f64 arithmetic.
        Double = "double",
        /// Copies to the lane, within it and back.
        Copy = "copy",
        /// Digests, at lengths around each of the hasher's boundaries.
        Hasher = "hasher",
        /// The device's sensors do not call for its removal.
        Sensors = "sensors",
    }
}

named_enum! {
    /// How a test ended.
    pub enum Outcome {
        /// It gave the right answers.
        Passed = "passed",
        /// The lane lacks what the test needs, or had already failed another.
        Skipped = "skipped",
        /// Time or memory ran out.
        Unfinished = "unfinished",
        /// It gave a wrong answer, crashed or hung.
        Failed = "failed",
    }
}

/// What to diagnose. The default is every device, within a minute.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Request {
    /// The id of the one device or lane to test.
    pub only: Option<String>,
    /// The time after which whatever has not finished is given up.
    pub budget: Duration,
    /// Bytes of each lane's memory test. `None` is 256 MiB on a card, and 16 MiB on the host.
    pub memory: Option<u64>,
    /// Faults to plant. `lane=N` counts the lanes tested, and the default is the first of them.
    #[cfg(feature = "inject")]
    pub faults: Vec<crate::inject::Fault>,
}

impl Default for Request {
    fn default() -> Self {
        Self {
            only: None,
            budget: Duration::from_secs(60),
            memory: None,
            #[cfg(feature = "inject")]
            faults: Vec::new(),
        }
    }
}

/// One test of one lane or device.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    /// The device's id.
    pub device: String,
    /// The lane's id; for `sensors`, the device's.
    pub id: String,
    /// Which test.
    pub test: Test,
    /// How it ended.
    pub outcome: Outcome,
    /// Why, unless it simply passed.
    pub message: Option<String>,
    /// Milliseconds that it took.
    pub elapsed_ms: f64,
}

/// What a diagnosis found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Diagnosis {
    /// Every test of every lane, then each device's sensors.
    pub checks: Vec<Check>,
    /// How often each planted fault fired.
    pub faults_fired: Vec<u64>,
}

impl Diagnosis {
    /// The tests that failed or did not finish, and the first that was skipped on each lane that
    /// could do no more than start.
    pub fn problems(&self) -> impl Iterator<Item = &Check> {
        self.checks.chunk_by(|a, b| a.id == b.id).flat_map(|checks| {
            let is_skip = |it: &&Check| it.outcome == Outcome::Skipped && it.test != Test::Sensors;
            let only_starts = |it: &Check| it.test == Test::Start && it.outcome == Outcome::Passed;
            let is_untested = checks.iter().all(|it| is_skip(&it) || only_starts(it));
            let untested = checks.iter().find(is_skip).filter(|_| is_untested);
            checks.iter().filter(|check| check.outcome > Outcome::Skipped).chain(untested)
        })
    }

    /// Whether there is none.
    pub fn passed(&self) -> bool {
        self.problems().next().is_none()
    }
}
