//! Where on its GPU a lane runs.

use super::driver::{Error, Handle, call, fetch};
use cudarc::driver::sys;

/// A CUDA context, which covers the whole device or one partition, and the lane's stream in it.
pub(super) struct LaneContext {
    pub handle: Handle<sys::CUctx_st>,
    pub stream: Handle<sys::CUstream_st>,
    pub multiprocessors: u32,
}

impl LaneContext {
    /// Makes the context current on this thread.
    /// Waits for every stream of this context, and first of any that other code has left current.
    pub fn synchronize(&self) -> Result<(), Error> {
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

    pub fn make_current(&self) -> Result<(), Error> {
        // SAFETY: the context is never destroyed.
        unsafe { call!(cuCtxSetCurrent(self.handle.0)) }
    }
}
