//! A ring of bytes with one writer and one reader.
//!
//! Neither side trusts the other's cursor: a worker runs foreign code, which may write anywhere.

use super::wakeups::Wakeup;
use std::sync::atomic::Ordering::{self, Acquire, Release};

/// The memory that the two ends of a link share, and the system calls on it. Production has one
/// implementation, and the `loom` model another.
pub(crate) trait Shared: Clone {
    type U32: Atomic<u32>;
    type U64: Atomic<u64>;
    /// What the parent sleeps on.
    type Wakeups;
    /// The capacity of each ring, in bytes.
    const RING_LEN: usize;
    /// A parent that finds this many bytes in a ring assumes that the lane may have filled it.
    const WELL_FILLED: usize;

    fn header(&self) -> &Header<Self::U32, Self::U64>;
    /// Copies into a ring at `position`, wrapping around its end.
    fn copy_in(&self, direction: Direction, position: u64, bytes: &[u8]);
    /// Copies out of a ring at `position`, wrapping around its end.
    fn copy_out(&self, direction: Direction, position: u64, bytes: &mut [u8]);
    fn fence(order: Ordering);
    /// Begins a wait. The closure lets a moment pass, and is false once it is time to sleep.
    fn spin(own_core: bool) -> impl Fn() -> bool;
    /// Sleeps until woken, unless `word` is no longer `expected`.
    fn futex_wait(&self, word: &Self::U32, expected: u32);
    fn futex_wake(&self, word: &Self::U32);
    fn notify(wakeups: &Self::Wakeups, wakeup: Wakeup);
}

/// What the atomics of `std` and of `loom` have in common.
pub(crate) trait Atomic<T> {
    fn load(&self, order: Ordering) -> T;
    fn store(&self, value: T, order: Ordering);
    fn swap(&self, value: T, order: Ordering) -> T;
}

macro_rules! impl_atomic {
    ($($atomic:ty: $value:ty),+) => {$(
        impl $crate::link::ring::Atomic<$value> for $atomic {
            #[inline]
            fn load(&self, order: std::sync::atomic::Ordering) -> $value {
                self.load(order)
            }
            #[inline]
            fn store(&self, value: $value, order: std::sync::atomic::Ordering) {
                self.store(value, order);
            }
            #[inline]
            fn swap(&self, value: $value, order: std::sync::atomic::Ordering) -> $value {
                self.swap(value, order)
            }
        }
    )+};
}
pub(super) use impl_atomic;

/// Keeps what the two sides write on separate cache lines.
#[derive(Default)]
#[repr(C, align(128))]
pub(crate) struct CacheAligned<T>(pub T);

/// Counts of all the bytes that have passed through a ring.
#[derive(Default)]
#[repr(C)]
struct Cursors<U64> {
    written: CacheAligned<U64>,
    read: CacheAligned<U64>,
}

/// A link's shared state, apart from the rings' bytes. All zeros is its initial state.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Header<U32, U64> {
    down: Cursors<U64>,
    up: Cursors<U64>,
    /// A futex: 0 while the lane is awake, and otherwise what it waits for.
    pub lane_asleep: CacheAligned<U32>,
    /// The [`Wakeup`] that the parent has asked for, or 0.
    pub wakeup: CacheAligned<U32>,
    /// 1 while the parent has more to send than fits.
    pub parent_blocked: U32,
    /// 1 once the parent has hung up.
    pub closed: U32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    /// From the parent to the lane.
    Down,
    /// From the lane to the parent.
    Up,
}

/// The peer's cursor has a value that no working peer could have given it.
#[derive(Debug)]
pub(super) struct Corrupt;

/// One end of one ring.
#[derive(Debug)]
pub(super) struct Ring<S> {
    shared: S,
    direction: Direction,
    /// This end's own cursor, kept where the peer cannot change it.
    position: u64,
    /// The reader's cursor when the writer last loaded it. This saves a cache miss per message.
    known_read: u64,
}

impl<S: Shared> Ring<S> {
    pub fn new(shared: S, direction: Direction) -> Self {
        Self { shared, direction, position: 0, known_read: 0 }
    }

    fn cursors(&self) -> &Cursors<S::U64> {
        let header = self.shared.header();
        if self.direction == Direction::Down { &header.down } else { &header.up }
    }

    pub fn readable(&self) -> Result<usize, Corrupt> {
        let filled = self.cursors().written.0.load(Acquire).wrapping_sub(self.position);
        (filled <= S::RING_LEN as u64).then_some(filled as usize).ok_or(Corrupt)
    }

    fn writable(&self) -> Result<usize, Corrupt> {
        let filled = self.position.wrapping_sub(self.cursors().read.0.load(Acquire));
        (S::RING_LEN as u64).checked_sub(filled).map(|room| room as usize).ok_or(Corrupt)
    }

    /// For the reader. A corrupt ring is not empty, so that the next read reports the damage.
    pub fn is_empty(&self) -> bool {
        matches!(self.readable(), Ok(0))
    }

    /// For the writer. A corrupt ring is not full, so that the next write reports the damage.
    pub fn is_full(&self) -> bool {
        matches!(self.writable(), Ok(0))
    }

    /// Writes as much as fits, and says how much that was.
    pub fn write(&mut self, bytes: &[u8]) -> Result<usize, Corrupt> {
        let mut room = S::RING_LEN - (self.position - self.known_read) as usize;
        if room < bytes.len() {
            room = self.writable()?;
            self.known_read = self.position.saturating_sub((S::RING_LEN - room) as u64);
        }
        let bytes = bytes.get(..room).unwrap_or(bytes);
        self.shared.copy_in(self.direction, self.position, bytes);
        self.position += bytes.len() as u64;
        self.cursors().written.0.store(self.position, Release);
        Ok(bytes.len())
    }

    /// Copies out as much as is there, and says how much that was.
    pub fn read(&mut self, bytes: &mut [u8]) -> Result<usize, Corrupt> {
        let len = bytes.len().min(self.readable()?);
        if len > 0 {
            let bytes = bytes.get_mut(..len).unwrap_or_default();
            self.shared.copy_out(self.direction, self.position, bytes);
            self.position += len as u64;
            self.cursors().read.0.store(self.position, Release);
        }
        Ok(len)
    }
}
