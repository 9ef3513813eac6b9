//! A list that only grows, and typed indices into it.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

/// Only an arena makes an [`Id`], and nothing leaves an arena. A translation has one arena of each
/// type, so indexing cannot fail.
pub(crate) struct Arena<T>(Vec<T>);

/// An item of an [`Arena`].
pub(crate) struct Id<T>(usize, PhantomData<T>);

/// Items that were added one after the other.
pub(crate) struct IdRange<T> {
    start: usize,
    end: usize,
    of: PhantomData<T>,
}

impl<T> Arena<T> {
    pub fn add(&mut self, item: T) -> Id<T> {
        self.0.push(item);
        Id(self.0.len() - 1, PhantomData)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// The items that were added since the arena had `len` items.
    pub fn added_since(&self, len: usize) -> IdRange<T> {
        IdRange { start: len, end: self.len(), of: PhantomData }
    }

    pub fn iter(&self) -> impl Iterator<Item = (Id<T>, &T)> {
        self.range(self.added_since(0))
    }

    pub fn range(&self, range: IdRange<T>) -> impl Iterator<Item = (Id<T>, &T)> {
        (range.start..range.end).map(|at| Id(at, PhantomData)).map(|id| (id, &self[id]))
    }
}

impl<T> IdRange<T> {
    /// A key that sorts ranges in the order in which their items were added.
    pub fn start(self) -> usize {
        self.start
    }
}

impl<T> Index<Id<T>> for Arena<T> {
    type Output = T;

    #[expect(clippy::indexing_slicing, reason = "an id is made only for an item that stays")]
    fn index(&self, id: Id<T>) -> &T {
        &self.0[id.0]
    }
}

impl<T> IndexMut<Id<T>> for Arena<T> {
    #[expect(clippy::indexing_slicing, reason = "an id is made only for an item that stays")]
    fn index_mut(&mut self, id: Id<T>) -> &mut T {
        &mut self.0[id.0]
    }
}

// Deriving these would demand the same traits of `T`.

impl<T> Default for Arena<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Copy for IdRange<T> {}

impl<T> Clone for IdRange<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Id<T> {}

impl<T> Clone for Id<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Eq for Id<T> {}

impl<T> PartialEq for Id<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T> Ord for Id<T> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.cmp(&other.0)
    }
}

impl<T> PartialOrd for Id<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T> Hash for Id<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}
