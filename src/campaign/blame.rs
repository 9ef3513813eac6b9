//! What the runtime should say about each fault. `docs/reference/campaigns.md` has the same table.

use crate::driver::faults::Observations;
use crate::inject::{Fault, FaultKind, Recurrence, Victim};
use crate::{Blame, ErrorKind, Event};
use tercet_core::{Lane, Share, Topology, Unit};
use tercet_policies::Cause;
use tercet_worker::inject::Strikes;

/// All that was seen of one run.
pub(super) struct Evidence {
    pub observed: Observations,
    pub strikes: Strikes,
    pub at_rest: bool,
    /// The runtime takes no more work.
    pub stopped: bool,
}

impl Evidence {
    /// Whether some lane was seen to be wrong, or to fail.
    pub fn has_bad_lane(&self) -> bool {
        let names_a_lane =
            |e: &Event| matches!(e, Event::Finding { .. } | Event::WorkerLost { .. });
        !self.observed.records.is_empty() || self.observed.events.iter().any(names_a_lane)
    }
}

/// One thing that the runtime said about a lane or device, or with no place about the launch.
#[derive(Clone, Copy, PartialEq)]
enum Sign {
    Found(Cause),
    WorkerEnded,
    DeviceLost,
    OutOfMemory,
    Sensed,
    Latched,
    /// Any other failure of a lane.
    Failed,
}

/// The signs of which one must be given, and those that may be given besides.
fn expected(fault: &Fault) -> (&'static [Sign], &'static [Sign]) {
    use Cause::{DataDependent, Memory, Persistent, Transfer, Transient, WorkerLost};
    use FaultKind as Kind;
    use Recurrence::Intermittent;
    use Sign::*;
    match (fault.kind.victim(), fault.kind, fault.recurrence) {
        (Victim::Output | Victim::Kernel, _, Recurrence::Persistent) => (&[Found(Persistent)], &[]),
        (Victim::Hasher | Victim::Memory | Victim::Transfer, _, Recurrence::Persistent) => {
            (&[Found(Persistent)], &[Found(Memory), Found(Transfer), Failed])
        }
        // An intermittent fault may strike the known-answer test too.
        (Victim::Memory, _, Intermittent(_)) => (&[Found(Memory), Found(Persistent)], &[Failed]),
        (Victim::Transfer, _, Intermittent(_)) => {
            (&[Found(Transfer), Found(Persistent)], &[Failed])
        }
        (Victim::Memory, ..) => (&[Found(Memory)], &[Failed]),
        (Victim::Transfer, ..) => (&[Found(Transfer)], &[Failed]),
        (Victim::Output | Victim::Kernel | Victim::Hasher, _, how) => match how {
            Recurrence::Transient => (&[Found(Transient)], &[]),
            Intermittent(_) => (&[Found(Transient), Found(DataDependent), Found(Persistent)], &[]),
            _ => (&[Found(DataDependent)], &[]),
        },
        (_, Kind::GarbledBallot, _) => {
            (&[WorkerEnded, Found(Transient), Found(DataDependent)], &[Found(WorkerLost)])
        }
        (_, Kind::Lost, _) => (&[DeviceLost], &[]),
        (_, Kind::OutOfMemory, _) => (&[OutOfMemory], &[]),
        (Victim::Ballot | Victim::Lane, ..) => (&[WorkerEnded], &[Found(WorkerLost)]),
        (Victim::Sensors, ..) => (&[Sensed], &[WorkerEnded, Found(WorkerLost)]),
        (Victim::Voter, ..) => (&[Latched], &[]),
        // Anything may follow from these, so their blame is not judged.
        (Victim::Device | Victim::Coordinator | Victim::Worker, ..) => (&[], &[]),
    }
}

fn of_failure(kind: ErrorKind) -> Sign {
    match kind {
        ErrorKind::WorkerLost | ErrorKind::Timeout => Sign::WorkerEnded,
        ErrorKind::DeviceLost => Sign::DeviceLost,
        ErrorKind::Resources => Sign::OutOfMemory,
        _ => Sign::Failed,
    }
}

/// Every sign, with the lane or device that it was about.
fn signs(evidence: &Evidence, topology: &Topology) -> Vec<(Sign, Option<Unit>)> {
    let mut signs = Vec::new();
    for event in &evidence.observed.events {
        match event {
            Event::Finding { lane, cause, .. } => {
                signs.push((Sign::Found(*cause), topology.unit(lane)));
            }
            Event::WorkerLost { lanes, kind, .. } => {
                signs.extend(lanes.iter().map(|lane| (of_failure(*kind), topology.unit(lane))));
            }
            Event::Xid { id, .. } | Event::Advised { id, .. } => {
                signs.push((Sign::Sensed, topology.unit(id)));
            }
            Event::Latched { .. } => signs.push((Sign::Latched, None)),
            _ => {}
        }
    }
    let entries = evidence.observed.records.iter().flat_map(|record| &record.entries);
    signs.extend(entries.filter_map(|entry| {
        Some((of_failure(entry.failure()?.kind), Some(Unit::Lane(entry.lane.id))))
    }));
    signs
}

/// Whether a sign about `other` is fair when the fault struck `struck`.
fn shares_its_fate(fault: &Fault, sign: Sign, struck: &Lane, other: &Lane) -> bool {
    match sign {
        _ if fault.kind == FaultKind::Lost || fault.kind.victim() == Victim::Sensors => {
            other.device == struck.device
        }
        Sign::WorkerEnded | Sign::Found(Cause::WorkerLost) => other.worker == struck.worker,
        _ => other.id == struck.id,
    }
}

/// Right means that the runtime gave a sign that the table asks for, none that it does not allow,
/// and none about a lane that the fault left alone; and that no error blamed the kernel.
pub(super) fn blame_is_right(fault: &Fault, evidence: &Evidence, topology: &Topology) -> bool {
    let ((needed, allowed), signs) = (expected(fault), signs(evidence, topology));
    // One that comes and goes may fail a test, and pass it in the fresh worker.
    let may_pass = matches!(fault.recurrence, Recurrence::Intermittent(_));
    let is_fair = |&(sign, unit): &(Sign, Option<Unit>)| {
        let is_struck = |other: &Lane| {
            evidence.strikes.lanes.iter().any(|struck| shares_its_fate(fault, sign, struck, other))
        };
        let in_place = |unit: Unit| topology.lanes.iter().filter(|l| unit.covers(l)).all(is_struck);
        let is_allowed =
            allowed.contains(&sign) || (may_pass && sign == Sign::Found(Cause::WorkerState));
        (needed.contains(&sign) || is_allowed) && unit.is_none_or(in_place)
    };
    signs.iter().any(|(sign, _)| needed.contains(sign))
        && signs.iter().all(is_fair)
        && evidence.observed.errors.iter().all(|&(_, blame)| blame != Blame::Kernel)
}

/// A whole device may go only for a fault of the device, or of a lane that is all of it.
pub(super) fn quarantine_is_right(
    id: &str,
    fault: &Fault,
    strikes: &Strikes,
    topology: &Topology,
) -> bool {
    let of_device = fault.kind.victim() == Victim::Sensors;
    strikes.lanes.iter().any(|struck| match topology.unit(id) {
        Some(Unit::Lane(lane)) => lane == struck.id,
        Some(device) => device.covers(struck) && (of_device || struck.share == Share::Whole),
        None => false,
    })
}
