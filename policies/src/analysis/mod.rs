//! What follows from a policy: the faults that it survives, and the time that it may take.

#[cfg(feature = "alloc")]
mod faults;
#[cfg(feature = "alloc")]
mod terms;
mod time;

#[cfg(feature = "alloc")]
pub use faults::{Coverage, Fault, Handling};
#[cfg(feature = "alloc")]
pub use terms::{Basis, Term};
