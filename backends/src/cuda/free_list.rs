//! The unused address ranges of a heap.

use std::collections::{BTreeMap, BTreeSet};

/// Hands out the best fit, and joins neighbours again.
#[derive(Debug, Default)]
pub(super) struct FreeList {
    len_at: BTreeMap<u64, u64>,
    /// Lengths and starts.
    by_len: BTreeSet<(u64, u64)>,
}

impl FreeList {
    /// The start of `len` bytes, if a range has room for them.
    pub fn take(&mut self, len: u64) -> Option<u64> {
        let &(room, start) = self.by_len.range((len, 0)..).next()?;
        self.remove(start);
        if room > len {
            self.give(start + len, room - len);
        }
        Some(start)
    }

    /// Adds a range. Returns the start and length of the free range that it is now part of.
    pub fn give(&mut self, mut start: u64, mut len: u64) -> (u64, u64) {
        len += self.remove(start + len);
        let before = self.len_at.range(..start).next_back();
        if let Some((&before, _)) = before.filter(|&(at, len)| at + len == start) {
            len += self.remove(before);
            start = before;
        }
        self.len_at.insert(start, len);
        self.by_len.insert((len, start));
        (start, len)
    }

    /// Drops the range that begins at `start`. Returns its length, or 0 if there is none.
    pub fn remove(&mut self, start: u64) -> u64 {
        let len = self.len_at.remove(&start).unwrap_or(0);
        self.by_len.remove(&(len, start));
        len
    }
}

#[cfg(test)]
mod tests {
    use super::FreeList;

    #[test]
    fn ranges_fit_best_and_join_again() {
        let mut list = FreeList::default();
        list.give(100, 100);
        assert_eq!(
            [30, 20, 10, 40, 1].map(|len| list.take(len)),
            [Some(100), Some(130), Some(150), Some(160), None]
        );
        assert_eq!(list.give(100, 30), (100, 30));
        assert_eq!(list.give(150, 10), (150, 10));
        assert_eq!(list.take(31), None);
        assert_eq!(list.take(10), Some(150));
        assert_eq!(list.give(150, 50), (150, 50));
        assert_eq!(list.give(130, 20), (100, 100));
    }
}
