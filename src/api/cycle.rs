//! One deadline for several calls.

use super::buffer::{RawBuffer, checked_contents, contents};
use super::launch::Sequence;
use super::operation::CallOptions;
use super::runtime::Runtime;
use super::typed_buffer::Buffer;
use crate::error::Result;
use crate::memory::Bytes;
use crate::receipt::Receipt;
use std::time::Instant;
use tercet_backends::Number;
use tercet_policies::Priority;
use tercet_voter::Digest;

/// One deadline for a whole cycle of writes, launches and reads. Each call commits or fails on its
/// own, unless they are made as one [`transaction`](Self::transaction), and keeps the policy's
/// `launch` deadline if that comes first. The default one has no deadline of its own.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cycle {
    pub(crate) options: CallOptions,
}

impl Runtime {
    /// Begins a cycle, which must be over within the policy's `[deadline] cycle` if it has one.
    pub fn cycle(&self) -> Cycle {
        let time = self.policy().rules.deadline.cycle;
        time.and_then(|time| Instant::now().checked_add(time)).map(Cycle::until).unwrap_or_default()
    }
}

impl Cycle {
    /// A cycle that must be over at `deadline`.
    pub fn until(deadline: Instant) -> Self {
        Self { options: CallOptions { by: Some(deadline), priority: None } }
    }

    /// Gives each of its calls this priority.
    pub fn priority(self, priority: Priority) -> Self {
        Self { options: CallOptions { priority: Some(priority), ..self.options } }
    }

    /// Gives a launch or a sequence the cycle's deadline and priority. Run it or await it.
    pub fn within<'a>(&self, launch: impl Into<Sequence<'a>>) -> Sequence<'a> {
        let launch = self.options.by.into_iter().fold(launch.into(), Sequence::by);
        self.options.priority.into_iter().fold(launch, Sequence::priority)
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
        buffer.writing_checked(Some(bytes), digest, self.options)?.wait().map(drop)
    }

    /// As [`RawBuffer::read_bytes`].
    pub fn read_bytes(&self, buffer: &RawBuffer) -> Result<Bytes> {
        checked_contents(buffer.reading(self.options).wait())
    }

    /// The same for a caller who goes on with [`Bytes::copy_to`], which makes the last check.
    #[doc(hidden)]
    pub fn read_for_copy(&self, buffer: &RawBuffer) -> Result<Bytes> {
        contents(buffer.reading(self.options).wait())
    }

    /// As [`Buffer::read_into`].
    pub fn read_into<T: Number>(&self, buffer: &Buffer<T>, values: &mut [T]) -> Result<()> {
        buffer.fill(values, buffer.reading(self.options).wait())
    }

    /// As [`Buffer::write_async`].
    pub async fn write_async<T: Number>(&self, buffer: &Buffer<T>, values: &[T]) -> Result<()> {
        buffer.writing(Some(bytemuck::cast_slice(values)), self.options)?.await.map(drop)
    }

    /// As [`Buffer::read_into_async`].
    pub async fn read_into_async<T: Number>(
        &self,
        buffer: &Buffer<T>,
        values: &mut [T],
    ) -> Result<()> {
        buffer.fill(values, buffer.reading(self.options).await)
    }
}
