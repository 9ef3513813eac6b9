//! Fault injection. The parent decides when a fault fires, so that a fault outlives the workers
//! that it kills. Wrappers in the worker then do the damage, to real device memory.
//!
//! In the parent:
//!
//! - `fault`: a fault as a user describes it.
//! - `injector`: decides which requests a fault strikes, and makes an [`Injection`] for each.
//!
//! In the worker:
//!
//! - `faulty_link`: wraps the lane's end of the link. It receives injections, and spoils replies.
//! - `faulty_lane`: wraps the lane, and spoils its work.
//! - `damage`: which bits an injection changes.
//! - `register`: flips a bit in a register, by adding to a kernel's PTX.
//!
//! Both sides use `random` for their choices, and `victim` to group the kinds of fault.

mod damage;
mod fault;
mod faulty_lane;
mod faulty_link;
mod injector;
mod random;
mod register;
mod victim;

pub use crate::link::live_link_bytes;
pub use crate::link::messages::fault_kind::FaultKind;
pub use crate::link::messages::injection::Injection;
pub use fault::{Fault, FaultSyntax, Recurrence, Target};
pub(crate) use faulty_link::FaultyLink;
pub use injector::{Injector, Strikes};
pub use random::random;
pub use victim::Victim;
