//! The ids of devices, workers, lanes, kernels, buffers, values and calls.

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

impl ValueId {
    /// A name that no value has, for the buffer at this place in
    /// [`Reply::Salvaged`](super::Reply::Salvaged).
    pub fn salvaged(place: usize) -> Self {
        Self(u64::MAX - place as u64)
    }
}
