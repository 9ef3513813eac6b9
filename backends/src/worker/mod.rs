//! Workers: the processes and threads that hold lanes, seen from both sides.

mod compare;
mod descriptors;
mod ending;
mod entry;
mod footing;
mod handle;
mod local_memory;
mod output;
mod prebuild;
mod probe;
mod program;
mod run;
mod salvage;
mod serve;
mod shelf;
mod variables;
mod vault;

pub use ending::keep_exit_statuses;
pub use footing::Footing;
pub use handle::Worker;
pub(crate) use output::Output;
pub use output::without_worker_output;
pub use prebuild::Commission;
pub use probe::probe;
#[cfg(feature = "cuda")]
pub(crate) use program::WHEELS_VARIABLE;
pub use program::{check_worker_program, find_wheels_in};
pub(crate) use vault::Locker;
pub use vault::Vault;
