//! Makes a launch's report from the scheduler's record of it.

use super::{
    BallotReport, BufferDetails, Dependency, Details, FailureReport, FindingReport, Outcome,
    RecoveryReport, Report, SharedReport, Verdict,
};
use crate::devices::LaneLayout;
use std::collections::BTreeMap;
use std::time::Duration;
use tercet_core::{Diagnosis, Element, Entry, Operand, Part, Record, Unit, Work};
use tercet_voter::{Digest, Separation};
use tercet_worker::without_worker_output;

fn micros(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1000.0
}

impl Verdict {
    pub(crate) fn of(record: &Record) -> Self {
        match record.winner {
            Some(_) if record.last_attempt().count() == 1 => Self::Unchecked,
            Some(_) if record.is_unanimous() => Self::Unanimous,
            Some(_) => Self::Majority,
            None => Self::None,
        }
    }
}

impl Outcome {
    pub(crate) fn of(record: &Record, entry: &Entry) -> Self {
        match entry.part {
            Part::Voted(_) if record.agreed(entry) => Self::Agreed,
            Part::Voted(_) if is_contradicted(record, entry) => Self::Dissented,
            Part::Voted(_) => Self::Unconfirmed,
            Part::Failed(_) => Self::Failed,
            Part::Silent => Self::Late,
        }
    }
}

/// Whether anything speaks against a ballot that did not win.
fn is_contradicted(record: &Record, entry: &Entry) -> bool {
    let attempt = || record.entries.iter().filter(|other| other.attempt == entry.attempt);
    let mut answers = attempt().filter_map(Entry::digests).chain(record.winner.as_deref());
    let is_outvoted = record.winner.is_some() && entry.attempt == record.attempts;
    // Under a tolerance, other digests mean nothing until a comparison says so.
    let is_far = |other: &Entry| other.difference.as_ref().is_some_and(|it| !it.is_close());
    is_outvoted
        || (answers.any(|answer| Some(answer) != entry.digests())
            && (!record.tolerant || attempt().any(is_far)))
}

/// What could have made the lanes that agreed all wrong in one way.
fn shared_by_winners(record: &Record, layout: &LaneLayout) -> Vec<SharedReport> {
    let winners = || record.last_attempt().filter(|entry| record.agreed(entry));
    let mut groups = BTreeMap::<_, (&str, Vec<String>)>::new();
    for Entry { lane, .. } in winners() {
        let Some(offer) = layout.offer(lane.id) else { continue };
        let machine = &layout.host_of(lane).machine;
        let has_neighbour = winners().any(|Entry { lane: other, .. }| {
            other.host != lane.host && layout.host_of(other).machine.id == machine.id
        });
        let by_name = |what, name| (what, str::as_bytes(name), name);
        let parts = [
            Some(by_name(Dependency::Driver, &offer.driver)),
            offer.compiler.as_deref().ok().map(|compiler| by_name(Dependency::Compiler, compiler)),
            offer.host_memory.then_some((Dependency::HostMemory, &machine.id, "the host's memory")),
            has_neighbour.then_some((Dependency::Machine, &machine.id, &machine.name)),
        ];
        for (what, key, name) in parts.into_iter().flatten() {
            let (_, lanes) = groups.entry((what, key)).or_insert((name, Vec::new()));
            lanes.push(layout.topology.name(Unit::Lane(lane.id)).into());
        }
    }
    // One lane in this host's memory already shares it, with the voter and the checkpoint.
    let home = (Dependency::HostMemory, &layout.home.machine.id[..]);
    groups.retain(|key, (_, lanes)| lanes.len() > 1 || *key == home);
    let report = |((what, _), (name, lanes)): (_, (&str, _))| SharedReport {
        what,
        name: name.into(),
        lanes,
    };
    groups.into_iter().map(report).collect()
}

fn details_of((work, kernels): &(Work, Vec<Digest>)) -> Details {
    let buffer = |(at, operand): (usize, &Operand)| BufferDetails {
        bytes: operand.len,
        dtype: match operand.element {
            Element::Record(size) => format!("struct{size}"),
            number => number.name().into(),
        },
        blake3: operand.base.map(|base| base.digest),
        shape: work.shapes.get(at).map(|shape| shape.to_vec()),
        scratch: operand.scratch,
        resizable: operand.resizable,
    };
    Details {
        kernels: kernels.clone(),
        groups: work.steps.iter().map(|step| step.range.local).collect(),
        buffers: work.operands.iter().enumerate().map(buffer).collect(),
    }
}

pub(crate) fn report_of(record: &Record, layout: &LaneLayout) -> Report {
    let topology = &layout.topology;
    // Two buffers may have one name, and neither may hide the other.
    let mut names: Vec<String> = Vec::new();
    for (at, name) in record.outputs.iter().enumerate() {
        let is_taken = names.iter().any(|other| **other == **name);
        names.push(if is_taken { format!("{name}#{at}") } else { name.to_string() });
    }
    let by_name = |digests: Option<&[Digest]>| -> BTreeMap<_, _> {
        names.iter().cloned().zip(digests.unwrap_or_default().iter().copied()).collect()
    };
    let ballot = |entry: &Entry| {
        let (lane, device) = (
            topology.name(Unit::Lane(entry.lane.id)),
            topology.name(Unit::Device(entry.lane.device)),
        );
        let elapsed_us = match &entry.part {
            Part::Voted(answer) => Some(micros(answer.elapsed)),
            Part::Failed(_) | Part::Silent => None,
        };
        BallotReport {
            attempt: entry.attempt,
            lane: lane.into(),
            device: device.into(),
            backend: topology.backend(&entry.lane).into(),
            member: match record.separation {
                Separation::Host => &layout.host_of(&entry.lane).name,
                Separation::Device => device,
                Separation::Partition | Separation::Shared => lane,
            }
            .into(),
            generation: entry.generation,
            outcome: Outcome::of(record, entry),
            digests: by_name(entry.digests()),
            other_nans: !record.tolerant
                && record.agreed(entry)
                && entry.choice() != entry.digests(),
            elapsed_us,
            difference: entry.difference.as_deref().copied(),
            failure: entry.failure().map(|f| FailureReport {
                kind: f.kind,
                message: without_worker_output(&f.message),
            }),
        }
    };
    let finding = |Diagnosis { lane, finding, differences }: &Diagnosis| FindingReport {
        lane: topology.name(Unit::Lane(lane.id)).into(),
        blame: finding.blame,
        cause: finding.cause.name().into(),
        sanction: finding.sanction.name().into(),
        differences: differences
            .iter()
            .filter_map(|(at, ranges)| Some((names.get(*at)?.clone(), ranges.clone())))
            .collect(),
    };
    Report {
        launch: record.launch,
        kernel: record.kernels.join("+"),
        verdict: Verdict::of(record),
        separation: record.separation,
        degraded: record.degraded,
        unidentified_code: record.has_closure,
        tolerant: record.tolerant,
        device_floats: record.device_floats,
        attempts: record.attempts,
        quorum: record.quorum,
        work: record.work,
        details: record.kept_work.as_deref().map(details_of),
        outputs: by_name(record.winner.as_deref()),
        ballots: record.entries.iter().map(ballot).collect(),
        shared: shared_by_winners(record, layout),
        recovery: record
            .recovery
            .iter()
            .map(|&(attempt, kind, action)| RecoveryReport { attempt, kind, action })
            .collect(),
        findings: record.diagnoses.iter().map(finding).collect(),
        queued_us: micros(record.queued),
        quorum_us: micros(record.to_quorum),
    }
}
