//! This interpreter as a worker: it serves lanes, and calls Python callables for them.
//!
//! `_hosted.py` makes each call. On a GPU it may also capture the call as a CUDA graph, which is
//! then replayed from here, without Python.

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use tercet::dynamic::interpreter::{
    Argument, Binding, Call, CallSite, Callable, Failure, Function, Loaded, reported,
    serve_as_interpreter,
};
use tercet::{AddressSpace, Digest, Element};

/// How many different calls a lane remembers. Each graph keeps its activations' memory.
const REMEMBERED: usize = 8;

/// Never returns.
#[pyfunction]
pub fn serve(py: Python<'_>, parent: i32) {
    py.detach(|| serve_as_interpreter(parent, load))
}

/// What a callable's adapter may use of its lane, during one call.
#[pyclass(frozen, module = "tercet._native")]
pub struct Site {
    #[pyo3(get)]
    on_gpu: bool,
    #[pyo3(get)]
    device: i32,
    #[pyo3(get)]
    stream: usize,
    #[pyo3(get)]
    threads: usize,
}

impl Site {
    fn new(CallSite { space, stream, threads, device }: CallSite) -> Self {
        let on_gpu = space == AddressSpace::Cuda;
        Self { on_gpu, device, stream: stream.expose_provenance(), threads }
    }
}

#[pymethods]
impl Site {
    /// Copies bytes between the lane's memory and an array's, and waits for that.
    fn copy(&self, to: usize, source: usize, len: usize) -> PyResult<()> {
        let Self { on_gpu, device, stream, threads } = *self;
        let space = if on_gpu { AddressSpace::Cuda } else { AddressSpace::Host };
        let stream = std::ptr::with_exposed_provenance_mut(stream);
        let site = CallSite { space, stream, threads, device };
        // SAFETY: `_hosted.py` gives the addresses of two live arrays of that length.
        let copied = unsafe { site.copy(to, source, len) }.and_then(|()| site.wait());
        copied.map_err(|failure| PyRuntimeError::new_err(failure.message))
    }
}

/// Where the arrays of one call lie.
#[derive(FromPyObject)]
struct Arrays {
    /// Each with its shape. Those of a call that returned other types than it was to are left out.
    outputs: Vec<(usize, Vec<u64>)>,
    /// A `CUgraphExec` that makes the outputs, and where it reads the inputs.
    graph: Option<(usize, Vec<usize>)>,
    /// Keeps all those addresses valid.
    owners: Py<PyAny>,
}

/// All that a graph depends on, besides the contents of its inputs and of the weights.
#[derive(PartialEq)]
struct CallKey {
    stream: usize,
    weights: usize,
    /// Of the call without its arrays.
    rest: Option<Digest>,
    buffers: Vec<(Element, Option<Vec<u64>>)>,
}

enum Seen {
    Once,
    Captured(Arrays),
    NotCaptured,
}

struct Hosted {
    /// A `tercet._hosted.Hosted`.
    object: Py<PyAny>,
    /// The calls that this lane remembers, the latest last.
    seen: Vec<(CallKey, Seen)>,
}

fn load(function: Function, site: CallSite) -> Result<Loaded, Failure> {
    attached(site, |py| {
        let pickle = PyBytes::new(py, function.files.first().map_or(&[], |file| &file.bytes));
        let class = py.import("tercet._hosted").and_then(|module| module.getattr("Hosted"));
        match class.and_then(|class| class.call1((pickle, Site::new(site)))) {
            Ok(object) => {
                Ok((Box::new(Hosted { object: object.unbind(), seen: Vec::new() }) as _, None))
            }
            Err(error) => Err(Failure::build(format!(
                "a worker cannot load the callable; the worker must be able to import everything \
                 that the callable uses:\n{}",
                traceback(py, &error)
            ))),
        }
    })
}

