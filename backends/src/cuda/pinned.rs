//! Host memory that the device can reach.

use super::driver::{Error, Handle, call, fetch};
use super::heap::Block;
use super::pause::spaced;
use crate::StagingMemory;
use cudarc::driver::sys;
use std::ffi::c_void;
use std::sync::atomic::AtomicU32;

/// A staging area that the driver was asked to pin. This keeps the area mapped, pinned or not.
pub(super) struct Registered {
    staging: StagingMemory,
    is_pinned: bool,
}

impl Registered {
    /// If the driver refuses, transfers are only slower.
    pub fn new(staging: StagingMemory) -> Self {
        let span = staging.span();
        let (start, len) = (span.start.cast_mut().cast(), span.end.addr() - span.start.addr());
        // SAFETY: the span is mapped while `staging` lives, and a lane keeps that until its process
        // ends.
        let pinned = unsafe {
            // The driver would fault the pages in under a lock that every launch needs.
            libc::madvise(start, len, libc::MADV_POPULATE_WRITE);
            call!(cuMemHostRegister_v2(start, len, sys::CU_MEMHOSTREGISTER_PORTABLE))
        };
        Self { staging, is_pinned: pinned.is_ok() }
    }

    /// Whether the device can reach these bytes by itself.
    pub fn holds(&self, bytes: &[u8]) -> bool {
        let (span, bytes) = (self.staging.span(), bytes.as_ptr_range());
        self.is_pinned && span.start <= bytes.start && bytes.end <= span.end
    }
}

/// Pinned host memory from the driver, which is never freed.
pub(super) struct Pinned {
    pub host: Handle<c_void>,
    /// The same bytes as the device sees them.
    pub block: Block,
}

impl Pinned {
    /// Allocates `len` zeroed bytes.
    pub fn new(len: usize) -> Result<Self, Error> {
        let flags = sys::CU_MEMHOSTALLOC_PORTABLE | sys::CU_MEMHOSTALLOC_DEVICEMAP;
        // SAFETY: the driver gives `len` bytes that nothing else uses.
        unsafe {
            let host = spaced(|| fetch!(cuMemHostAlloc(len, flags)))?;
            host.cast::<u8>().write_bytes(0, len);
            let address = fetch!(cuMemHostGetDevicePointer_v2(host, 0))?;
            let block = Block::at(address, len as u64);
            Ok(Self { host: Handle(host), block })
        }
    }

    /// The first `len` bytes, or all if there are fewer.
    ///
    /// # Safety
    /// The device may not touch them while the slice lives.
    pub unsafe fn bytes(&mut self, len: usize) -> &mut [u8] {
        // SAFETY: the bytes are initialised and in bounds; the rest is the caller's promise.
        unsafe {
            std::slice::from_raw_parts_mut(self.host.0.cast(), len.min(self.block.len as usize))
        }
    }

    /// The memory as words that the device may be writing.
    pub fn words(&self) -> &[AtomicU32] {
        // SAFETY: the memory is initialised and page-aligned, and atomics allow outside writes.
        unsafe { std::slice::from_raw_parts(self.host.0.cast(), self.block.len as usize / 4) }
    }
}
