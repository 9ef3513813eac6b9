//! Work that no call asks for. The engine advances each of these machines once in every pass.
//!
//! Each does a bounded amount in one pass, so that no call pays for all of it.
//!
//! | File | Job |
//! |---|---|
//! | `replay` | Rebuilds values that lost their last copy |
//! | `checkpoint` | Copies values to the host, so that the replay log stays within its limits |
//! | `eviction` | Moves what was written from a device to the host |
//! | `scrub` | Hashes stored copies again, and tests the hashers |
//! | `rerun` | Has idle lanes run a verified launch of each function again |
//! | `retest` | Tests a suspect lane in a fresh worker |
//! | `probation` | Brings a quarantined unit back into service |

pub(crate) mod checkpoint;
pub(crate) mod eviction;
pub(crate) mod probation;
pub(crate) mod replay;
pub(crate) mod rerun;
pub(crate) mod retest;
pub(crate) mod scrub;
