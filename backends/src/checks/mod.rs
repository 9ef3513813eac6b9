//! Tests and measurements that run on any lane, through the [`Lane`](crate::Lane) trait.
//!
//! - `known_answer`: the self-test that a lane passes before it is given work.
//! - `hash_rate`: how fast a device hashes, for the benchmark.

mod hash_rate;
pub mod known_answer;

pub use hash_rate::{HashRate, hash_rate};
