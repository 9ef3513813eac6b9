//! What Tercet decides with: error categories, the policy's types, the blame table and the
//! health state machine. Nothing here does I/O or reads a clock.
#![no_std]
#![forbid(unsafe_code)]

#[cfg(feature = "alloc")]
extern crate alloc;

mod blame;
mod category;
mod health;
#[cfg(feature = "alloc")]
mod policy;
mod recovery;
mod rules;

pub use blame::{Cause, Dissent, Finding, Rerun, Sanction, Split};
pub use category::{Blame, ErrorKind, Guarantee};
pub use health::{Breaker, HealthState, Recent, Standing};
#[cfg(feature = "alloc")]
pub use policy::{Checkpoint, Policy, Queue, Scrub, WhenFull, Workers};
pub use recovery::{Action, Actions, MAX_ACTIONS, Recovery};
pub use rules::{BackendName, Deadline, MAX_LANES, Quarantine, Redundancy, Rules};
