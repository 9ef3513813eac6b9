//! What the adapter of a function can do on its CUDA lane.

use super::context::CAPTURE;
use super::driver::call;
use super::stream::wait_for;
use crate::sync::write_lock;
use std::ffi::c_void;
use tercet_core::Failure;

/// # Safety
/// As for `CallSite::copy`.
pub(crate) unsafe fn copy(
    stream: *mut c_void,
    to: usize,
    from: usize,
    len: usize,
) -> Result<(), Failure> {
    // SAFETY: the caller's promise. The driver tells the host's addresses from the device's.
    Ok(unsafe { call!(cuMemcpyAsync(to as u64, from as u64, len, stream.cast())) }?)
}

/// # Safety
/// As for `CallSite::launch_graph`.
pub(crate) unsafe fn launch_graph(stream: *mut c_void, graph: usize) -> Result<(), Failure> {
    let graph = std::ptr::with_exposed_provenance_mut(graph);
    // SAFETY: the caller's promise.
    Ok(unsafe { call!(cuGraphLaunch(graph, stream.cast())) }?)
}

pub(crate) fn wait(stream: *mut c_void) -> Result<(), Failure> {
    Ok(wait_for(stream.cast())?)
}

pub(crate) fn alone<T>(code: impl FnOnce() -> T) -> T {
    let _alone = write_lock(&CAPTURE);
    code()
}
