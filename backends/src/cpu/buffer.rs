//! A buffer in host memory. Padding fills the rest of its last page, and the addresses around it
//! fault.
//!
//! The buffer may be mapped a second time, read-only. A kernel gets its inputs through that view,
//! so protecting them costs no system call.

use super::mapping::Mapping;
use crate::host::{HostLimit, or_host_limit};
use crate::host::{available_host_memory, huge_page_size, prefer_huge_pages};
use crate::lane::{FIRST_PADDING, GUARD_LEN, is_intact};
use rustix::fs::{FallocateFlags, MemfdFlags, fallocate, memfd_create};
use rustix::io::{Errno, retry_on_intr};
use rustix::mm::{MapFlags, ProtFlags};
use rustix::param::page_size;
use rustix::process::{Resource, getrlimit};
use std::error::Error;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::slice;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use tercet_core::Failure;

/// Memory that buffers leave to everything else.
const HEADROOM: u64 = 32 << 20;
/// Other lanes allocate at the same time, so the free memory is checked again after this many
/// bytes.
const STEP: usize = 8 << 20;

pub(crate) struct Buffer {
    writable: Mapping,
    read_only: Option<Mapping>,
    len: usize,
    padding: u8,
}

// SAFETY: the buffer owns its mappings, which belong to no thread.
unsafe impl Send for Buffer {}
// SAFETY: through a shared reference, only unsafe code writes.
unsafe impl Sync for Buffer {}

impl Buffer {
    pub fn new(len: u64, has_read_only_view: bool) -> Result<Self, Failure> {
        let refuse = |reason: String| {
            let message = format!("cannot allocate {len} bytes of host memory: {reason}");
            or_host_limit(Failure::resources(message))
        };
        let fitting = usize::try_from(len).ok().filter(|len| *len < usize::MAX / 8);
        let len = fitting.ok_or_else(|| refuse("that is more than the address space".into()))?;
        let allocated = Self::allocate(len, has_read_only_view);
        let mut buffer = allocated.map_err(|error| refuse(error.to_string()))?;
        buffer.pad(FIRST_PADDING);
        Ok(buffer)
    }

    /// Allocates every page now, so that touching one later cannot fail.
    fn allocate(len: usize, has_read_only_view: bool) -> Result<Self, Box<dyn Error>> {
        let mapped = (len + GUARD_LEN).next_multiple_of(page_size());
        // Checking the free memory takes longer than making a small buffer.
        static UNCHECKED: AtomicUsize = AtomicUsize::new(STEP);
        if UNCHECKED.fetch_add(mapped.min(STEP), Relaxed) + mapped >= STEP {
            check_room(0, mapped)?;
            UNCHECKED.store(0, Relaxed);
        }
        let mut huge = huge_page_size().filter(|&size| size <= mapped && STEP.is_multiple_of(size));
        let reserve = || Mapping::reserve(mapped, huge.unwrap_or(page_size()));
        let mut writable = reserve()?;
        if !has_read_only_view {
            let bytes = writable.map_private()?;
            prefer_huge_pages(bytes);
            for (done, step) in (0..).step_by(STEP).zip(bytes.chunks_mut(STEP)) {
                if done > 0 {
                    check_room(done, mapped)?;
                }
                step.iter_mut().step_by(page_size()).for_each(|byte| *byte = FIRST_PADDING);
            }
            return Ok(Self { writable, read_only: None, len, padding: 0 });
        }
        // Going past this limit would raise a signal.
        if getrlimit(Resource::Fsize).current.is_some_and(|most| mapped as u64 > most) {
            return Err(HostLimit::FILE_SIZE.failure("it is kept in a file").into());
        }
        // Only a file can be mapped twice.
        let mut view = reserve()?;
        let file = memfd_create("tercet-buffer", MemfdFlags::CLOEXEC)?;
        let read_write = ProtFlags::READ | ProtFlags::WRITE;
        if huge.is_some() {
            writable.map(&file, read_write, MapFlags::empty())?;
        }
        for done in (0..mapped).step_by(STEP) {
            let step = done..mapped.min(done + STEP);
            if done > 0 {
                check_room(done, mapped)?;
            }
            huge = huge.filter(|&size| back_with_huge_pages(&writable, &file, step.clone(), size));
            extend(&file, step)?;
        }
        writable.map(&file, read_write, MapFlags::POPULATE)?;
        view.map(&file, ProtFlags::READ, MapFlags::POPULATE)?;
        Ok(Self { writable, read_only: Some(view), len, padding: 0 })
    }

