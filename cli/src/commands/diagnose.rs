//! `tercet diagnose`.

use crate::device_id::parse_id;
use crate::faults::Fault;
use crate::options::Options;
use crate::output::{Output, table};
use bytesize::ByteSize;
use serde_json::json;
use std::time::Duration;
use tercet::diagnose::{Check, Diagnosis, Outcome, Request, Test};
use tercet::{Blame, ErrorKind};
use tercet_job::{Error, Result, parse_duration};

/// The most problems that the error names. The table and the document hold them all.
const MAX_NAMED: usize = 8;

#[derive(clap::Args)]
pub struct Args {
    /// The id of one device or lane [default: all]
    #[arg(value_parser = parse_id)]
    device: Option<String>,
    /// Give up whatever has not finished after this long [default: 1m]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    budget: Option<Duration>,
    /// The size of each lane's memory test [default: 256MiB on a card, 16MiB on the host]
    #[arg(long, value_name = "SIZE")]
    memory: Option<ByteSize>,
    /// Plant a fault, such as `bitflip`; may be given several times
    #[arg(long, value_name = "FAULT")]
    inject: Vec<Fault>,
}

pub fn execute(args: Args, options: &Options) -> Result<Output> {
    let mut request = Request::default();
    request.only = args.device;
    #[cfg(feature = "inject")]
    request.faults.clone_from(&args.inject);
    request.budget = args.budget.unwrap_or(request.budget);
    request.memory = args.memory.map(|size| size.0);
    let diagnosis = options.runtime(options.load_policy()?).open()?.diagnose(&request)?;
    let error = error_of(&diagnosis);
    let document = json!({
        "ok": error.is_none(),
        "injected": !args.inject.is_empty(),
        "faults_fired": diagnosis.faults_fired,
        "checks": diagnosis.checks,
        "error": error.as_ref().map(Error::report),
    });
    let mut text = describe(&diagnosis);
    for (_, fault) in diagnosis.faults_fired.iter().zip(1..).filter(|(fired, _)| **fired == 0) {
        text += &format!("injected fault {fault} never fired\n");
    }
    Ok(Output::new(&document, text).failing(error))
}

fn line(Check { id, test, outcome, message, .. }: &Check) -> String {
    let why = message.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
    format!("{id}: `{test}` {outcome}{why}")
}

/// The error for the checks that did not pass, the worst first.
fn error_of(diagnosis: &Diagnosis) -> Option<Error> {
    let mut problems: Vec<_> = diagnosis.problems().collect();
    problems.sort_by_key(|check| std::cmp::Reverse(check.outcome));
    let (kind, blame) = match problems.first()?.outcome {
        Outcome::Failed => (ErrorKind::Mismatch, Blame::Hardware),
        Outcome::Skipped => (ErrorKind::Unsupported, Blame::Caller),
        _ => (ErrorKind::Timeout, Blame::Unknown),
    };
    let mut lines: Vec<_> = problems.iter().copied().take(MAX_NAMED).map(line).collect();
    lines.extend(
        problems.get(MAX_NAMED).map(|_| format!("and {} more", problems.len() - MAX_NAMED)),
    );
    Some(Error::new(kind, blame, lines.join("\n")))
}

fn describe(diagnosis: &Diagnosis) -> String {
    let (sensors, of_lanes): (Vec<_>, Vec<_>) =
        diagnosis.checks.iter().partition(|check| check.test == Test::Sensors);
    let lanes = || of_lanes.chunk_by(|a, b| a.id == b.id);
    let heading = ["LANE", "START", "MEMORY", "INTEGER", "FLOAT", "DOUBLE", "COPY", "HASHER"];
    let row = |checks: &[&Check]| {
        let cell = |check: &&Check| match check.outcome {
            Outcome::Passed => "ok".into(),
            Outcome::Skipped => "-".into(),
            problem => problem.name().to_uppercase(),
        };
        let id = checks.first().map(|check| check.id.clone());
        let mut cells = id.into_iter().chain(checks.iter().map(cell));
        heading.map(|_| cells.next().unwrap_or("-".into()))
    };
    let mut text = table(heading, lanes().map(row)) + "\n";
    let first_skips =
        lanes().filter_map(|checks| checks.iter().find(|c| c.outcome != Outcome::Passed));
    for check in first_skips.chain(&sensors).filter(|check| check.outcome <= Outcome::Skipped) {
        text += &(line(check) + "\n");
    }
    let count = |outcome| diagnosis.checks.iter().filter(|check| check.outcome == outcome).count();
    let counts = Outcome::ALL.iter().map(|&outcome| format!("{} {outcome}", count(outcome)));
    text + &counts.collect::<Vec<_>>().join(", ") + "\n"
}
