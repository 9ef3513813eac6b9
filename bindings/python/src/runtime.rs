//! The runtime.

use crate::argument::Buffer;
use crate::callbacks::listener;
use crate::cycle::Cycle;
use crate::error::{exception, waiting};
use crate::json::json;
use crate::launch::Kernel;
use crate::signals::is_interrupted;
use pyo3::buffer::PyBuffer;
use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use tercet::dynamic::{AnyBuffer, Contents, Foreign, element, faults};
use tercet::{AddressSpace, Builder, DeviceArray, Error, Need, Policy, Source, Tolerance};

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Options {
    policy_file: Option<PathBuf>,
    policy_toml: Option<String>,
    devices: Option<String>,
    prefer: Option<String>,
    state: Option<PathBuf>,
    stateless: bool,
    cache: Option<PathBuf>,
    virtual_devices: Option<usize>,
    nats: Option<String>,
}

impl Options {
    pub fn policy(&self) -> tercet::Result<Policy> {
        let from_text = || Policy::from_toml(self.policy_toml.as_deref().unwrap_or_default());
        Ok(self.policy_file.as_ref().map_or_else(from_text, Policy::load)?)
    }

    pub fn builder(&self, policy: Policy) -> Builder {
        let mut builder = tercet::Runtime::builder().policy(policy).interrupt(is_interrupted);
        builder = self.devices.as_deref().into_iter().fold(builder, Builder::devices);
        builder = self.prefer.as_deref().into_iter().fold(builder, Builder::prefer);
        builder = self.state.iter().fold(builder, Builder::state);
        builder = self.cache.iter().fold(builder, Builder::cache);
        builder = self.virtual_devices.into_iter().fold(builder, Builder::virtual_devices);
        builder = self.nats.as_deref().into_iter().fold(builder, Builder::nats);
        if self.stateless { builder.stateless() } else { builder }
    }
}

#[derive(FromPyObject)]
enum Form {
    Bytes(PyBackedBytes),
    File(PathBuf),
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct KernelDescription {
    name: String,
    forms: Vec<(String, Form)>,
    include: Vec<PathBuf>,
    entry: Option<String>,
    defines: Vec<(String, String)>,
    needs: Vec<String>,
    signature: Vec<String>,
    processor: Option<String>,
    within: Option<(f64, f64)>,
    ulp: Option<u32>,
    fast_floats: bool,
    device_floats: bool,
}

impl KernelDescription {
    fn source(self) -> tercet::Result<Source> {
        let signature: Vec<_> = self.signature.iter().map(String::as_str).collect();
        let foreign = Foreign { signature: &signature, processor: self.processor.as_deref() };
        let mut source = self.entry.into_iter().fold(Source::named(self.name), Source::entry);
        for (kind, form) in &self.forms {
            let contents = match form {
                Form::Bytes(bytes) => Contents::Bytes(bytes),
                Form::File(path) => Contents::File(path),
            };
            source = source.form(kind, contents, foreign)?;
        }
        source = self.include.iter().try_fold(source, Source::include)?;
        for (name, value) in self.defines {
            source = source.define(name, value);
        }
        for need in self.needs {
            source = source.needs(need.parse::<Need>().map_err(Error::invalid)?);
        }
        if self.fast_floats {
            source = source.fast_floats();
        }
        if self.device_floats {
            source = source.device_floats();
        }
        let within = self.within.map(|(rel, abs)| Tolerance::Within { rel, abs });
        Ok(within.or(self.ulp.map(Tolerance::Ulp)).into_iter().fold(source, Source::tolerance))
    }
}

/// The memory of a flat array of bytes, which stays where it is while `array` is held.
pub fn memory(array: &PyBuffer<u8>) -> PyResult<std::ptr::NonNull<[u8]>> {
    array.as_slice_ptr().ok_or_else(|| PyBufferError::new_err("the array is not contiguous"))
}

pub fn bytes(array: &PyBuffer<u8>) -> PyResult<&[u8]> {
    // SAFETY: the memory outlives `array`. A write reads each byte once, so a thread that changes
    // the array meanwhile affects only which bytes are stored.
    Ok(unsafe { memory(array)?.as_ref() })
}

/// An array on a GPU: its device, address, length and stream.
pub type Span = (i32, u64, u64, usize);

pub fn device_array((device, address, len, stream): Span) -> DeviceArray {
    // SAFETY: `_gpu.py` holds the array throughout the call, and gives its allocator's own stream, so
    // its memory is not reused before the work on that. What it makes to be written has the slack.
    unsafe { DeviceArray::new(device, address, len, stream) }
}

#[pyclass(frozen, module = "tercet._native")]
pub struct Runtime(pub tercet::Runtime);

#[pymethods]
impl Runtime {
    #[new]
    fn new(py: Python<'_>, options: Options, hear: Py<PyAny>) -> PyResult<Self> {
        waiting(py, || options.builder(options.policy()?).listener(listener(hear)).open().map(Self))
    }

