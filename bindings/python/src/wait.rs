//! Waiting without the GIL, and what can come of it: an error, or a signal's exception.

use crate::launch::Receipt;
use pyo3::prelude::*;
use std::cell::Cell;
use tercet::Error;

thread_local!(static RAISED: Cell<Option<PyErr>> = const { Cell::new(None) });

/// Runs Python's signal handlers, and keeps what one of them raises.
pub fn is_interrupted() -> bool {
    let raised = Python::try_attach(|py| py.check_signals().err()).flatten();
    raised.map(|raised| RAISED.set(Some(raised))).is_some()
}

pub fn waiting<T: Send>(
    py: Python<'_>,
    call: impl FnOnce() -> tercet::Result<T> + Send,
) -> PyResult<T> {
    let result = py.detach(call);
    RAISED.take().map_or_else(|| result.map_err(exception), Err)
}

/// The exception of the error's kind.
pub fn exception(error: Error) -> PyErr {
    let made = Python::attach(|py| {
        let details = (
            error.kind().name(),
            error.message(),
            error.blame().name(),
            error.guarantee().name(),
            error.code(),
            error.step(),
            error.argument().map(|(_, argument)| argument),
            error.lost_buffers().collect::<Vec<_>>(),
            error.receipt().cloned().map(Receipt),
        );
        py.import("tercet._errors")?.call_method1("from_native", details).map(PyErr::from_value)
    });
    made.unwrap_or_else(|failure| failure)
}
