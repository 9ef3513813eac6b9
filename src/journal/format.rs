//! The records of a journal, and the hash chain that binds them. docs/reference/journal.md is the
//! specification, and released versions of it must stay readable.

use crate::report::Report;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::collections::BTreeMap;
use std::io;
use tercet_policies::{Blame, ErrorKind, Guarantee};
use tercet_voter::Digest;
use tercet_worker::without_worker_output;

pub(super) const VERSION: u64 = 1;
pub(super) const MAX_LINE_BYTES: u64 = 4 << 20;
const MAX_MESSAGE_BYTES: usize = 2048;

const HASH_KEY: &str = ",\"hash\":\"";
const LINE_END: &str = "\"}\n";

/// The fields of a `Difference` that are computed from the user's numbers.
const MEASURES: [&str; 3] = ["abs", "rel", "magnitude"];

/// What a record says.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "record", rename_all = "snake_case")]
pub(crate) enum Body {
    /// The first record of each file. Rotation removes the files before `oldest`.
    File {
        version: u64,
        number: u64,
        oldest: u64,
        previous: Digest,
    },
    /// The last record of each file but the newest.
    Continued,
    Start(Run),
    Kernel {
        name: String,
        digest: Digest,
        forms: BTreeMap<String, Digest>,
    },
    Counts(Counts),
    Launch {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        error: Option<CallError>,
        receipt: Value,
    },
    Event(Map<String, Value>),
    Gap(Gap),
    Stop,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Run {
    pub tercet: String,
    pub machine: String,
    pub pid: u32,
    pub policy: Digest,
}

/// The launches of about one second that have no record of their own.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Counts {
    pub from: Timestamp,
    /// By the name of the kernel or sequence.
    pub launches: BTreeMap<String, u64>,
    /// Those among them that were short of lanes.
    pub degraded: u64,
    pub digest: Digest,
    /// Calls of any kind that failed, by the kind of error.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub errors: BTreeMap<ErrorKind, u64>,
}

/// An error without its message, which may quote the user's data.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct CallError {
    pub kind: ErrorKind,
    pub blame: Blame,
    pub guarantee: Guarantee,
}

/// How much could not be recorded, from the record's time on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Gap {
    pub launches: u64,
    /// Events, and records of any other kind.
    pub others: u64,
}

impl Gap {
    pub fn add(&mut self, lost: &Body) {
        match lost {
            Body::Launch { .. } => self.launches += 1,
            Body::Counts(counts) => self.launches += counts.launches.values().sum::<u64>(),
            Body::Gap(gap) => {
                self.launches += gap.launches;
                self.others += gap.others;
            }
            _ => self.others += 1,
        }
    }
}

impl Body {
    pub fn event(event: &impl Serialize) -> Self {
        let mut fields = serde_json::json!(event);
        remove_user_data(&mut fields);
        Self::Event(serde_json::from_value(fields).unwrap_or_default())
    }

    pub fn launch(report: &Report, error: Option<CallError>) -> Self {
        let mut receipt = serde_json::json!(report);
        remove_user_data(&mut receipt);
        Self::Launch { error, receipt }
    }
}

/// A kernel, a function or a check may put its data into a message, as a worker may into its output.
fn remove_user_data(value: &mut Value) {
    use ErrorKind::{Build, DeviceLost, Resources, Timeout, WorkerLost};
    let Value::Object(fields) = value else {
        return value.as_array_mut().into_iter().flatten().for_each(remove_user_data);
    };
    let kind = fields.get("kind").and_then(|kind| ErrorKind::deserialize(kind).ok());
    let is_own_text =
        kind.is_none_or(|kind| [Build, DeviceLost, Resources, Timeout, WorkerLost].contains(&kind));
    let is_unclaimed = fields.get("event").is_some_and(|event| event == "unclaimed_error");
    for (key, field) in fields {
        match (&**key, field) {
            ("message", Value::String(text)) if !is_own_text || is_unclaimed => text.clear(),
            ("message" | "reason", Value::String(text)) => {
                *text = without_worker_output(text);
                text.truncate(text.floor_char_boundary(MAX_MESSAGE_BYTES));
            }
            ("difference", Value::Object(it)) => it.retain(|key, _| !MEASURES.contains(&&**key)),
            // The keys of these are the user's names for buffers.
            ("outputs" | "digests" | "differences", _) => {}
            (_, other) => remove_user_data(other),
        }
    }
}

/// The receipt of a `launch` record, with zeros for what the journal leaves out.
pub(super) fn report_in(mut receipt: Value) -> serde_json::Result<Report> {
    let ballots = receipt.get_mut("ballots").and_then(Value::as_array_mut).into_iter().flatten();
    for difference in ballots.filter_map(|it| it.get_mut("difference")?.as_object_mut()) {
        difference.extend(MEASURES.map(|key| (key.into(), 0.into())));
    }
    serde_json::from_value(receipt)
}

/// A record that has no place in the chain yet.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub time: Timestamp,
    /// An earlier file has it already. It is given again so that it outlives that file.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub repeated: bool,
    #[serde(flatten)]
    pub body: Body,
}

impl Entry {
    pub fn new(time: Timestamp, body: Body) -> Self {
        Self { time, repeated: false, body }
    }

    pub fn now(body: Body) -> Self {
        Self::new(crate::ledger::now(), body)
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Record<Text = String, Content = Entry> {
    pub n: u64,
    /// Tells apart the runtimes that write to one journal.
    pub run: Text,
    #[serde(flatten)]
    pub entry: Content,
}

/// What the next record follows from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Chain {
    pub next: u64,
    pub hash: Digest,
}

impl Chain {
    /// The line for `entry`, and the chain after it.
    pub fn append(self, run: &str, entry: &Entry) -> io::Result<(String, Self)> {
        let mut line = serde_json::to_string(&Record { n: self.next, run, entry })?;
        line.pop();
        let hash = self.hash_of(&line);
        line += &format!("{HASH_KEY}{hash}{LINE_END}");
        Ok((line, Self { next: self.next.wrapping_add(1), hash }))
    }

    pub fn hash_of(&self, text: &str) -> Digest {
        blake3::Hasher::new().update(&self.hash.0).update(text.as_bytes()).finalize().into()
    }
}

/// One line of a file, as it stands there.
pub(super) struct Line<'a> {
    pub record: Record,
    /// The part that its hash covers.
    pub text: &'a str,
    /// The chain after it, if it is sound.
    pub chain: Chain,
}

impl<'a> Line<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let line = str::from_utf8(bytes).ok()?;
        let (text, hex) = line.strip_suffix(LINE_END)?.rsplit_once(HASH_KEY)?;
        // No hash covers the digits themselves, so they have one spelling.
        let hash = hex.parse().ok().filter(|hash: &Digest| hash.to_string() == hex)?;
        let record: Record = serde_json::from_str(&format!("{text}}}")).ok()?;
        Some(Self { chain: Chain { next: record.n.wrapping_add(1), hash }, record, text })
    }
}

/// Refuses a file whose first line states a later version.
pub(super) fn check_version(first_line: &[u8]) -> io::Result<()> {
    let fields: Value = serde_json::from_slice(first_line).unwrap_or_default();
    match fields.get("version").and_then(Value::as_u64) {
        Some(version) if version > VERSION => Err(io::Error::new(
            io::ErrorKind::Unsupported,
            format!("it has version {version}, and this Tercet knows versions up to {VERSION}"),
        )),
        _ => Ok(()),
    }
}
