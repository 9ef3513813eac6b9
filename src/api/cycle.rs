//! One deadline for several calls.

use super::buffer::{Buffer, RawBuffer, contents};
use super::launch::Sequence;
use super::runtime::Runtime;
use crate::error::Result;
use crate::memory::Bytes;
use crate::receipt::Receipt;
use std::time::Instant;
use tercet_backends::Number;
use tercet_voter::Digest;

/// One deadline for a whole cycle of writes, launches and reads. Each call still commits or fails
/// on its own, and keeps the policy's `launch` deadline if that comes first.
/// The default one has no deadline of its own.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cycle {
    pub(crate) deadline: Option<Instant>,
}

impl Runtime {
    /// Begins a cycle, which must be over within the policy's `[deadline] cycle` if it has one.
    pub fn cycle(&self) -> Cycle {
        let time = self.policy().rules.deadline.cycle;
        Cycle { deadline: time.and_then(|time| Instant::now().checked_add(time)) }
    }
}

impl Cycle {
    /// A cycle that must be over at `deadline`.
    pub fn until(deadline: Instant) -> Self {
        Self { deadline: Some(deadline) }
    }

    /// Gives a launch or a sequence the cycle's deadline. Run it or await it.
    pub fn within<'a>(&self, launch: impl Into<Sequence<'a>>) -> Sequence<'a> {
        self.deadline.into_iter().fold(launch.into(), Sequence::by)
    }

    /// Runs a launch or a sequence.
    pub fn run<'a>(&self, launch: impl Into<Sequence<'a>>) -> Result<Receipt> {
        self.within(launch).run()
    }

    /// As [`Buffer::write`].
    pub fn write<T: Number>(&self, buffer: &Buffer<T>, values: &[T]) -> Result<()> {
        self.write_bytes(buffer, bytemuck::cast_slice(values), None)
    }

    /// As [`RawBuffer::write_bytes`], or with a digest as [`RawBuffer::write_bytes_checked`].
    pub fn write_bytes(
        &self,
        buffer: &RawBuffer,
        bytes: &[u8],
        digest: Option<Digest>,
    ) -> Result<()> {
        buffer.writing_checked(Some(bytes), digest, self.deadline)?.wait().map(drop)
    }

    /// As [`RawBuffer::read_bytes`].
    pub fn read_bytes(&self, buffer: &RawBuffer) -> Result<Bytes> {
        contents(buffer.reading(self.deadline).wait())
    }

    /// As [`Buffer::read_into`].
    pub fn read_into<T: Number>(&self, buffer: &Buffer<T>, values: &mut [T]) -> Result<()> {
        buffer.fill(values, buffer.reading(self.deadline).wait())
    }

    /// As [`Buffer::write_async`].
    pub async fn write_async<T: Number>(&self, buffer: &Buffer<T>, values: &[T]) -> Result<()> {
        buffer.writing(Some(bytemuck::cast_slice(values)), self.deadline)?.await.map(drop)
    }

    /// As [`Buffer::read_into_async`].
    pub async fn read_into_async<T: Number>(
        &self,
        buffer: &Buffer<T>,
        values: &mut [T],
    ) -> Result<()> {
        buffer.fill(values, buffer.reading(self.deadline).await)
    }
}
