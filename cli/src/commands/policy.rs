//! `tercet policy`: checks a policy file, and says what it gives.

use crate::job::load_job;
use crate::options::{Options, load_policy_file};
use crate::output::{Output, table};
use crate::signals::cancel_on_signal;
use clap::Subcommand;
use serde_json::{Value, json};
use std::path::{Path, PathBuf};
use std::time::Duration;
use tercet::Policy;
use tercet::policy::{self, PolicyFile, Rules, Term};
use tercet_job::{Measurement, Result, measure, refuse_unused_policy_tables};

#[derive(Subcommand)]
pub enum Args {
    /// Find a policy's mistakes, the faults that it masks, its worst-case time, and the safety
    /// manual's assumptions that it leaves open
    Check {
        /// The policy file
        file: PathBuf,
        /// Also check the policy's kernel names against this job, and time the job here, with and
        /// without a crash of all its workers
        #[arg(long, value_name = "JOB")]
        job: Option<PathBuf>,
    },
    /// Print the JSON Schema of policy files, for editors
    Schema,
}

pub fn execute(args: Args, options: &Options) -> Result<Output> {
    match args {
        Args::Check { file, job } => check(&file, job.as_deref(), options),
        Args::Schema => {
            let schema = Policy::schema();
            Ok(Output::new(&schema, format!("{schema:#}")))
        }
    }
}

/// Checks the policy's kernel names against the job, and times the job.
fn measure_job(
    job: &Path,
    path: &Path,
    file: &PolicyFile,
    options: &Options,
) -> Result<Measurement> {
    let job = load_job(job)?;
    refuse_unused_policy_tables(path, file, job.kernels())?;
    let cancellation = cancel_on_signal()?;
    measure(&job, &file.policy, &options.ledger()?, |policy| options.runtime(policy), &cancellation)
}

fn check(path: &Path, job: Option<&Path>, options: &Options) -> Result<Output> {
    let file = load_policy_file(path)?;
    let measured = job.map(|job| measure_job(job, path, &file, options)).transpose()?;
    let PolicyFile { policy, mut warnings, .. } = file;
    warnings.extend(measured.iter().flat_map(|job| job.warnings.iter().cloned()));
    let digest = policy.digest();
    let mut text = format!("{} is valid. Its digest is {digest}.\n", path.display());
    for warning in &warnings {
        let place = warning.place.as_ref().map(|at| format!(":{}:{}", at.line, at.column));
        text += &format!("warning: {}{}: {warning}\n", path.display(), place.unwrap_or_default());
    }
    let kernels = policy.kernels.iter().map(|(name, rules)| (Some(name.as_str()), rules));
    let (analyses, sections): (Vec<_>, String) = ([(None, &policy.rules)].into_iter())
        .chain(kernels)
        .map(|(kernel, rules)| analyse(&policy, kernel, rules))
        .unzip();
    text += &sections;
    if let Some(job) = &measured {
        let (terms, lanes) =
            (terms_table(&job.terms), Vec::from_iter(job.lanes.clone()).join(", "));
        text += &format!("\nThe job on {lanes} (launches timed: {}).\n\n{terms}", job.launches);
    }
    let job = measured.map(|Measurement { launches, lanes, terms, .. }| {
        json!({ "launches": launches, "lanes": lanes, "terms": terms_json(&terms) })
    });
    let document = json!({
        "ok": true,
        "digest": digest,
        "warnings": warnings.iter().map(warning_json).collect::<Value>(),
        "analysis": analyses,
        "job": job,
        "policy": policy.to_json(),
    });
    Ok(Output::new(&document, text))
}

/// What the general rules or one kernel's rules give, as JSON and as text.
fn analyse(policy: &Policy, kernel: Option<&str>, rules: &Rules) -> (Value, String) {
    let (faults, terms) = (policy.coverage(rules), policy.time_terms(rules));
    let (redundancy, worst) = (&rules.redundancy, rules.deadline.limit());
    let rows =
        faults.iter().map(|f| [f.fault.to_string(), f.handling.to_string(), f.detail.clone()]);
    let text = format!(
        "\n{}: {} of {} lanes must agree. In the worst case a launch takes {worst:?}.\n\n{}\n{}{}",
        kernel.map_or("General rules".into(), |name| format!("Kernel {name:?}")),
        redundancy.quorum(),
        redundancy.replicas,
        table(["FAULT", "IS", "HOW"], rows),
        terms_table(&terms),
        assumptions_text(policy, kernel),
    );
    let document = json!({
        "kernel": kernel,
        "faults": faults,
        "worst_case_us": us(worst),
        "terms": terms_json(&terms),
        "open_assumptions": policy.open_assumptions(kernel),
    });
    (document, text)
}

/// Empty for a kernel that leaves open just what the general rules do.
fn assumptions_text(policy: &Policy, kernel: Option<&str>) -> String {
    let (open, general) = (policy.open_assumptions(kernel), policy.open_assumptions(None));
    if kernel.is_some() && open.iter().map(|it| it.reason).eq(general.iter().map(|it| it.reason)) {
        return String::new();
    }
    if open.is_empty() {
        return "\nThese rules meet the safety manual's assumptions as far as a policy can. The \
                integrator must meet the rest.\n"
            .into();
    }
    let rows = open.into_iter().map(|it| [it.id.into(), it.reason.into(), it.key]);
    format!(
        "\nThese rules leave assumptions of the safety manual open.\n\n{}",
        table(["ASSUMPTION", "WHY", "CLOSED BY"], rows)
    )
}

fn terms_table(terms: &[Term]) -> String {
    let row =
        |term: &Term| [term.what.into(), format!("{:.2?}", term.time), term.basis.to_string()];
    table(["TERM", "TIME", "BASIS"], terms.iter().map(row))
}

fn terms_json(terms: &[Term]) -> Value {
    let entry =
        |term: &Term| json!({ "what": term.what, "us": us(term.time), "basis": term.basis });
    terms.iter().map(entry).collect()
}

fn us(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1e3
}

fn warning_json(policy::Problem { key, message, fix, place }: &policy::Problem) -> Value {
    let (line, column) = place.as_ref().map(|place| (place.line, place.column)).unzip();
    json!({ "key": key, "message": message, "fix": fix, "line": line, "column": column })
}
