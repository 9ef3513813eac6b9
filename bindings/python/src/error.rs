//! From Tercet's errors to Python's exceptions.

use crate::receipt::Receipt;
use crate::signals::without_gil;
use pyo3::prelude::*;
use tercet::Error;

/// Makes a call that may block, without the GIL. A signal's exception outranks the call's result.
pub fn waiting<T: Send>(
    py: Python<'_>,
    call: impl FnOnce() -> tercet::Result<T> + Send,
) -> PyResult<T> {
    without_gil(py, call)?.map_err(exception)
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
