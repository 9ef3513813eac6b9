//! Running a job file.

use crate::error::job_exception;
use crate::json::json;
use crate::runtime::Runtime;
use crate::signals::{SIGNAL_POLL, is_interrupted, without_gil};
use pyo3::prelude::*;
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use tercet_job::{Cancellation, Error, Job, Result, Run, misspelt_policy_tables};

fn run(
    runtime: &tercet::Runtime,
    (path, out, policy_file): (PathBuf, PathBuf, Option<PathBuf>),
    cancellation: &Cancellation,
    warnings: Sender<String>,
) -> Result<String> {
    let warn = move |warning: &str| _ = warnings.send(warning.into());
    let mut run = Run::begin(out)?.cancellation(cancellation.clone()).on_warning(warn.clone());
    let own = warn.clone();
    let done = cancellation.wait_for(move || Job::load_with_warnings(&path, own)).and_then(|job| {
        misspelt_policy_tables(runtime.policy(), job.kernels()).iter().for_each(|it| warn(it));
        run.plan(&job, runtime.policy(), policy_file.as_deref())?.execute(runtime)
    });
    done.map_err(|error| run.fail(error))?;
    Ok(json(run.into_receipt()))
}

/// Gives the receipt as JSON. `paths` are the job's, the output folder's and the policy's.
#[pyfunction]
pub fn run_job(
    py: Python<'_>,
    runtime: &Runtime,
    paths: (PathBuf, PathBuf, Option<PathBuf>),
    warn: Py<PyAny>,
) -> PyResult<String> {
    let (cancellation, (sender, warnings)) = (Cancellation::default(), mpsc::channel());
    let (runtime, own, (running, ended)) =
        (runtime.0.clone(), cancellation.clone(), mpsc::channel());
    // On another thread, since a job of short launches never waits long enough to see a signal.
    // Unlike `Cancellation::wait_for`, this waits for a cancelled job to finish with its folder.
    let result = without_gil(py, move || {
        let work = move || _ = running.send(run(&runtime, paths, &own, sender));
        std::thread::Builder::new().spawn(work).map_err(Error::io)?;
        loop {
            match ended.recv_timeout(SIGNAL_POLL) {
                Ok(result) => return result,
                Err(RecvTimeoutError::Timeout) if is_interrupted() => {
                    cancellation.cancel("interrupted")
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(lost) => return Err(Error::internal(lost)),
            }
        }
    })?;
    warnings.try_iter().try_for_each(|warning| warn.call1(py, (warning,)).map(drop))?;
    result.map_err(|error| job_exception(&error))
}
