//! What is passed to a lane's methods.

use tercet_core::{Element, Scalar, Variable};
use tercet_voter::Digest;

/// A lane's handle for one of its buffers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Memory(pub usize);

/// A lane's handle for one of its loaded kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Program(pub usize);

/// One argument of a kernel, ready to pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binding<'a> {
    /// A buffer. One that appears twice is writable in both places or in neither.
    Buffer {
        /// Which buffer.
        memory: Memory,
        /// The type of its elements.
        element: Element,
        /// Whether the kernel may write to it.
        writable: bool,
        /// Its index among the launch's operands, by which a fault names it.
        operand: u32,
        /// The byte that a kernel reads for 16 KiB or more on each side of it, unless that faults.
        padding: u8,
    },
    /// A number.
    Scalar(Scalar),
    /// A struct that is passed by value.
    Struct(&'a [u8]),
    /// This many bytes of work-group memory.
    Local(u32),
}

/// What [`Lane::inspect`](super::Lane::inspect) does with a buffer, besides checking its guard.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hashing {
    /// Nothing.
    Skip,
    /// Hash the bytes as they are.
    AsIs,
}

/// One buffer for [`Lane::inspect`](super::Lane::inspect) to check, and the findings.
#[derive(Clone, Copy, Debug)]
pub struct Inspection {
    /// Which buffer.
    pub memory: Memory,
    /// Whether to hash it.
    pub hashing: Hashing,
    /// Set by the lane, unless hashing is skipped.
    pub digest: Digest,
    /// Set by the lane: no kernel has written to the buffer's guard.
    pub guard_intact: bool,
}

impl Inspection {
    /// With no findings yet.
    pub fn new(memory: Memory, hashing: Hashing) -> Self {
        Self { memory, hashing, digest: Digest::default(), guard_intact: false }
    }
}

/// The direction of a [`VariableCopy`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CopyDirection {
    /// From the buffer to the variable.
    ToVariable,
    /// From the variable to the buffer.
    ToBuffer,
}

/// A copy between a kernel's program-scope variable and a buffer of the same size.
#[derive(Clone, Copy, Debug)]
pub struct VariableCopy<'a> {
    /// The kernel.
    pub program: Program,
    /// Its variable.
    pub variable: &'a Variable,
    /// The buffer.
    pub memory: Memory,
    /// The direction.
    pub way: CopyDirection,
}

/// The kernel of the [known-answer test](crate::checks::known_answer), loaded on one lane.
#[derive(Clone, Copy, Debug)]
pub struct TestKernel {
    /// The kernel.
    pub program: Program,
    /// How many of the test's parts the device can compute: 1 without strict floats, 2 without
    /// f64, and else 3.
    pub parts: usize,
    /// How many work-groups to launch, so that every compute unit runs some.
    pub groups: usize,
}
