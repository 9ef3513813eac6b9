//! Linux's transparent huge pages.

use rustix::mm::{Advice, madvise};
use std::fs::read_to_string;
use std::sync::LazyLock;

/// The size of a huge page, unless the system has none or has turned them off.
pub(crate) fn huge_page_size() -> Option<usize> {
    static SIZE: LazyLock<Option<usize>> = LazyLock::new(|| {
        let read =
            |name| read_to_string(format!("/sys/kernel/mm/transparent_hugepage/{name}")).ok();
        read("enabled").filter(|setting| !setting.contains("[never]"))?;
        read("hpage_pmd_size")?.trim().parse().ok()
    });
    *SIZE
}

/// Asks Linux for huge pages under memory that is about to be written for the first time. Page
/// faults otherwise take most of the time of that write.
pub fn prefer_huge_pages(bytes: &mut [u8]) {
    let skipped = bytes.as_ptr().align_offset(rustix::param::page_size());
    if let Some(pages) = bytes.get_mut(skipped..) {
        // SAFETY: the range is the caller's, and this advice changes no byte.
        let _ = unsafe { madvise(pages.as_mut_ptr().cast(), pages.len(), Advice::LinuxHugepage) };
    }
}
