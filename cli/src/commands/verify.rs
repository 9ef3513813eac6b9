//! `tercet verify`.

use crate::output::Output;
use serde::Serialize;
use std::path::PathBuf;
use tercet_job::{Error, ErrorReport, Result, Verification, verify};

#[derive(clap::Args)]
pub struct Args {
    /// A receipt that `tercet run` wrote; the files that it lists must lie beside it
    receipt: PathBuf,
}

#[derive(Serialize)]
struct Document {
    ok: bool,
    run_ok: bool,
    launches: usize,
    /// Launches on one lane.
    unchecked: u64,
    outputs: usize,
    discrepancies: Vec<String>,
    error: Option<ErrorReport>,
}

pub fn execute(args: &Args) -> Result<Output> {
    let verification = verify(&args.receipt)?;
    let failure = verification.check().err();
    let Verification { receipt, discrepancies, .. } = verification;
    let (name, launches, outputs) =
        (args.receipt.display(), receipt.launches.len(), receipt.outputs.len());
    let unchecked = match receipt.summary.unchecked {
        0 => String::new(),
        count => format!("; unchecked, on one lane: {count}"),
    };
    let text = match (&failure, &receipt.error) {
        (Some(_), _) => String::new(),
        (None, Some(error)) => {
            format!("{name} is the sound record of a run that failed: {}", error.kind)
        }
        (None, None) => format!(
            "{name} verifies (launches recounted: {launches} of {}; files checked: {outputs}{unchecked})",
            receipt.summary.launches
        ),
    };
    let (ok, error) = (failure.is_none(), failure.as_ref().map(Error::report));
    let (run_ok, unchecked) = (receipt.ok, receipt.summary.unchecked);
    let document = Document { ok, run_ok, launches, unchecked, outputs, discrepancies, error };
    Ok(Output::new(&document, text).failing(failure))
}
