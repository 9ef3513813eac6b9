//! Digests, ballots, and the vote that turns ballots into a verdict.
//!
//! [`tally`] finds the verdict and [`confirm`] checks it again by other means. Neither
//! allocates, so both can run on a microcontroller.
#![no_std]
#![forbid(unsafe_code)]

mod ballot;
mod checker;
mod checksum;
mod difference;
mod digest;
mod exact;
mod float;
pub mod parity;
mod separation;
pub mod subtree;
mod tolerance;

pub use ballot::{Ballot, Seat, Subject, Verdict, Vote};
pub use checker::confirm;
pub use checksum::{Checksummed, checksum};
pub use difference::Difference;
pub use digest::{Digest, NotADigest};
pub use exact::tally;
pub use float::Float;
pub use separation::Separation;
pub use tolerance::Tolerance;
