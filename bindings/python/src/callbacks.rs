//! Python functions that the runtime's threads call: the listener and acceptance checks.

use crate::argument::Buffer;
use crate::cycle::Contents;
use crate::json::json;
use pyo3::prelude::*;
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use tercet::Event;
use tercet::dynamic::CallbackGate;

/// Closed at exit. Python ends a foreign thread that wants the GIL after that, in mid-call.
static GATE: CallbackGate = CallbackGate::new();

#[pyfunction]
pub fn stop_callbacks(py: Python<'_>) {
    py.detach(|| GATE.close());
}

/// `None` once the interpreter is ending.
fn attached<T>(call: impl FnOnce(Python<'_>) -> T) -> Option<T> {
    GATE.pass(|| Python::try_attach(call)).flatten()
}

/// Calls `hear` with each event's level, message and JSON.
pub fn listener(hear: Py<PyAny>) -> impl FnMut(&Event) + Send {
    move |event| {
        let told = (event.level().as_str(), event.to_string(), json(event));
        attached(|py| hear.call1(py, told).map(drop).unwrap_or_else(|it| it.write_unraisable(py, None)));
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
            let answer = self.0.call1(py, (Outputs(outputs.clone()),));
            answer.and_then(|it| it.extract(py)).unwrap_or_else(|it| Some(format!("it raised {it}")))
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
