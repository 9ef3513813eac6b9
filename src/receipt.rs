//! The handle to a launch's record.

use crate::driver::Shared;
use crate::layout::Layout;
use crate::report::{
    BallotReport, Dependency, FailureReport, FindingReport, Outcome, RecoveryReport, Report,
    SharedReport, Verdict,
};
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tercet_backends::WorkerSpec;
use tercet_core::{Diagnosis, Entry, Part, Record, Ticket, Unit};
use tercet_voter::{Digest, Separation};

pub(crate) type RecordCell = OnceLock<Record>;

/// What a launch gives. A launch returns as soon as a quorum agrees, so its record may still be
/// waiting for a late ballot, or for the examination of a lane that dissented.
///
/// A look at it waits for the complete record, but for at most half of the time that the launch
/// left of its deadline, and in a cycle a quarter. It then sees the record as it
/// stands, with each silent lane as `late`. [`wait`](Self::wait) first to see all of it.
#[derive(Clone, Debug)]
pub struct Receipt {
    shared: Arc<Shared>,
    record: Arc<RecordCell>,
    ticket: Ticket,
    /// Until when a look waits for the complete record.
    patient_until: Duration,
}

impl Receipt {
    pub(crate) fn new(
        shared: Arc<Shared>,
        record: Arc<RecordCell>,
        ticket: Ticket,
        patient_until: Duration,
    ) -> Self {
        Self { shared, record, ticket, patient_until }
    }

    /// Whether the record is complete.
    pub fn is_settled(&self) -> bool {
        self.record.get().is_some()
    }

    /// Waits until the record is complete. A silent lane is waited for ten times as long as the
    /// quorum took, and at least a second.
    pub fn wait(&self) {
        self.wait_until(Duration::MAX);
    }

    fn wait_until(&self, until: Duration) {
        if !self.is_settled() {
            self.shared
                .block_on(until, |driver, now, waker| self.settled_by(driver, now, until, waker));
        }
    }

    /// Waits as long as a look at the record would, but gives false if the runtime's
    /// [`interrupt`](crate::Builder::interrupt) cuts that short.
    pub fn wait_unless_interrupted(&self) -> bool {
        let until = self.patient_until;
        let step =
            |driver: &mut _, now, waker: Option<&_>| self.settled_by(driver, now, until, waker);
        self.is_settled()
            || self.shared.block_unless_interrupted(self.shared.now(), until, step).is_some()
    }

    /// [`wait`](Self::wait), for async code.
    pub async fn settled(&self) {
        std::future::poll_fn(|context| {
            let settled = self.shared.with(|driver, now| {
                self.settled_by(driver, now, Duration::MAX, Some(context.waker()))
            });
            settled.map_or(std::task::Poll::Pending, std::task::Poll::Ready)
        })
        .await;
    }

    fn settled_by(
        &self,
        driver: &mut crate::driver::Driver,
        now: Duration,
        until: Duration,
        waker: Option<&std::task::Waker>,
    ) -> Option<()> {
        let over = self.is_settled() || driver.is_closed() || now >= until;
        if !over {
            driver.look_on(waker, until);
        }
        over.then_some(())
    }

    fn look<T>(&self, at: impl FnOnce(&Record) -> T) -> T {
        self.wait_until(self.patient_until);
        if let Some(record) = self.record.get() {
            return at(record);
        }
        // Ballots that have arrived are taken in first.
        self.shared.with(|_, _| ());
        let open = self.shared.with(|driver, _| driver.engine.open_record(self.ticket).cloned());
        // Both are missing only if the scheduler panicked, and then nothing is known.
        at(self.record.get().unwrap_or(&open.unwrap_or_default()))
    }

    /// How the last vote ended.
    pub fn verdict(&self) -> Verdict {
        self.look(Verdict::of)
    }

    /// Whether all the lanes that the policy asks for gave one answer at the first attempt, with
    /// nothing else to report. If it asks for one lane, that answer is still
    /// [unchecked](Verdict::Unchecked).
    pub fn is_routine(&self) -> bool {
        self.look(|record| {
            record.is_unanimous()
                && !record.degraded
                && record.recovery.is_empty()
                && record.diagnoses.is_empty()
        })
    }

    /// The record.
    pub fn report(&self) -> Report {
        self.look(|record| report(record, &self.shared.layout()))
    }
}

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
fn shared_by_winners(record: &Record, layout: &Layout) -> Vec<SharedReport> {
    let winners = || record.last_attempt().filter(|entry| record.agreed(entry));
    let mut groups = BTreeMap::<_, (&str, Vec<String>)>::new();
    for Entry { lane, .. } in winners() {
        let Some(WorkerSpec { offer, .. }) = layout.workers.get(lane.worker.0 as usize) else {
            continue;
        };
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

fn report(record: &Record, layout: &Layout) -> Report {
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
                message: crate::without_worker_output(&f.message),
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
        tolerant: record.tolerant,
        attempts: record.attempts,
        quorum: record.quorum,
        work: record.work,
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
