//! The record of one launch, as it stands in a receipt.

mod from_record;
mod verify;

pub(crate) use from_record::report_of;

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use tercet_core::ByteRanges;
use tercet_policies::{Action, Blame, ErrorKind, named_enum};
use tercet_voter::{Difference, Digest, Separation};

/// The version of receipts. It goes up when a field changes its meaning or goes away.
pub const VERSION: u64 = 2;

named_enum! {
    /// How a launch's last vote ended.
    pub enum Verdict {
        /// Two or more lanes were placed, and all agreed.
        Unanimous = "unanimous",
        /// A quorum agreed; some lane dissented, failed or was late.
        Majority = "majority",
        /// One lane was placed and answered. Nothing was compared, so its answer may be wrong.
        Unchecked = "unchecked",
        /// No answer reached the quorum.
        None = "none",
    }
}

named_enum! {
    /// What became of one lane's part in one attempt.
    pub enum Outcome {
        /// It gave the answer that won, one within the tolerance of it, or one with other NaNs.
        Agreed = "agreed",
        /// Its answer differs from the one that won, or from another ballot of its attempt.
        Dissented = "dissented",
        /// It failed, and so cast no ballot.
        Failed = "failed",
        /// It was still silent when the record was closed.
        Late = "late",
        /// Too few lanes answered to confirm its answer, and none was found to differ from it.
        Unconfirmed = "unconfirmed",
    }
}

named_enum! {
    /// Something that lanes can have in common, so that one fault in it could mislead them all.
    pub enum Dependency {
        /// One version of one driver.
        Driver = "driver",
        /// One version of one compiler.
        Compiler = "compiler",
        /// The host's memory, which a CPU and an integrated GPU work in.
        HostMemory = "host_memory",
        /// One machine, on which lanes count as being on different hosts.
        Machine = "machine",
    }
}

/// Something that lanes of the winning side have in common.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SharedReport {
    /// Its sort.
    pub what: Dependency,
    /// Its name and version.
    pub name: String,
    /// The ids of the lanes.
    pub lanes: Vec<String>,
}

/// The record of one launch or sequence.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// Its place among the runtime's launches, from 0.
    pub launch: u64,
    /// The kernel's name; for a sequence, its kernels' names joined by `+`.
    pub kernel: String,
    /// How the last attempt's vote ended.
    pub verdict: Verdict,
    /// The level at which lanes counted as distinct members.
    pub separation: Separation,
    /// Fewer lanes were placed than the policy asks for.
    pub degraded: bool,
    /// A step was a closure, so `work` covers its arguments and identifies none of its code.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unidentified_code: bool,
    /// It was voted on with a tolerance, so a lane can agree without having the same digests.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub tolerant: bool,
    /// A kernel accepts its device's own arithmetic, so its floats may not be strict.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub device_floats: bool,
    /// Attempts made. Diagnostic reruns are not attempts.
    pub attempts: u32,
    /// The policy's quorum. A majority of the lanes placed is needed as well.
    pub quorum: usize,
    /// The digest of the kernels, input versions, scalars and ranges that every ballot is bound to.
    pub work: Digest,
    /// The rest of what went into `work`, if the launch [asked](crate::Sequence::with_details) for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub details: Option<Details>,
    /// The digests that won, by buffer. Empty if none did.
    pub outputs: BTreeMap<String, Digest>,
    /// Every attempt's lanes, in placement order.
    pub ballots: Vec<BallotReport>,
    /// What the lanes that agreed have in common, which their agreement does not vouch for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shared: Vec<SharedReport>,
    /// What was done after each failed attempt.
    pub recovery: Vec<RecoveryReport>,
    /// What experiments showed about lanes that dissented or failed.
    pub findings: Vec<FindingReport>,
    /// Microseconds from the call until the first attempt began.
    pub queued_us: f64,
    /// Microseconds from then until the launch committed or failed.
    pub quorum_us: f64,
}

/// What someone who knows a launch's arguments and ranges needs to compute its `work` again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Details {
    /// For each kernel, in the order of first use, one digest over those of its forms.
    pub kernels: Vec<Digest>,
    /// The work-group size of each step.
    pub groups: Vec<[u32; 3]>,
    /// Its buffers, in the order of first use.
    pub buffers: Vec<BufferDetails>,
}

/// One buffer, as a launch found it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BufferDetails {
    /// Its size.
    pub bytes: u64,
    /// Its element, as [`dynamic::element`](crate::dynamic::element) takes it.
    pub dtype: String,
    /// The digest of its contents, if the launch read them.
    pub blake3: Option<Digest>,
    /// Its shape, if a step was a function.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shape: Option<Vec<u64>>,
    /// It was working memory.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub scratch: bool,
    /// A function gave it a new shape.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub resizable: bool,
}

/// One lane's part in one attempt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BallotReport {
    /// The attempt, from 1.
    pub attempt: u32,
    /// The lane's id.
    pub lane: String,
    /// Its device's id.
    pub device: String,
    /// Its backend's name.
    pub backend: String,
    /// What it counts as at the launch's separation: its host, its device or itself.
    pub member: String,
    /// How many times its worker had been started.
    pub generation: u32,
    /// What became of it.
    pub outcome: Outcome,
    /// Its answer, by buffer. Empty if it cast no ballot.
    pub digests: BTreeMap<String, Digest>,
    /// It agreed with other digests and no tolerance: its answer differs from the winner's only in
    /// NaNs that unlike devices make differently.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub other_nans: bool,
    /// Microseconds that the lane took, by its own clock.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub elapsed_us: Option<f64>,
    /// How its answer differs from another lane's, if the two were compared. Where its device found
    /// them within the tolerance, nothing was measured and this is all zeros.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub difference: Option<Difference>,
    /// Why it failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<FailureReport>,
}

/// Why a lane cast no ballot.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FailureReport {
    /// What failed.
    pub kind: ErrorKind,
    /// What happened.
    pub message: String,
}

/// What followed a failed attempt.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RecoveryReport {
    /// The attempt that failed.
    pub attempt: u32,
    /// How it failed.
    pub kind: ErrorKind,
    /// What the policy said to do.
    pub action: Action,
}

/// What experiments showed about one lane.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FindingReport {
    /// The lane's id.
    pub lane: String,
    /// Who is to blame.
    pub blame: Blame,
    /// The cause, such as `memory`, `transient` or `persistent`.
    pub cause: String,
    /// What was done: `none`, `strike`, `quarantine`, `bar_kernel` or `take_back_strikes`.
    pub sanction: String,
    /// Where the lane's outputs differed from the right ones, by buffer, as found by its repair.
    pub differences: BTreeMap<String, ByteRanges>,
}
