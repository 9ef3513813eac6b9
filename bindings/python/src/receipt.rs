//! The record of a launch.

use crate::json::json;
use crate::signals::without_gil;
use pyo3::prelude::*;

#[pyclass(frozen, module = "tercet._native")]
pub struct Receipt(pub tercet::Receipt);

#[pymethods]
impl Receipt {
    fn is_settled(&self) -> bool {
        self.0.is_settled()
    }

    /// The record as JSON.
    fn report(&self, py: Python<'_>) -> PyResult<(String, bool)> {
        self.once_settled(py, || json(self.0.report()))
    }

    fn is_routine(&self, py: Python<'_>) -> PyResult<(bool, bool)> {
        self.once_settled(py, || self.0.is_routine())
    }
}

impl Receipt {
    /// Waits for late ballots, then gives what `look` finds, and whether the record is complete.
    /// If a signal cuts the wait short, its exception is raised instead.
    fn once_settled<T: Default + Send>(
        &self,
        py: Python<'_>,
        look: impl FnOnce() -> T + Send,
    ) -> PyResult<(T, bool)> {
        without_gil(py, || {
            let (waited, is_complete) = (self.0.wait_unless_interrupted(), self.0.is_settled());
            (waited.then(look).unwrap_or_default(), is_complete)
        })
    }
}
