//! What a lane can be asked to do.

use super::arguments::{Binding, Inspection, Memory, Program, TestKernel, VariableCopy};
use super::sharing::{ExportHandle, SharedSlab, StagingMemory};
use crate::compile::CompileFor;
use crate::{CallSite, Code, Image, Prebuilt};
use std::os::fd::BorrowedFd;
use tercet_core::{Failure, Limits, QueueId, Range, Variable};
use tercet_voter::{Digest, Float, Tolerance};

/// The kernels of one lane.
pub trait Programs {
    /// Compiles with strict floats: no contraction unless the code is `fast`, correctly rounded
    /// divide and square root, and no flush to zero. A device that lacks some of that refuses the
    /// code that could tell, unless the code has `device_floats`.
    fn compile(&mut self, code: &Code, consumer: CompileFor<'_>) -> Result<Image, Failure>;

    /// Loads an image, and does now whatever would make its first launch slow.
    fn load(&mut self, image: &Image) -> Result<(Program, Limits), Failure>;

    /// Forgets a loaded kernel.
    fn unload(&mut self, program: Program);

    /// Fails if a prebuilt image needs strict floats, and the device lacks them.
    fn check_image(&self, _prebuilt: &Prebuilt) -> Result<(), Failure> {
        Ok(())
    }

    /// The variables of a prebuilt image whose signature lists none, as far as its code shows them.
    fn variables_of(&self, _prebuilt: &Prebuilt) -> Vec<Variable> {
        Vec::new()
    }

    /// The known-answer test's kernel, in each build that the lane loaded when it was opened.
    fn test_kernels(&self) -> Vec<TestKernel>;

    /// The digest of a kernel's static memory, apart from its listed variables, if that is known.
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

pub(crate) fn no_functions() -> Failure {
    Failure::unsupported("this lane calls no functions")
}

pub(crate) fn no_sharing() -> Failure {
    Failure::unsupported("the lane shares no memory")
}

pub(crate) fn no_half() -> Failure {
    Failure::unsupported("this lane cannot run on half of its device")
}

/// Opens the lane's queue with this index, on the thread that will use it. A queue is a [`Lane`] on
/// the same compute units, with its own buffers and kernels, that works at the same time as the
/// others. The one with the index [`URGENT_QUEUE`] should go before them.
pub type QueueOpener = Box<dyn Fn(u8) -> Result<Box<dyn Lane>, Failure> + Send + Sync>;

/// The index of a lane's last queue, which is for urgent work.
pub const URGENT_QUEUE: u8 = QueueId::URGENT;

/// A device, or a part of one, with its own buffers.
///
/// Calls take effect in order. [`reset`](Self::reset) and [`launch`](Self::launch) may only queue
/// their work, in a bounded queue, and a later call may report their failure. Where a kernel can
/// miss its buffer, no other buffer lies within a megabyte of that one.
///
/// No call panics, and none needs a time limit: the runtime enforces deadlines by killing the
/// worker. After a [`Failure`] that is `fatal`, the lane is not called again.
pub trait Lane: Send {
    /// The lane's kernels.
    fn programs(&mut self) -> &mut dyn Programs;

    /// Makes a buffer of `len` bytes, which may be 0, with any contents and an intact guard. The
    /// worker keeps and reuses buffers, so this need not be quick.
    fn allocate(&mut self, len: u64) -> Result<Memory, Failure>;

    /// Releases a buffer.
    fn free(&mut self, memory: Memory);

    /// How to open the lane's other queues, if its backend
    /// [has any](crate::Backend::has_queues). The lane itself is the queue with the index 0.
    fn queue_opener(&self) -> Option<QueueOpener> {
        None
    }

    /// Makes `memory` a copy of a buffer of the same length on the lane's queue with this index,
    /// without waiting for that queue. The worker hashes the copy, so any bytes may arrive if the
    /// other queue changes or frees its buffer meanwhile.
    fn copy_from_queue(
        &mut self,
        _memory: Memory,
        _index: u8,
        _from: Memory,
    ) -> Result<(), Failure> {
        Err(no_sharing())
    }

    /// Tells the lane where to register buffers that can outlive this process.
    fn export_to(&mut self, _export_handle: ExportHandle) {}

    /// Tells the lane whether a buffer now holds a value, and so is worth exporting.
    fn mark(&mut self, _memory: Memory, _holds_value: bool) {}

    /// Makes `memory` a copy of a buffer of the same length that an earlier worker exported.
    fn import(&mut self, _memory: Memory, _from: BorrowedFd<'_>) -> Result<(), Failure> {
        Err(no_sharing())
    }

    /// Copies a whole buffer to the start of an outbound slab, and waits for that; or queues a copy
    /// from the start of any other slab.
    fn copy_shared(&mut self, _memory: Memory, _slab: SharedSlab<'_>) -> Result<(), Failure> {
        Err(no_sharing())
    }

    /// Copies `bytes` into the buffer. They may be reused as soon as this returns.
    fn write(&mut self, memory: Memory, offset: u64, bytes: &[u8]) -> Result<(), Failure>;

    /// Fills `bytes` from the buffer, once all queued work is done.
    fn read(&mut self, memory: Memory, offset: u64, bytes: &mut [u8]) -> Result<(), Failure>;

    /// Tells the lane that the bytes of the coming writes or reads lie in `staging`. A driver may
    /// pin that memory, so that the device copies to and from it directly.
    fn pin(&mut self, _staging: StagingMemory) {}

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

    /// Makes ready for host code to work on the buffers among `args`, on this thread. Only a lane whose
    /// device offers [`functions`](crate::Capabilities::functions) is asked. Until
    /// [`end_call`](Self::end_call), it is only asked for addresses, and to allocate, reset and free.
    fn begin_call(&mut self, _args: &[Binding<'_>]) -> Result<CallSite, Failure> {
        Err(no_functions())
    }

    /// Where a buffer lies until the call ends, once all queued work on it is done. As for a
    /// kernel, one that is not writable is protected, and each has its padding.
    fn address(&mut self, _buffer: &Binding<'_>) -> Result<*mut u8, Failure> {
        Err(no_functions())
    }

    /// Waits for all that the host code has started on the device.
    fn end_call(&mut self) -> Result<(), Failure> {
        Ok(())
    }

    /// Queues a copy to or from a kernel's variable. No other lane, and no other loaded kernel,
    /// shares the variable.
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

    /// Waits for all queued work, then checks each buffer's guard and computes its BLAKE3 digest.
    /// No buffer appears twice.
    fn inspect(&mut self, inspections: &mut [Inspection]) -> Result<(), Failure>;
}
