//! `tercet verify`.

use crate::output::Output;
use crate::problem::{ErrorReport, Problem};
use crate::receipt::audit;
use serde::Serialize;
use std::path::PathBuf;
use tercet::{Blame, ErrorKind};

/// The most discrepancies in the error's message. The JSON document has them all.
const MOST_SHOWN: usize = 20;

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

pub fn execute(args: &Args) -> Result<Output, Problem> {
    let (receipt, discrepancies) = audit(&args.receipt)?;
    let (name, launches, outputs) =
        (args.receipt.display(), receipt.launches.len(), receipt.outputs.len());
    let problem = (!discrepancies.is_empty()).then(|| {
        let list: String =
            discrepancies.iter().take(MOST_SHOWN).map(|what| format!("\n- {what}")).collect();
        Problem::new(ErrorKind::Mismatch, Blame::Unknown, format!("{name} does not verify:{list}"))
    });
    let unchecked = match receipt.summary.unchecked {
        0 => String::new(),
        count => format!("; unchecked, on one lane: {count}"),
    };
    let text = match (&problem, &receipt.error) {
        (Some(_), _) => String::new(),
        (None, Some(error)) => {
            format!("{name} is the sound record of a run that failed: {}", error.kind)
        }
        (None, None) => format!(
            "{name} verifies (launches recounted: {launches} of {}; files checked: {outputs}{unchecked})",
            receipt.summary.launches
        ),
    };
    let (ok, error) = (problem.is_none(), problem.as_ref().map(Problem::report));
    let (run_ok, unchecked) = (receipt.ok, receipt.summary.unchecked);
    let document = Document { ok, run_ok, launches, unchecked, outputs, discrepancies, error };
    Ok(Output::new(&document, text).failing(problem))
}
