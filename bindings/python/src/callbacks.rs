//! Python functions that the runtime's threads call: the listener and acceptance checks.

use crate::argument::Buffer;
use crate::cycle::Contents;
use crate::json::json;
use pyo3::ffi::PyObject;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use tercet::Event;
use tercet::dynamic::CallbackGate;

/// Closed at exit, so that no callback begins while the interpreter is being torn down.
static GATE: CallbackGate = CallbackGate::new();

#[pyfunction]
pub fn stop_callbacks(py: Python<'_>) {
    py.detach(|| GATE.close());
}

/// `None` once the interpreter is ending.
fn attached<T>(call: impl FnOnce(Python<'_>) -> T) -> Option<T> {
    GATE.pass(|| Python::try_attach(call)).flatten()
}

/// Calls `function`. Before 3.14, an exiting Python ends any other thread that is still running its
/// code, by unwinding the stack. That would crash in Rust's frames, so the thread sleeps here instead.
fn call<'py>(
    function: &Bound<'py, PyAny>,
    args: impl IntoPyObject<'py, Output = Bound<'py, PyTuple>, Error = PyErr>,
) -> PyResult<Bound<'py, PyAny>> {
    unsafe extern "C-unwind" {
        fn PyObject_CallObject(function: *mut PyObject, args: *mut PyObject) -> *mut PyObject;
    }
    struct SleepUntilExit;
    impl Drop for SleepUntilExit {
        fn drop(&mut self) {
            loop {
                std::thread::park();
            }
        }
    }
    let (args, on_unwind) = (args.into_pyobject(function.py())?, SleepUntilExit);
    // SAFETY: this thread has the GIL, both objects are alive, and the second is a tuple.
    let result = unsafe { PyObject_CallObject(function.as_ptr(), args.as_ptr()) };
    std::mem::forget(on_unwind);
    // SAFETY: the call gives a new reference, or null with an exception set.
    unsafe { Bound::from_owned_ptr_or_err(function.py(), result) }
}

/// Calls `hear` with each event's level, message and JSON.
pub fn listener(hear: Py<PyAny>) -> impl FnMut(&Event) + Send {
    move |event| {
        let told = (event.level().as_str(), event.to_string(), json(event));
        attached(|py| {
            call(hear.bind(py), told).map(drop).unwrap_or_else(|it| it.write_unraisable(py, None))
        });
    }
}

/// What a launch wrote, verified and not yet committed.
#[pyclass(frozen, module = "tercet._native")]
pub struct Outputs(tercet::Outputs);

#[pymethods]
impl Outputs {
    fn contents(&self, buffer: &Buffer) -> Option<Contents> {
        self.0.contents_of(buffer.0.voted().ok()?).cloned().map(Contents)
    }
}

/// A function that takes [`Outputs`], and returns `None` or why it refuses them.
#[derive(Clone)]
pub struct AcceptanceCheck(pub Arc<Py<PyAny>>);

impl AcceptanceCheck {
    pub fn judge(self, outputs: &tercet::Outputs) -> Result<(), String> {
        let refusal = attached(|py| {
            let answer = call(self.0.bind(py), (Outputs(outputs.clone()),));
            answer.and_then(|it| it.extract()).unwrap_or_else(|it| Some(format!("it raised {it}")))
        });
        refusal.unwrap_or_else(|| Some("Python is exiting".into())).map_or(Ok(()), Err)
    }
}

/// By which function it is, so that a prepared launch can have a checksum.
impl Hash for AcceptanceCheck {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.0.as_ptr().hash(hasher);
    }
}
