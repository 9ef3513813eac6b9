//! What a [`tercet::campaign::Campaign`] needs to test a job: the workload, a claim file, and the
//! report.

mod claim;
mod plots;
mod report;
pub mod text;
mod workload;

pub use claim::load_claim;
pub use report::{Heading, Report};
pub use workload::JobWorkload;
