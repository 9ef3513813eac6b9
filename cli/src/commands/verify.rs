//! `tercet verify`.

use crate::output::Output;
use serde::Serialize;
use std::path::PathBuf;
use tercet_job::{Error, ErrorReport, Result, Verification, verify, verify_against};

#[derive(clap::Args)]
pub struct Args {
    /// A receipt that `tercet run` wrote; the files that it lists must lie beside it
    receipt: PathBuf,
    /// The job that was run, to check the launches against [default: the receipt's, if unchanged]
    #[arg(long, value_name = "FILE")]
    job: Option<PathBuf>,
}

#[derive(Serialize)]
struct Document {
    ok: bool,
    run_ok: bool,
    launches: usize,
    /// Launches on one lane.
    unchecked: u64,
    outputs: usize,
    checked_against_job: Option<usize>,
    discrepancies: Vec<String>,
    error: Option<ErrorReport>,
}

pub fn execute(args: &Args) -> Result<Output> {
    let verification = match &args.job {
        Some(job) => verify_against(&args.receipt, job),
        None => verify(&args.receipt),
    }?;
    let failure = verification.check().err();
    let Verification { receipt, discrepancies, checked_against_job, .. } = verification;
    let (name, launches, outputs) =
        (args.receipt.display(), receipt.launches.len(), receipt.outputs.len());
    let unchecked = match receipt.summary.unchecked {
        0 => String::new(),
        count => format!("; unchecked, on one lane: {count}"),
    };
    let against_job = match checked_against_job {
        Some(count) => format!("\nlaunches checked against the job's own values: {count}"),
        None => {
            "\nno launch was checked against the job's own values; name the job with `--job`".into()
        }
    };
    let text = match (&failure, &receipt.error) {
        (Some(_), _) => String::new(),
        (None, Some(error)) => {
            format!("{name} is the sound record of a run that failed: {}", error.kind)
        }
        (None, None) => format!(
            "{name} verifies (launches recounted: {launches} of {}; files checked: {outputs}{unchecked}){against_job}",
            receipt.summary.launches
        ),
    };
    let (ok, error) = (failure.is_none(), failure.as_ref().map(Error::report));
    let (run_ok, unchecked) = (receipt.ok, receipt.summary.unchecked);
    let document = Document {
        ok,
        run_ok,
        launches,
        unchecked,
        outputs,
        checked_against_job,
        discrepancies,
        error,
    };
    Ok(Output::new(&document, text).failing(failure))
}
