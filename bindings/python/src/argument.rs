//! What a launch is given: buffers, the layouts of structs, and other arguments.

use crate::error::{exception, waiting};
use pyo3::prelude::*;
use tercet::dynamic::{self, AnyBuffer, element};
use tercet::voter::Checksummed;
use tercet::{Member, StructLayout};

#[pyclass(frozen, module = "tercet._native")]
pub struct Layout(StructLayout);

#[pymethods]
impl Layout {
    /// Takes each member's name, offset, type and length.
    #[new]
    fn new(members: Vec<(String, u32, String, u32)>) -> PyResult<Self> {
        let member = |(name, offset, element_type, count): (String, _, String, _)| {
            Ok(Member::new(name, offset, element(&element_type).map_err(exception)?, count))
        };
        Ok(Self(StructLayout::new(members.into_iter().map(member).collect::<PyResult<Vec<_>>>()?)))
    }
}

#[pyclass(frozen, module = "tercet._native")]
pub struct Buffer(pub AnyBuffer);

#[pymethods]
impl Buffer {
    fn describe(&self, py: Python<'_>, shape: Vec<u64>, layout: Option<&Layout>) -> PyResult<()> {
        waiting(py, || {
            self.0.set_shape(&shape)?;
            layout.map_or(Ok(()), |layout| self.0.set_layout(&layout.0))
        })
    }

    fn shape(&self, py: Python<'_>) -> PyResult<Vec<u64>> {
        waiting(py, || Ok(self.0.voted()?.shape()))
    }

    fn may_lie_on_gpu(&self) -> bool {
        self.0.voted().is_ok_and(tercet::RawBuffer::may_lie_on_gpu)
    }

    fn digest(&self, py: Python<'_>) -> PyResult<Option<[u8; 32]>> {
        waiting(py, || Ok(dynamic::interpreter::digest_of(self.0.voted()?).map(|digest| digest.0)))
    }

    /// The buffer as an input, as an output, and as both.
    fn arguments(&self) -> (Argument, Argument, Argument) {
        use dynamic::Argument::{InOut, Input, Output};
        [Input, Output, InOut].map(|access| Argument::new(access(self.0.clone()))).into()
    }
}

#[pyclass(frozen, module = "tercet._native")]
pub struct Argument(Checksummed<dynamic::Argument>);

impl Argument {
    fn new(argument: dynamic::Argument) -> Self {
        Self(Checksummed::new(argument))
    }

    /// A copy, unless the argument has changed since it was made.
    pub fn copy(&self) -> PyResult<dynamic::Argument> {
        let copy = dynamic::Argument::clone(&self.0);
        dynamic::check_kept(&self.0, "an argument").map(|()| copy).map_err(exception)
    }
}

#[pymethods]
impl Argument {
    #[staticmethod]
    fn value(element_type: &str, data: &[u8]) -> PyResult<Self> {
        Ok(Self::new(dynamic::Argument::value(element(element_type).map_err(exception)?, data)))
    }

    #[staticmethod]
    fn record(data: Vec<u8>, layout: &Layout) -> Self {
        Self::new(dynamic::Argument::StructWithLayout(data, layout.0.clone()))
    }

    #[staticmethod]
    fn local(size: u32) -> Self {
        Self::new(dynamic::Argument::Local(size))
    }

    #[staticmethod]
    fn status() -> Self {
        Self::new(dynamic::Argument::Status)
    }

    #[staticmethod]
    fn iteration(element_type: &str) -> PyResult<Self> {
        Ok(Self::new(dynamic::Argument::Iteration(element(element_type).map_err(exception)?)))
    }
}
