//! `tercet._native`: the runtime's handles, for the Python package beside it to dress up.

mod campaign;
mod launch;
mod runtime;
mod wait;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    #[pymodule_export]
    use crate::campaign::campaign;
    #[pymodule_export]
    use crate::launch::{Argument, Buffer, Kernel, Launch, Layout, Receipt};
    #[pymodule_export]
    use crate::runtime::{Cycle, Runtime};
    use pyo3::prelude::*;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pyfunction]
    fn find_wheels_in(folders: Vec<std::path::PathBuf>) {
        tercet::find_wheels_in(&folders);
    }
}

fn json(value: impl serde::Serialize) -> String {
    serde_json::json!(value).to_string()
}
