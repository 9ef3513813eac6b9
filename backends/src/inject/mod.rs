//! Fault injection. The parent decides when a fault fires, so that its state outlives the workers
//! it kills; a wrapper around the lane then does the damage, to real device memory.

mod fault;
mod injector;
mod saboteur;

pub use fault::{Fault, FaultKind, FaultSyntax, Target};
pub use injector::Injector;
pub use saboteur::Sabotage;
pub(crate) use saboteur::Saboteur;
