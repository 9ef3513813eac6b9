//! What the ledger holds, and how that is written down.

use super::error::LedgerError;
use super::limits::VERSION;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::ops::Not;
use std::path::Path;
use tercet_policies::Cause;
use tercet_voter::Digest;

/// A device or lane that is out of service.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    /// The device's or lane's id.
    pub id: String,
    /// Why it was taken out.
    pub reason: String,
    /// When it was taken out.
    pub since: Timestamp,
    /// The CPU cores that the lane had to itself. These are what is out of service, whichever lane
    /// has them later.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cores: Vec<usize>,
    /// An operator took it out. The entry then holds for its id as well as for its cores.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub by_operator: bool,
    /// It rests on no direct test of the hardware, and ends if a kernel proves to be at fault.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub refutable: bool,
    /// The digest of the kernel or sequence that it failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kernel: Option<Digest>,
    /// `None` if it waits for an operator.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub probation: Option<Probation>,
}

/// How far a device or lane has come on its way back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Probation {
    /// When its latest wait began.
    pub since: Timestamp,
    /// Each one doubles that wait.
    pub relapses: u32,
    /// Runs on probation that have agreed since.
    pub agreed: u32,
}

/// One fault that was blamed on a device or lane.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Strike {
    /// The device's or lane's id.
    pub id: String,
    /// When it happened.
    pub at: Timestamp,
    /// As [`Entry::cores`].
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cores: Vec<usize>,
    /// What was found.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    /// The digest of the kernel or sequence that went wrong, if that might be at fault instead.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kernel: Option<Digest>,
    /// It gave one wrong answer to the same data again and again.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub repeatable: bool,
}

/// A kernel or sequence whose answers vary on sound lanes, and which so earns them no strikes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FlawedKernel {
    /// Its digest.
    pub kernel: Digest,
    /// When that was last shown.
    pub at: Timestamp,
    /// The device or lane that it went wrong on then, if there was just one.
    pub id: Option<String>,
}

/// Everything in a ledger, in the order in which it was recorded.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Contents {
    /// What is out of service.
    pub quarantined: Vec<Entry>,
    /// Recent strikes. Which of them still count is for each reader's policy to say.
    pub strikes: Vec<Strike>,
    /// Kernels that were lately found to be flawed. Each reader's policy says which still count.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub flawed_kernels: Vec<FlawedKernel>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Document<C> {
    version: u64,
    blake3: Digest,
    contents: C,
}

impl Contents {
    fn checksum(&self) -> serde_json::Result<Digest> {
        serde_json::to_vec(self).map(|compact| Digest::of(&compact))
    }

    pub(super) fn encode(&self) -> serde_json::Result<String> {
        let document = Document { version: VERSION, blake3: self.checksum()?, contents: self };
        serde_json::to_string_pretty(&document).map(|text| text + "\n")
    }

    pub(super) fn decode(bytes: &[u8], path: &Path) -> Result<Self, LedgerError> {
        #[derive(Deserialize)]
        struct Version {
            version: u64,
        }
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let damaged = |error: serde_json::Error| LedgerError::damaged(path, error);
        let Version { version } = serde_json::from_slice(bytes).map_err(damaged)?;
        if version > VERSION {
            return Err(LedgerError::Newer { path: path.into(), version });
        }
        let document: Document<Self> = serde_json::from_slice(bytes).map_err(damaged)?;
        if version == 0 || document.contents.checksum().map_err(damaged)? != document.blake3 {
            return Err(LedgerError::damaged(path, "its checksum or version is wrong"));
        }
        Ok(document.contents)
    }
}
