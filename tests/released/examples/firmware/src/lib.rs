//! The last voter of a safety system, for any board. It needs no allocator.
#![no_std]
#![forbid(unsafe_code)]

mod heartbeat;
mod record;

pub use heartbeat::Heartbeat;
pub use record::{Auditor, Confirmed};

use tercet_policies::ErrorKind;

/// Why the safe state must be entered.
pub struct Alarm(pub ErrorKind, pub &'static str);
