//! Loading a job, with its warnings printed.

use crate::output::warn;
use std::path::Path;
use tercet::Policy;
use tercet_job::{Job, Kernels, Result, misspelt_policy_tables};

pub fn load_job(path: &Path) -> Result<Job> {
    Job::load_with_warnings(path, warn)
}

pub fn warn_of_misspelt_tables(policy: &Policy, kernels: &Kernels) {
    misspelt_policy_tables(policy, kernels).iter().for_each(|warning| warn(warning));
}
