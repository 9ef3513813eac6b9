//! Tercet runs a compute kernel on several lanes, votes on digests of the outputs, and returns
//! a verified result or a typed error, in bounded time.
#![forbid(unsafe_code)]

pub mod ledger;
pub mod report;
mod verify;

pub use ledger::{Ledger, LedgerError};
pub use tercet_core::{ByteRanges, Element, Scalar, Shape};
pub use tercet_policies as policy;
pub use tercet_policies::{Blame, ErrorKind, Guarantee, Policy};
pub use tercet_voter as voter;
pub use tercet_voter::{Digest, Separation};