    /// The start of the data, on a page boundary.
    pub fn address(&self, writable: bool) -> *mut u8 {
        self.read_only.as_ref().filter(|_| !writable).unwrap_or(&self.writable).start()
    }

    /// The length with the padding.
    pub fn padded_len(&self) -> usize {
        self.writable.len()
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the mapping lives as long as `self`, and only a launch, a fused pass or
        // `bytes_mut` writes to it, all of which borrow the lane's buffers exclusively.
        unsafe { slice::from_raw_parts(self.address(true), self.len) }
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as for `bytes`, and `self` is borrowed exclusively.
        unsafe { slice::from_raw_parts_mut(self.address(true), self.len) }
    }

    /// The part of `bytes` that lies inside the buffer.
    ///
    /// # Safety
    /// Nothing else touches that part while the slice lives.
    #[expect(clippy::mut_from_ref, reason = "threads take disjoint spans")]
    pub unsafe fn span(&self, bytes: Range<usize>) -> &mut [u8] {
        let bytes = bytes.start.min(self.len)..bytes.end.min(self.len);
        // SAFETY: the span was clamped to the mapping, and the caller excludes other access.
        unsafe { slice::from_raw_parts_mut(self.address(true).add(bytes.start), bytes.len()) }
    }

    /// Fills the rest of the last page with `padding`, unless it was last filled with that byte.
    pub fn pad(&mut self, padding: u8) {
        if std::mem::replace(&mut self.padding, padding) != padding {
            // SAFETY: as for `bytes_mut`; this is the rest of the same mapping.
            unsafe {
                self.address(true).add(self.len).write_bytes(padding, self.padded_len() - self.len)
            };
        }
    }

    pub fn guard_intact(&self) -> bool {
        // SAFETY: as for `bytes`; this is the rest of the same mapping.
        let guard = unsafe {
            slice::from_raw_parts(self.address(true).add(self.len), self.padded_len() - self.len)
        };
        is_intact(guard, self.padding)
    }
}

/// Backs each whole huge page of `size` bytes within `bytes`. Such pages are many times quicker to
/// make and to free. False if Linux refuses one, as it always does before 6.1.
fn back_with_huge_pages(
    mapping: &Mapping,
    file: &OwnedFd,
    bytes: Range<usize>,
    size: usize,
) -> bool {
    /// With Linux's usual settings, no other advice gives a memfd huge pages.
    const MADV_COLLAPSE: i32 = 25;
    (bytes.start + size..=bytes.end).step_by(size).all(|end| {
        let page = mapping.start().wrapping_add(end - size).cast();
        // SAFETY: the page lies in the mapping, and the advice changes no byte.
        extend(file, end - 1..end).is_ok()
            && unsafe { libc::madvise(page, size, MADV_COLLAPSE) } == 0
    })
}

/// Fails unless the machine has memory for the rest of a buffer of `size` bytes, `done` of which
/// are already allocated.
fn check_room(done: usize, size: usize) -> Result<(), String> {
    let available = available_host_memory().saturating_sub(HEADROOM).saturating_add(done as u64);
    (size as u64 <= available)
        .then_some(())
        .ok_or_else(|| format!("only {available} are available"))
}

fn extend(file: &OwnedFd, bytes: Range<usize>) -> Result<(), Errno> {
    retry_on_intr(|| {
        fallocate(file, FallocateFlags::empty(), bytes.start as u64, bytes.len() as u64)
    })
}
