//! Workers: the processes and threads that hold lanes, seen from both sides.

mod compare;
mod entry;
mod footing;
mod handle;
mod prebuild;
mod probe;
mod program;
mod run;
mod serve;
mod shelf;

pub use footing::Footing;
pub use handle::Worker;
pub use prebuild::Commission;
pub use probe::probe;
#[cfg(feature = "cuda")]
pub(crate) use program::WHEELS_VARIABLE;
pub use program::{check_worker_program, find_wheels_in};
