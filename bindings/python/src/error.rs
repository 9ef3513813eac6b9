//! From Tercet's errors to Python's exceptions.

use crate::receipt::Receipt;
use crate::signals::without_gil;
use pyo3::prelude::*;
use tercet::Error;
use tercet_job::ErrorReport;

/// Makes a call that may block, without the GIL. A signal's exception outranks the call's result.
pub fn waiting<T: Send>(
    py: Python<'_>,
    call: impl FnOnce() -> tercet::Result<T> + Send,
) -> PyResult<T> {
    without_gil(py, call)?.map_err(exception)
}

/// The exception of the error's kind.
pub fn exception(error: Error) -> PyErr {
    let (kind, blame, guarantee) = (error.kind(), error.blame(), error.guarantee());
    let report =
        ErrorReport { kind, blame, guarantee, message: error.message().into(), code: error.code() };
    from_native(&report, Some(&error))
}

/// The same for an error of a job, whose message says where in which file the cause is.
pub fn job_exception(error: &tercet_job::Error) -> PyErr {
    from_native(&error.report(), std::error::Error::source(error).and_then(|it| it.downcast_ref()))
}

fn from_native(report: &ErrorReport, cause: Option<&Error>) -> PyErr {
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
