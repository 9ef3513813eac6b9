//! Buffers of any element type, which stay on the lanes between launches.

use super::inner::RuntimeInner;
use super::operation::{CallOptions, Operation, Outcome};
use super::runtime::Runtime;
use crate::driver::{Given, Handle, Submission};
use crate::error::{Error, Result};
use crate::memory::{Bytes, CACHED_LEN, Hashed, HostBytes, PIECE_LEN, changed_on_arrival, gather};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::Duration;
use tercet_core::{BufferId, Call, Description, Dims, Element, Field, StructLayout};
use tercet_policies::{Blame, ErrorKind};
use tercet_voter::Digest;

impl Runtime {
    /// A buffer of any element type, from its little-endian bytes.
    pub fn upload_bytes(&self, name: &str, element: Element, bytes: &[u8]) -> Result<RawBuffer> {
        let count = (bytes.len() as u64).checked_div(element.size().into()).unwrap_or(0);
        let buffer = RawBuffer::register(&self.0, Some(name), element, count)?;
        buffer.write_bytes(bytes).map(|()| buffer)
    }

    /// A buffer of the `count` little-endian elements that lie in `file` from `offset` on, and their
    /// digest. Several threads read a large file, straight into the runtime's own copy.
    pub fn upload_file(
        &self,
        name: &str,
        element: Element,
        count: u64,
        file: &std::fs::File,
        offset: u64,
    ) -> Result<(RawBuffer, Digest)> {
        let buffer = RawBuffer::register(&self.0, Some(name), element, count)?;
        buffer.write_from_file(file, offset).map(|digest| (buffer, digest))
    }

    /// A buffer of `count` zeroed elements of any type.
    pub fn zero_bytes(&self, name: &str, element: Element, count: u64) -> Result<RawBuffer> {
        let buffer = RawBuffer::register(&self.0, Some(name), element, count)?;
        buffer.writing(None, CallOptions::default())?.wait()?;
        Ok(buffer)
    }

    /// [`resizable`](Self::resizable), for any element type.
    pub fn resizable_bytes(&self, name: &str, element: Element) -> RawBuffer {
        RawBuffer::resizable(&self.0, Some(name), element)
    }

    /// Working memory of `count` elements, for sequences.
    pub fn scratch(&self, name: &str, element: Element, count: u64) -> Result<Scratch> {
        let buffer = RawBuffer::register(&self.0, Some(name), element, count)?;
        buffer.describe(|about| about.scratch = true);
        Ok(Scratch(buffer))
    }
}

/// A buffer whose element type is known only at run time. Clones share it.
#[derive(Clone, Debug)]
pub struct RawBuffer(pub(crate) Arc<Registered>, BufferId);

#[derive(Debug)]
pub(crate) struct Registered {
    pub runtime: Arc<RuntimeInner>,
    id: BufferId,
    element: Element,
    /// `None` if it is resizable.
    pub(super) len: Option<u64>,
}

impl RawBuffer {
    /// The handle has its own copy, since a flip in its pointer could lead to another buffer.
    pub(crate) fn id(&self) -> BufferId {
        self.1
    }

    /// Registers a buffer of `count` elements. It holds nothing until it is written.
    pub(crate) fn register(
        runtime: &Arc<RuntimeInner>,
        name: Option<&str>,
        element: Element,
        count: u64,
    ) -> Result<Self> {
        let overflow =
            || Error::invalid(format!("the size of {count} elements of {element} overflows"));
        let len = count.checked_mul(element.size().into()).ok_or_else(overflow)?;
        let id = runtime
            .shared
            .with(|driver, _| driver.engine_mut().add_buffer(name.map(Arc::from), element, len));
        Ok(Self(
            Arc::new(Registered { runtime: Arc::clone(runtime), id, element, len: Some(len) }),
            id,
        ))
    }

