//! What Tercet decides with: error categories, the policy's types, the blame table and the
//! health state machine. Nothing here reads a clock, and only loading a policy file does I/O.
//!
//! | Module | Holds |
//! |---|---|
//! | `category` | The kind, the blame and the guarantee that every error states |
//! | `policy`, `rules`, `recovery`, `nats` | The tables of a policy, with their defaults |
//! | `blame` | From what reruns and tests showed to who is at fault |
//! | `health` | Strikes, quarantine and probation |
//! | `reading`, `advice` | A device's sensor values, and what to do about them |
//! | `validate/` | The contradictions that a policy must not hold |
//! | `analysis/` | The faults that a policy survives, and the time that it may take |
//! | `file/` | A policy as TOML, JSON and a schema. Start here to add a key |
//! | `comma`, `file_mistakes`, `suggest`, `secrets` | Help with error messages, which job files use too |
#![no_std]
#![forbid(unsafe_code)]

#[cfg(feature = "alloc")]
extern crate alloc;
#[cfg(feature = "toml")]
extern crate std;

mod advice;
#[cfg(feature = "alloc")]
mod analysis;
mod blame;
mod category;
#[cfg(feature = "alloc")]
mod comma;
#[cfg(feature = "toml")]
mod file;
mod file_mistakes;
mod health;
#[cfg(feature = "alloc")]
mod nats;
#[cfg(feature = "alloc")]
mod policy;
mod reading;
mod recovery;
mod rules;
#[cfg(feature = "alloc")]
mod secrets;
#[cfg(feature = "alloc")]
mod suggest;
#[cfg(feature = "alloc")]
mod validate;

pub use advice::{Advice, Assessment, Baseline, Concern, HealthRules};
#[cfg(feature = "alloc")]
pub use analysis::{Basis, Coverage, Fault, Handling, OpenAssumption, Term};
pub use blame::{Cause, Dissent, Finding, Rerun, Sanction, Split};
pub use category::{Blame, ErrorKind, Guarantee};
#[cfg(feature = "alloc")]
pub use comma::ambiguous_comma;
#[cfg(feature = "toml")]
pub use file::{PolicyFile, syntax_advice};
pub use file_mistakes::{backslash_advice, lfs_pointer};
pub use health::{Breaker, HealthState, Recent, Standing};
#[cfg(feature = "alloc")]
pub use nats::{LEAST_SILENCE, LOCAL_HOST, MOST_SILENCE, Nats, check_agent_name, check_name};
#[cfg(feature = "alloc")]
pub use policy::{Checkpoint, Heartbeat, Journal, Policy, Queue, Scrub, WhenFull, Workers};
pub use reading::{Availability, Reading, RemappedRows, Throttling, Xids};
pub use recovery::{Action, Actions, MAX_ACTIONS, Recovery};
pub use rules::{
    BackendName, Deadline, MAX_LANES, Priority, Quarantine, Redundancy, Rules, Schedule,
};
#[cfg(feature = "alloc")]
pub use secrets::without_secrets;
#[cfg(feature = "alloc")]
pub use suggest::{near_miss, suggest};
#[cfg(feature = "alloc")]
pub use validate::{MAX_DURATION, Place, PolicyError, Problem};
