//! What a journal says went wrong, where and when.

use super::format::{Body, CallError, Entry, Gap, Record, report_in};
use crate::report::{Outcome, Report};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Map, Value};
use std::collections::{BTreeMap, BTreeSet};
use tercet_voter::Digest;

const MOST_DISCREPANCIES: usize = 100;

/// What [`summarize`](super::summarize) found.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// What is wrong with the journal itself, up to 100 things. Empty if it is sound.
    pub discrepancies: Vec<String>,
    /// How many records it has.
    pub records: u64,
    /// The time of its first record.
    pub first: Option<Timestamp>,
    /// The time of its latest record.
    pub last: Option<Timestamp>,
    /// The hash of its last record. A copy kept elsewhere vouches for all the records up to there.
    pub last_hash: Option<Digest>,
    /// Rotation has removed older records.
    pub rotated: bool,
    /// The bytes of a last record that a crash left unfinished.
    pub unfinished_bytes: u64,
    /// How many runtimes wrote to it.
    pub runs: u64,
    /// Those among them that have not shut down: they were killed, or still run.
    pub open_runs: u64,
    /// The digests of their policies.
    pub policies: BTreeSet<Digest>,
    /// The digests of their kernels, by name.
    pub kernels: BTreeMap<String, BTreeSet<Digest>>,
    /// All their launches.
    pub launches: u64,
    /// Those on which all the lanes that the policy asks for agreed at once.
    pub routine: u64,
    /// Those that were short of lanes.
    pub degraded: u64,
    /// Those that fell into a gap, so that only their number is known.
    pub unrecorded: u64,
    /// The ids that were out of service at its end, each with the reason.
    pub out_of_service: BTreeMap<String, String>,
    /// What went wrong or was done about it, in the order in which each first happened.
    pub incidents: Vec<Incident>,
}

/// All the times that one thing happened in one place.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Incident {
    /// The name of an [event](crate::Event) or of a ballot's outcome, `failed_launch`, `error` or
    /// `gap`, with the kind of error or the cause if there is one.
    pub what: String,
    /// The lane, device, kernel or buffer. Empty for the runtime as a whole.
    pub place: String,
    /// How often.
    pub count: u64,
    /// When it first happened.
    pub first: Timestamp,
    /// When it last happened.
    pub last: Timestamp,
    /// The latest reason or message.
    pub detail: String,
}

/// A summary in the making.
#[derive(Default)]
pub(super) struct Tally {
    summary: Summary,
    incidents: BTreeMap<(String, String), Incident>,
    /// Whether each run is open.
    runs: BTreeMap<String, bool>,
}

impl Tally {
    pub fn flag(&mut self, discrepancy: String) {
        if self.summary.discrepancies.len() < MOST_DISCREPANCIES {
            self.summary.discrepancies.push(discrepancy);
        }
    }

    pub fn set_unfinished(&mut self, bytes: u64) {
        self.summary.unfinished_bytes = bytes;
    }

    pub fn add(&mut self, Record { n, run, entry: Entry { time, repeated, body } }: Record) {
        let summary = &mut self.summary;
        summary.records += 1;
        summary.first.get_or_insert(time);
        summary.last = summary.last.max(Some(time));
        match body {
            Body::File { .. } | Body::Continued => {}
            Body::Start(start) => {
                summary.policies.insert(start.policy);
                self.runs.insert(run, true);
                // A runtime says anew what it finds out of service.
                summary.out_of_service.retain(|_, _| repeated);
            }
            Body::Stop => _ = self.runs.insert(run, false),
            Body::Kernel { name, digest, .. } => {
                summary.kernels.entry(name).or_default().insert(digest);
            }
            Body::Counts(counts) => {
                let launches = counts.launches.values().fold(0, |sum, it| it.saturating_add(sum));
                self.count(launches, launches.saturating_sub(counts.degraded), counts.degraded);
                for (kind, count) in counts.errors {
                    self.note(format!("error: {kind}"), "", count, time, "");
                }
            }
            Body::Gap(Gap { launches, others }) => {
                summary.unrecorded = summary.unrecorded.saturating_add(launches);
                self.count(launches, 0, 0);
                let detail = format!("{launches} launches and {others} other records were lost");
                self.note("gap".into(), "", 1, time, &detail);
            }
            Body::Event(fields) => self.add_event(&fields, time, repeated),
            Body::Launch { error, receipt } => match report_in(receipt) {
                Ok(report) => self.add_launch(n, &report, error, time),
                Err(cause) => self.flag(format!("record {n} holds no receipt: {cause}")),
            },
        }
    }

