//! What a backend must provide to become an [`Offload`](super::Offload) lane.

use super::dialect::GROUP;
use super::helpers::{Helper, RESET_QUADS, bind};
use crate::StagingMemory;
use crate::function::CallSite;
use crate::lane::ExportHandle;
use crate::lane::{
    Binding, Memory, Program, Programs, QueueOpener, SharedSlab, no_functions, no_sharing,
};
use std::os::fd::BorrowedFd;
use tercet_core::{Failure, Range};
use tercet_policies::{Blame, ErrorKind};

/// The least padding on each side of a buffer that a kernel gets.
pub(crate) const MIN_PADDING: u64 = 16 << 10;

/// The padding on each side of an isolated buffer, on a device that cannot leave addresses
/// unmapped. It is random, so that the distances between buffers differ from lane to lane.
pub(crate) fn wide_padding() -> u64 {
    (1 << 20) + MIN_PADDING * fastrand::u64(1..=16)
}

/// Gives the length of one of a lane's buffers.
pub(crate) type LenOf<'a> = &'a dyn Fn(Memory) -> Result<u64, Failure>;

/// An in-order queue on a device that has the helper kernels loaded.
///
/// A method named like one of [`Lane`](crate::lane::Lane) does the same, but knows nothing of
/// guards: lengths here include the guard, and offsets are already checked.
pub(crate) trait Queue: Send {
    fn programs(&mut self) -> &mut dyn Programs;

    /// `len` is never 0. The memory is aligned to 16 bytes or more.
    fn allocate(&mut self, len: u64) -> Result<Memory, Failure>;

    /// Like `allocate`, with at least [`MIN_PADDING`] bytes of padding on each side, and nothing
    /// else within a megabyte.
    fn allocate_isolated(&mut self, len: u64) -> Result<Memory, Failure>;

    /// Queues a fill of the padding: all of the allocation except the `len` bytes of data.
    fn pad(&mut self, memory: Memory, len: u64, padding: u8) -> Result<(), Failure>;

    /// Whether helpers may read the padding before an isolated buffer.
    fn can_read_before(&self) -> bool {
        false
    }

    /// Queued work may still use the memory.
    fn free(&mut self, memory: Memory);

    /// Swaps the allocations behind two handles. Work already queued is not affected.
    fn swap(&mut self, pair: [Memory; 2]) -> Result<(), Failure>;

    fn export_to(&mut self, _exports: ExportHandle) {}

    /// The buffer's value is its first `len` bytes.
    fn mark(&mut self, _memory: Memory, _len: u64, _holds_value: bool) {}

    /// Copies the first `len` bytes.
    fn import(&mut self, _memory: Memory, _len: u64, _from: BorrowedFd<'_>) -> Result<(), Failure> {
        Err(no_sharing())
    }

    /// Copies the first `len` bytes, which the slab has room for.
    fn copy_shared(&mut self, _: Memory, _len: u64, _: SharedSlab<'_>) -> Result<(), Failure> {
        Err(no_sharing())
    }

    /// Copies the first `len` bytes, and waits for that.
    fn copy_from_queue(
        &mut self,
        _: Memory,
        _len: u64,
        _index: u8,
        _from: Memory,
    ) -> Result<(), Failure> {
        Err(no_sharing())
    }

    fn queue_opener(&self) -> Option<QueueOpener> {
        None
    }

    /// `bytes` is never empty.
    fn write(&mut self, memory: Memory, offset: u64, bytes: &[u8]) -> Result<(), Failure>;

    /// `bytes` is never empty.
    fn read(&mut self, memory: Memory, offset: u64, bytes: &mut [u8]) -> Result<(), Failure>;

    fn pin(&mut self, _staging: StagingMemory) {}

    /// `len_of` gives a buffer's length without its guard.
    fn launch(
        &mut self,
        program: Program,
        range: &Range,
        args: &[Binding<'_>],
        len_of: LenOf<'_>,
    ) -> Result<(), Failure>;

    fn protects_inputs(&self) -> bool;

    fn begin_call(&mut self) -> Result<CallSite, Failure> {
        Err(no_functions())
    }

    fn address(&mut self, _buffer: &Binding<'_>) -> Result<*mut u8, Failure> {
        Err(no_functions())
    }

    fn end_call(&mut self) -> Result<(), Failure> {
        Ok(())
    }

    /// Queues a helper, with `groups` work-groups of [`GROUP`] work-items in one dimension.
    fn launch_helper(
        &mut self,
        helper: Helper,
        groups: u32,
        args: &[Binding<'_>],
    ) -> Result<(), Failure>;

    /// The result buffer, which helpers write and the host reads. It has
    /// [`RESULTS_LEN`](super::RESULTS_LEN) bytes, all zeros at first.
    fn result_buffer(&self) -> Memory;

    /// The completion tag for the next launch of [`Helper::Inspect`]: a number, not 0, that no
    /// record holds until that launch writes it. A counter will do.
    fn next_tag(&mut self) -> u32;

    /// Returns the first `len` bytes of the result buffer once all queued work is done. It is
    /// enough to wait for the tags of the first `records` records, which are written last.
    fn wait_for_results(&mut self, records: u32, len: usize) -> Result<&[u8], Failure>;

    /// Reports a portable kernel's check that has failed since the last call. All queued work must
    /// be done.
    fn judge_checks(&mut self) -> Result<(), Failure>;
}

/// Queues a reset of the first `len` bytes of `to`: to those of `from` if `copy`, else to zeros.
pub(crate) fn queue_reset(
    queue: &mut impl Queue,
    to: Memory,
    from: Binding<'_>,
    len: u64,
    copy: bool,
) -> Result<(), Failure> {
    let groups = len.div_ceil((GROUP * RESET_QUADS * 16).into()).max(1) as u32;
    let [len, copy] = [len.into(), u32::from(copy).into()].map(Binding::Scalar);
    queue.launch_helper(Helper::Reset, groups, &[bind(to, true), from, len, copy])
}

/// The failure for a call that breaks a lane's contract, after a bug or a bit flip in the worker.
pub(super) fn misuse(message: &str) -> Failure {
    Failure::fatal(ErrorKind::Internal, Blame::Runtime, message)
}
