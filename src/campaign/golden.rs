//! The run without faults, which every trial is compared with.

use super::Subject;
use crate::{Digest, Separation};
use serde::Serialize;
use std::time::Duration;

/// What the workload does without faults.
#[derive(Clone, Debug, Serialize)]
pub struct Golden {
    /// The digest of its outputs.
    pub blake3: Digest,
    /// How many launches it makes.
    pub launches: u64,
    /// The ids of the lanes that vote on the first.
    pub lanes: Vec<String>,
    /// How far apart they are.
    pub separation: Separation,
    /// Microseconds that its slowest launch takes.
    pub slowest_launch_us: u64,
    /// Microseconds for which trials wait out a hang.
    pub attempt_us: u64,
    /// The same, as the policy has it.
    pub policy_attempt_us: u64,
    #[serde(skip)]
    pub(super) subject: Subject,
    /// The most steps in one launch.
    #[serde(skip)]
    pub(super) steps: u64,
    /// How long it took to open a runtime and to get the first outputs, and then for each run.
    #[serde(skip)]
    pub(super) start_time: Duration,
    #[serde(skip)]
    pub(super) run_time: Duration,
    /// How many uploads each lane gets in one run.
    #[serde(skip)]
    pub(super) uploads: u64,
    #[serde(skip)]
    pub(super) read_backs: u64,
    #[serde(skip)]
    pub(super) bytes: Vec<u8>,
}
