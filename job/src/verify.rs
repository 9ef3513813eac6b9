//! Checks a receipt against itself, and against the files beside it.

use crate::array::{ArrayFile, Format, Layout, Selection};
use crate::error::{Error, Result};
use crate::files::{SavedName, TextFile};
use crate::job_file::Launches;
use crate::receipt::{
    RunReceipt, SavedOutput, check_job_values, check_output_digest, inconsistencies, seal,
};
use serde::Deserialize;
use serde_json::Value;
use std::path::{Path, PathBuf};
use tercet::report::{Report, VERSION};
use tercet::{Blame, Digest, Element, ErrorKind};

/// Room for every launch that can be listed, with all its attempts.
const MAX_RECEIPT_BYTES: u64 = 1 << 30;
/// The most discrepancies that an error's message lists.
const MAX_SHOWN: usize = 20;

/// What [`verify`] found.
#[derive(Debug)]
#[must_use = "the receipt may have discrepancies; call `check`"]
pub struct Verification {
    /// The receipt, as it was read. A sound receipt may be that of a run that failed.
    pub receipt: RunReceipt,
    /// All that is wrong with the receipt or its files. Empty if the receipt verifies.
    pub discrepancies: Vec<String>,
    /// How many launches were checked against the job's own values. `None` without the job file.
    pub checked_against_job: Option<usize>,
    path: PathBuf,
}

impl Verification {
    /// Fails with `mismatch` if there is any discrepancy.
    pub fn check(&self) -> Result<()> {
        check_discrepancies(&self.path, &self.discrepancies)
    }
}

/// Fails with `mismatch` if anything was found wrong with what is at `path`.
pub fn check_discrepancies(path: &Path, discrepancies: &[String]) -> Result<()> {
    if discrepancies.is_empty() {
        return Ok(());
    }
    let list: String =
        discrepancies.iter().take(MAX_SHOWN).map(|what| format!("\n- {what}")).collect();
    let message = format!("{} does not verify:{list}", path.display());
    Err(Error::new(ErrorKind::Mismatch, Blame::Unknown, message))
}

/// What a file of receipts holds.
#[derive(Debug)]
pub enum Receipts {
    /// Those of single launches, as a program gets them from any API: one JSON object, several in a
    /// row, or a list.
    Launches(Vec<Report>),
    /// A run's receipt, and what [`verify`] finds.
    Run(Box<Verification>),
}

/// Reads either kind of receipt. The file is read once, so it may be a pipe.
pub fn read_receipts(path: &Path) -> Result<Receipts> {
    let file = TextFile::read_at_most(path, MAX_RECEIPT_BYTES)?;
    match launch_receipts(&file)? {
        Some(reports) => Ok(Receipts::Launches(reports)),
        None => verify_with(file, None).map(|found| Receipts::Run(found.into())),
    }
}

/// `None` if the file does not begin with a launch's receipt.
fn launch_receipts(file: &TextFile) -> Result<Option<Vec<Report>>> {
    let values = serde_json::Deserializer::from_str(&file.text).into_iter::<Value>();
    let mut values = values
        .flat_map(|value| match value {
            Ok(Value::Array(list)) => list.into_iter().map(Ok).collect(),
            single => vec![single],
        })
        .peekable();
    if !matches!(values.peek(), Some(Ok(first)) if first.get("ballots").is_some()) {
        return Ok(None);
    }
    let reports = values.map(|value| serde_json::from_value(value?));
    reports.collect::<Result<_, _>>().map(Some).map_err(|error| damaged(file, error))
}

fn damaged(file: &TextFile, error: serde_json::Error) -> Error {
    let message = format!("{} is damaged: {error}", file.path.display());
    Error::new(ErrorKind::Mismatch, Blame::Unknown, message).with_source(error)
}

/// Votes again on the ballots in the receipt at `path`, and hashes the outputs beside it. If the
/// job file is still where the receipt says, and unchanged, the launches are checked against it.
///
/// Only a file that cannot be read as a receipt is an error here. The rest is in the result.
pub fn verify(path: impl AsRef<Path>) -> Result<Verification> {
    verify_with(TextFile::read_at_most(path.as_ref(), MAX_RECEIPT_BYTES)?, None)
}

