//! Tercet's job files, array files and run receipts: what the `tercet` command does with a job, as
//! a library. `docs/reference/jobs.md` describes the job file, and has an example.
//!
//! | To | Call | As the command's |
//! |---|---|---|
//! | Write a job to start from | [`write_template`] | `init` |
//! | Read and check a job file | [`Job::load`] | |
//! | Run a job, and save its outputs with a receipt | [`run()`], or [`Run`] in steps | `run` |
//! | Check a receipt and its outputs | [`verify()`] | `verify` |
//! | Test whether a job's kernels can be voted on | [`qualify()`] | `qualify` |
//! | Compile a job's kernels ahead of time | [`build_images`] | `build` |
//! | See where a job's kernels would run | [`placements`] | `devices --job` |
//! | Time a job and its recovery | [`measure()`], with the `inject` feature | `policy check --job` |
//! | Inject many faults into a job | `campaign`, with the `inject` feature | `campaign` |
//!
//! Nothing here prints or handles signals. An [`Error`] points into the file that caused it, and a
//! [`Cancellation`] stops long work.
#![forbid(unsafe_code)]

pub mod array;
#[cfg(feature = "inject")]
pub mod campaign;
mod cancellation;
mod duration;
mod error;
mod execution;
mod files;
mod images;
mod job_file;
mod location;
mod measure;
mod placement;
mod policy_tables;
mod qualify;
pub mod receipt;
mod run;
mod template;
mod verify;

pub use cancellation::Cancellation;
pub use duration::parse_duration;
pub use error::{Error, ErrorReport, Result};
#[cfg(fuzzing)]
pub use execution::first_compiler_error;
pub use files::AtomicFile;
pub use images::{BuildTarget, BuiltImage, build_images};
pub use job_file::{Job, Kernels};
pub use location::Location;
pub use measure::{Measurement, measure};
pub use placement::{ConcurrentGroups, LanePlacement, Placement, placements};
pub use policy_tables::{misspelt_policy_tables, refuse_unused_policy_tables};
pub use qualify::{Findings, Qualification, Unwritten, qualify};
pub use run::{PlannedRun, Run, run};
pub use template::write_template;
pub use verify::{
    Receipts, Verification, check_discrepancies, read_receipts, verify, verify_against,
};

#[cfg(doctest)]
#[doc = include_str!("../docs/reference/jobs.md")]
struct ManualExample;
