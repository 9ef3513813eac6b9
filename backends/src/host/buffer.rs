//! A buffer in host memory, mapped twice:
//!
//! ```text
//! no access | data, guard (writable) | no access | data, guard (read-only) | no access
//! ```
//!
//! A kernel gets the read-only mapping of its inputs, so protecting them costs no system call.

use super::available_host_memory;
use super::ration::Ration;
use crate::lane::{GUARD_LEN, guard_byte};
use rustix::fs::{FallocateFlags, MemfdFlags, fallocate, memfd_create};
use rustix::io::{Errno, retry_on_intr};
use rustix::mm::{MapFlags, ProtFlags, mmap, mmap_anonymous, munmap};
use rustix::param::page_size;
use rustix::process::{Resource, getrlimit};
use std::error::Error;
use std::fs::read_to_string;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{ptr, slice};
use tercet_core::Failure;

/// Memory that buffers leave to everything else.
const HEADROOM: u64 = 32 << 20;
/// Other lanes allocate at the same time, so what is available is read again after this much.
const STEP: usize = 8 << 20;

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
    /// What the address of each mapping is a multiple of.
    alignment: usize,
    _ration: Ration,
}

// SAFETY: the buffer owns its mappings, which belong to no thread.
unsafe impl Send for Buffer {}
// SAFETY: through a shared reference, only unsafe code writes.
unsafe impl Sync for Buffer {}

/// The size of a huge page, unless the system has none or has turned them off.
fn huge_page() -> Option<usize> {
    static SIZE: LazyLock<Option<usize>> = LazyLock::new(|| {
        let read =
            |name| read_to_string(format!("/sys/kernel/mm/transparent_hugepage/{name}")).ok();
        read("enabled").filter(|setting| !setting.contains("[never]"))?;
        read("hpage_pmd_size")?.trim().parse().ok().filter(|size| STEP.is_multiple_of(*size))
    });
    *SIZE
}

impl Buffer {
    pub fn new(len: u64) -> Result<Self, Failure> {
        let refuse = |reason: String| {
            Failure::resources(format!("cannot allocate {len} bytes of host memory: {reason}"))
        };
        let sizes = usize::try_from(len).ok().filter(|len| *len < usize::MAX / 8);
        let len = sizes.ok_or_else(|| refuse("that is more than the address space".into()))?;
        let buffer = Self::backed(len).map_err(|error| refuse(error.to_string()))?;
        // SAFETY: these bytes are the rest of the writable mapping, which nothing else refers to.
        let guard = unsafe {
            slice::from_raw_parts_mut(buffer.address(true).add(len), buffer.mapped - len)
        };
        guard.iter_mut().zip(GUARD.iter().cycle()).for_each(|(byte, pattern)| *byte = *pattern);
        Ok(buffer)
    }

    /// A file in memory, mapped, with all its pages in place so that touching one cannot fail.
    fn backed(len: usize) -> Result<Self, Box<dyn Error>> {
        let mapped = (len + GUARD_LEN).next_multiple_of(page_size());
        // Going past this limit would raise a signal.
        if getrlimit(Resource::Fsize).current.is_some_and(|most| mapped as u64 > most) {
            return Err("that is more than the limit on file size (ulimit -f)".into());
        }
        // Reading what is available takes longer than making a small buffer.
        static UNCHECKED: AtomicUsize = AtomicUsize::new(STEP);
        if UNCHECKED.fetch_add(mapped.min(STEP), Relaxed) + mapped >= STEP {
            check_room(0, mapped)?;
            UNCHECKED.store(0, Relaxed);
        }
        let mut huge = huge_page().filter(|&size| size <= mapped);
        let buffer = Self::reserve(len, mapped, huge.unwrap_or(page_size()))?;
        let file = memfd_create("tercet-buffer", MemfdFlags::CLOEXEC)?;
        if huge.is_some() {
            buffer.map(&file, true, MapFlags::empty())?;
        }
        for done in (0..mapped).step_by(STEP) {
            let step = done..mapped.min(done + STEP);
            if done > 0 {
                check_room(done, mapped)?;
            }
            huge = huge.filter(|&size| buffer.take_huge_pages(&file, step.clone(), size));
            extend(&file, step)?;
        }
        for writable in [true, false] {
            buffer.map(&file, writable, MapFlags::POPULATE)?;
        }
        Ok(buffer)
    }

