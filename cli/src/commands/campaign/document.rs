//! A campaign's result, as `--json` prints it.

use serde::Serialize;
use tercet::Digest;
use tercet::campaign::Summary;
use tercet_job::ErrorReport;

#[derive(Serialize)]
pub struct Document {
    pub ok: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<ErrorReport>,
    pub tercet: &'static str,
    pub job: String,
    pub job_blake3: Digest,
    pub policy: Option<String>,
    #[serde(flatten)]
    pub summary: Summary,
}
