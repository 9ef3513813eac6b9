//! Campaigns over a workload that is written in Python.

use crate::error::exception;
use crate::json::json;
use crate::runtime::{Options, Runtime};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;
use tercet::campaign::{Campaign, Claim, Mix, Run, Size, Workload};
use tercet::{Builder, Error, Policy};
use tercet_job::campaign::{Heading, Report};

#[derive(FromPyObject)]
enum Faults {
    Named(String),
    Weighted(Vec<(String, u32)>),
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Plan {
    trials: u64,
    /// The fields of a claim, in place of `trials`.
    claim: Option<(f64, f64, Option<Duration>, Option<f64>)>,
    control: Option<u64>,
    mix: Faults,
    seed: u64,
    jobs: NonZeroUsize,
}

impl Plan {
    fn campaign(self) -> tercet::Result<Campaign> {
        let Self { trials, claim, control, mix, seed, jobs } = self;
        let parse = |(fault, weight): (String, u32)| Ok((fault.parse()?, weight));
        let mix = match mix {
            Faults::Named(name) => Mix::named(&name),
            Faults::Weighted(all) => {
                Mix::new(all.into_iter().map(parse).collect::<tercet::Result<Vec<_>>>()?)
            }
        }?;
        let claim = claim.map(|(coverage, confidence, time_limit, availability)| Claim {
            coverage,
            confidence,
            time_limit,
            availability,
        });
        let size = claim.map_or(Size::Trials(trials), Size::Claim);
        Ok(Campaign { size, control, mix, seed, jobs, ..Campaign::new(trials) })
    }
}

/// A Python exception, as the error of a workload.
struct Raised(PyErr);

impl From<Error> for Raised {
    fn from(error: Error) -> Self {
        Self(exception(error))
    }
}

impl std::fmt::Display for Raised {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

struct PythonWorkload {
    options: Options,
    policy: Policy,
    prepare: Py<PyAny>,
    progress: Py<PyAny>,
}

/// Ends a runtime's workers when its trials end, even if Python still refers to the runtime.
struct ShutdownGuard<'a>(&'a tercet::Runtime);

impl Drop for ShutdownGuard<'_> {
    fn drop(&mut self) {
        self.0.shutdown();
    }
}

impl Workload for PythonWorkload {
    type Error = Raised;

    fn builder(&self) -> Builder {
        self.options.builder(self.policy.clone())
    }

    fn prepare<'a>(&'a self, runtime: &'a tercet::Runtime) -> Result<Run<'a, Raised>, Raised> {
        let guard = ShutdownGuard(runtime);
        let run = Python::attach(|py| self.prepare.call1(py, (Runtime(runtime.clone()),)))
            .map_err(Raised)?;
        Ok(Box::new(move || {
            let _moved_in = &guard;
            Python::attach(|py| Ok(run.call0(py)?.extract::<PyBackedBytes>(py)?.to_vec()))
                .map_err(Raised)
        }))
    }

    fn progress(&self, _done: u64, _planned: u64) -> Result<(), Raised> {
        Python::attach(|py| self.progress.call0(py).map(drop)).map_err(Raised)
    }
}

/// Gives the summary as JSON. `report` is a path, the workload's name and the policy's file. An exception from `progress` ends the campaign.
#[pyfunction]
pub fn campaign(
    py: Python<'_>,
    options: Options,
    plan: Plan,
    prepare: Py<PyAny>,
    progress: Py<PyAny>,
    report: Option<(PathBuf, String, Option<String>)>,
) -> PyResult<String> {
    let summary = py.detach(|| {
        let workload = PythonWorkload { policy: options.policy()?, options, prepare, progress };
        let refusal = |error: tercet_job::Error| Error::invalid(error.to_string());
        let page = report.as_ref().map(|it| Report::open(&it.0)).transpose().map_err(refusal)?;
        let summary = plan.campaign()?.run(&workload)?;
        if let Some((page, (_, name, policy))) = page.zip(report.as_ref()) {
            let heading = Heading { name, job: None, policy: policy.as_deref() };
            page.publish(heading, &summary).map_err(refusal)?;
        }
        Ok::<_, Raised>(json(summary))
    });
    summary.map_err(|raised| raised.0)
}
