//! A receipt in a few lines, for a person.

use crate::output::table;
use serde::Deserialize;
use std::path::Path;
use tercet::Outage;
use tercet::report::{BallotReport, Dependency, Report, SharedReport, Verdict};
use tercet_job::receipt::{RunReceipt, Summary};

/// The most launches whose votes are shown.
const MAX_SHOWN: usize = 3;

/// The votes that matter most, the counts, and the files written to `folder`.
pub fn describe(receipt: &RunReceipt, folder: &Path) -> String {
    let eventful = |report: &&Report| {
        matches!(report.verdict, Verdict::Majority | Verdict::None)
            || report.attempts > 1
            || report.degraded
    };
    let Some((last, earlier)) = receipt.launches.split_last() else { return String::new() };
    let shown = earlier.iter().filter(eventful).take(MAX_SHOWN - 1).chain([last]);
    let mut text: String = shown.map(votes).collect();

    let Summary { launches, unanimous, masked, retried, unchecked, degraded, .. } = receipt.summary;
    let noun = if launches == 1 { "launch" } else { "launches" };
    let milliseconds = receipt.times.launches_s * 1e3;
    let if_any = |count, what| if count > 0 { format!(", {count} {what}") } else { String::new() };
    let (unchecked, degraded) = (if_any(unchecked, "unchecked"), if_any(degraded, "degraded"));
    text += &format!(
        "{launches} {noun} in {milliseconds:.1} ms: {unanimous} unanimous, {masked} masked, \
         {retried} retried{unchecked}{degraded}\n"
    );
    for (fired, fault) in receipt.faults_fired.iter().zip(1..) {
        text += &match fired {
            0 => format!("injected fault {fault} never fired\n"),
            1 => format!("injected fault {fault} fired once\n"),
            _ => format!("injected fault {fault} fired {fired} times\n"),
        };
    }
    let is_on_record = receipt.inventory.get("ledger_error").is_none();
    let until = if is_on_record { "" } else { " for this run only: the ledger was not written" };
    for id in &receipt.quarantined {
        text += &format!("quarantined {id}{until}\n");
    }
    let outages = receipt.inventory.get("out_of_service").map(Vec::<Outage>::deserialize);
    for outage in outages.into_iter().flatten().flatten() {
        text += &format!("degraded: {outage}\n");
    }
    for saved in receipt.outputs.values() {
        let path = folder.join(&saved.file);
        text += &format!("wrote {} (blake3 {:.12})\n", path.display(), saved.blake3);
    }
    text
}

fn votes(report: &Report) -> String {
    let Report { launch, kernel, verdict, separation, .. } = report;
    let verdict = if *verdict == Verdict::None { "no quorum" } else { verdict.name() };
    let degraded = if report.degraded { ", degraded" } else { "" };
    let rows =
        table(["ATTEMPT", "LANE", "BACKEND", "VOTE", "ANSWER"], report.ballots.iter().map(row));
    let rows: String = rows.lines().map(|row| format!("  {row}\n")).collect();
    let shared = report.shared.iter().map(|SharedReport { what, name, lanes, .. }| {
        let kind = if *what == Dependency::Machine { "the machine " } else { "" };
        match lanes.len() {
            1 => format!("{kind}{name} (1 lane)"),
            count => format!("{kind}{name} ({count} lanes)"),
        }
    });
    let shared = shared.collect::<Vec<_>>().join(", ");
    let rows = if shared.is_empty() { rows } else { format!("{rows}  in common: {shared}\n") };
    format!("launch {launch}, {kernel}: {verdict} (separation: {separation}{degraded})\n{rows}")
}

fn row(ballot: &BallotReport) -> [String; 5] {
    let digests: Vec<_> = ballot.digests.values().map(|digest| format!("{digest:.12}")).collect();
    let answer = match &ballot.failure {
        Some(failure) => {
            format!("{}: {:.80}", failure.kind, failure.message.lines().next().unwrap_or_default())
        }
        None if ballot.other_nans => digests.join(" ") + " (other NaNs)",
        None => digests.join(" "),
    };
    let BallotReport { attempt, lane, backend, outcome, .. } = ballot;
    [attempt.to_string(), lane.clone(), backend.clone(), outcome.to_string(), answer]
}
