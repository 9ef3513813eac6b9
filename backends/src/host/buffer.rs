//! A buffer in host memory, mapped twice:
//!
//! ```text
//! no access | data, guard (writable) | no access | data, guard (read-only) | no access
//! ```
//!
//! A kernel gets the read-only mapping of its inputs, so protecting them costs no system call.

use super::available_host_memory;
use crate::lane::{GUARD_LEN, guard_byte};
use rustix::fs::{FallocateFlags, MemfdFlags, fallocate, memfd_create};
use rustix::io::{Errno, retry_on_intr};
use rustix::mm::{MapFlags, ProtFlags, mmap, mmap_anonymous, munmap};
use rustix::param::page_size;
use rustix::process::{Resource, getrlimit};
use std::os::fd::OwnedFd;
use std::{ptr, slice};
use tercet_core::Failure;

/// Memory that buffers leave to everything else.
const HEADROOM: u64 = 32 << 20;
/// Other lanes allocate at the same time, so what is available is read again after this much.
const STEP: u64 = 8 << 20;

/// The guard runs to the end of its page, as this pattern repeated.
const GUARD: [u8; GUARD_LEN] = {
    let mut pattern = [0; GUARD_LEN];
    let mut rest = pattern.as_mut_slice();
    while let [start @ .., last] = rest {
        *last = guard_byte(start.len());
        rest = start;
    }
    pattern
};

pub(crate) struct Buffer {
    region: *mut u8,
    len: usize,
    /// The length of one mapping.
    mapped: usize,
}

// SAFETY: the buffer owns its mappings, which belong to no thread.
unsafe impl Send for Buffer {}

/// A file in memory with all its pages in place, so that touching one later cannot fail.
fn backing(size: u64) -> Result<OwnedFd, String> {
    // Going past this limit would raise a signal.
    if getrlimit(Resource::Fsize).current.is_some_and(|most| size > most) {
        return Err("that is more than the limit on file size (ulimit -f)".into());
    }
    let file = memfd_create("tercet-buffer", MemfdFlags::CLOEXEC).map_err(|e| e.to_string())?;
    for done in (0..size).step_by(STEP as usize) {
        let available = available_host_memory().saturating_sub(HEADROOM);
        if size - done > available {
            return Err(format!("only {} are available", available + done));
        }
        retry_on_intr(|| fallocate(&file, FallocateFlags::empty(), done, STEP.min(size - done)))
            .map_err(|error| error.to_string())?;
    }
    Ok(file)
}

impl Buffer {
    pub fn new(len: u64) -> Result<Self, Failure> {
        let refuse = |reason: String| {
            Failure::resources(format!("cannot allocate {len} bytes of host memory: {reason}"))
        };
        let sizes = usize::try_from(len).ok().filter(|len| *len < usize::MAX / 8);
        let len = sizes.ok_or_else(|| refuse("that is more than the address space".into()))?;
        let mapped = (len + GUARD_LEN).next_multiple_of(page_size());
        let file = backing(mapped as u64).map_err(refuse)?;
        let buffer = Self::map(&file, len, mapped).map_err(|error| refuse(error.to_string()))?;
        // SAFETY: these bytes are the rest of the writable mapping, which nothing else refers to.
        let guard =
            unsafe { slice::from_raw_parts_mut(buffer.address(true).add(len), mapped - len) };
        guard.iter_mut().zip(GUARD.iter().cycle()).for_each(|(byte, pattern)| *byte = *pattern);
        Ok(buffer)
    }

    fn map(file: &OwnedFd, len: usize, mapped: usize) -> Result<Self, Errno> {
        let (size, flags) = (region_len(mapped), MapFlags::PRIVATE | MapFlags::NORESERVE);
        // SAFETY: the kernel chooses an address that is not in use.
        let region = unsafe { mmap_anonymous(ptr::null_mut(), size, ProtFlags::empty(), flags)? };
        let buffer = Self { region: region.cast(), len, mapped };
        for (writable, access) in [(true, ProtFlags::WRITE), (false, ProtFlags::empty())] {
            let flags = MapFlags::SHARED | MapFlags::FIXED | MapFlags::POPULATE;
            let at = buffer.address(writable).cast();
            // SAFETY: this replaces a part of the region that was reserved above.
            unsafe { mmap(at, mapped, ProtFlags::READ | access, flags, file, 0)? };
        }
        Ok(buffer)
    }

    /// The start of the data, on a page boundary.
    pub fn address(&self, writable: bool) -> *mut u8 {
        let offset = if writable { page_size() } else { 2 * page_size() + self.mapped };
        self.region.wrapping_add(offset)
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the mapping lives as long as `self`, and only a launch or `bytes_mut` writes to
        // it, both of which borrow the lane's buffers exclusively.
        unsafe { slice::from_raw_parts(self.address(true), self.len) }
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as for `bytes`, and `self` is borrowed exclusively.
        unsafe { slice::from_raw_parts_mut(self.address(true), self.len) }
    }

    pub fn guard_intact(&self) -> bool {
        // SAFETY: as for `bytes`; this is the rest of the same mapping.
        let guard = unsafe {
            slice::from_raw_parts(self.address(true).add(self.len), self.mapped - self.len)
        };
        guard.chunks(GUARD_LEN).all(|piece| GUARD.starts_with(piece))
    }
}

fn region_len(mapped: usize) -> usize {
    2 * mapped + 3 * page_size()
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: the region is this buffer's own, and no borrow of it is left. A failure would
        // only leak it.
        let _ = unsafe { munmap(self.region.cast(), region_len(self.mapped)) };
    }
}
