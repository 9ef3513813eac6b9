//! Workers: the processes and threads that hold lanes, seen from both sides.

mod compare;
mod descriptors;
mod entry;
mod footing;
mod handle;
mod local_memory;
mod prebuild;
mod probe;
mod program;
mod run;
mod salvage;
mod serve;
mod shelf;
mod variables;
mod vault;

pub use footing::Footing;
pub use handle::Worker;
pub use prebuild::Commission;
pub use probe::probe;
#[cfg(feature = "cuda")]
pub(crate) use program::WHEELS_VARIABLE;
pub use program::{check_worker_program, find_wheels_in};
pub(crate) use vault::Locker;
pub use vault::Vault;
