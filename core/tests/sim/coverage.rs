//! Counts the recovery branches that were reached, so that no check passes for want of a case.

use std::collections::BTreeMap;
use tercet_core::{Notice, Part, Record};
use tercet_policies::{Action, Cause, ErrorKind, Sanction};
use tercet_voter::Separation;

type Branch = (&'static str, &'static str);

const NAMED: &[(&str, &[&str])] = &[
    ("task", &["rerun", "replay", "silent run", "on a half", "open", "copy"]),
    ("queue", &["other", "urgent"]),
    ("damaged", &["upload", "read-back", "host copy"]),
    ("salvage", &["kept", "dropped"]),
    ("call", &["review", "share", "transaction", "overtook", "waited for room"]),
    ("restart", &["released"]),
    ("notice", &["worker replaced"]),
    ("launch", &["endorsed", "other NaNs"]),
    ("guarantee", &["strong", "basic"]),
    ("blame", &["caller", "kernel", "hardware", "host", "unknown"]),
    ("launch", &["unanimous", "masked", "retried", "widened", "degraded", "late", "repaired"]),
    ("notice", &["strike taken back", "quarantined", "probation", "released", "common cause"]),
];

#[derive(Debug, Default)]
pub struct Coverage(pub BTreeMap<Branch, u64>);

impl Coverage {
    pub fn hit(&mut self, group: &'static str, name: &'static str) {
        *self.0.entry((group, name)).or_default() += 1;
    }

    pub fn add(&mut self, other: &Self) {
        other.0.iter().for_each(|(&branch, count)| *self.0.entry(branch).or_default() += count);
    }

    pub fn count_notice(&mut self, notice: &Notice) {
        match notice {
            Notice::Recovering { action, .. } => self.hit("action", action.name()),
            Notice::Found(_, finding) => {
                self.hit("cause", finding.cause.name());
                self.hit("sanction", finding.sanction.name());
            }
            Notice::StrikeTakenBack(_) => self.hit("notice", "strike taken back"),
            Notice::Quarantined(..) => self.hit("notice", "quarantined"),
            Notice::Probation(_) => self.hit("notice", "probation"),
            Notice::Released(_) => self.hit("notice", "released"),
            Notice::WorkerReplaced(_) => self.hit("notice", "worker replaced"),
            Notice::QueueRefused(..) => self.hit("notice", "queue refused"),
            Notice::BuildFailed(..) => self.hit("notice", "build failed"),
            Notice::CommonCause => self.hit("notice", "common cause"),
            _ => {}
        }
    }

    pub fn count_record(&mut self, record: &Record, replicas: usize) {
        if record.winner.is_none() {
            return;
        }
        self.hit("separation", record.separation.name());
        let repaired = record.diagnoses.iter().any(|d| !d.differences.is_empty());
        let facts = [
            ("unanimous", record.is_unanimous()),
            ("masked", !record.is_unanimous() && record.attempts == 1),
            ("retried", record.attempts > 1),
            ("widened", record.last_attempt().count() > replicas),
            ("degraded", record.degraded),
            ("late", record.last_attempt().any(|entry| entry.part == Part::Silent)),
            ("repaired", repaired),
            ("endorsed", record.last_attempt().any(|entry| entry.endorsed.is_some())),
            (
                "other NaNs",
                !record.tolerant && record.last_attempt().any(|it| it.endorsed.is_some()),
            ),
        ];
        facts.iter().filter(|(_, holds)| *holds).for_each(|(name, _)| self.hit("launch", name));
    }

    /// The branches that were never reached.
    pub fn missed(&self) -> Vec<Branch> {
        // Only a sabotaged voter gives an internal error.
        let possible =
            |kind: &&ErrorKind| cfg!(feature = "inject") || **kind != ErrorKind::Internal;
        (NAMED.iter().flat_map(|&(group, names)| names.iter().map(move |&name| (group, name))))
            .chain(ErrorKind::ALL.iter().filter(possible).map(|kind| ("error", kind.name())))
            .chain(Action::ALL.iter().map(|action| ("action", action.name())))
            .chain(Cause::ALL.iter().map(|cause| ("cause", cause.name())))
            .chain(Sanction::ALL.iter().map(|sanction| ("sanction", sanction.name())))
            .chain(Separation::WIDEST_FIRST.map(|level| ("separation", level.name())))
            .filter(|branch| !self.0.contains_key(branch))
            .collect()
    }
}
