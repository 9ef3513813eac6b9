//! A stretch of addresses that lies far from all else in the process.
//!
//! Its place is drawn from terabytes of unused addresses. So a stray access faults, or in the rare
//! case that it lands on something, does so on one lane alone.

use super::ration::Ration;
use rustix::io::Errno;
use rustix::mm::{MapFlags, ProtFlags, mmap, mmap_anonymous, munmap};
use std::error::Error;
use std::os::fd::OwnedFd;
use std::ptr;

/// The addresses on each side that are sure to be unused.
const MARGIN: usize = 2 << 20;

pub(super) struct Mapping {
    start: *mut u8,
    len: usize,
    /// What to unmap in the end.
    reserved: (*mut u8, usize),
    _ration: Ration,
}

/// An address below those that Linux gives to programs, their heaps and their libraries.
fn unused_address(alignment: usize) -> usize {
    // The program's name lies at the top of the address space.
    let top = rustix::param::linux_execfn().as_ptr().addr();
    (top / 8 + fastrand::usize(..=top / 8 * 3)).next_multiple_of(alignment)
}

impl Mapping {
    /// `len` addresses that fault, at a multiple of `alignment`. Both are multiples of a page.
    pub fn reserve(len: usize, alignment: usize) -> Result<Self, Box<dyn Error>> {
        let (_ration, margin) = (Ration::take()?, MARGIN.next_multiple_of(alignment));
        let (hint, size) = (unused_address(alignment), len + 2 * margin + alignment);
        let flags = MapFlags::PRIVATE | MapFlags::NORESERVE;
        // SAFETY: without `FIXED`, Linux follows the hint only if all those addresses are unused.
        let region: *mut u8 = unsafe {
            mmap_anonymous(ptr::without_provenance_mut(hint), size, ProtFlags::empty(), flags)?
        }
        .cast();
        let start = region.map_addr(|region| region.next_multiple_of(alignment) + margin);
        let mut reserved = (region, size);
        // Nothing else will be put there, and margins would count against the limit on mappings.
        if region.addr() == hint {
            // SAFETY: these are the two ends of the new region.
            unsafe {
                let _ = munmap(region.cast(), margin);
                let _ = munmap(start.add(len).cast(), size - margin - len);
            }
            reserved = (start, len);
        }
        Ok(Self { start, len, reserved, _ration })
    }

    /// Puts the start of `file` there.
    pub fn map(&mut self, file: &OwnedFd, access: ProtFlags, flags: MapFlags) -> Result<(), Errno> {
        let flags = flags | MapFlags::SHARED | MapFlags::FIXED;
        // SAFETY: the addresses are this mapping's own, and it is borrowed exclusively.
        unsafe { mmap(self.start.cast(), self.len, access, flags, file, 0) }.map(drop)
    }

    /// Puts zeros there that are the process's own, and gives them.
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
        // SAFETY: the addresses are its own, and no borrow of them is left. A failure would only
        // leak them.
        let _ = unsafe { munmap(self.reserved.0.cast(), self.reserved.1) };
    }
}
