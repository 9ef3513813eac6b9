//! One trial, and how it is judged.

use super::blame::{Evidence, blame_is_right, quarantine_is_right};
use crate::Event;
use crate::inject::Fault;
use serde::Serialize;
use std::time::Duration;
use tercet_core::{Topology, Unit};
use tercet_policies::named_enum;

/// The most events that a trial keeps.
const MOST_EVENTS: usize = 32;

named_enum! {
    /// How a trial ended, by its outputs' bytes against the golden ones.
    pub enum Outcome {
        /// The bytes are right, and no lane was seen to be wrong.
        Benign = "benign",
        /// The bytes are right, though a lane was wrong or failed.
        Corrected = "corrected",
        /// The workload got an error.
        Detected = "detected",
        /// The workload's process ended.
        Crashed = "crashed",
        /// The workload's process gave neither bytes nor an error in time.
        Hung = "hung",
        /// The bytes are wrong, and there was no error.
        Silent = "silent",
    }
}

named_enum! {
    /// What should not have happened in a trial, the worst first.
    pub enum Flaw {
        /// Wrong bytes were handed over.
        Silent = "silent",
        /// The workload hung, and the heartbeat went on.
        UnnoticedHang = "unnoticed_hang",
        /// The runtime did not come to rest afterwards.
        Restless = "restless",
        /// A lane or device that the fault did not strike was quarantined.
        FalseQuarantine = "false_quarantine",
        /// Damage to one lane's data, or an upset outside the coordinator, ended in an error.
        Uncorrected = "uncorrected",
        /// What the runtime said does not fit the fault.
        WrongBlame = "wrong_blame",
    }
}

/// One fault, and what came of it.
#[derive(Clone, Debug, Serialize)]
pub struct Trial {
    /// Its number, from 0.
    pub trial: u64,
    /// The fault, as `--inject` takes it.
    pub fault: Fault,
    /// The ids of the lanes that it struck, or the bit that it flipped in a process.
    pub struck: Vec<String>,
    /// How it ended.
    pub outcome: Outcome,
    /// What should not have happened.
    pub flaws: Vec<Flaw>,
    /// Whether blame was right. `None` if there was nothing to blame, and nothing was.
    pub blame_right: Option<bool>,
    /// Microseconds from the injection until the runtime first reported anything.
    pub detection_us: Option<f64>,
    /// Microseconds from the injection until the workload had its outputs or its error.
    pub result_us: f64,
    /// The workload's error.
    pub error: Option<String>,
    /// The first events that a listener would have heard.
    pub events: Vec<Event>,
    /// Its place in the mix.
    #[serde(skip)]
    pub(super) row: usize,
}

impl Trial {
    /// `right` is whether the outputs were the golden ones, or the error that came instead.
    pub(super) fn judge(
        (trial, row, fault): (u64, usize, Fault),
        right: Result<bool, String>,
        ended: Duration,
        evidence: &Evidence,
        topology: &Topology,
    ) -> Self {
        let Evidence { observed, strikes, at_rest, .. } = evidence;
        let outcome = match right {
            Ok(true) if evidence.has_bad_lane() => Outcome::Corrected,
            Ok(true) => Outcome::Benign,
            Ok(false) => Outcome::Silent,
            Err(_) => Outcome::Detected,
        };
        let blame_right = (outcome != Outcome::Benign || observed.alarmed.is_some())
            .then(|| blame_is_right(&fault, evidence, topology));
        let is_false = |event: &Event| {
            matches!(event, Event::Quarantined { id, .. }
                if !quarantine_is_right(id, &fault, strikes, topology))
        };
        let is_single = fault.kind.damages_data() && strikes.lanes.len() == 1;
        let flaws = [
            (Flaw::Silent, outcome == Outcome::Silent),
            (Flaw::Restless, !at_rest),
            (Flaw::FalseQuarantine, observed.events.iter().any(is_false)),
            (Flaw::Uncorrected, is_single && outcome == Outcome::Detected),
            (Flaw::WrongBlame, blame_right == Some(false)),
        ];
        let since = |moment: Duration| {
            moment.saturating_sub(strikes.first.unwrap_or(moment)).as_nanos() as f64 / 1e3
        };
        Self {
            trial,
            fault,
            struck: strikes.lanes.iter().map(|l| topology.name(Unit::Lane(l.id)).into()).collect(),
            outcome,
            flaws: flaws.into_iter().filter_map(|(flaw, holds)| holds.then_some(flaw)).collect(),
            blame_right,
            detection_us: observed.alarmed.map(since),
            result_us: since(ended),
            error: right.err(),
            events: observed.events.iter().take(MOST_EVENTS).cloned().collect(),
            row,
        }
    }

    /// As a trial of the control, which promises nothing and blames nobody.
    pub(super) fn into_control(self) -> Self {
        Self { flaws: Vec::new(), blame_right: None, ..self }
    }
}
