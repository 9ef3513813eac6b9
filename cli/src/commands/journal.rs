//! `tercet journal`, and `tercet verify` on a journal.

use crate::output::{Output, table};
use jiff::Timestamp;
use serde::Serialize;
use std::io;
use std::path::{Path, PathBuf};
use tercet::journal::{Incident, Summary, summarize};
use tercet::{Blame, ErrorKind};
use tercet_job::{Error, ErrorReport, Result, check_discrepancies};

#[derive(clap::Args)]
pub struct Args {
    /// The journal's folder [default: the policy's `[journal] path`]
    folder: Option<PathBuf>,
}

#[derive(Serialize)]
struct Document<'a> {
    ok: bool,
    #[serde(flatten)]
    summary: &'a Summary,
    error: Option<ErrorReport>,
}

pub fn execute(args: Args, options: &crate::options::Options) -> Result<Output> {
    let folder = args.folder.or(options.load_policy()?.journal.path.map(PathBuf::from));
    let unnamed = "name the journal's folder, or a `--policy` that has `[journal] path`";
    read(&folder.ok_or_else(|| Error::invalid(unnamed))?, describe)
}

pub fn verify(folder: &Path) -> Result<Output> {
    read(folder, |summary| match summary.last_hash.filter(|_| summary.discrepancies.is_empty()) {
        Some(hash) => {
            format!("{} verifies: {}\nlast hash: {hash}", folder.display(), extent(summary))
        }
        None => String::new(),
    })
}

fn read(folder: &Path, text: impl Fn(&Summary) -> String) -> Result<Output> {
    let summary = summarize(folder).map_err(|cause| {
        let message = format!("cannot read the journal in {}: {cause}", folder.display());
        match cause.kind() {
            io::ErrorKind::Unsupported => {
                Error::new(ErrorKind::Unsupported, Blame::Caller, message)
            }
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Error::invalid(message),
            _ => Error::host(message),
        }
    })?;
    let failure = check_discrepancies(folder, &summary.discrepancies).err();
    let (ok, error) = (failure.is_none(), failure.as_ref().map(Error::report));
    Ok(Output::new(&Document { ok, summary: &summary, error }, text(&summary)).failing(failure))
}

fn time(time: Timestamp) -> String {
    format!("{time:.0}")
}

/// Names and reasons are the user's text, and must not act on a terminal.
fn plain(text: &str) -> String {
    text.replace(char::is_control, " ")
}

fn extent(summary: &Summary) -> String {
    let [first, last] = [summary.first, summary.last].map(|it| time(it.unwrap_or_default()));
    let mut text = format!("{} records from {first} to {last}", summary.records);
    if summary.rotated {
        text += "\nolder records were rotated out";
    }
    if summary.unfinished_bytes > 0 {
        text += "\none more record is incomplete, because a crash cut it off";
    }
    if summary.unrecorded > 0 {
        text += &format!("\nlaunches whose records were lost: {}", summary.unrecorded);
    }
    text
}

fn describe(summary: &Summary) -> String {
    let Summary { records: 1.., runs, open_runs, launches, routine, degraded, .. } = summary else {
        return String::new();
    };
    let other = launches.saturating_sub(routine.saturating_add(*degraded));
    let mut text = extent(summary)
        + &format!(
            "\nruns: {runs}; killed or still running: {open_runs}\n\
             launches: {launches}; routine: {routine}; degraded: {degraded}; other: {other}\n"
        );
    for (id, reason) in &summary.out_of_service {
        text += &plain(&format!("out of service at the end: {id} ({reason})"));
        text += "\n";
    }
    let row = |Incident { what, place, count, first, last, detail, .. }: &Incident| {
        let detail = plain(&format!("{detail:.80}"));
        [time(*first), time(*last), count.to_string(), plain(what), plain(place), detail]
    };
    let heading = ["FIRST", "LAST", "TIMES", "WHAT", "WHERE", "LATEST DETAIL"];
    match summary.incidents.is_empty() {
        true => text + "nothing went wrong",
        false => text + "\n" + &table(heading, summary.incidents.iter().map(row)),
    }
}