    fn count(&mut self, launches: u64, routine: u64, degraded: u64) {
        let summary = &mut self.summary;
        summary.launches = summary.launches.saturating_add(launches);
        summary.routine = summary.routine.saturating_add(routine);
        summary.degraded = summary.degraded.saturating_add(degraded);
    }

    fn add_event(&mut self, fields: &Map<String, Value>, time: Timestamp, repeated: bool) {
        let text = |keys: &[&str]| keys.iter().find_map(|key| fields.get(*key)?.as_str());
        let (event, detail) = (text(&["event"]).unwrap_or_default(), text(&["reason", "message"]));
        let place = match text(&["id", "lane", "kernel", "name"]) {
            Some(place) => place.into(),
            None => {
                let lanes = fields.get("lanes").and_then(Value::as_array).into_iter().flatten();
                lanes.filter_map(Value::as_str).collect::<Vec<_>>().join(",")
            }
        };
        let (out, detail) = (&mut self.summary.out_of_service, detail.unwrap_or_default());
        match event {
            "degraded" => _ = out.insert(place.clone(), detail.into()),
            "released" => _ = out.remove(&place),
            _ => {}
        }
        if !repeated {
            let what = text(&["cause", "kind", "advice"]).map(|it| format!("{event}: {it}"));
            self.note(what.unwrap_or(event.into()), &place, 1, time, detail);
        }
    }

    fn add_launch(&mut self, n: u64, report: &Report, error: Option<CallError>, time: Timestamp) {
        self.count(1, 0, report.degraded.into());
        for what in report.discrepancies() {
            self.flag(format!("record {n}, launch {}: {what}", report.launch));
        }
        let detail = format!("launch {} of {}", report.launch, report.kernel);
        let is_amiss = |outcome| !matches!(outcome, Outcome::Agreed | Outcome::Unconfirmed);
        for ballot in report.ballots.iter().filter(|ballot| is_amiss(ballot.outcome)) {
            let what = ballot.failure.as_ref().map(|it| format!("failed: {}", it.kind));
            self.note(what.unwrap_or(ballot.outcome.to_string()), &ballot.lane, 1, time, &detail);
        }
        if let Some(CallError { kind, blame, .. }) = error {
            let detail = format!("launch {}; blame: {blame}", report.launch);
            self.note(format!("failed_launch: {kind}"), &report.kernel, 1, time, &detail);
        }
    }

    fn note(&mut self, what: String, place: &str, count: u64, time: Timestamp, detail: &str) {
        let incident = self.incidents.entry((what, place.into())).or_insert_with_key(|key| {
            let ((what, place), detail) = (key.clone(), String::new());
            Incident { what, place, count: 0, first: time, last: time, detail }
        });
        incident.count = incident.count.saturating_add(count);
        (incident.last, incident.detail) = (time, detail.into());
    }

    pub fn finish(self, rotated: bool, last_hash: Option<Digest>) -> Summary {
        let mut incidents: Vec<_> = self.incidents.into_values().collect();
        incidents.sort_by_key(|incident| incident.first);
        let (runs, open_runs) = (self.runs.len(), self.runs.values().filter(|&&it| it).count());
        let (runs, open_runs) = (runs as u64, open_runs as u64);
        Summary { rotated, last_hash, incidents, runs, open_runs, ..self.summary }
    }
}
