//! `tercet._native`: thin wrappers of the runtime's objects. The API that users see is the Python
//! package in `../tercet`.
//!
//! - `runtime`, `cycle`, `argument`, `launch`, `pending`, `receipt`, `job`, `campaign`: the
//!   classes and functions.
//! - `callbacks`: the listener and acceptance checks.
//! - `bell`: waking an event loop.
//! - `worker`: this interpreter as a worker, for Python callables.
//! - `error`, `signals`: exceptions, and waiting without the GIL.
//! - `json`: how reports are passed.

mod argument;
mod bell;
mod callbacks;
#[cfg(feature = "inject")]
mod campaign;
mod cycle;
mod error;
mod job;
mod json;
mod launch;
mod pending;
mod receipt;
mod runtime;
mod signals;
mod worker;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    #[pymodule_export]
    use crate::argument::{Argument, Buffer, Layout};
    #[pymodule_export]
    use crate::bell::Bell;
    #[pymodule_export]
    use crate::callbacks::{Outputs, stop_callbacks};
    #[cfg(feature = "inject")]
    #[pymodule_export]
    use crate::campaign::campaign;
    #[pymodule_export]
    use crate::cycle::{Contents, Cycle};
    #[pymodule_export]
    use crate::job::run_job;
    #[pymodule_export]
    use crate::launch::{Kernel, Launch};
    #[pymodule_export]
    use crate::pending::Pending;
    #[pymodule_export]
    use crate::receipt::Receipt;
    #[pymodule_export]
    use crate::runtime::Runtime;
    #[pymodule_export]
    use crate::worker::{Site, serve};
    use pyo3::prelude::*;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_export]
    const SLACK: usize = tercet::DeviceArray::SLACK;

    #[cfg(not(feature = "inject"))]
    #[pyfunction(signature = (*_args))]
    fn campaign(_args: Bound<'_, PyAny>) -> PyResult<()> {
        Err(crate::error::exception(tercet::dynamic::faults::no_injection()))
    }

    #[pyfunction]
    fn find_wheels_in(folders: Vec<std::path::PathBuf>) {
        tercet::find_wheels_in(&folders);
    }
}