    pub(super) fn resizable(
        runtime: &Arc<RuntimeInner>,
        name: Option<&str>,
        element: Element,
    ) -> Self {
        let id = runtime.shared.with(|driver, _| {
            let id = driver.engine_mut().add_buffer(name.map(Arc::from), element, 0);
            driver.engine_mut().describe_buffer(id, |about| about.resizable = true);
            id
        });
        Self(Arc::new(Registered { runtime: Arc::clone(runtime), id, element, len: None }), id)
    }

    /// Waits for the earlier calls that write it. Before a change, also for those that read it.
    fn await_earlier_calls(&self, before_change: bool) -> Result<()> {
        let (shared, id) = (&self.0.runtime.shared, self.id());
        if !shared.with(|driver, _| driver.engine().is_in_use(id)) {
            return Ok(());
        }
        let (fence, allowed) =
            (Call::Fence(id, before_change), shared.policy().rules.deadline.launch);
        Operation::new(shared, fence.into(), shared.now(), allowed, CallOptions::default())
            .wait()
            .map(drop)
    }

    fn size(&self) -> (u64, Dims) {
        if self.0.len.is_none() {
            // This cannot return an error, so after a timeout it gives the size as it is now.
            let _ = self.await_earlier_calls(false);
        }
        let size =
            self.0.runtime.shared.with(|driver, _| driver.engine_mut().buffer_size(self.id()));
        size.unwrap_or_default()
    }

    pub(super) fn fixed_len(&self) -> Result<u64> {
        let refusal = "a resizable buffer gets its shape and its contents only from a function";
        self.0.len.ok_or_else(|| Error::invalid(refusal))
    }

    /// Its dimensions, the contiguous one last. It has one, unless it was given a shape. For a
    /// resizable buffer, this and its length wait for the launches in flight that write it.
    pub fn shape(&self) -> Vec<u64> {
        self.size().1.into_vec()
    }

    /// What it holds.
    pub fn element(&self) -> Element {
        self.0.element
    }

    /// Its size in bytes.
    pub fn byte_len(&self) -> u64 {
        self.0.len.unwrap_or_else(|| self.size().0)
    }

    /// Gives it the name that receipts and errors use.
    pub fn rename(&self, name: &str) {
        self.describe(|about| about.name = name.into());
    }

    /// Says what its structs are made of. Launches then check that against the kernel's struct,
    /// and a vote with a tolerance compares them field by field. Without this only their size is
    /// checked, and they must agree byte for byte.
    pub fn set_fields(&self, fields: &[Field]) -> Result<()> {
        self.set_layout(&StructLayout::new(fields.iter().copied()))
    }

    /// [`set_fields`](Self::set_fields) with names, so that fields in another order are refused
    /// even if they have one type.
    pub fn set_layout(&self, layout: &StructLayout) -> Result<()> {
        let Element::Record(size) = self.0.element else {
            return Err(Error::invalid("only a buffer of structs has fields"));
        };
        layout.check_within(size as usize).map_err(Error::invalid)?;
        let (fields, layout) = (Some(layout.fields()), Some(layout.clone()));
        self.await_earlier_calls(true)?;
        self.describe(|about| (about.fields, about.layout) = (fields.clone(), layout.clone()));
        Ok(())
    }

    /// Gives its dimensions, the contiguous one last. Functions are told them, and launches check
    /// that its rows suit a pointer to vectors or structs. It waits for the calls in flight that use
    /// the buffer, which keep the shape that they were made with.
    pub fn set_shape(&self, shape: &[u64]) -> Result<()> {
        let (element, len) = (self.0.element, self.fixed_len()?);
        let times = |bytes: u64, &size: &u64| bytes.saturating_mul(size);
        if shape.iter().fold(element.size().into(), times) != len {
            return Err(Error::invalid(format!(
                "the shape {shape:?} does not fit the buffer's {len} bytes of {element}"
            )));
        }
        self.await_earlier_calls(true)?;
        self.describe(|about| about.shape = Some(shape.into()));
        Ok(())
    }

