//! Cycles, through which every write, read, sequence and transaction goes.

use crate::argument::Buffer;
use crate::error::{exception, waiting};
use crate::launch::Launch;
use crate::pending::{Pending, State};
use crate::receipt::Receipt;
use crate::runtime::{Span, bytes, device_array, memory};
use pyo3::buffer::PyBuffer;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use tercet::{Digest, Error, Priority, Sequence};

/// A sequence's launches, its first iteration, and the one after its last.
type Steps = (Vec<Py<Launch>>, u64, u64);
/// A buffer, its new contents, and their producer's digest.
type Write = (Py<Buffer>, PyBuffer<u8>, Option<[u8; 32]>);

fn sequence((launches, first, end): &Steps) -> tercet::Result<Sequence<'_>> {
    let mut damage = None;
    let begun = launches.iter().map(|launch| launch.get().begin());
    let sequence = Sequence::of(begun.map_while(|it| it.map_err(|why| damage = Some(why)).ok()));
    Ok(damage.map_or(sequence, Err)?.iterations(*first..*end))
}

/// # Safety
/// No other reference to the array's memory is in use meanwhile.
#[expect(clippy::mut_from_ref, reason = "the memory is Python's, and not the `PyBuffer`'s")]
unsafe fn bytes_mut(array: &PyBuffer<u8>) -> PyResult<&mut [u8]> {
    if array.readonly() {
        return Err(PyValueError::new_err("the array cannot be written"));
    }
    // SAFETY: the memory outlives `array`, and is writable. As with NumPy's own functions that
    // release the GIL, other threads must leave it alone meanwhile.
    Ok(unsafe { memory(array)?.as_mut() })
}

fn overlap(one: &PyBuffer<u8>, other: &PyBuffer<u8>) -> bool {
    let end = |it: &PyBuffer<u8>| it.buf_ptr().addr().saturating_add(it.len_bytes());
    one.buf_ptr().addr().max(other.buf_ptr().addr()) < end(one).min(end(other))
}

/// What a read gave.
#[pyclass(frozen, module = "tercet._native")]
pub struct Contents(pub tercet::Bytes);

#[pymethods]
impl Contents {
    fn shape(&self) -> Option<&[u64]> {
        self.0.shape()
    }

    fn size(&self) -> usize {
        self.0.len()
    }

    fn copy_to(&self, py: Python<'_>, into: PyBuffer<u8>) -> PyResult<()> {
        // SAFETY: this is the only reference.
        let into = unsafe { bytes_mut(&into) }?;
        waiting(py, || self.0.copy_to(into))
    }
}

#[pyclass(frozen, module = "tercet._native")]
pub struct Cycle(pub tercet::Cycle);

#[pymethods]
impl Cycle {
    /// A cycle with no deadline.
    #[new]
    fn new() -> Self {
        Self(tercet::Cycle::default())
    }

    fn with_priority(&self, priority: &str) -> PyResult<Self> {
        let refusal = || {
            exception(Error::invalid(format!(
                "`{priority}` is not a priority; give `normal` or `urgent`"
            )))
        };
        Ok(Self(self.0.priority(Priority::from_name(priority).ok_or_else(refusal)?)))
    }

    fn write(
        &self,
        py: Python<'_>,
        buffer: &Buffer,
        data: PyBuffer<u8>,
        digest: Option<[u8; 32]>,
    ) -> PyResult<()> {
        let data = bytes(&data)?;
        waiting(py, || self.0.write_bytes(buffer.0.voted()?, data, digest.map(Digest)))
    }

    fn read(&self, py: Python<'_>, buffer: &Buffer) -> PyResult<Contents> {
        waiting(py, || self.0.read_for_copy(buffer.0.voted()?).map(Contents))
    }

    fn write_device(
        &self,
        py: Python<'_>,
        buffer: &Buffer,
        array: Span,
        digest: Option<[u8; 32]>,
    ) -> PyResult<bool> {
        waiting(py, || {
            self.0.write_device(buffer.0.voted()?, &device_array(array), digest.map(Digest))
        })
    }

    fn read_device(&self, py: Python<'_>, buffer: &Buffer, array: Span) -> PyResult<bool> {
        waiting(py, || self.0.read_device(buffer.0.voted()?, &device_array(array)))
    }

    fn run(&self, py: Python<'_>, steps: Steps) -> PyResult<Receipt> {
        waiting(py, || self.0.run(sequence(&steps)?).map(Receipt))
    }

    fn submit(&self, py: Python<'_>, steps: Steps) -> PyResult<Pending> {
        let pending = waiting(py, || self.0.within(sequence(&steps)?).submit())?;
        Ok(Pending::new(State::Submitted(pending)))
    }

    fn transact(
        &self,
        py: Python<'_>,
        steps: Steps,
        writes: Vec<Write>,
        reads: Vec<(Py<Buffer>, PyBuffer<u8>)>,
    ) -> PyResult<Receipt> {
        // `_arrays.flat_bytes` makes every array, so none of these refusals reaches a user.
        let refusal = |_| Error::invalid("an array is not contiguous, or cannot be written");
        waiting(py, || {
            let mut transaction = self.0.transaction(sequence(&steps)?);
            for (buffer, data, digest) in &writes {
                let (buffer, data) = (buffer.get().0.voted()?, bytes(data).map_err(refusal)?);
                transaction = transaction.write_bytes(buffer, data, digest.map(Digest));
            }
            for (at, (buffer, into)) in reads.iter().enumerate() {
                if reads.iter().take(at).any(|(_, earlier)| overlap(earlier, into)) {
                    return Err(Error::invalid("two of the arrays in `read` share memory"));
                }
                // SAFETY: no other read has this memory, and the writes have been copied.
                let into = unsafe { bytes_mut(into) }.map_err(refusal)?;
                transaction = transaction.read_bytes_into(buffer.get().0.voted()?, into);
            }
            transaction.run().map(Receipt)
        })
    }
}
