//! Copies between the host and the device.
//!
//! The device copies directly to and from the lane's staging area, once that is pinned. Other host
//! memory goes through a pinned bounce buffer. A small value crosses that in a kernel, which runs at
//! its stream's priority. A copy would wait for the other streams' copies and allocations.

use super::driver::{Error, call};
use super::heap::Block;
use super::pinned::{Pinned, Registered};
use super::stream::Stream;
use crate::StagingMemory;

const BOUNCE_LEN: usize = 1 << 20;
/// The largest value that crosses in a kernel.
pub(super) const SMALL: usize = 64 << 10;

pub(super) struct Transfers {
    bounce: Pinned,
    /// A queued copy may still use the bounce buffer.
    bounce_busy: bool,
    staging: Option<Registered>,
}

impl Transfers {
    pub fn new() -> Result<Self, Error> {
        Ok(Self { bounce: Pinned::new(BOUNCE_LEN)?, bounce_busy: false, staging: None })
    }

    /// Pins the staging area, the first time that this is called.
    pub fn pin(&mut self, stream: &Stream, staging: StagingMemory) {
        if self.staging.is_none() && stream.context.make_current().is_ok() {
            self.staging = Some(Registered::new(staging));
        }
    }

    /// Records that every copy queued so far has ended.
    pub fn all_done(&mut self) {
        self.bounce_busy = false;
    }

    /// The bounce buffer, as the device sees it.
    pub fn bounce(&self) -> Block {
        self.bounce.block
    }

    /// Puts `bytes`, which must fit, in the bounce buffer, for work that is queued next.
    pub fn fill_bounce(&mut self, stream: &mut Stream, bytes: &[u8]) -> Result<(), Error> {
        if std::mem::replace(&mut self.bounce_busy, true) {
            stream.drain()?;
        }
        // SAFETY: no queued work uses the bounce buffer.
        unsafe { self.bounce.bytes(bytes.len()) }.copy_from_slice(bytes);
        Ok(())
    }

    /// Waits for the queued work that fills the bounce buffer, and takes `bytes`, which must fit.
    pub fn empty_bounce(&mut self, stream: &mut Stream, bytes: &mut [u8]) -> Result<(), Error> {
        self.bounce_busy = true;
        stream.drain()?;
        self.bounce_busy = false;
        // SAFETY: the stream is idle.
        bytes.copy_from_slice(unsafe { self.bounce.bytes(bytes.len()) });
        Ok(())
    }

    fn is_pinned(&self, bytes: &[u8]) -> bool {
        self.staging.as_ref().is_some_and(|staging| staging.holds(bytes))
    }

    /// Copies `bytes` to the device. They may be reused as soon as this returns.
    ///
    /// # Safety
    /// `start` must be the address of that many bytes of one of the lane's buffers.
    pub unsafe fn write(
        &mut self,
        stream: &mut Stream,
        start: u64,
        bytes: &[u8],
    ) -> Result<(), Error> {
        if self.is_pinned(bytes) {
            stream.submit()?;
            let (from, raw) = (bytes.as_ptr().cast(), stream.context.stream.0);
            // SAFETY: the range is valid, and the copy is over before `bytes` is released.
            unsafe { call!(cuMemcpyHtoDAsync_v2(start, from, bytes.len(), raw)) }?;
            return stream.drain();
        }
        for (to, piece) in (start..).step_by(BOUNCE_LEN).zip(bytes.chunks(BOUNCE_LEN)) {
            self.fill_bounce(stream, piece)?;
            stream.submit()?;
            let (from, raw) = (self.bounce.host.0.cast_const(), stream.context.stream.0);
            // SAFETY: the range is valid, and the bounce buffer stays as it is until the copy ends.
            unsafe { call!(cuMemcpyHtoDAsync_v2(to, from, piece.len(), raw)) }?;
        }
        Ok(())
    }

    /// Fills `bytes` from the device, once all queued work is done.
    ///
    /// # Safety
    /// As for [`Self::write`].
    pub unsafe fn read(
        &mut self,
        stream: &mut Stream,
        start: u64,
        bytes: &mut [u8],
    ) -> Result<(), Error> {
        stream.submit()?;
        if self.is_pinned(bytes) {
            let (to, raw) = (bytes.as_mut_ptr().cast(), stream.context.stream.0);
            // SAFETY: as in `write`.
            unsafe { call!(cuMemcpyDtoHAsync_v2(to, start, bytes.len(), raw)) }?;
            return stream.drain();
        }
        for (from, piece) in (start..).step_by(BOUNCE_LEN).zip(bytes.chunks_mut(BOUNCE_LEN)) {
            let (to, raw) = (self.bounce.host.0, stream.context.stream.0);
            // SAFETY: the range is valid, and the stream is idle before the host reads.
            unsafe { call!(cuMemcpyDtoHAsync_v2(to, from, piece.len(), raw)) }?;
            self.empty_bounce(stream, piece)?;
        }
        Ok(())
    }
}