    pub(crate) fn describe(&self, change: impl Fn(&mut Description)) {
        self.0
            .runtime
            .shared
            .with(|driver, _| driver.engine_mut().describe_buffer(self.id(), change));
    }

    /// Replaces its contents.
    pub fn write_bytes(&self, bytes: &[u8]) -> Result<()> {
        self.writing(Some(bytes), CallOptions::default())?.wait().map(drop)
    }

    /// Its contents, verified on the host against their digest.
    pub fn read_bytes(&self) -> Result<Bytes> {
        checked_contents(self.reading(CallOptions::default()).wait())
    }

    /// The call that makes it hold `bytes`, or zeros.
    pub(crate) fn writing(
        &self,
        bytes: Option<&[u8]>,
        options: CallOptions,
    ) -> Result<Operation<'_>> {
        self.writing_checked(bytes, None, options)
    }

    /// The same, unless they lack the digest that their producer gave.
    pub(crate) fn writing_checked(
        &self,
        bytes: Option<&[u8]>,
        produced: Option<Digest>,
        options: CallOptions,
    ) -> Result<Operation<'_>> {
        let called = self.0.runtime.shared.now();
        Ok(self.submit_write(self.copy_of(bytes, produced)?, bytes.is_some(), called, options))
    }

    /// The runtime's own copy of what is to be written.
    pub(super) fn copy_of(&self, bytes: Option<&[u8]>, produced: Option<Digest>) -> Result<Hashed> {
        let (copy, digest) = match bytes {
            Some(bytes) => {
                check_len(bytes, self.fixed_len()?)?;
                self.new_copy(|copy| Ok(copy.fill(bytes)?))?
            }
            None => {
                let mut zeros = HostBytes::zeroed(self.fixed_len()?)?;
                zeros.hash_zeros().map(|digest| (Arc::new(zeros), digest))?
            }
        };
        produced.map_or(Ok(()), |produced| check_digest(digest, produced))?;
        Ok((copy, digest))
    }

    /// Makes it hold the bytes of `file` from `offset` on, and gives their digest.
    pub(crate) fn write_from_file(&self, file: &File, offset: u64) -> Result<Digest> {
        let unreadable =
            |cause| Error::invalid(format!("the file cannot be read: {cause}")).with_source(cause);
        let read_at = |at: usize, bytes: &mut [u8]| {
            file.read_exact_at(bytes, offset.saturating_add(at as u64)).map_err(unreadable)
        };
        let read = |number, piece: &mut [u8]| read_at(number * PIECE_LEN, piece);
        // A file has no digest, so only a second reading shows a flip before the hash.
        let confirm = |number: usize, piece: &[u8]| {
            let mut again = vec![0; piece.len().min(CACHED_LEN)];
            let mut parts =
                (number * PIECE_LEN..).step_by(CACHED_LEN).zip(piece.chunks(CACHED_LEN));
            parts.try_for_each(|(at, part)| {
                again.truncate(part.len());
                read_at(at, &mut again)?;
                Ok((again == part).then_some(()).ok_or_else(changed_on_arrival)?)
            })
        };
        let (copy, digest) = self.new_copy(|copy| {
            let to = copy.as_mut();
            let (len, (digest, parity)) = (to.len(), gather(to, read, confirm)?);
            Ok(copy.seal(digest, parity, len))
        })?;
        let called = self.0.runtime.shared.now();
        self.submit_write((copy, digest), true, called, CallOptions::default())
            .wait()
            .map(|_| digest)
    }

    fn new_copy(&self, fill: impl FnOnce(&mut HostBytes) -> Result<Digest>) -> Result<Hashed> {
        let mut copy = self.0.runtime.shared.new_copy(self.fixed_len()?)?;
        let in_use = || tercet_core::Error::internal("a reused copy was still in use");
        let digest = fill(Arc::get_mut(&mut copy).ok_or_else(in_use)?)?;
        Ok((copy, digest))
    }

    fn submit_write(
        &self,
        (bytes, digest): Hashed,
        eager: bool,
        called: Duration,
        options: CallOptions,
    ) -> Operation<'_> {
        let shared = &self.0.runtime.shared;
        let write = Submission::Write { buffer: self.id(), bytes, digest, eager };
        Operation::new(shared, write, called, shared.policy().rules.deadline.launch, options)
            .in_span(tracing::debug_span!("write", bytes = self.0.len))
    }

    pub(crate) fn reading(&self, options: CallOptions) -> Operation<'_> {
        let shared = &self.0.runtime.shared;
        Operation::new(
            shared,
            Call::Read(self.id()).into(),
            shared.now(),
            shared.policy().rules.deadline.launch,
            options,
        )
        .in_span(tracing::debug_span!("read", bytes = self.0.len))
    }
}

