//! Workers: the processes and threads that hold lanes, seen from both sides.

mod compare;
mod entry;
mod footing;
mod handle;
mod prebuild;
mod probe;
mod run;
mod serve;
mod shelf;

pub use footing::Footing;
pub use handle::Worker;
pub use prebuild::Commission;
pub use probe::probe;
