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
    /// A call that was admitted. Never reused.
    Ticket(u64);
}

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
        Self(u64::MAX - place as u64)
    }
}
