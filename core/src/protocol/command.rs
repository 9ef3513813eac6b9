//! What goes into the engine and what comes out.

use super::comparison::Comparison;
use super::error::Error;
use super::evidence::Evidence;
use super::failure::Failure;
use super::ids::{BufferId, DeviceId, KernelId, LaneId, QueueId, Ticket, ValueId, WorkerId};
use super::reply::Reply;
use super::sequence::Sequence;
use super::topology::{SharedDevice, Unit};
use super::work::{Run, Version};
use alloc::boxed::Box;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use tercet_policies::{Action, Assessment, ErrorKind, Finding};

/// What a caller can ask for. Two calls take effect in the order made if one writes a buffer that
/// the other uses. All others may overlap.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(clippy::large_enum_variant, reason = "the large variant is the hot one")]
pub enum Call {
    /// Place a kernel, start its workers and build it.
    Load(KernelId),
    /// Give a buffer new contents, of which the driver holds a host copy.
    Write {
        /// The buffer.
        buffer: BufferId,
        /// The new contents.
        version: Version,
        /// Send the contents to the lanes now, before a launch asks for them.
        eager: bool,
    },
    /// Run a sequence.
    Launch(Sequence),
    /// Bring a buffer's contents to the host, verified.
    Read(BufferId),
    /// Have one of these lanes copy a buffer's contents to memory that the caller has on its
    /// device, if one can do so promptly. The caller verifies the copy.
    Share(BufferId, SharedDevice),
    /// Wait for the earlier calls that write a buffer, and with `true` also for those that read it.
    Fence(BufferId, bool),
    /// Wait for late ballots, repairs, restarts and transfers.
    Settle,
    /// End the quarantine of these units, if each passes the known-answer test in a fresh worker.
    /// The ledger is left to the caller.
    Release(Vec<Unit>),
}

/// Something that happened outside the engine.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// A lane answered the oldest task of one of its queues.
    Replied {
        /// The queue.
        queue: QueueId,
        /// The generation of the worker that sent it.
        generation: u32,
        /// The answer.
        reply: Reply,
    },
    /// A worker died, failed to start or sent nonsense.
    WorkerEnded {
        /// The worker.
        worker: WorkerId,
        /// Its generation.
        generation: u32,
        /// How it ended.
        failure: Failure,
    },
    /// The host hashed its copy of a value. The driver keeps the copy only if it is intact.
    HostHashed {
        /// The value.
        value: ValueId,
        /// The queue that it was just fetched from; `None` after [`Command::CheckHost`].
        from: Option<QueueId>,
        /// Whether the copy has the value's digest.
        intact: bool,
    },
    /// The caller's check answered [`Command::Review`].
    Reviewed {
        /// The launch.
        ticket: Ticket,
        /// Why the outputs were refused, if they were.
        verdict: Result<(), String>,
    },
    /// The ledger holds something that an operator or another runtime put there.
    Inherited {
        /// What the ledger holds.
        evidence: Evidence,
        /// How long ago that was written.
        age: core::time::Duration,
    },
    /// A device's sensors were read, or could not be. Until its first such event, a device is
    /// judged by its answers alone.
    Assessed {
        /// The device.
        device: DeviceId,
        /// What the readings call for.
        assessment: Assessment,
    },
}

/// Work for one queue of a lane. Each task gets one reply, except where noted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Task {
    /// Compile and load a kernel.
    Build(KernelId),
    /// Forget a kernel. No reply.
    Unload(KernelId),
    /// Take a value of this length from the host's copy, and check it.
    Load(Version, u64),
    /// Send a value of this length to the host. [`Event::HostHashed`] follows a `Fetched` reply.
    Fetch(Version, u64),
    /// Run a sequence.
    Run(Run),
    /// Hash a value again.
    Hash(ValueId),
    /// Compare two values.
    Compare(ValueId, ValueId, Comparison),
    /// Hold the first value under the second's name from now on. No reply.
    Rename(ValueId, ValueId),
    /// Run the known-answer test.
    SelfTest,
    /// Forget a value. No reply.
    Drop(ValueId),
    /// Set up a queue other than the first, and run the known-answer test on it.
    Open,
    /// Copy a value of this length from the lane's queue with this index, and check it.
    CopyFrom(Version, u64, u8),
}

