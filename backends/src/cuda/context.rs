//! Where on its GPU a lane runs.

use super::driver::{Error, Handle, call};
use cudarc::driver::sys;

/// A CUDA context, which covers the whole device or one partition, and the lane's stream in it.
pub(super) struct LaneContext {
    pub handle: Handle<sys::CUctx_st>,
    pub stream: Handle<sys::CUstream_st>,
    pub multiprocessors: u32,
}

impl LaneContext {
    /// Makes the context current on this thread.
    pub fn make_current(&self) -> Result<(), Error> {
        // SAFETY: the context is never destroyed.
        unsafe { call!(cuCtxSetCurrent(self.handle.0)) }
    }
}
