//! Workers: the processes and threads that hold lanes, seen from both sides.

mod compare;
mod entry;
mod handle;
mod probe;
mod run;
mod serve;
mod shelf;

pub use handle::Worker;
pub use probe::probe;
