//! Fault injection. The parent decides when a fault fires, so that its state outlives the workers
//! it kills; a wrapper around the lane then does the damage, to real device memory.

mod damage;
mod fault;
mod injector;
mod kind;
mod sabotage;
mod saboteur;

pub use fault::{Fault, FaultSyntax, Recurrence, Target};
pub use injector::{Injector, Strikes};
pub use kind::{FaultKind, Victim};
pub use sabotage::Sabotage;
pub(crate) use saboteur::Saboteur;

/// A number that depends on `words` alone, and looks random.
pub fn random(words: [u64; 4]) -> u64 {
    let hash = blake3::hash(words.map(u64::to_le_bytes).as_flattened());
    hash.as_bytes().first_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes))
}
