//! Checks a receipt against itself, and against the files beside it.

use super::{FIRST_LISTED, RunReceipt, Saved, Summary, seal};
use crate::array::{ArrayFile, Format, Layout, Wanted};
use crate::out_folder::SavedName;
use crate::problem::Problem;
use crate::text_file::TextFile;
use serde::Deserialize;
use serde_json::Value;
use std::path::Path;
use tercet::report::{Report, VERSION, Verdict};
use tercet::{Blame, Digest, Element, ErrorKind};

/// Room for every launch that can be listed, with all its attempts.
const MOST_BYTES: u64 = 1 << 30;

/// Reads the receipt at `path`, and lists all that is wrong with it or its files.
pub fn audit(path: &Path) -> Result<(RunReceipt, Vec<String>), Problem> {
    let file = TextFile::read_at_most(path, MOST_BYTES)?;
    let name = path.display();
    if !file.text.trim_start().starts_with('{') {
        return Err(Problem::invalid(format!("{name} is not a receipt: it is no JSON object")));
    }
    let damaged = |error: serde_json::Error| {
        Problem::new(ErrorKind::Mismatch, Blame::Unknown, format!("{name} is damaged: {error}"))
    };
    let json: Value = serde_json::from_str(&file.text).map_err(damaged)?;
    let version = json.get("version").and_then(Value::as_u64);
    if let Some(version) = version.filter(|version| !(1..=VERSION).contains(version)) {
        let message = format!(
            "{name} is a receipt of version {version}; this Tercet reads versions 1 to {VERSION}"
        );
        let problem = Problem::new(ErrorKind::Unsupported, Blame::Caller, message);
        return Err(problem.help("verify it with the Tercet that wrote it, or a newer one"));
    }
    let receipt = RunReceipt::deserialize(&json).map_err(damaged)?;

    let mut found = Vec::new();
    for report in &receipt.launches {
        let flaws = report.discrepancies_in_version(receipt.version).into_iter();
        found.extend(flaws.map(|what| format!("launch {}: {what}", report.launch)));
    }
    found.extend(receipt.outcome_flaws().chain(receipt.summary_flaws()));
    for (name, saved) in &receipt.outputs {
        let flaws =
            receipt.tie(name, saved).err().into_iter().chain(check_file(&file, saved).err());
        found.extend(flaws.map(|what| format!("output `{name}`: {what}")));
    }
    if seal::of(json) != receipt.seal {
        found
            .push("the receipt does not match its seal, so it changed after it was written".into());
    }
    Ok((receipt, found))
}

/// The messages of the rules that do not hold.
fn broken<const N: usize>(rules: [(bool, &str); N]) -> impl Iterator<Item = String> {
    rules.into_iter().filter(|(holds, _)| !holds).map(|(_, message)| message.into())
}

impl RunReceipt {
    fn outcome_flaws(&self) -> impl Iterator<Item = String> {
        // Only the last launch of a failed run can have failed.
        let passed = self.launches.iter().rev().skip((!self.ok).into());
        let all_won = passed.into_iter().all(|report| report.verdict != Verdict::None);
        broken([
            (self.ok == self.error.is_none(), "`ok` and `error` contradict each other"),
            (self.ok || self.outputs.is_empty(), "a failed run lists outputs"),
            (!self.ok || !self.launches.is_empty(), "a successful run lists no launch"),
            (all_won, "the run went on after a launch without a quorum"),
        ])
    }

    fn summary_flaws(&self) -> impl Iterator<Item = String> {
        let (all, mut listed) = (self.summary, Summary::default());
        self.launches.iter().for_each(|report| listed.count(report.attempts, report.verdict));
        let unlisted =
            |count: fn(&Summary) -> u64| i128::from(count(&all)) - i128::from(count(&listed));
        let (launches, unanimous) = (unlisted(|s| s.launches), unlisted(|s| s.unanimous));
        let (masked, retried) = (unlisted(|s| s.masked), unlisted(|s| s.retried));
        let unchecked = unlisted(|s| s.unchecked);
        let adds_up = unanimous.min(masked).min(retried).min(unchecked) >= 0
            && unanimous + masked + retried + unchecked == launches
            && (self.version > 1 || all.unchecked == 0)
            && (masked + retried..=launches).contains(&all.omitted.into());

        let numbers = || self.launches.iter().map(|report| report.launch);
        let first = numbers().take(FIRST_LISTED as usize).eq(0..all.launches.min(FIRST_LISTED));
        let in_order = numbers().chain([all.launches]).is_sorted_by(|a, b| a < b);
        broken([
            (adds_up, "the summary does not add up to the launches listed"),
            (first && in_order, "launches are missing from the list, or out of order"),
        ])
    }

    /// The last listed launch that wrote this buffer.
    pub fn last_writer(&self, name: &str) -> Option<&Report> {
        self.launches.iter().rfind(|report| report.outputs.contains_key(name))
    }

    /// Follows a saved buffer's digest back to the vote that gave it.
    pub fn tie(&self, name: &str, saved: &Saved) -> Result<(), String> {
        let writer = self.last_writer(name);
        if writer.map(|report| report.launch) != saved.launch {
            return Err("its `launch` is not the last listed launch that wrote it".into());
        }
        match writer {
            Some(report) if report.outputs.get(name) != Some(&saved.blake3) => {
                Err(format!("its digest is not the one that won launch {}", report.launch))
            }
            None if self.inputs.get(name) != Some(&saved.blake3) => {
                Err("no launch wrote it, and its digest is not that of the input".into())
            }
            _ => Ok(()),
        }
    }
}

fn check_file(receipt: &TextFile, saved: &Saved) -> Result<(), String> {
    let Saved { file, blake3, dtype, shape, .. } = saved;
    let wanted = match Format::of(SavedName::new(file)?.path()) {
        Format::Raw => {
            let element = Element::from_name(dtype).ok_or(format!("unknown dtype `{dtype}`"))?;
            Wanted::Raw(Layout::new(element, shape).map_err(|error| error.to_string())?)
        }
        _ => Wanted::OnlyOr(file),
    };
    let array = ArrayFile::open(&receipt.beside(file), wanted).map_err(|p| p.to_string())?;
    let layout = array.layout();
    if layout.dtype() != dtype || layout.shape() != shape {
        return Err(format!("{file} holds {layout}, but the receipt says {dtype} {shape:?}"));
    }
    let found = Digest::of(&array.read().map_err(|problem| problem.to_string())?);
    if found != *blake3 {
        return Err(format!("{file} has the digest {found}, but the receipt says {blake3}"));
    }
    Ok(())
}
