//! Kernels and launches.

use crate::argument::Argument;
use crate::callbacks::AcceptanceCheck;
use crate::error::{exception, waiting};
use crate::pending::{Pending, State};
use crate::receipt::Receipt;
use pyo3::exceptions::PyRuntimeWarning;
use pyo3::prelude::*;
use pyo3::types::PyFloat;
use smallvec::SmallVec;
use std::ffi::CString;
use tercet::dynamic::{self, Literal, Parameters};
use tercet::voter::Checksummed;
use tercet::{Error, Shape};

/// A range's sizes, from one number or several.
struct Sizes(SmallVec<[u64; 3]>);

impl Sizes {
    fn of(given: &Bound<'_, PyAny>) -> PyResult<Option<Self>> {
        if given.is_none() {
            return Ok(None);
        }
        let sizes = match given.is_instance_of::<pyo3::types::PyInt>() {
            true => given.extract().map(|size| [size].into_iter().collect()),
            false => match given.try_iter() {
                // The iterator may be endless, and a fourth size is enough for a refusal.
                Ok(sizes) => sizes.take(4).map(|size| size?.extract()).collect(),
                Err(_) => given.extract().map(|size| [size].into_iter().collect()),
            },
        };
        let refusal = |_| {
            exception(Error::invalid(format!("{given} is not a size: give 1 to 3 whole numbers")))
        };
        sizes.map(|sizes| Some(Self(sizes))).map_err(refusal)
    }
}

#[pyclass(frozen, module = "tercet._native")]
pub struct Kernel {
    kernel: tercet::Kernel,
    parameters: Parameters,
}

impl Kernel {
    pub fn new(kernel: tercet::Kernel) -> Self {
        Self { parameters: kernel.parameters(), kernel }
    }
}

#[pymethods]
impl Kernel {
    fn cpu_fallback(&self) -> Option<&str> {
        self.kernel.cpu_fallback()
    }

    /// `names` is empty, or has one for each argument. `sizes` are global, local, grid and block.
    fn launch(
        &self,
        args: Vec<Bound<'_, PyAny>>,
        names: Vec<String>,
        sizes: [Bound<'_, PyAny>; 4],
    ) -> PyResult<Launch> {
        let [global, local, grid, block] = sizes.each_ref().map(Sizes::of);
        let sizes = [global?, local?, grid?, block?];
        let sizes = sizes.each_ref().map(|it| it.as_ref().map(|it| &*it.0));
        let shape = self.kernel.range(sizes).map_err(exception)?;
        let mut arguments = SmallVec::new();
        for (at, arg) in args.iter().enumerate() {
            let argument = if let Ok(argument) = arg.cast::<Argument>() {
                argument.get().copy()?
            } else {
                let literal = match arg.cast::<PyFloat>() {
                    Ok(float) => Literal::Float(float.value()),
                    Err(_) => Literal::Integer(arg.extract().map_err(|_| {
                        exception(Error::invalid(format!("argument {} is too large", at + 1)))
                    })?),
                };
                let name = names.get(at).map(String::as_str);
                let converted =
                    self.parameters.fit(literal, name, &arguments).map_err(exception)?;
                if let Some(warning) = converted.warning {
                    let category = arg.py().get_type::<PyRuntimeWarning>();
                    // The user's line is three frames up, past `Kernel._bind` and its caller.
                    PyErr::warn(arg.py(), &category, &CString::new(warning)?, 3)?;
                }
                dynamic::Argument::Scalar(converted.scalar)
            };
            arguments.push(argument);
        }
        let (kernel, symbols, checks) = (self.kernel.clone(), Vec::new(), Vec::new());
        Ok(Launch(Checksummed::new(Prepared { kernel, shape, arguments, names, symbols, checks })))
    }

    /// The name and the type of each parameter that is a buffer of numbers, and whether it is const.
    fn buffers(&self) -> Vec<(&str, &str, bool)> {
        let buffers = self.parameters.list().iter().filter_map(|param| match param.kind {
            dynamic::ParamKind::Buffer { pointee: dynamic::Type::Number(element), constant } => {
                Some((&*param.name, element.name(), constant))
            }
            _ => None,
        });
        buffers.collect()
    }

    fn concurrent_groups(&self, size: u64, local_memory: u64) -> u64 {
        self.kernel.concurrent_groups(size, local_memory)
    }
}

#[derive(Clone)]
#[pyclass(frozen, module = "tercet._native")]
pub struct Launch(Checksummed<Prepared>);

#[derive(Clone, Hash)]
struct Prepared {
    kernel: tercet::Kernel,
    shape: Option<Shape>,
    arguments: SmallVec<[dynamic::Argument; 8]>,
    names: Vec<String>,
    symbols: Vec<(String, dynamic::Argument)>,
    checks: Vec<AcceptanceCheck>,
}

impl Launch {
    pub fn begin(&self) -> tercet::Result<tercet::Launch<'_>> {
        let Prepared { kernel, shape, arguments, names, symbols, checks } = &*self.0;
        let mut names = names.iter().map(String::as_str);
        let arguments = arguments.iter().map(|argument| (names.next(), argument));
        let symbols = symbols.iter().map(|(name, argument)| (name.as_str(), argument));
        let launch = kernel.launch_shape(*shape).arguments(arguments).symbols(symbols);
        let checks = checks.iter().cloned();
        let launch = checks.fold(launch, |launch, it| launch.accept(|outputs| it.judge(outputs)));
        self.check_intact().map(|()| launch)
    }

    /// A copy with `change` made to it.
    fn changed(&self, change: impl FnOnce(&mut Prepared)) -> PyResult<Self> {
        let mut copy = Prepared::clone(&self.0);
        change(&mut copy);
        let copy = Self(Checksummed::new(copy));
        self.check_intact().map(|()| copy).map_err(exception)
    }

    fn check_intact(&self) -> tercet::Result<()> {
        dynamic::check_kept(&self.0, "a prepared launch")
    }
}

#[pymethods]
impl Launch {
    /// The same launch, with these variables bound.
    fn with_symbols(&self, symbols: Vec<(String, Bound<'_, Argument>)>) -> PyResult<Self> {
        let symbols = symbols.into_iter().map(|(name, it)| Ok((name, it.get().copy()?)));
        let symbols = symbols.collect::<PyResult<_>>()?;
        self.changed(|it| it.symbols = symbols)
    }

    fn with_check(&self, judge: Py<PyAny>) -> PyResult<Self> {
        self.changed(|it| it.checks.push(AcceptanceCheck(judge.into())))
    }

    fn run(&self, py: Python<'_>) -> PyResult<Receipt> {
        waiting(py, || self.begin()?.run().map(Receipt))
    }

    /// The launch as a future, which starts when it is first looked at.
    fn awaited(&self) -> Pending {
        let launch = self.clone();
        Pending::new(State::Awaited(Box::pin(async move { launch.begin()?.await })))
    }

    fn check(&self, py: Python<'_>) -> PyResult<()> {
        waiting(py, || self.begin()?.check())
    }
}
