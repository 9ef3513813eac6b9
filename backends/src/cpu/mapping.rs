//! An address range that lies far from everything else in the process.
//!
//! The range is placed at random among terabytes of unused addresses. So a kernel's stray access
//! faults or, if it does hit other memory, does so on only one lane.

use super::mapping_permit::MappingPermit;
use rustix::io::Errno;
use rustix::mm::{MapFlags, ProtFlags, mmap, mmap_anonymous, munmap};
use std::error::Error;
use std::os::fd::OwnedFd;
use std::ptr;

/// Bytes on each side of a mapping that are sure to be unused.
const MARGIN: usize = 2 << 20;

pub(super) struct Mapping {
    start: *mut u8,
    len: usize,
    /// The start and length to unmap on drop, which include the margins if those stay reserved.
    reserved: (*mut u8, usize),
    _permit: MappingPermit,
}

/// A random address below those that Linux gives to programs, their heaps and their libraries.
fn unused_address(alignment: usize) -> usize {
    // The program's name lies at the top of the address space.
    let top = rustix::param::linux_execfn().as_ptr().addr();
    (top / 8 + fastrand::usize(..=top / 8 * 3)).next_multiple_of(alignment)
}

impl Mapping {
    /// Reserves `len` bytes at a multiple of `alignment`; both are multiples of a page. The bytes
    /// fault until something is mapped there.
    pub fn reserve(len: usize, alignment: usize) -> Result<Self, Box<dyn Error>> {
        let (_permit, margin) = (MappingPermit::acquire()?, MARGIN.next_multiple_of(alignment));
        let (hint, size) = (unused_address(alignment), len + 2 * margin + alignment);
        let flags = MapFlags::PRIVATE | MapFlags::NORESERVE;
        // SAFETY: without `FIXED`, Linux follows the hint only if all those addresses are unused.
        let region: *mut u8 = unsafe {
            mmap_anonymous(ptr::without_provenance_mut(hint), size, ProtFlags::empty(), flags)?
        }
        .cast();
        let start = region.map_addr(|region| region.next_multiple_of(alignment) + margin);
        let mut reserved = (region, size);
        // Linux puts nothing else near the hint, so the margins need not stay reserved. They would
        // count against the limit on mappings.
        if region.addr() == hint {
            // SAFETY: these are the two ends of the new region.
            unsafe {
                let _ = munmap(region.cast(), margin);
                let _ = munmap(start.add(len).cast(), size - margin - len);
            }
            reserved = (start, len);
        }
        Ok(Self { start, len, reserved, _permit })
    }

    /// Maps the start of `file` over the range.
    pub fn map(&mut self, file: &OwnedFd, access: ProtFlags, flags: MapFlags) -> Result<(), Errno> {
        let flags = flags | MapFlags::SHARED | MapFlags::FIXED;
        // SAFETY: the addresses are this mapping's own, and it is borrowed exclusively.
        unsafe { mmap(self.start.cast(), self.len, access, flags, file, 0) }.map(drop)
    }

    /// Maps private, zeroed memory over the range, and returns it.
    pub fn map_private(&mut self) -> Result<&mut [u8], Errno> {
        let (access, flags) =
            (ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE | MapFlags::FIXED);
        // SAFETY: as for `map`, and the slice keeps that borrow.
        unsafe {
            mmap_anonymous(self.start.cast(), self.len, access, flags)?;
            Ok(std::slice::from_raw_parts_mut(self.start, self.len))
        }
    }

    pub fn start(&self) -> *mut u8 {
        self.start
    }

    pub fn len(&self) -> usize {
        self.len
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the range is this mapping's own, and no borrow of it is left. A failure would
        // only leak it.
        let _ = unsafe { munmap(self.reserved.0.cast(), self.reserved.1) };
    }
}
