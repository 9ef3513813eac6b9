//! What follows from a policy: the faults that it survives, the time that it may take, and the
//! assumptions that it leaves open.

#[cfg(feature = "alloc")]
mod assumptions;
#[cfg(feature = "alloc")]
mod faults;
#[cfg(feature = "alloc")]
mod terms;
mod time;

#[cfg(feature = "alloc")]
pub use assumptions::OpenAssumption;
#[cfg(feature = "alloc")]
pub use faults::{Coverage, Fault, Handling};
#[cfg(feature = "alloc")]
pub use terms::{Basis, Term};
