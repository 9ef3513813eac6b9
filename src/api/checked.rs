//! Writes that take a digest from the data's producer, and so also cover its way to Tercet.

use super::buffer::RawBuffer;
use super::cycle::Cycle;
use super::runtime::Runtime;
use super::typed_buffer::Buffer;
use crate::error::Result;
use bytemuck::cast_slice;
use tercet_backends::Number;
use tercet_voter::Digest;

impl RawBuffer {
    /// As [`Buffer::write_checked`], for any element type.
    pub fn write_bytes_checked(&self, bytes: &[u8], digest: Digest) -> Result<()> {
        Cycle::default().write_bytes(self, bytes, Some(digest))
    }
}

impl<T: Number> Buffer<T> {
    /// [`write`](Self::write), with the digest that the producer took of the values' bytes. If
    /// they no longer have it, the error is `mismatch` and the buffer stays as it was.
    pub fn write_checked(&self, values: &[T], digest: Digest) -> Result<()> {
        self.write_bytes_checked(cast_slice(values), digest)
    }

    /// [`write_checked`](Self::write_checked), for async code.
    pub async fn write_checked_async(&self, values: &[T], digest: Digest) -> Result<()> {
        Cycle::default().write_checked_async(self, values, digest).await
    }
}

impl Runtime {
    /// [`upload`](Self::upload), with the check of [`Buffer::write_checked`].
    pub fn upload_checked<T: Number>(&self, values: &[T], digest: Digest) -> Result<Buffer<T>> {
        let buffer = Buffer::register(&self.0, values.len())?;
        buffer.write_checked(values, digest).map(|()| buffer)
    }

    /// [`upload_checked`](Self::upload_checked), for async code.
    pub async fn upload_checked_async<T: Number>(
        &self,
        values: &[T],
        digest: Digest,
    ) -> Result<Buffer<T>> {
        let buffer = Buffer::register(&self.0, values.len())?;
        buffer.write_checked_async(values, digest).await.map(|()| buffer)
    }
}

impl Cycle {
    /// As [`Buffer::write_checked`].
    pub fn write_checked<T: Number>(
        &self,
        buffer: &Buffer<T>,
        values: &[T],
        digest: Digest,
    ) -> Result<()> {
        self.write_bytes(buffer, cast_slice(values), Some(digest))
    }

    /// As [`Buffer::write_checked_async`].
    pub async fn write_checked_async<T: Number>(
        &self,
        buffer: &Buffer<T>,
        values: &[T],
        digest: Digest,
    ) -> Result<()> {
        let bytes = Some(cast_slice(values));
        buffer.writing_checked(bytes, Some(digest), self.options)?.await.map(drop)
    }
}
