//! Digests, ballots, and the vote that turns ballots into a verdict.
//!
//! [`tally`] finds the verdict and [`confirm`] checks it again by other means. Neither
//! allocates, so both can run on a microcontroller.
#![no_std]
#![forbid(unsafe_code)]

mod ballot;
mod checker;
mod digest;
mod exact;
mod separation;
pub mod subtree;
mod tolerance;

pub use ballot::{Ballot, Seat, Subject, Verdict, Vote};
pub use checker::confirm;
pub use digest::{Digest, NotADigest};
pub use exact::tally;
pub use separation::Separation;
pub use tolerance::{Difference, Float, Tolerance};
