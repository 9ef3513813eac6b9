//! The one interface that every backend implements.

use crate::compiles::User;
use crate::test_kernel::TestKernel;
use crate::worker::ExportHandle;
use crate::{Code, CompileRequest, Format, Image, Language, Offer, StagingArea, WorkerSpec};
use std::os::fd::BorrowedFd;
use tercet_core::{Element, Failure, Limits, Padding, Range, Scalar, Variable};
use tercet_voter::{Digest, Float, Tolerance};

/// The bytes of padding after a buffer's end that are checked at each launch, at the least.
pub(crate) const GUARD_LEN: usize = 256;

/// What lies around a buffer until a launch asks for another byte.
pub(crate) const FIRST_PADDING: u8 = Padding::nth_byte(0);

/// Whether `guard` holds nothing but `padding`.
pub(crate) fn is_intact(guard: &[u8], padding: u8) -> bool {
    // Comparing it with itself, one byte on, is one call of `memcmp`.
    guard.split_first().is_none_or(|(&first, rest)| first == padding && guard.starts_with(rest))
}

/// A way to reach devices.
pub(crate) trait Backend: Sync {
    /// The name in filters, policies and receipts.
    fn name(&self) -> &'static str;

    /// Whether it loads drivers or foreign code, and so may only be used in a worker process.
    fn is_foreign(&self) -> bool {
        true
    }

    /// Lists each physical device once, or says why there is none.
    fn probe(&self) -> Result<Vec<Offer>, String>;

    /// What the process that calls [`probe`](Self::probe) needs in its environment.
    fn probe_environment(&self) -> Vec<(&'static str, String)> {
        Vec::new()
    }

    /// Variables that a worker process for `spec` must be started with, for its driver to read.
    fn environment(&self, _spec: &WorkerSpec) -> Vec<(&'static str, String)> {
        Vec::new()
    }

    /// The source that it builds for the architecture of that name, with no such device present.
    /// Empty if the name is not one of its own.
    fn languages_for(&self, _architecture: &str) -> &'static [Language] {
        &[]
    }

    /// Compiles for any device of an architecture, as [`Lane::compile`] does for one.
    fn prebuild(&self, compile_request: &CompileRequest) -> Result<(Format, Image), Failure> {
        Err(crate::lack::Lack::Language(compile_request.code.language).into())
    }

    /// Opens `spec.lanes` lanes. Each then moves to a thread of its own.
    fn open(&self, spec: &WorkerSpec) -> Result<Vec<Box<dyn Lane>>, Failure>;
}

/// A lane's name for one of its buffers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Memory(pub usize);

/// A lane's name for one of its loaded kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Program(pub usize);

/// One argument, ready to pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Binding<'a> {
    /// A buffer. One that appears twice is writable in both places or in neither.
    Buffer {
        memory: Memory,
        element: Element,
        writable: bool,
        /// Its place among the operands, by which a fault names it.
        operand: u32,
        /// What the kernel finds for 16 KiB or more on each side of it, unless that faults.
        padding: u8,
    },
    Scalar(Scalar),
    Struct(&'a [u8]),
    /// Bytes of work-group memory.
    Local(u32),
}

/// What [`Lane::seal`] does with a buffer, besides checking its guard.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Hashing {
    Skip,
    /// Hash the bytes as they are.
    AsIs,
}

/// One buffer to be sealed, and what was found.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Seal {
    pub memory: Memory,
    pub hashing: Hashing,
    /// Set by the lane, unless hashing is skipped.
    pub digest: Digest,
    /// Set by the lane.
    pub guard_intact: bool,
}

impl Seal {
    pub fn new(memory: Memory, hashing: Hashing) -> Self {
        Self { memory, hashing, digest: Digest::default(), guard_intact: false }
    }
}

/// Which way [`Lane::copy_variable`] copies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Way {
    ToVariable,
    ToBuffer,
}

/// A copy between a kernel's variable and a buffer of the same size.
#[derive(Clone, Copy, Debug)]
pub(crate) struct VariableCopy<'a> {
    pub program: Program,
    pub variable: &'a Variable,
    pub memory: Memory,
    pub way: Way,
}

