//! Lets Ctrl-C and other signals interrupt a call that waits without the GIL.

use pyo3::prelude::*;
use std::cell::Cell;
use std::time::Duration;

/// A wait runs signal handlers as often as the runtime's own waits do.
pub const SIGNAL_POLL: Duration = Duration::from_millis(50);

thread_local!(static RAISED: Cell<Option<PyErr>> = const { Cell::new(None) });

/// Runs Python's signal handlers, and keeps what one of them raises. The runtime calls this while
/// it waits.
pub fn is_interrupted() -> bool {
    let raised = Python::try_attach(|py| py.check_signals().err()).flatten();
    raised.map(|raised| RAISED.set(Some(raised))).is_some()
}

/// Runs `call` without the GIL, and then raises what a signal handler raised meanwhile.
pub fn without_gil<T: Send>(py: Python<'_>, call: impl FnOnce() -> T + Send) -> PyResult<T> {
    let result = py.detach(call);
    RAISED.take().map_or(Ok(result), Err)
}