/// [`verify`], against the job file at `job`, which must be the one that was run.
pub fn verify_against(path: impl AsRef<Path>, job: impl AsRef<Path>) -> Result<Verification> {
    let job = TextFile::read(job.as_ref())?;
    verify_with(TextFile::read_at_most(path.as_ref(), MAX_RECEIPT_BYTES)?, Some(job))
}

fn verify_with(file: TextFile, given_job: Option<TextFile>) -> Result<Verification> {
    let (receipt, json) = parse(&file)?;
    let mut discrepancies: Vec<_> = inconsistencies(&receipt).collect();
    for (name, saved) in &receipt.outputs {
        let checks = [check_output_digest(&receipt, name, saved), check_file(&file, saved)];
        let found = checks.into_iter().filter_map(Result::err);
        discrepancies.extend(found.map(|what| format!("output `{name}`: {what}")));
    }
    let is_its_job =
        |job: &TextFile| receipt.job.as_ref().is_some_and(|it| it.digest == job.digest);
    if let Some(other) = given_job.as_ref().filter(|job| !is_its_job(job)) {
        discrepancies.push(format!("{} is not the job that was run", other.path.display()));
    }
    let named = receipt.job.as_ref().and_then(|job| job.file.as_deref()).map(Path::new);
    let job = given_job.or_else(|| TextFile::read(named.filter(|path| path.is_file())?).ok());
    let mut checked_against_job = None;
    if let Some(job) = job.filter(is_its_job) {
        let (checked, found) = check_job_values(&receipt, &Launches::parse(&job)?);
        checked_against_job = Some(checked);
        discrepancies.extend(found);
    }
    if seal::of(json) != receipt.seal {
        let edited = "the receipt does not match its seal, so it changed after it was written";
        discrepancies.push(edited.into());
    }
    Ok(Verification { receipt, discrepancies, checked_against_job, path: file.path })
}

/// The receipt, and its JSON as written, which is what the seal covers.
fn parse(file: &TextFile) -> Result<(RunReceipt, Value)> {
    let name = file.path.display();
    if !file.text.trim_start().starts_with('{') {
        return Err(Error::invalid(format!("{name} is not a receipt: it is not a JSON object")));
    }
    let damaged = |error| damaged(file, error);
    let json: Value = serde_json::from_str(&file.text).map_err(damaged)?;
    let version = json.get("version").and_then(Value::as_u64);
    if let Some(version) = version.filter(|version| !(1..=VERSION).contains(version)) {
        let message = format!(
            "{name} is a receipt of version {version}; this Tercet reads versions 1 to {VERSION}"
        );
        let error = Error::new(ErrorKind::Unsupported, Blame::Caller, message);
        return Err(error.with_help("verify it with the Tercet that wrote it, or a newer one"));
    }
    Ok((RunReceipt::deserialize(&json).map_err(damaged)?, json))
}

fn check_file(receipt: &TextFile, saved: &SavedOutput) -> Result<(), String> {
    let SavedOutput { file, blake3, dtype, shape, .. } = saved;
    let selection = match Format::of(SavedName::new(file)?.path()) {
        Format::Raw => {
            let element = Element::from_name(dtype).ok_or(format!("unknown dtype `{dtype}`"))?;
            Selection::Raw(Layout::new(element, shape).map_err(|error| error.to_string())?)
        }
        _ => Selection::OnlyOr(file),
    };
    let array =
        ArrayFile::open(receipt.resolve(file), selection).map_err(|error| error.to_string())?;
    let layout = array.layout();
    if layout.dtype() != dtype || layout.shape() != shape {
        return Err(format!("{file} holds {layout}, but the receipt says {dtype} {shape:?}"));
    }
    let found = Digest::of(&array.read().map_err(|error| error.to_string())?);
    if found != *blake3 {
        return Err(format!("{file} has the digest {found}, but the receipt says {blake3}"));
    }
    Ok(())
}