/// A GPU's lanes take turns in Python, since any call there could spoil another's capture.
fn attached<T>(site: CallSite, code: impl FnOnce(Python<'_>) -> T) -> T {
    KEEPS_ITS_STATE.with(|()| site.alone(|| Python::attach(code)))
}

thread_local! {
    /// Python would make a new state for a lane's thread at each call. Modules that use pybind11, as
    /// PyTorch does, remember the first, and deadlock once it is gone.
    // SAFETY: the interpreter is running, and its lock is taken and at once given up.
    static KEEPS_ITS_STATE: () = unsafe {
        pyo3::ffi::PyGILState_Ensure();
        pyo3::ffi::PyEval_SaveThread();
    };
}

fn traceback(py: Python<'_>, error: &PyErr) -> String {
    let frames = error.traceback(py).and_then(|frames| frames.format().ok());
    format!("{}{error}", frames.unwrap_or_default())
}

fn address(arg: &Argument<'_>) -> usize {
    arg.address.expose_provenance()
}

/// A call's buffers are its weights, the call without its arrays, its other inputs, and its outputs.
fn key_of(call: &Call<'_>) -> Result<CallKey, Failure> {
    let refusal = || Failure::invalid("a Python callable takes only buffers");
    let [weights, rest, ..] = call.args() else { return Err(refusal()) };
    let buffers = call.args().iter().map(|arg| match arg.binding {
        Binding::Buffer { element, writable, .. } => {
            Ok((element, (!writable).then(|| arg.shape.to_vec())))
        }
        _ => Err(refusal()),
    });
    Ok(CallKey {
        stream: call.site().stream.addr(),
        weights: address(weights),
        rest: rest.digest,
        buffers: buffers.collect::<Result<_, _>>()?,
    })
}

/// Runs the graph if there is one, and copies the outputs to their buffers.
fn deliver(call: &mut Call<'_>, key: &CallKey, arrays: &Arrays) -> Result<(), Failure> {
    let (site, mut copies) = (call.site(), Vec::new());
    let inputs = key.buffers.iter().filter(|(_, shape)| shape.is_some()).count();
    for (position, (from, shape)) in (inputs..).zip(&arrays.outputs) {
        let to = call.set_shape(position, shape)?;
        copies.push((address(to), *from, to.len as usize));
    }
    // SAFETY: each array has its buffer's type and shape, and lasts until the stream is idle. So do
    // the graph, and the weights, which lie where they did when it was captured.
    unsafe {
        if let Some((graph, static_inputs)) = &arrays.graph {
            for (&to, from) in static_inputs.iter().zip(call.args().iter().skip(2)) {
                site.copy(to, address(from), from.len as usize)?;
            }
            site.launch_graph(*graph)?;
        }
        copies.into_iter().try_for_each(|(to, from, len)| site.copy(to, from, len))
    }
}

impl Hosted {
    fn call_python(
        &self,
        py: Python<'_>,
        call: &Call<'_>,
        key: &CallKey,
        capture: bool,
    ) -> Result<Arrays, Failure> {
        let (mut inputs, mut outputs) = (Vec::new(), Vec::new());
        for (arg, (element, shape)) in call.args().iter().zip(&key.buffers) {
            match shape {
                Some(shape) => inputs.push((address(arg), element.name(), shape)),
                None => outputs.push(element.name()),
            }
        }
        let failed = |error| reported(traceback(py, &error));
        let returned = self.object.call1(py, (Site::new(call.site()), inputs, outputs, capture));
        let returned = returned.map_err(failed)?;
        match returned.extract::<String>(py) {
            Ok(problem) => Err(reported(problem)),
            Err(_) => returned.extract(py).map_err(failed),
        }
    }
}

impl Callable for Hosted {
    fn call(&mut self, mut call: Call<'_>) -> Result<(), Failure> {
        let (site, key) = (call.site(), key_of(&call)?);
        let at = self.seen.iter().position(|(other, _)| *other == key);
        let seen = match at.map(|at| self.seen.remove(at).1) {
            Some(Seen::Captured(arrays)) => {
                let delivered = deliver(&mut call, &key, &arrays);
                self.seen.push((key, Seen::Captured(arrays)));
                return delivered;
            }
            seen => seen,
        };
        attached(site, |py| {
            // Capturing pays only for a call that recurs.
            let capture = matches!(seen, Some(Seen::Once)) && key.rest.is_some();
            let arrays = self.call_python(py, &call, &key, capture)?;
            let delivered = deliver(&mut call, &key, &arrays);
            site.wait().and(delivered)?;
            let seen = match (&arrays.graph, seen) {
                (Some(_), _) => Seen::Captured(arrays),
                (None, seen) => {
                    arrays.owners.drop_ref(py);
                    seen.map_or(Seen::Once, |_| Seen::NotCaptured)
                }
            };
            self.seen.drain(..self.seen.len().saturating_sub(REMEMBERED - 1));
            self.seen.push((key, seen));
            Ok(())
        })
    }

    fn tear_down(&mut self, site: CallSite) {
        // Dropped without the interpreter's lock, these would stay until the next call.
        attached(site, |py| {
            self.seen.clear();
            std::mem::replace(&mut self.object, py.None()).drop_ref(py);
        });
    }
}
