//! The host's private copies of buffers: `copy` makes and hashes one, `parallel` moves a large one
//! on several threads, and `pool` keeps copies for reuse.

mod copy;
mod parallel;
mod pool;

pub use copy::Bytes;
pub(crate) use copy::{Hashed, HostBytes, LARGE, QUICK_TO_HASH, hashed};
pub(crate) use parallel::{PIECE_LEN, gather, scatter};
pub(crate) use pool::{CopyPool, log_memory_within};