/// The kernels of one lane.
pub(crate) trait Programs {
    /// Compiles with strict floats: no contraction unless the code is `fast`, correctly rounded
    /// divide and square root, and no flush to zero.
    fn compile(&mut self, code: &Code, user: User<'_>) -> Result<Image, Failure>;

    /// Loads an image, and does now whatever would make its first launch slow.
    fn load(&mut self, image: &Image) -> Result<(Program, Limits), Failure>;

    fn unload(&mut self, program: Program);

    /// The builds of the known-answer test's kernel that the lane got when it was opened.
    fn test_kernels(&self) -> Vec<TestKernel>;

    /// The digest of a kernel's static memory, where that is known and is no listed variable.
    fn state(&mut self, _program: Program) -> Option<Digest> {
        None
    }

    /// Does [`Lane::copy_variable`]. A variable that the code does not have is `invalid_input`.
    fn copy_variable(&mut self, copy: VariableCopy<'_>) -> Result<(), Failure> {
        Err(Failure::invalid(format!("the code has no variable {}", copy.variable.param)))
    }

    /// Moves all later work to this lane's half of the device, or back to its partition. The first
    /// two lanes of a partitioned worker have halves, and those are disjoint.
    fn run_on_half(&mut self, on_half: bool) -> Result<(), Failure> {
        if on_half { Err(no_half()) } else { Ok(()) }
    }
}

pub(crate) fn no_half() -> Failure {
    Failure::unsupported("this lane has no half of its device")
}

/// A device, or a part of one, with its own buffers.
///
/// Calls take effect in order. [`reset`](Self::reset) and [`launch`](Self::launch) may only queue
/// their work, within a bound, and a later call may report their failure. No buffer lies within a
/// megabyte of one that a kernel is given. No call panics, and none
/// has a time limit: the parent enforces deadlines by killing the worker.
pub(crate) trait Lane: Send {
    fn programs(&mut self) -> &mut dyn Programs;

    /// Makes a buffer of `len` bytes, which may be 0, with any contents and an intact guard. The
    /// worker keeps and reuses buffers, so this need not be quick.
    fn allocate(&mut self, len: u64) -> Result<Memory, Failure>;

    fn free(&mut self, memory: Memory);

    /// Says where to keep buffers that can outlive this process, until they are freed.
    fn export_to(&mut self, _export_handle: ExportHandle) {}

    /// Says whether a buffer holds a value, which the next worker would like to have.
    fn mark(&mut self, _memory: Memory, _holds_value: bool) {}

    /// Makes `memory` a copy of a buffer of the same length that another worker deposited.
    fn import(&mut self, _memory: Memory, _from: BorrowedFd<'_>) -> Result<(), Failure> {
        Err(Failure::unsupported("the lane shares no memory"))
    }

    /// Copies `bytes` into the buffer. They may be reused as soon as this returns.
    fn write(&mut self, memory: Memory, offset: u64, bytes: &[u8]) -> Result<(), Failure>;

    /// Fills `bytes` from the buffer, once all queued work is done.
    fn read(&mut self, memory: Memory, offset: u64, bytes: &mut [u8]) -> Result<(), Failure>;

    /// Says that the bytes of the coming writes or reads lie in the lane's dock, which a device
    /// may be able to reach by itself.
    fn pin(&mut self, _staging: StagingArea) {}

    /// Makes `memory` a copy of `from`, which has the same length, or all zeros.
    fn reset(&mut self, memory: Memory, from: Option<Memory>) -> Result<(), Failure>;

    /// Runs a kernel. The worker has checked `args` against its signature and `range`, which is
    /// not empty, against its limits.
    fn launch(
        &mut self,
        program: Program,
        range: &Range,
        args: &[Binding<'_>],
    ) -> Result<(), Failure>;

    /// Queues the copy. No other lane, and no other loaded kernel, shares the variable.
    fn copy_variable(&mut self, copy: VariableCopy<'_>) -> Result<(), Failure> {
        self.programs().copy_variable(copy)
    }

    /// Whether a write to a buffer that was bound as not writable faults and changes nothing.
    /// If not, the worker hashes inputs again after a launch.
    fn protects_inputs(&self) -> bool;

    /// Whether the device itself finds two buffers of floats, of one length, within the tolerance.
    /// False is always safe: the worker then compares them on the host.
    fn is_surely_close(
        &mut self,
        _pair: [Memory; 2],
        _float: Float,
        _tolerance: Tolerance,
    ) -> Result<bool, Failure> {
        Ok(false)
    }

    /// Waits for all queued work, then checks guards and computes digests where the data is.
    /// No buffer appears twice.
    fn seal(&mut self, seals: &mut [Seal]) -> Result<(), Failure>;
}