impl Task {
    /// Whether the lane answers this task.
    pub fn has_reply(&self) -> bool {
        !matches!(self, Self::Drop(_) | Self::Unload(_) | Self::Rename(..))
    }
}

/// What a call gives when it succeeds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Done {
    /// Nothing more to say.
    Finished,
    /// The host holds this value of this buffer, and has just verified it.
    Read(Version, BufferId),
    /// A lane says that it has copied this value to the caller's memory.
    Shared(Version),
}

/// What the driver must do, in this order.
#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    /// Start a worker. Each of its lanes replies once, with the result of its known-answer test.
    Start {
        /// The worker.
        worker: WorkerId,
        /// What its messages must carry.
        generation: u32,
    },
    /// End a worker, without waiting for it.
    Kill(WorkerId),
    /// These lanes, in this order, were added to the launch with this number.
    Placed(u64, SmallVec<[LaneId; tercet_policies::MAX_LANES]>),
    /// Give a lane a task.
    Send(QueueId, Task),
    /// Give a lane a [`Task::Fetch`] that goes to the memory of this [`Call::Share`].
    Share(QueueId, Task, Ticket),
    /// Hash the host's copy of a value again. One that lies on a device first moves to the host.
    CheckHost(Version),
    /// Free the host's copy of a value.
    ReleaseHost(ValueId),
    /// Forget a kernel's source and images.
    ReleaseKernel(KernelId),
    /// Show the caller a launch's outputs, which the host now holds.
    Review(Ticket, Vec<(BufferId, Version)>),
    /// A call that had to wait for room is now in the queue.
    Admitted(Ticket),
    /// Give the caller the next of its transaction's reads, which the host has just verified.
    Deliver(Ticket, Version),
    /// A call is over.
    Finish(Ticket, Result<Done, Box<Error>>),
    /// The record of a launch is complete, and [`take_record`](crate::Engine::take_record) gives
    /// it. For a launch that failed it comes before `Finish`; one that was refused has none.
    Close(Ticket),
    /// Forget what this lane compiled, so that its next builds start from the cache or the source.
    ForgetCode(LaneId),
    /// Tell listeners.
    Notify(Notice),
    /// Keep this for later runtimes.
    Persist(Box<Evidence>),
}

/// Something that a listener may want to know.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    /// An attempt failed, and the policy chose an action.
    Recovering {
        /// The launch's number.
        launch: u64,
        /// How the attempt failed.
        kind: ErrorKind,
        /// What follows.
        action: Action,
    },
    /// Experiments explained a lane's fault.
    Found(LaneId, Finding),
    /// A worker died or was killed.
    WorkerLost(WorkerId, Failure),
    /// A worker that still ran was replaced, to try one of its lanes in a fresh one.
    WorkerReplaced(WorkerId),
    /// A lane's compiler refused a kernel that another host has built, in these words.
    BuildFailed(LaneId, String),
    /// A lane could not open another queue, for this reason.
    QueueRefused(LaneId, String),
    /// A strike was given.
    Strike(Unit),
    /// A strike was withdrawn.
    StrikeTakenBack(Unit),
    /// A unit was quarantined, for this reason.
    Quarantined(Unit, String),
    /// A unit passed its known answers and the replay, and now runs without voting.
    Probation(Unit),
    /// A unit is back in service.
    Released(Unit),
    /// Too many quarantines came at once, and launches are stopped.
    CommonCause,
    /// A buffer's contents cannot be rebuilt.
    BufferLost(Arc<str>),
    /// An internal check failed, and the runtime refuses all work.
    Latched(String),
}