    fn kernel(&self, py: Python<'_>, description: KernelDescription) -> PyResult<Kernel> {
        waiting(py, || self.0.kernel(description.source()?).map(Kernel::new))
    }

    fn buffer(
        &self,
        py: Python<'_>,
        name: &str,
        element_type: &str,
        count: u64,
        data: Option<PyBuffer<u8>>,
    ) -> PyResult<Buffer> {
        let data = data.as_ref().map(bytes).transpose()?;
        waiting(py, || {
            let buffer = match data {
                Some(bytes) => self.0.upload_bytes(name, element(element_type)?, bytes),
                None => self.0.zero_bytes(name, element(element_type)?, count),
            }?;
            Ok(Buffer(AnyBuffer::Voted(buffer)))
        })
    }

    /// A buffer that holds an array from a GPU. `None` if that must go through the host.
    fn device_buffer(
        &self,
        py: Python<'_>,
        name: &str,
        element_type: &str,
        array: Span,
    ) -> PyResult<Option<Buffer>> {
        waiting(py, || {
            let buffer =
                self.0.upload_device(name, element(element_type)?, &device_array(array))?;
            Ok(buffer.map(|buffer| Buffer(AnyBuffer::Voted(buffer))))
        })
    }

    fn scratch(
        &self,
        py: Python<'_>,
        name: &str,
        element_type: &str,
        count: u64,
    ) -> PyResult<Buffer> {
        waiting(py, || {
            Ok(Buffer(AnyBuffer::Scratch(self.0.scratch(name, element(element_type)?, count)?)))
        })
    }

    fn resizable(&self, name: &str, element_type: &str) -> PyResult<Buffer> {
        let element = element(element_type).map_err(exception)?;
        Ok(Buffer(AnyBuffer::Voted(self.0.resizable_bytes(name, element))))
    }

    fn use_interpreter(
        &self,
        py: Python<'_>,
        command: Vec<std::ffi::OsString>,
        on_gpu: bool,
    ) -> PyResult<()> {
        let space = if on_gpu { AddressSpace::Cuda } else { AddressSpace::Host };
        waiting(py, || tercet::dynamic::interpreter::use_for_workers(&self.0, command, space))
    }

    fn cycle(&self, seconds: Option<f64>) -> PyResult<Cycle> {
        let Some(seconds) = seconds else { return Ok(Cycle(self.0.cycle())) };
        let time = Duration::try_from_secs_f64(seconds).ok();
        let deadline = time.and_then(|time| Instant::now().checked_add(time));
        let refusal =
            || exception(Error::invalid(format!("a cycle cannot last {seconds} seconds")));
        Ok(Cycle(tercet::Cycle::until(deadline.ok_or_else(refusal)?)))
    }

    fn settle(&self, py: Python<'_>) -> PyResult<()> {
        waiting(py, || self.0.settle())
    }

    fn take_unclaimed_error(&self, py: Python<'_>) -> Option<String> {
        py.detach(|| self.0.take_unclaimed_error()).map(|error| error.to_string())
    }

    fn flush_events(&self, py: Python<'_>) {
        py.detach(|| self.0.flush_events());
    }

    fn close(&self, py: Python<'_>) {
        py.detach(|| self.0.shutdown());
    }

    fn inventory(&self, py: Python<'_>) -> String {
        py.detach(|| json(self.0.inventory()))
    }

    fn metrics(&self, py: Python<'_>) -> String {
        py.detach(|| self.0.metrics())
    }

    fn health(&self, py: Python<'_>, id: &str) -> PyResult<&'static str> {
        waiting(py, || Ok(self.0.health(id)?.name()))
    }

    fn release(&self, py: Python<'_>, id: &str) -> PyResult<()> {
        waiting(py, || self.0.release(id))
    }

    fn quarantined(&self) -> Vec<String> {
        self.0.quarantined_now()
    }

    fn worker_pids(&self) -> Vec<u32> {
        self.0.worker_pids()
    }

    fn inject(&self, py: Python<'_>, fault: &str) -> PyResult<()> {
        waiting(py, || faults::inject(&self.0, fault))
    }

    fn faults_fired(&self) -> PyResult<Vec<u64>> {
        faults::fired(&self.0).map_err(exception)
    }

    fn clear_faults(&self) -> PyResult<()> {
        faults::clear(&self.0).map_err(exception)
    }
}
