//! Copies between the host and the device.
//!
//! The device copies directly to and from the lane's staging area, once that is pinned. Other host
//! memory goes through a pinned bounce buffer.

use super::driver::{Error, call};
use super::pinned::{Pinned, Registered};
use super::stream::Stream;
use crate::StagingMemory;

const BOUNCE_LEN: usize = 1 << 20;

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
            if self.bounce_busy { stream.drain() } else { stream.submit() }?;
            self.bounce_busy = true;
            let (from, raw) = (self.bounce.host.0.cast_const(), stream.context.stream.0);
            // SAFETY: no copy is using the bounce buffer, and the range is valid.
            unsafe {
                self.bounce.bytes(piece.len()).copy_from_slice(piece);
                call!(cuMemcpyHtoDAsync_v2(to, from, piece.len(), raw))?;
            }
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
            self.bounce_busy = true;
            // SAFETY: the range is valid, and the stream is idle before the host reads.
            unsafe {
                call!(cuMemcpyDtoHAsync_v2(to, from, piece.len(), raw))?;
                stream.drain()?;
                piece.copy_from_slice(self.bounce.bytes(piece.len()));
            }
            self.bounce_busy = false;
        }
        Ok(())
    }
}
