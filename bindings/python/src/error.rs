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
    job_exception(&error.into())
}

/// The same for an error of a job, whose message says where in which file the cause is.
pub fn job_exception(error: &tercet_job::Error) -> PyErr {
    let report = error.report();
    let cause = std::error::Error::source(error).and_then(|it| it.downcast_ref::<Error>());
    let made = Python::attach(|py| {
        let details = (
            report.kind.name(),
            &report.message,
            report.blame.name(),
            report.guarantee.name(),
            report.code,
            cause.and_then(Error::step),
            cause.and_then(Error::argument).map(|(_, argument)| argument),
            cause.into_iter().flat_map(Error::lost_buffers).collect::<Vec<_>>(),
            cause.and_then(Error::receipt).cloned().map(Receipt),
        );
        py.import("tercet._errors")?.call_method1("from_native", details).map(PyErr::from_value)
    });
    made.unwrap_or_else(|failure| failure)
}
