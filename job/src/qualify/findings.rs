//! What the experiments showed about one kernel, and what follows from that.

use serde::{Serialize, Serializer};
use serde_json::json;
use std::collections::{BTreeMap, BTreeSet};
use tercet::{Difference, ErrorKind, Tolerance};

/// The advised `attempt` is this many times the slowest run, and at least `MIN_ATTEMPT_MS`.
const MARGIN: f64 = 10.0;
const MIN_ATTEMPT_MS: f64 = 10.0;

/// What the experiments showed about one kernel. It serializes as `tercet qualify --json` shows it.
#[derive(Debug, Default)]
pub struct Findings {
    /// The tolerance that the job gives the kernel.
    pub tolerance: Option<Tolerance>,
    /// The lanes that the kernel was tried on.
    pub lanes: Vec<String>,
    /// How far its answers on one lane are apart. `None` if they are all the same bytes.
    pub between_runs: Option<Difference>,
    /// How far the lanes' answers are apart. `None` if they would agree in an exact vote.
    pub between_lanes: Option<Difference>,
    /// The lanes whose answer differs from the first lane's.
    pub differing_lanes: Vec<String>,
    /// The outputs that have elements which the kernel never writes.
    pub unwritten: BTreeMap<String, Unwritten>,
    /// The outputs that the kernel reads before it writes them, so that it relies on their zeros.
    pub reads_outputs: BTreeSet<String>,
    /// The inputs that the kernel writes.
    pub writes_inputs: BTreeSet<String>,
    /// Whether the kernel reads or writes outside its buffers, or traps.
    pub out_of_bounds: bool,
    /// The buffers outside which the kernel reads.
    pub reads_outside: BTreeSet<String>,
    /// Whether the kernel reads work-group memory that it has not written.
    pub reads_local_memory: bool,
    /// Whether the kernel keeps state that outlives a call.
    pub keeps_state: bool,
    /// The kind and the message of each error that a launch failed with.
    pub failures: Vec<(ErrorKind, String)>,
    /// The time of the slowest run.
    pub slowest_us: f64,
    launches_per_attempt: u64,
}

/// The elements of an output that a kernel never writes.
#[derive(Debug, Serialize)]
pub struct Unwritten {
    /// How many elements are never written.
    pub count: u64,
    /// How many elements the output has.
    pub of: u64,
    /// The index of the first that is never written.
    pub first: u64,
}

impl Findings {
    pub(super) fn new(tolerance: Option<Tolerance>, launches_per_attempt: u64) -> Self {
        Self { tolerance, launches_per_attempt, ..Self::default() }
    }

    pub(super) fn note_difference_between_runs(&mut self, difference: Option<Difference>) {
        merge(&mut self.between_runs, difference);
    }

    pub(super) fn note_difference_on_lane(&mut self, lane: &str, difference: Option<Difference>) {
        merge(&mut self.between_lanes, difference);
        if difference.is_some() && !self.differing_lanes.iter().any(|other| other == lane) {
            self.differing_lanes.push(lane.into());
        }
    }

    /// Whether answers that differ by so much would agree in this kernel's votes.
    pub(super) fn tolerates(&self, difference: Option<Difference>) -> bool {
        difference.is_none_or(|difference| self.tolerance.is_some() && difference.is_close())
    }

    /// Whether the runs on each lane agree, up to the tolerance.
    pub(super) fn is_repeatable(&self) -> bool {
        self.tolerates(self.between_runs)
    }

    /// A tolerance that covers every difference seen, if there is one and rounding explains it.
    pub fn advised_tolerance(&self) -> Option<Tolerance> {
        let mut all = self.between_runs;
        merge(&mut all, self.between_lanes);
        all?.suggested_tolerance()
    }

    /// A value for the policy's `[deadline] attempt` that leaves the kernel ample time.
    pub fn advised_attempt(&self) -> String {
        let attempt_ms = self.slowest_us * self.launches_per_attempt as f64 * MARGIN / 1000.0;
        format!("{:.0}ms", attempt_ms.max(MIN_ATTEMPT_MS).ceil())
    }

    /// Why a vote on this kernel cannot be trusted. `None` if the kernel qualifies.
    pub fn disqualification(&self) -> Option<(ErrorKind, String)> {
        if let Some(failure) = self.failures.first() {
            return Some(failure.clone());
        }
        if let Some(why) = self.hidden_input() {
            return Some((ErrorKind::KernelFault, why));
        }
        let (kind, what) = if !self.is_repeatable() {
            (ErrorKind::Nondeterministic, "its answer changes from run to run")
        } else if !self.tolerates(self.between_lanes) {
            (ErrorKind::Numerics, "the lanes' answers differ")
        } else {
            return None;
        };
        let advice = match self.advised_tolerance() {
            Some(tolerance) => format!("give it `tolerance = {tolerance}`"),
            None => "that is more than rounding explains, so look for a race, or for work-group \
                     memory that is read before it is written"
                .into(),
        };
        Some((kind, format!("{what}; {advice}")))
    }

    /// What the kernel's answer depends on, besides its arguments.
    fn hidden_input(&self) -> Option<String> {
        Some(if self.reads_local_memory {
            "it reads work-group (local) memory that it has not written; clear that first".into()
        } else if self.keeps_state {
            "it keeps state that outlives a call, which no vote or rollback covers; keep that in \
             an `inout` buffer"
                .into()
        } else if !self.out_of_bounds {
            return None;
        } else if self.reads_outside.is_empty() {
            "it reads outside its buffers".into()
        } else {
            let names: Vec<_> = self.reads_outside.iter().map(|name| format!("`{name}`")).collect();
            format!("it reads outside {}", names.join(", "))
        })
    }
}

fn merge(total: &mut Option<Difference>, difference: Option<Difference>) {
    if let Some(difference) = difference {
        total.get_or_insert_default().merge(&difference);
    }
}

impl Serialize for Findings {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let document = json!({
            "ok": self.disqualification().is_none(),
            "lanes": self.lanes,
            "deterministic": self.between_runs.is_none(),
            "between_runs": self.between_runs,
            "between_lanes": self.between_lanes,
            "differing_lanes": self.differing_lanes,
            "unwritten": self.unwritten,
            "reads_outputs": self.reads_outputs,
            "writes_inputs": self.writes_inputs,
            "out_of_bounds": self.out_of_bounds,
            "reads_outside": self.reads_outside,
            "reads_local_memory": self.reads_local_memory,
            "keeps_state": self.keeps_state,
            "failures": self.failures.iter().map(|(_, message)| message).collect::<Vec<_>>(),
            "slowest_us": self.slowest_us,
            "tolerance": self.advised_tolerance().map(|tolerance| tolerance.to_string()),
            "attempt": self.advised_attempt(),
        });
        document.serialize(serializer)
    }
}
