//! The fields of a receipt.

use super::seal;
use crate::error::{Error, ErrorReport, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::Path;
use tercet::report::{Report, VERSION, Verdict};
use tercet::{Digest, Library};

/// This many launches from the start are listed, whatever happened in them.
pub const ALWAYS_LISTED: u64 = 100;

/// The record of one run of a job.
#[derive(Debug, Serialize, Deserialize)]
pub struct RunReceipt {
    /// The version of the receipt's format.
    pub version: u64,
    /// Whether the run succeeded.
    pub ok: bool,
    /// Whether faults were injected.
    pub injected: bool,
    /// How often each injected fault fired. One that never did has tested nothing.
    pub faults_fired: Vec<u64>,
    /// The saved buffers, by name.
    pub outputs: BTreeMap<String, SavedOutput>,
    /// Counts of all launches.
    pub summary: Summary,
    /// The first launches, those with something to report, and those that gave an output.
    pub launches: Vec<Report>,
    /// The devices and lanes that this run quarantined.
    pub quarantined: Vec<String>,
    /// Why the run failed.
    pub error: Option<ErrorReport>,
    /// The digests of the buffers that came from a `file` or a `fill`.
    pub inputs: BTreeMap<String, Digest>,
    /// The job, unless the run failed before it was read.
    pub job: Option<FileDigest>,
    /// The policy, unless the run failed before it was read.
    pub policy: Option<FileDigest>,
    /// Each kernel's digests, by language.
    pub kernels: BTreeMap<String, BTreeMap<String, Digest>>,
    /// The shared libraries of each kernel that runs any. Version 1 lists none.
    #[serde(default)]
    pub libraries: BTreeMap<String, Vec<Library>>,
    /// What `tercet devices --json` prints, which has the drivers' and compilers' versions.
    pub inventory: serde_json::Value,
    /// The version of Tercet that ran the job.
    pub tercet: String,
    /// When the run began.
    pub started: Timestamp,
    /// Seconds spent on each part of the run.
    pub times: Times,
    pub(crate) seal: Digest,
}

/// A buffer that was saved to a file.
#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SavedOutput {
    /// The file's path within the output folder.
    pub file: String,
    /// The digest of the array's bytes, without any header.
    pub blake3: Digest,
    /// The element's name, or a record's fields.
    pub dtype: String,
    /// The size of each dimension.
    pub shape: Vec<u64>,
    /// The launch that last wrote the buffer, which is always listed. `None` if no launch did.
    pub launch: Option<u64>,
}

/// The job or the policy that a run followed.
#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FileDigest {
    /// The file's path, if there was a file.
    pub file: Option<String>,
    /// The digest of the job's bytes, or of the policy in force.
    pub digest: Digest,
}

/// Seconds spent on each part of a run.
#[derive(Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Times {
    /// Starting workers, building kernels and uploading.
    pub prepare_s: f64,
    /// From the first launch until the last was voted on.
    pub launches_s: f64,
    /// Until the receipt was sealed.
    pub total_s: f64,
}

/// Counts of all launches, listed or not.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Summary {
    /// All launches.
    pub launches: u64,
    /// Launches on which all lanes agreed at the first attempt.
    pub unanimous: u64,
    /// Launches that a majority decided at the first attempt.
    pub masked: u64,
    /// Launches that took more than one attempt.
    pub retried: u64,
    /// Launches whose answer came from one lane, at any attempt. Version 1 has no such count.
    #[serde(default)]
    pub unchecked: u64,
    /// Launches that had fewer lanes than the policy asks for. Version 1 has no such count.
    #[serde(default)]
    pub degraded: u64,
    /// Launches with something to report that the list had no room for.
    pub omitted: u64,
}

impl Summary {
    pub(super) fn count(&mut self, attempts: u32, verdict: Verdict) {
        self.launches += 1;
        match (attempts, verdict) {
            (_, Verdict::Unchecked) => self.unchecked += 1,
            (2.., _) => self.retried += 1,
            (_, Verdict::Unanimous) => self.unanimous += 1,
            (_, Verdict::Majority) => self.masked += 1,
            (_, Verdict::None) => {}
        }
    }
}

impl FileDigest {
    pub(crate) fn new(file: Option<&Path>, digest: Digest) -> Self {
        Self { file: file.map(|path| path.display().to_string()), digest }
    }
}

impl RunReceipt {
    /// The receipt of a run that starts now.
    pub(crate) fn begin() -> Self {
        Self {
            version: VERSION,
            ok: false,
            injected: false,
            faults_fired: Vec::new(),
            outputs: BTreeMap::new(),
            summary: Summary::default(),
            launches: Vec::new(),
            quarantined: Vec::new(),
            error: None,
            inputs: BTreeMap::new(),
            job: None,
            policy: None,
            kernels: BTreeMap::new(),
            libraries: BTreeMap::new(),
            inventory: serde_json::Value::Null,
            tercet: env!("CARGO_PKG_VERSION").into(),
            started: Timestamp::now(),
            times: Times::default(),
            seal: Digest::default(),
        }
    }

    /// The last listed launch that wrote the buffer `name`.
    pub fn last_writer(&self, name: &str) -> Option<&Report> {
        self.launches.iter().rfind(|report| report.outputs.contains_key(name))
    }

    /// Records how the run ended, seals the receipt, and gives its JSON.
    pub(crate) fn close(&mut self, error: Option<ErrorReport>) -> Result<Vec<u8>> {
        if error.is_some() {
            self.outputs.clear();
        }
        // A receipt must hold none of the user's data, which a kernel may have printed.
        let error = error.map(|error| ErrorReport {
            message: tercet::without_worker_output(&error.message),
            ..error
        });
        (self.ok, self.error) = (error.is_none(), error);
        let failed = |error| Error::internal(&error).with_source(error);
        self.seal = seal::of(serde_json::to_value(&self).map_err(failed)?);
        serde_json::to_vec_pretty(self).map_err(failed)
    }
}
