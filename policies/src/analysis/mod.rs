//! What follows from a policy, as `tercet policy check` reports it.
//!
//! - `faults`: which faults it masks, recovers from, detects or misses.
//! - `terms`: the parts of a launch's worst-case time.
//! - `assumptions`: which of the safety manual's assumptions it leaves open.

mod assumptions;
mod faults;
mod terms;

pub use assumptions::OpenAssumption;
pub use faults::{Coverage, Fault, Handling};
pub use terms::{Basis, Term};
