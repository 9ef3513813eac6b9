//! The receipt of a run, as `receipt.json` holds it.

mod audit;
mod log;
mod seal;
mod text;

pub use audit::audit;
pub use log::Log;

use crate::problem::ErrorReport;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::Path;
use tercet::Digest;
use tercet::report::{Report, VERSION, Verdict};

/// So many launches are listed whatever happened in them.
const FIRST_LISTED: u64 = 100;
/// So many later launches are listed for having something to report.
const MOST_NOTABLE: u64 = 1000;

#[derive(Serialize, Deserialize)]
pub struct RunReceipt {
    version: u64,
    pub ok: bool,
    injected: bool,
    /// How often each injected fault fired. One that never did has tested nothing.
    pub faults_fired: Vec<u64>,
    /// The saved buffers, by name.
    pub outputs: BTreeMap<String, Saved>,
    pub summary: Summary,
    pub launches: Vec<Report>,
    pub quarantined: Vec<String>,
    pub error: Option<ErrorReport>,
    /// The digests of the buffers that came from a `file` or a `fill`.
    pub inputs: BTreeMap<String, Digest>,
    pub job: Option<Origin>,
    pub policy: Option<Origin>,
    /// Each kernel's digests, by language.
    pub kernels: BTreeMap<String, BTreeMap<String, Digest>>,
    /// What `tercet devices --json` prints, which has the drivers' and compilers' versions.
    pub inventory: serde_json::Value,
    tercet: String,
    started: Timestamp,
    /// Seconds spent on each part of the run.
    pub times: Times,
    seal: Digest,
}

/// A saved buffer.
#[derive(Serialize, Deserialize)]
pub struct Saved {
    pub file: String,
    pub blake3: Digest,
    pub dtype: String,
    pub shape: Vec<u64>,
    /// The launch that last wrote it, which is always listed; none for an unchanged input.
    pub launch: Option<u64>,
}

/// The job or the policy that the run followed.
#[derive(Serialize, Deserialize)]
pub struct Origin {
    file: Option<String>,
    digest: Digest,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Times {
    /// Starting workers, building kernels and uploading.
    pub prepare_s: f64,
    /// From the first launch until the last was voted on.
    pub launches_s: f64,
    /// Until the receipt was closed.
    pub total_s: f64,
}

/// Counts of all launches, listed or not.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Summary {
    pub launches: u64,
    pub unanimous: u64,
    pub masked: u64,
    pub retried: u64,
    /// Launches whose answer came from one lane, at any attempt. Version 1 has no such count.
    #[serde(default)]
    pub unchecked: u64,
    /// Launches with something to report that the list had no room for.
    pub omitted: u64,
}

impl Summary {
    fn count(&mut self, attempts: u32, verdict: Verdict) {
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

impl Origin {
    pub fn new(file: Option<&Path>, digest: Digest) -> Self {
        Self { file: file.map(|path| path.display().to_string()), digest }
    }
}

impl RunReceipt {
    /// The receipt of a run that starts now.
    pub fn begin(injected: bool) -> Self {
        Self {
            version: VERSION,
            ok: false,
            injected,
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
            inventory: serde_json::Value::Null,
            tercet: env!("CARGO_PKG_VERSION").into(),
            started: Timestamp::now(),
            times: Times::default(),
            seal: Digest::default(),
        }
    }

    /// Records how the run ended, seals the receipt, and gives its JSON.
    pub fn close(&mut self, error: Option<ErrorReport>) -> serde_json::Result<Vec<u8>> {
        if error.is_some() {
            self.outputs.clear();
        }
        // A receipt holds no data, and a kernel may print some.
        let error = error.map(|error| ErrorReport {
            message: tercet::without_worker_output(&error.message),
            ..error
        });
        (self.ok, self.error) = (error.is_none(), error);
        self.seal = seal::of(serde_json::to_value(&self)?);
        serde_json::to_vec_pretty(self)
    }
}