impl Drop for Registered {
    fn drop(&mut self) {
        self.runtime.shared.drop_handle(Handle::Buffer(self.id));
    }
}

impl Bytes {
    /// Fills a slice of the same length, with several threads if it is large, and does
    /// [`check`](Self::check) on what has arrived.
    pub fn copy_to(&self, to: &mut [u8]) -> Result<()> {
        check_len(to, self.len() as u64)?;
        Ok(self.fill(to)?)
    }

    /// Fails with `internal` if a bit has flipped in them since they were hashed. This is far quicker
    /// than a hash. They were checked when they were handed over; do it again if you keep them long.
    pub fn check(&self) -> Result<()> {
        Ok(self.check_in_place()?)
    }
}

pub(super) fn check_len(slice: &[u8], held: u64) -> Result<()> {
    let given = slice.len();
    let mismatch = || Error::invalid(format!("the slice has {given} bytes, and the buffer {held}"));
    (given as u64 == held).then_some(()).ok_or_else(mismatch)
}

pub(super) fn check_digest(found: Digest, produced: Digest) -> Result<()> {
    (found == produced).then_some(()).ok_or_else(|| {
        let message = format!("the data has the digest {found}, but its producer gave {produced}");
        Error::of(ErrorKind::Mismatch, Blame::Unknown, message)
    })
}

/// For a caller that uses the bytes where they lie.
pub(crate) fn checked_contents(read: Result<Outcome>) -> Result<Bytes> {
    contents(read).and_then(|bytes| bytes.check().map(|()| bytes))
}

/// They are checked only as they are copied out.
pub(crate) fn contents(read: Result<Outcome>) -> Result<Bytes> {
    match read?.given {
        Given::Bytes(bytes) => Ok(bytes),
        _ => Err(tercet_core::Error::internal("a read gave no bytes").into()),
    }
}

/// Working memory for the launches of one sequence. It is not hashed or voted on, so it cannot be
/// read, and holds nothing when the next sequence begins: its first use must be as an output.
#[derive(Clone, Debug)]
pub struct Scratch(pub(crate) RawBuffer);

impl Scratch {
    /// As [`RawBuffer::set_layout`].
    pub fn set_layout(&self, layout: &StructLayout) -> Result<()> {
        self.0.set_layout(layout)
    }

    /// As [`RawBuffer::set_shape`].
    pub fn set_shape(&self, shape: &[u64]) -> Result<()> {
        self.0.set_shape(shape)
    }
}

/// A buffer that a kernel can be given.
pub trait Operand {
    #[doc(hidden)]
    fn identity(&self) -> Identity<'_>;
}

/// Which buffer an [`Operand`] is, with no way to its contents.
pub struct Identity<'a>(pub(crate) &'a RawBuffer);

impl Operand for RawBuffer {
    fn identity(&self) -> Identity<'_> {
        Identity(self)
    }
}

impl Operand for Scratch {
    fn identity(&self) -> Identity<'_> {
        self.0.identity()
    }
}

impl<T: Operand + ?Sized> Operand for &T {
    fn identity(&self) -> Identity<'_> {
        (**self).identity()
    }
}
