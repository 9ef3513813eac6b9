//! Memory that a lane shares with other processes. The worker provides it, and a lane may ignore
//! it.

use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;

/// Keeps a lane's device memory alive after its worker dies, for the next worker to import.
/// The lane chooses a key for each buffer.
pub trait BufferExports: Send {
    /// Notes whether a buffer holds a value. The first time that one of the lane's largest buffers
    /// does, `export` is asked for its descriptor. Later calls for that key make no system call.
    fn mark(&self, key: u64, len: u64, holds_value: bool, export: &dyn Fn() -> Option<OwnedFd>);

    /// Closes a buffer's descriptor, so that its memory can be freed.
    fn withdraw(&self, key: u64);
}

/// One lane's [`BufferExports`].
pub type ExportHandle = Box<dyn BufferExports>;

/// A range of this process's addresses.
///
/// # Safety
/// The range must be the same at each call, and stay mapped for as long as the value lives.
pub unsafe trait MappedMemory: Send + Sync {
    /// The addresses.
    fn span(&self) -> Range<*const u8>;
}

/// The shared memory through which large values reach and leave a lane.
pub type StagingMemory = Arc<dyn MappedMemory>;

/// Memory on a lane's own device, which the calling process shares with the worker. Values cross in
/// it, and so stay off the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Slab {
    /// Its number, which no other slab of the runtime has.
    pub id: u8,
    /// Its size in bytes.
    pub len: u64,
    /// Lanes write to it. They only read any other slab.
    pub is_outbound: bool,
}

/// A slab, with the descriptor by which a lane can map it.
pub type SharedSlab<'a> = (Slab, BorrowedFd<'a>);
