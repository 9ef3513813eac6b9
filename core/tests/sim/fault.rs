//! What can go wrong on a simulated lane.

/// What can go wrong with one task. Equal numbers do equal damage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fault {
    /// A run's last output is wrong.
    Wrong(u64),
    /// Bytes are damaged, and the hasher vouches for them.
    LyingHasher(u64),
    StuckHasher(u64),
    KnownAnswers,
    Upload,
    ReadBack,
    OutOfMemory,
    Unsupported,
    BrokenCompiler,
    Trap,
    Crash,
    Hang,
    DeviceLost,
    LostReply,
    DoubledReply,
    Garbled(u64),
}

/// A flipped bit in a worker, which spoils each of a lane's runs in the same way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Damage {
    /// Until a kernel is built.
    KernelCode,
    /// Until the worker ends. It spoils the known-answer test too.
    Heap,
}
