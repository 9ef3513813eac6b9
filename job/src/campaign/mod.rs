//! What a [`tercet::campaign::Campaign`] needs to test a job: the workload, and a claim file.

mod claim;
mod workload;

pub use claim::load_claim;
pub use workload::JobWorkload;
