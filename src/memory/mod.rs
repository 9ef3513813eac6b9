//! The host's private copies of buffers: `copy` makes and hashes one, `parallel` moves a large one
//! on several threads, `pool` keeps copies for reuse, and `bytes` hands one to a caller.

mod bytes;
mod copy;
mod parallel;
mod pool;

pub use bytes::Bytes;
pub(crate) use copy::{
    CACHED_LEN, Hashed, HostBytes, LARGE, QUICK_TO_HASH, changed_on_arrival, hashed,
};
pub(crate) use parallel::{PIECE_LEN, gather, scatter};
pub(crate) use pool::{CopyPool, log_memory_within};
