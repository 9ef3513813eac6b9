//! The writes, launches and reads of one cycle, which commit wholly or not at all.

use super::buffer::{RawBuffer, check_len};
use super::cycle::Cycle;
use super::launch::{Sequence, conclude};
use super::operation::{Outcome, TransactionData};
use super::typed_buffer::Buffer;
use crate::error::{Error, Result};
use crate::receipt::Receipt;
use smallvec::SmallVec;
use std::pin::Pin;
use tercet_backends::Number;
use tercet_voter::Digest;
use tracing::Instrument;

/// Writes, then launches, then reads. If it fails, every buffer and every slice is as it was, so
/// the same transaction can be tried again. A mistake is reported when it is run.
#[must_use = "a transaction does nothing until it is run or awaited"]
pub struct Transaction<'a> {
    sequence: Sequence<'a>,
    data: TransactionData,
    targets: Targets<'a>,
    mistake: Option<Error>,
}

/// Where the reads go.
type Targets<'a> = SmallVec<[&'a mut [u8]; 4]>;

impl Cycle {
    /// Begins a transaction around a launch or a sequence, with the cycle's deadline and priority.
    pub fn transaction<'a>(&self, launch: impl Into<Sequence<'a>>) -> Transaction<'a> {
        let (data, targets, mistake) = Default::default();
        Transaction { sequence: self.within(launch), data, targets, mistake }
    }
}

impl<'a> Transaction<'a> {
    /// Gives a buffer new contents before the launches. They are copied now.
    pub fn write<T: Number>(self, buffer: &'a Buffer<T>, values: &[T]) -> Self {
        self.write_bytes(buffer, bytemuck::cast_slice(values), None)
    }

    /// The same, with the check of [`Buffer::write_checked`].
    pub fn write_checked<T: Number>(
        self,
        buffer: &'a Buffer<T>,
        values: &[T],
        digest: Digest,
    ) -> Self {
        self.write_bytes(buffer, bytemuck::cast_slice(values), Some(digest))
    }

    /// The same for any element type, with its producer's digest if there is one.
    pub fn write_bytes(
        mut self,
        buffer: &'a RawBuffer,
        bytes: &[u8],
        digest: Option<Digest>,
    ) -> Self {
        self.sequence.check_runtime(&buffer.0.runtime, "buffer");
        match buffer.copy_of(Some(bytes), digest) {
            Ok(copy) => {
                self.sequence.sequence.expect_write(self.data.writes.len(), buffer.id(), copy.1);
                self.data.writes.push((buffer.id(), copy));
            }
            Err(mistake) => _ = self.mistake.get_or_insert(mistake),
        }
        self
    }

    /// Fills a slice with what a buffer of the same length holds after the launches.
    pub fn read_into<T: Number>(self, buffer: &'a Buffer<T>, values: &'a mut [T]) -> Self {
        self.read_bytes_into(buffer, bytemuck::cast_slice_mut(values))
    }

    /// The same for any element type.
    pub fn read_bytes_into(mut self, buffer: &'a RawBuffer, bytes: &'a mut [u8]) -> Self {
        self.sequence.check_runtime(&buffer.0.runtime, "buffer");
        if let Err(mistake) = buffer.fixed_len().and_then(|len| check_len(bytes, len)) {
            self.mistake.get_or_insert(mistake);
        }
        self.sequence.sequence.add_read(buffer.id());
        self.targets.push(bytes);
        self
    }

    /// Runs it. It commits once a quorum agrees and every read is verified.
    pub fn run(self) -> Result<Receipt> {
        let Self { sequence, mut data, targets, mistake } = self;
        mistake.map_or(Ok(()), Err)?;
        let span = sequence.span();
        let outcome = span.in_scope(|| sequence.operation()?.with_data(&mut data).wait());
        conclude(&span, fill(targets, &data, outcome))
    }
}

fn fill(targets: Targets<'_>, data: &TransactionData, outcome: Result<Outcome>) -> Result<Outcome> {
    let outcome = outcome?;
    if data.reads.len() != targets.len() {
        return Err(Error::internal("a transaction's read gave no bytes"));
    }
    data.reads.iter().zip(targets).try_for_each(|(bytes, to)| bytes.copy_to(to)).map(|()| outcome)
}

/// Dropping the future cancels the transaction, unless it has committed, and you cannot tell which.
/// So to limit its time, give its [`Cycle`] a deadline.
impl<'a> IntoFuture for Transaction<'a> {
    type Output = Result<Receipt>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send + 'a>>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { sequence, mut data, targets, mistake } = self;
        Box::pin(async move {
            mistake.map_or(Ok(()), Err)?;
            let span = sequence.span();
            let outcome = async { sequence.operation()?.with_data(&mut data).await };
            let outcome = outcome.instrument(span.clone()).await;
            conclude(&span, fill(targets, &data, outcome))
        })
    }
}
