//! Checks that the parts of a receipt agree with each other.

use super::document::{ALWAYS_LISTED, RunReceipt, SavedOutput, Summary};
use tercet::report::Verdict;

/// What is wrong with the launches, the outcome and the summary.
pub fn inconsistencies(receipt: &RunReceipt) -> impl Iterator<Item = String> {
    let in_launches = receipt.launches.iter().flat_map(|report| {
        let found = report.discrepancies_in_version(receipt.version).into_iter();
        found.map(|what| format!("launch {}: {what}", report.launch))
    });
    in_launches.chain(in_outcome(receipt)).chain(in_summary(receipt))
}

/// The messages of the rules that do not hold.
fn broken<const N: usize>(rules: [(bool, &str); N]) -> impl Iterator<Item = String> {
    rules.into_iter().filter(|(holds, _)| !holds).map(|(_, message)| message.into())
}

fn in_outcome(receipt: &RunReceipt) -> impl Iterator<Item = String> {
    // Only the last launch of a failed run can have failed.
    let passed = receipt.launches.iter().rev().skip((!receipt.ok).into());
    let all_won = passed.into_iter().all(|report| report.verdict != Verdict::None);
    broken([
        (receipt.ok == receipt.error.is_none(), "`ok` and `error` contradict each other"),
        (receipt.ok || receipt.outputs.is_empty(), "a failed run lists outputs"),
        (!receipt.ok || !receipt.launches.is_empty(), "a successful run lists no launch"),
        (all_won, "the run went on after a launch without a quorum"),
    ])
}

/// The summary counts every launch, so it less the listed launches must be a possible count too.
fn in_summary(receipt: &RunReceipt) -> impl Iterator<Item = String> {
    let (all, mut listed) = (receipt.summary, Summary::default());
    receipt.launches.iter().for_each(|report| listed.count(report.attempts, report.verdict));
    let unlisted =
        |count: fn(&Summary) -> u64| i128::from(count(&all)) - i128::from(count(&listed));
    let (launches, unanimous) = (unlisted(|s| s.launches), unlisted(|s| s.unanimous));
    let (masked, retried) = (unlisted(|s| s.masked), unlisted(|s| s.retried));
    let unchecked = unlisted(|s| s.unchecked);
    let adds_up = unanimous.min(masked).min(retried).min(unchecked) >= 0
        && unanimous + masked + retried + unchecked == launches
        && (receipt.version > 1 || all.unchecked == 0)
        && (masked + retried..=launches).contains(&all.omitted.into());

    let numbers = || receipt.launches.iter().map(|report| report.launch);
    let has_first = numbers().take(ALWAYS_LISTED as usize).eq(0..all.launches.min(ALWAYS_LISTED));
    let in_order = numbers().chain([all.launches]).is_sorted_by(|a, b| a < b);
    broken([
        (adds_up, "the summary does not add up to the launches listed"),
        (has_first && in_order, "launches are missing from the list, or out of order"),
    ])
}

/// Follows a saved buffer's digest back to the vote that gave it.
pub fn check_output_digest(
    receipt: &RunReceipt,
    name: &str,
    saved: &SavedOutput,
) -> Result<(), String> {
    let writer = receipt.last_writer(name);
    if writer.map(|report| report.launch) != saved.launch {
        return Err("its `launch` is not the last listed launch that wrote it".into());
    }
    match writer {
        Some(report) if report.outputs.get(name) != Some(&saved.blake3) => {
            Err(format!("its digest is not the one that won launch {}", report.launch))
        }
        None if receipt.inputs.get(name) != Some(&saved.blake3) => {
            Err("no launch wrote it, and its digest is not that of the input".into())
        }
        _ => Ok(()),
    }
}
