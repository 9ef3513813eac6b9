//! `tercet qualify`.

use crate::job::{load_job, warn_of_misspelt_tables};
use crate::options::Options;
use crate::output::Output;
use crate::signals::cancel_on_signal;
use serde_json::json;
use std::collections::BTreeSet;
use std::path::PathBuf;
use tercet::Difference;
use tercet_job::{Error, Findings, Qualification, Result, Unwritten, qualify};

#[derive(clap::Args)]
pub struct Args {
    /// The job file
    job: PathBuf,
    /// How often each launch runs on each lane
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u32).range(2..))]
    runs: u32,
}

pub fn execute(args: &Args, options: &Options) -> Result<Output> {
    let job = load_job(&args.job)?;
    let cancellation = cancel_on_signal()?;
    let runtime = options.runtime(options.load_policy()?).open()?;
    warn_of_misspelt_tables(runtime.policy(), job.kernels());
    let qualification = qualify(&job, runtime, args.runs, &cancellation)?;

    let error = qualification.check().err();
    let document = json!({
        "ok": error.is_none(),
        "runs": args.runs,
        "lanes": qualification.lanes,
        "kernels": qualification.kernels,
        "error": error.as_ref().map(Error::report),
    });
    Ok(Output::new(&document, describe(&qualification, args.runs)).failing(error))
}

fn describe(qualification: &Qualification, runs: u32) -> String {
    let lanes = qualification.lanes.join(", ");
    let mut text = format!(
        "{runs} runs of each launch, and more with memory filled with different patterns, on \
         {lanes}\n"
    );
    for (name, findings) in &qualification.kernels {
        text += &format!("\n{name}\n");
        for (question, answer) in rows(findings) {
            text += &format!("  {question:20}{answer}\n");
        }
    }
    text
}

/// Questions about one kernel, and their answers.
fn rows(findings: &Findings) -> Vec<(&'static str, String)> {
    let out_of_bounds = if findings.out_of_bounds { "yes, or it traps" } else { "not seen" };
    let mut rows = vec![
        ("lanes", list_or("none", findings.lanes.clone())),
        ("writes to inputs", list_or("no", quoted(&findings.writes_inputs))),
        ("out of bounds", out_of_bounds.into()),
    ];
    if let Some((_, message)) = findings.failures.first() {
        rows.push(("fails", message.clone()));
    } else if findings.slowest_us > 0.0 {
        rows.extend(rows_of_completed_runs(findings));
    }
    rows
}

fn rows_of_completed_runs(findings: &Findings) -> Vec<(&'static str, String)> {
    let seen = |is_seen: bool| String::from(if is_seen { "yes" } else { "not seen" });
    let lanes = findings.differing_lanes.join(", ");
    let between_runs = findings.between_runs.map(|by| format!("no: {}", size(by)));
    let between_lanes = findings.between_lanes.map(|by| format!("{}, on {lanes}", size(by)));
    let unwritten = findings.unwritten.iter().map(|(name, Unwritten { count, of, first })| {
        format!("{count} of {of} in `{name}`, from element {first}")
    });
    let mut rows = vec![
        ("deterministic", between_runs.unwrap_or("yes".into())),
        ("lanes differ", between_lanes.unwrap_or("no".into())),
        ("reads outside", list_or("not seen", quoted(&findings.reads_outside))),
        ("uncleared local", seen(findings.reads_local_memory)),
        ("keeps state", seen(findings.keeps_state)),
        ("left unwritten", list_or("nothing", unwritten.collect())),
        ("relies on zeros in", list_or("nothing", quoted(&findings.reads_outputs))),
        ("slowest run", format!("{:.0} µs", findings.slowest_us)),
        ("would fit", format!("attempt = \"{}\"", findings.advised_attempt())),
    ];
    rows.extend(findings.advised_tolerance().map(|advised| ("", format!("tolerance = {advised}"))));
    rows
}

fn size(Difference { abs, rel, unbridgeable, .. }: Difference) -> String {
    if abs == 0.0 && unbridgeable > 0 {
        return "in integers, NaNs or infinities".into();
    }
    let exact = if unbridgeable > 0 { ", and in integers, NaNs or infinities" } else { "" };
    format!("up to {abs:.1e} ({rel:.1e} relative){exact}")
}

fn list_or(none: &str, items: Vec<String>) -> String {
    if items.is_empty() { none.into() } else { items.join(", ") }
}

fn quoted(names: &BTreeSet<String>) -> Vec<String> {
    names.iter().map(|name| format!("`{name}`")).collect()
}