    fn reserve(len: usize, mapped: usize, alignment: usize) -> Result<Self, Box<dyn Error>> {
        let _ration = Ration::take()?;
        let (size, flags) =
            (region_len(mapped, alignment), MapFlags::PRIVATE | MapFlags::NORESERVE);
        // SAFETY: the kernel chooses an address that is not in use.
        let region = unsafe { mmap_anonymous(ptr::null_mut(), size, ProtFlags::empty(), flags)? };
        Ok(Self { region: region.cast(), len, mapped, alignment, _ration })
    }

    fn map(&self, file: &OwnedFd, writable: bool, flags: MapFlags) -> Result<(), Errno> {
        let access = if writable { ProtFlags::READ | ProtFlags::WRITE } else { ProtFlags::READ };
        let (at, flags) =
            (self.address(writable).cast(), flags | MapFlags::SHARED | MapFlags::FIXED);
        // SAFETY: this replaces a part of the buffer's own region, to which nothing refers yet.
        unsafe { mmap(at, self.mapped, access, flags, file, 0) }.map(drop)
    }

    /// Backs what it can of these bytes with huge pages, which are many times quicker to make and
    /// to free. False if Linux gives none, as before 6.1.
    fn take_huge_pages(&self, file: &OwnedFd, bytes: Range<usize>, size: usize) -> bool {
        /// Of the ways to ask, only this one works on a file in memory as Linux is usually set up.
        const MADV_COLLAPSE: i32 = 25;
        (bytes.start + size..=bytes.end).step_by(size).all(|end| {
            let page = self.address(true).wrapping_add(end - size).cast();
            // SAFETY: the page lies in the writable mapping, and the advice changes no byte.
            extend(file, end - 1..end).is_ok()
                && unsafe { libc::madvise(page, size, MADV_COLLAPSE) } == 0
        })
    }

    /// The start of the data, on a page boundary.
    pub fn address(&self, writable: bool) -> *mut u8 {
        let after = |end: usize| (end + page_size()).next_multiple_of(self.alignment);
        self.region.map_addr(|region| match writable {
            true => after(region),
            false => after(after(region) + self.mapped),
        })
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the mapping lives as long as `self`, and only a launch, a sweep or `bytes_mut`
        // writes to it, all of which borrow the lane's buffers exclusively.
        unsafe { slice::from_raw_parts(self.address(true), self.len) }
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as for `bytes`, and `self` is borrowed exclusively.
        unsafe { slice::from_raw_parts_mut(self.address(true), self.len) }
    }

    /// Those of these bytes that it has.
    ///
    /// # Safety
    /// Nothing else touches them while the slice lives.
    #[expect(clippy::mut_from_ref, reason = "threads take disjoint stretches")]
    pub unsafe fn stretch(&self, bytes: Range<usize>) -> &mut [u8] {
        let bytes = bytes.start.min(self.len)..bytes.end.min(self.len);
        // SAFETY: they lie in the mapping, and the rest is as required.
        unsafe { slice::from_raw_parts_mut(self.address(true).add(bytes.start), bytes.len()) }
    }

    pub fn guard_intact(&self) -> bool {
        // SAFETY: as for `bytes`; this is the rest of the same mapping.
        let guard = unsafe {
            slice::from_raw_parts(self.address(true).add(self.len), self.mapped - self.len)
        };
        guard.chunks(GUARD_LEN).all(|piece| GUARD.starts_with(piece))
    }
}

fn region_len(mapped: usize, alignment: usize) -> usize {
    2 * (mapped + alignment) + page_size()
}

/// Refuses a buffer of `size` bytes, of which it has `done`, unless the machine has the rest.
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

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: the region is this buffer's own, and no borrow of it is left. A failure would
        // only leak it.
        let _ = unsafe { munmap(self.region.cast(), region_len(self.mapped, self.alignment)) };
    }
}
