//! A hash table that allocates only when it holds more than it ever has.

use core::hash::Hash;
use core::ops::{Deref, DerefMut};

/// The seed is fixed, so that the order of iteration is the same in every run.
type Map<K, V> = hashbrown::HashMap<K, V, foldhash::fast::FixedState>;

/// A map for keys that come and go. An ordinary map that is over half full doubles in size at some
/// late moment, to be rid of the tombstones that removals leave. This map stays at most half full.
#[derive(Debug)]
pub struct Table<K, V> {
    map: Map<K, V>,
    room: usize,
}

impl<K: Hash + Eq, V> Table<K, V> {
    /// Gives the value that the key had.
    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        if self.map.len() >= self.room {
            self.map.reserve(self.map.len() + 2);
            self.room = self.map.capacity() / 2;
        }
        self.map.insert(key, value)
    }
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self { map: Map::default(), room: 0 }
    }
}

impl<K, V> Deref for Table<K, V> {
    type Target = Map<K, V>;

    fn deref(&self) -> &Self::Target {
        &self.map
    }
}

impl<K, V> DerefMut for Table<K, V> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.map
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_does_not_grow_while_keys_come_and_go() {
        for most in [50, 100, 400] {
            let mut table = Table::default();
            (0..most).for_each(|key| _ = table.insert(key, ()));
            let size = table.allocation_size();
            for key in most..100_000u64 {
                table.remove(&(key - most));
                table.insert(key, ());
            }
            assert_eq!(table.allocation_size(), size, "{most}");
        }
    }
}
