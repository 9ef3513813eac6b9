//! What the CUDA and OpenCL backends share: padding, zeroing, copying and BLAKE3, all done on the
//! device. A backend implements [`Queue`], and [`Offload`] makes a lane of it.

mod blocks;
mod helpers;
mod lane;
mod plan;
mod spares;

pub(crate) use helpers::{GROUP, HELPERS_USER, Helper, dialect, helper_source};
pub(crate) use lane::Offload;
pub(crate) use plan::{BOARD_LEN, MARK_AT, RECORD_LEN};

use crate::StagingArea;
use crate::lane::{Binding, Memory, Program, Programs};
use crate::worker::ExportHandle;
use std::os::fd::BorrowedFd;
use tercet_core::{Failure, Range};

/// The least padding on each side of a buffer that a kernel gets.
pub(crate) const PADDED: u64 = 16 << 10;

/// The padding on each side where addresses cannot be left unmapped. It is drawn anew each time, so
/// that buffers lie at other distances on each lane.
pub(crate) fn wide_margin() -> u64 {
    (1 << 20) + PADDED * fastrand::u64(1..=16)
}

/// An in-order queue on a device that has the kernels of [`helper_source`] loaded.
///
/// A method that has a namesake in [`Lane`](crate::lane::Lane) does what that one does, but knows
/// nothing of guards: the lengths given here include them, and offsets are already checked.
pub(crate) trait Queue: Send {
    fn programs(&mut self) -> &mut dyn Programs;

    /// `len` is never 0. The memory is aligned to 16 bytes or more.
    fn allocate(&mut self, len: u64) -> Result<Memory, Failure>;

    /// The same, with [`PADDED`] bytes or more on each side, and nothing else within a megabyte.
    fn allocate_apart(&mut self, len: u64) -> Result<Memory, Failure>;

    /// Queues the filling of all that was allocated with `memory`, but for its first `len` bytes.
    fn pad(&mut self, memory: Memory, len: u64, padding: u8) -> Result<(), Failure>;

    /// Whether helpers may read what lies before memory that is apart.
    fn can_read_before(&self) -> bool {
        false
    }

    /// Queued work may still use the memory.
    fn free(&mut self, memory: Memory);

    /// Makes each of two names stand for the other's memory. Work already queued is not affected.
    fn exchange(&mut self, pair: [Memory; 2]) -> Result<(), Failure>;

    fn export_to(&mut self, _export_handle: ExportHandle) {}

    /// The value is the first `len` bytes.
    fn mark(&mut self, _memory: Memory, _len: u64, _holds_value: bool) {}

    /// Copies the first `len` bytes.
    fn import(&mut self, _memory: Memory, _len: u64, _from: BorrowedFd<'_>) -> Result<(), Failure> {
        Err(Failure::unsupported("the lane shares no memory"))
    }

    /// `bytes` is never empty.
    fn write(&mut self, memory: Memory, offset: u64, bytes: &[u8]) -> Result<(), Failure>;

    /// `bytes` is never empty.
    fn read(&mut self, memory: Memory, offset: u64, bytes: &mut [u8]) -> Result<(), Failure>;

    fn pin(&mut self, _staging: StagingArea) {}

    fn launch(
        &mut self,
        program: Program,
        range: &Range,
        args: &[Binding<'_>],
    ) -> Result<(), Failure>;

    fn protects_inputs(&self) -> bool;

    /// Queues `groups` work-groups of [`GROUP`] work-items, in one dimension.
    fn help(&mut self, helper: Helper, groups: u32, args: &[Binding<'_>]) -> Result<(), Failure>;

    /// The board: [`BOARD_LEN`] bytes that helpers write and the host reads, zeros at first.
    fn board(&self) -> Memory;

    /// A number, not 0, that no record will bear until the next helper marks it. A counter will do.
    fn fresh_mark(&mut self) -> u32;

    /// Gives the first `len` bytes of the board once all queued work is done. The helper queued
    /// last marks the first `records` records as its last act, so it is enough to wait for those.
    fn collect(&mut self, records: u32, len: usize) -> Result<&[u8], Failure>;
}
