//! Where on its GPU a lane runs.

use super::driver::{Error, Handle, call, fetch};
use crate::sync::read_lock;
use cudarc::driver::sys;
use std::sync::RwLock;

/// Write-locked while a lane may be capturing a graph. Waiting for a context then fails, and spoils
/// the capture.
pub(super) static CAPTURE: RwLock<()> = RwLock::new(());

/// A set of multiprocessors.
#[derive(Clone, Copy)]
pub(super) struct Partition(pub sys::CUdevResource);

// SAFETY: it is plain data that describes the set, and the driver only reads it.
unsafe impl Send for Partition {}
// SAFETY: as above.
unsafe impl Sync for Partition {}

/// A CUDA context, which covers the whole device or one partition, and the lane's stream in it.
pub(super) struct LaneContext {
    /// `None` for the whole device.
    pub partition: Option<Partition>,
    pub handle: Handle<sys::CUctx_st>,
    pub stream: Handle<sys::CUstream_st>,
    pub multiprocessors: u32,
}

impl LaneContext {
    /// Waits for every stream of this context, and first of any that other code has left current.
    pub fn synchronize(&self) -> Result<(), Error> {
        let _no_capture = read_lock(&CAPTURE);
        // SAFETY: these calls take no pointer but that of their result.
        unsafe {
            let current = fetch!(cuCtxGetCurrent())?;
            if !current.is_null() && current != self.handle.0 {
                call!(cuCtxSynchronize())?;
            }
            self.make_current()?;
            call!(cuCtxSynchronize())
        }
    }

    /// Puts a copy between two addresses of the device on the stream.
    ///
    /// # Safety
    /// Both must have `len` bytes until the copy is done.
    pub unsafe fn copy(&self, to: u64, from: u64, len: u64) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        unsafe { call!(cuMemcpyDtoDAsync_v2(to, from, len as usize, self.stream.0)) }
    }

    /// Makes the context current on this thread.
    pub fn make_current(&self) -> Result<(), Error> {
        // SAFETY: the context is never destroyed.
        unsafe { call!(cuCtxSetCurrent(self.handle.0)) }
    }
}
