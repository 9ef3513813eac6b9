//! `tercet verify`.

use crate::output::Output;
use serde::Serialize;
use std::path::{Path, PathBuf};
use tercet::journal::is_journal;
use tercet::report::{Report, Verdict};
use tercet_job::receipt::RECEIPT;
use tercet_job::{
    Error, ErrorReport, Receipts, Result, Verification, check_discrepancies, read_receipts,
    verify_against,
};

#[derive(clap::Args)]
pub struct Args {
    /// A journal's folder, a receipt of `tercet run`, or receipts that a program saved as JSON
    #[arg(value_name = "PATH")]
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

pub fn execute(Args { receipt: path, job }: &Args) -> Result<Output> {
    let of_a_run = path.join(RECEIPT);
    let is_run = of_a_run.is_file() && (job.is_some() || !is_journal(path));
    let path = if is_run { &of_a_run } else { path };
    match job {
        Some(job) => Ok(report_run(path, verify_against(path, job)?)),
        None if path.is_dir() => super::journal::verify(path),
        None => Ok(match read_receipts(path)? {
            Receipts::Launches(reports) => verify_launches(path, &reports),
            Receipts::Run(verification) => report_run(path, *verification),
        }),
    }
}

fn verify_launches(path: &Path, reports: &[Report]) -> Output {
    let of_launch = |report: &Report| {
        let launch = report.launch;
        report.discrepancies().into_iter().map(move |what| format!("launch {launch}: {what}"))
    };
    let count = |verdict| reports.iter().filter(|report| report.verdict == verdict).count();
    let (launches, failed, unchecked) =
        (reports.len(), count(Verdict::None), count(Verdict::Unchecked));
    let discrepancies: Vec<_> = reports.iter().flat_map(of_launch).collect();
    let failure = check_discrepancies(path, &discrepancies).err();
    let text = format!(
        "{} verifies (launches recounted: {launches}; without a quorum: {failed}; unchecked, on \
         one lane: {unchecked})",
        path.display()
    );
    let document = Document {
        ok: failure.is_none(),
        run_ok: failed == 0,
        launches,
        unchecked: unchecked as u64,
        outputs: 0,
        checked_against_job: None,
        discrepancies,
        error: failure.as_ref().map(Error::report),
    };
    Output::new(&document, if document.ok { &text } else { "" }).failing(failure)
}

fn report_run(path: &Path, verification: Verification) -> Output {
    let failure = verification.check().err();
    let Verification { receipt, discrepancies, checked_against_job, .. } = verification;
    let (name, launches, outputs) = (path.display(), receipt.launches.len(), receipt.outputs.len());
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
            format!("{name} is a valid record of a run that failed: {}", error.kind)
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
    Output::new(&document, text).failing(failure)
}
