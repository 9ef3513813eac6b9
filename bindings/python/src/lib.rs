//! `tercet._native`: thin wrappers of the runtime's objects. The API that users see is the Python
//! package in `../tercet`.
//!
//! - `runtime`, `cycle`, `argument`, `launch`, `pending`, `receipt`, `campaign`: the classes and
//!   functions.
//! - `bell`: waking an event loop.
//! - `worker`: this interpreter as a worker, for Python callables.
//! - `error`, `signals`: exceptions, and waiting without the GIL.
//! - `json`: how reports are passed.

mod argument;
mod bell;
mod campaign;
mod cycle;
mod error;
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
    use crate::campaign::campaign;
    #[pymodule_export]
    use crate::cycle::{Contents, Cycle};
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

    #[pyfunction]
    fn find_wheels_in(folders: Vec<std::path::PathBuf>) {
        tercet::find_wheels_in(&folders);
    }
}
