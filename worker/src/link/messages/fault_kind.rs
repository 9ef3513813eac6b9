//! The kinds of fault that can be injected.

use tercet_policies::named_enum;

named_enum! {
    /// What a fault does.
    pub enum FaultKind {
        /// One bit of an output flips.
        BitFlip = "bitflip",
        /// Two to eight bits of one word of an output flip.
        Bits = "bits",
        /// One word of an output becomes random.
        Word = "word",
        /// One word of an output becomes zero.
        Zero = "zero",
        /// One bit of every word of an output is held at 0 or at 1.
        Stuck = "stuck",
        /// Every 32nd word of an output is wrong, as from one bad thread of each warp.
        Stripe = "stripe",
        /// One work-group's share of the outputs is not written.
        Group = "group",
        /// The kernel does not run.
        Skip = "skip",
        /// One output keeps the contents that it started with.
        Stale = "stale",
        /// One bit flips in what a launch of a sequence wrote, before a later one reads it.
        Intermediate = "intermediate",
        /// One bit of a resident input flips, and stays so.
        Input = "input",
        /// One bit of an output flips after it was hashed.
        Decay = "decay",
        /// One bit flips on the way to the lane.
        Upload = "upload",
        /// One bit flips on the way back to the host.
        Readback = "readback",
        /// The lane's hasher gives a wrong digest.
        Hasher = "hasher",
        /// The lane's hasher repeats its last digest.
        StuckHasher = "stuck_hasher",
        /// The ballot is never sent.
        LostBallot = "lost_ballot",
        /// The ballot is sent `ms` late.
        LateBallot = "late_ballot",
        /// The ballot arrives twice.
        DoubleBallot = "double_ballot",
        /// One bit of the ballot flips.
        GarbledBallot = "garbled_ballot",
        /// The lane starts late, by `ms`.
        Slow = "slow",
        /// The lane never answers.
        Hang = "hang",
        /// The worker dies.
        Crash = "crash",
        /// The device goes away, for `ms` or for good.
        Lost = "lost",
        /// The lane is out of memory.
        OutOfMemory = "oom",
        /// The device reports an Xid.
        Xid = "xid",
        /// The device reports a temperature above its limit.
        Hot = "hot",
        /// The voter gives a wrong verdict.
        Voter = "voter",
        /// One bit flips in any of the lane's buffers, in use or not.
        DeviceMemory = "device_memory",
        /// One bit flips in a register of one thread, while a kernel runs on a CUDA lane.
        Register = "register",
        /// One bit flips in a live word of the coordinator's heap.
        CoordinatorHeap = "coordinator_heap",
        /// The same, in a word that holds a small integer or an id.
        CoordinatorInteger = "coordinator_integer",
        /// One bit flips in the stack of one of the coordinator's threads.
        CoordinatorStack = "coordinator_stack",
        /// One bit flips in machine code that the coordinator is using.
        CoordinatorCode = "coordinator_code",
        /// One bit flips in a live word of a worker's heap.
        WorkerHeap = "worker_heap",
        /// The same, in a word that holds a small integer or an id.
        WorkerInteger = "worker_integer",
        /// One bit flips in the stack of one of a worker's lanes.
        WorkerStack = "worker_stack",
        /// One bit flips in machine code that a worker is using.
        WorkerCode = "worker_code",
        /// One bit flips in a link to a worker: in a cursor, a flag or a message on its way.
        Link = "link",
    }
}
