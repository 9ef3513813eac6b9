//! The receipt of a run, as `receipt.json` holds it. `docs/reference/command.md` describes each field.

mod consistency;
mod document;
mod job_values;
mod log;
pub(crate) mod seal;

pub use crate::files::{FAILED_RECEIPT, RECEIPT};
pub use document::{FileDigest, RunReceipt, SavedOutput, Summary, Times};

pub(crate) use consistency::{check_output_digest, inconsistencies};
pub(crate) use document::ALWAYS_LISTED;
pub(crate) use job_values::check_job_values;
pub(crate) use log::{LaunchLog, LoggedLaunches};
