//! Advice to the kernel about the host's memory.

use rustix::mm::{Advice, madvise};

/// Has memory that is about to be written for the first time come in huge pages, where the kernel
/// has them. That saves most of the time that writing it takes.
pub fn prefer_huge_pages(bytes: &mut [u8]) {
    let skipped = bytes.as_ptr().align_offset(rustix::param::page_size());
    if let Some(pages) = bytes.get_mut(skipped..) {
        // SAFETY: the range is the caller's, and this advice changes no byte.
        let _ = unsafe { madvise(pages.as_mut_ptr().cast(), pages.len(), Advice::LinuxHugepage) };
    }
}
