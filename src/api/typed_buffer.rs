//! Buffers of one Rust number type, which are written and read as slices.

use super::buffer::{Identity, Operand, RawBuffer, check_len, contents};
use super::inner::RuntimeInner;
use super::operation::{CallOptions, Outcome};
use super::runtime::Runtime;
use crate::error::Result;
use crate::memory::{self, Bytes};
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::Arc;
use tercet_backends::Number;
use tercet_core::Failure;

impl Runtime {
    /// A buffer that holds a copy of `values`. Each lane checks its own copy against their digest.
    pub fn upload<T: Number>(&self, values: &[T]) -> Result<Buffer<T>> {
        let buffer = Buffer::register(&self.0, values.len())?;
        buffer.write(values).map(|()| buffer)
    }

    /// [`upload`](Self::upload), for async code.
    pub async fn upload_async<T: Number>(&self, values: &[T]) -> Result<Buffer<T>> {
        let buffer = Buffer::register(&self.0, values.len())?;
        buffer.write_async(values).await.map(|()| buffer)
    }

    /// A buffer of `count` zeros.
    pub fn zeros<T: Number>(&self, count: usize) -> Result<Buffer<T>> {
        let buffer = Buffer::register(&self.0, count)?;
        buffer.writing(None, CallOptions::default())?.wait()?;
        Ok(buffer)
    }

    /// [`zeros`](Self::zeros), for async code.
    pub async fn zeros_async<T: Number>(&self, count: usize) -> Result<Buffer<T>> {
        let buffer = Buffer::register(&self.0, count)?;
        buffer.writing(None, CallOptions::default())?.await?;
        Ok(buffer)
    }

    /// An output that takes whatever shape a function gives it, each time that one writes it.
    pub fn resizable<T: Number>(&self) -> Buffer<T> {
        Buffer { raw: RawBuffer::resizable(&self.0, None, T::ELEMENT), element: PhantomData }
    }
}

/// A buffer of numbers. Clones share it, and any thread may use it: calls on it take effect in the
/// order in which they were made.
#[derive(Clone, Debug)]
pub struct Buffer<T> {
    raw: RawBuffer,
    element: PhantomData<T>,
}

impl<T: Number> Buffer<T> {
    pub(crate) fn register(runtime: &Arc<RuntimeInner>, count: usize) -> Result<Self> {
        Ok(Self {
            raw: RawBuffer::register(runtime, None, T::ELEMENT, count as u64)?,
            element: PhantomData,
        })
    }

    /// Gives it the name that receipts and errors use.
    pub fn named(self, name: &str) -> Self {
        self.raw.rename(name);
        self
    }

    /// Its length in elements.
    pub fn len(&self) -> usize {
        self.raw.byte_len() as usize / size_of::<T>()
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Replaces its contents with a slice of the same length.
    pub fn write(&self, values: &[T]) -> Result<()> {
        self.raw.write_bytes(bytemuck::cast_slice(values))
    }

    /// Its contents, verified on the host against their digest.
    pub fn read(&self) -> Result<Vec<T>> {
        to_vec(&contents(self.reading(CallOptions::default()).wait())?)
    }

    /// Fills a slice of the same length. After any error but `internal`, the slice is untouched.
    pub fn read_into(&self, values: &mut [T]) -> Result<()> {
        self.fill(values, self.reading(CallOptions::default()).wait())
    }

    /// [`write`](Self::write), for async code. The slice is copied and hashed in the first poll.
    pub async fn write_async(&self, values: &[T]) -> Result<()> {
        self.writing(Some(bytemuck::cast_slice(values)), CallOptions::default())?.await.map(drop)
    }

    /// [`read`](Self::read), for async code.
    pub async fn read_async(&self) -> Result<Vec<T>> {
        to_vec(&contents(self.reading(CallOptions::default()).await)?)
    }

    /// [`read_into`](Self::read_into), for async code.
    pub async fn read_into_async(&self, values: &mut [T]) -> Result<()> {
        self.fill(values, self.reading(CallOptions::default()).await)
    }

    pub(crate) fn fill(&self, values: &mut [T], read: Result<Outcome>) -> Result<()> {
        let values = bytemuck::cast_slice_mut(values);
        self.raw.0.len.map_or(Ok(()), |len| check_len(values, len))?;
        contents(read)?.copy_to(values)
    }
}

fn to_vec<T: Number>(bytes: &Bytes) -> Result<Vec<T>> {
    let no_room = |()| Failure::resources(format!("there is no room for {} bytes", bytes.len()));
    let mut copy = bytemuck::try_zeroed_vec(bytes.len() / size_of::<T>()).map_err(no_room)?;
    let room = bytemuck::cast_slice_mut(&mut copy);
    if room.len() >= memory::LARGE {
        tercet_backends::prefer_huge_pages(room);
    }
    bytes.copy_to(room).map(|()| copy)
}

impl<T> Deref for Buffer<T> {
    type Target = RawBuffer;

    fn deref(&self) -> &RawBuffer {
        &self.raw
    }
}

impl<T> Operand for Buffer<T> {
    fn identity(&self) -> Identity<'_> {
        self.raw.identity()
    }
}
