//! The ids of devices, workers, lanes, queues, kernels, buffers, values and calls.

use serde::{Deserialize, Serialize};

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident($int:ty);)+) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub $int);
    )+};
}

ids! {
    /// A device's place in the topology.
    DeviceId(u32);
    /// A worker's place in the topology.
    WorkerId(u32);
    /// A lane's place in the topology.
    LaneId(u32);
    /// A loaded kernel. Never reused.
    KernelId(u64);
    /// A buffer, whatever it holds at the moment. Never reused.
    BufferId(u64);
    /// One version of a buffer's contents, which never changes. Never reused.
    ValueId(u64);
    /// A call that was submitted. Never reused.
    Ticket(u64);
}

/// Gives ids that rise, and of which any two differ in at least two bits. So an id with a flipped
/// bit names nothing.
#[derive(Debug, Default)]
pub struct IdCounter {
    /// Kept twice, since a count that a flip had lowered would give an id again.
    counts: [u64; 2],
}

impl IdCounter {
    /// A counter that has given this many. The default one begins with the id 0.
    pub const fn after(count: u64) -> Self {
        Self { counts: [count; 2] }
    }

    /// An id that has not been given before.
    pub fn next_id(&mut self) -> u64 {
        let count = self.counts[0].max(self.counts[1]);
        self.counts = [count.wrapping_add(1); 2];
        with_parity(count)
    }
}

fn with_parity(count: u64) -> u64 {
    count << 1 | u64::from((count << 1).count_ones() % 2)
}

macro_rules! counted {
    ($($name:ident),+) => {$(
        impl $name {
            /// The id that is given after this many others.
            pub fn nth(count: u64) -> Self {
                Self(with_parity(count))
            }

            /// How many were given before it.
            pub fn number(self) -> u64 {
                self.0 >> 1
            }
        }
    )+};
}

counted!(KernelId, BufferId, ValueId, Ticket);

/// One of a lane's task queues. Each has its own thread or stream, its own copies of values and its
/// own loaded kernels, so the queues of a lane work at the same time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QueueId {
    /// The lane.
    pub lane: LaneId,
    /// Its place among the lane's queues.
    pub index: u8,
}

impl QueueId {
    /// How many queues a lane has, unless it has only one.
    pub const PER_LANE: u8 = 4;
    /// The index of the queue for urgent work. Those before it are for normal work.
    pub const URGENT: u8 = Self::PER_LANE - 1;
}

/// The lane's first queue, which starts with its worker. The others are opened when needed.
impl From<LaneId> for QueueId {
    fn from(lane: LaneId) -> Self {
        Self { lane, index: 0 }
    }
}

impl ValueId {
    /// A name that no value has, for the buffer at this place in
    /// [`Reply::Salvaged`](super::Reply::Salvaged).
    pub fn salvaged(place: usize) -> Self {
        Self::nth(u64::MAX - place as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_rise_and_stay_apart_though_a_count_flips() {
        let (mut counter, mut given) = (IdCounter::default(), alloc::vec::Vec::<u64>::new());
        for turn in 0..300 {
            counter.counts[turn % 2] ^= 1 << (turn % 7);
            let id = counter.next_id();
            assert!(given.iter().all(|&old| old < id && (old ^ id).count_ones() > 1), "{id}");
            given.push(id);
        }
    }
}
