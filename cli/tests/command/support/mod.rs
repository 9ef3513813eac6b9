//! What the tests share.

mod data;
mod jobs;
mod paths;
mod process;
mod sandbox;

pub use data::{column, load, npy};
pub use jobs::{INVALID, endless_kernel, refused, run_example};
pub use paths::{binary, in_repository};
pub use process::{Finished, Running, wait_until};
pub use sandbox::{ADD_JOB, ADD_KERNEL, ADD_RESULT, Sandbox};
