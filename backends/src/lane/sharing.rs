//! Memory that a lane shares with other processes. The worker provides it, and a lane may ignore
//! it.

use std::ops::Range;
use std::os::fd::OwnedFd;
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
