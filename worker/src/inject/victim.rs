//! The kinds of fault, grouped by what they strike.

use crate::link::messages::fault_kind::FaultKind;

/// What a kind of fault strikes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Victim {
    /// What a kernel wrote, before it is hashed.
    Output,
    /// The running of a kernel, so that some of its writes do not happen or do not last.
    Kernel,
    /// A buffer on the lane whose digest has been computed.
    Memory,
    /// A copy between the host and the lane.
    Transfer,
    /// The lane's digests.
    Hasher,
    /// The lane's answer, on its way.
    Ballot,
    /// The lane or its device as a whole.
    Lane,
    /// What the device says of itself.
    Sensors,
    /// The host's count of the ballots.
    Voter,
    /// Any place on a device, whatever it holds.
    Device,
    /// The memory of the coordinator, the process that calls Tercet. Only a campaign can strike it.
    Coordinator,
    /// The memory of a worker process, or of its links. Only a campaign can strike it.
    Worker,
}

impl FaultKind {
    /// What it strikes.
    pub fn victim(self) -> Victim {
        use FaultKind::*;
        match self {
            BitFlip | Bits | Word | Zero | Stuck | Stripe => Victim::Output,
            Group | Skip | Stale | Intermediate => Victim::Kernel,
            Input | Decay => Victim::Memory,
            Upload | Readback => Victim::Transfer,
            Hasher | StuckHasher => Victim::Hasher,
            LostBallot | LateBallot | DoubleBallot | GarbledBallot => Victim::Ballot,
            Slow | Hang | Crash | Lost | OutOfMemory => Victim::Lane,
            Xid | Hot => Victim::Sensors,
            Voter => Victim::Voter,
            DeviceMemory | Register => Victim::Device,
            CoordinatorHeap | CoordinatorInteger | CoordinatorStack | CoordinatorCode => {
                Victim::Coordinator
            }
            WorkerHeap | WorkerInteger | WorkerStack | WorkerCode | Link => Victim::Worker,
        }
    }

    /// Whether it flips a bit wherever chance has it, so that anything may follow.
    pub fn is_upset(self) -> bool {
        self.victim() == Victim::Device || self.strikes_a_process()
    }

    /// Whether another process must inject it.
    pub fn strikes_a_process(self) -> bool {
        matches!(self.victim(), Victim::Coordinator | Victim::Worker)
    }

    /// Whether it changes the bytes of a buffer.
    pub fn damages_data(self) -> bool {
        matches!(self.victim(), Victim::Output | Victim::Kernel | Victim::Memory | Victim::Transfer)
    }
}
