//! How an array lies in its file.

use super::byte_order::Swap;
use super::layout::Layout;

#[derive(Hash)]
pub(super) struct Storage {
    pub layout: Layout,
    /// The array's entry, if the file is a zip archive.
    pub entry: Option<usize>,
    /// Where the data starts in the file, or in that entry.
    pub offset: u64,
    pub fortran: bool,
    pub swap: Option<Swap>,
}

impl Storage {
    /// Data that lies in the file just as it does in memory.
    pub fn plain(layout: Layout, offset: u64) -> Self {
        Self { layout, entry: None, offset, fortran: false, swap: None }
    }
}
