//! What the experiments showed about one kernel, and what follows from that.

use serde::Serialize;
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};
use tercet::{Difference, ErrorKind, Tolerance};

/// An attempt is advised this many times the slowest run, and at least `LEAST_ATTEMPT_MS`.
const MARGIN: f64 = 10.0;
const LEAST_ATTEMPT_MS: f64 = 10.0;

/// How far some answers are apart. `None` while they are all the same bytes.
#[derive(Default, Serialize)]
pub struct Spread(pub Option<Difference>);

impl Spread {
    pub fn add(&mut self, difference: Option<Difference>) {
        difference.iter().for_each(|difference| self.0.get_or_insert_default().merge(difference));
    }

    fn describe(&self) -> Option<String> {
        let Difference { abs, rel, unbridgeable, .. } = self.0?;
        if abs == 0.0 && unbridgeable > 0 {
            return Some("in integers, NaNs or infinities".into());
        }
        let exact = if unbridgeable > 0 { ", and in integers, NaNs or infinities" } else { "" };
        Some(format!("up to {abs:.1e} ({rel:.1e} relative){exact}"))
    }
}

#[derive(Serialize)]
struct Unwritten {
    count: u64,
    of: u64,
    first: u64,
}

#[derive(Default)]
pub struct Findings {
    /// The one that the job gives it.
    pub tolerance: Option<Tolerance>,
    /// Those that it was tried on.
    pub lanes: Vec<String>,
    pub between_runs: Spread,
    pub between_lanes: Spread,
    pub differing_lanes: Vec<String>,
    unwritten: BTreeMap<String, Unwritten>,
    pub reads_outputs: BTreeSet<String>,
    pub writes_inputs: BTreeSet<String>,
    pub out_of_bounds: bool,
    /// The buffers outside which it reads.
    pub reads_outside: BTreeSet<String>,
    /// It reads work-group memory that it has not written.
    pub reads_local_memory: bool,
    pub keeps_state: bool,
    pub failures: Vec<(ErrorKind, String)>,
    pub slowest_us: f64,
}

fn listed(names: Vec<String>, none: &str) -> String {
    if names.is_empty() { none.into() } else { names.join(", ") }
}

fn quoted(names: &BTreeSet<String>) -> Vec<String> {
    names.iter().map(|name| format!("`{name}`")).collect()
}

impl Findings {
    pub fn new(tolerance: Option<Tolerance>) -> Self {
        Self { tolerance, ..Self::default() }
    }

    pub fn note_unwritten(&mut self, buffer: &str, first: u64, count: u64, of: u64) {
        self.unwritten.entry(buffer.into()).or_insert(Unwritten { count, of, first });
    }

    pub fn is_covered(&self, spread: &Spread) -> bool {
        spread.0.is_none_or(|difference| self.tolerance.is_some() && difference.is_close())
    }

    fn advised_tolerance(&self) -> Option<Tolerance> {
        let mut all = Spread(self.between_runs.0);
        all.add(self.between_lanes.0);
        all.0?.suggested_tolerance()
    }

    /// What its answer depends on, besides its arguments.
    fn hidden_input(&self) -> Option<String> {
        Some(if self.reads_local_memory {
            "it reads work-group (local) memory that it has not written; clear that first".into()
        } else if self.keeps_state {
            "it keeps state that outlives a call, which no vote or rollback covers; keep that in \
             an `inout` buffer"
                .into()
        } else if self.out_of_bounds {
            format!("it reads outside {}", listed(quoted(&self.reads_outside), "its buffers"))
        } else {
            return None;
        })
    }

    /// Why a vote on this kernel cannot be trusted, if it cannot.
    pub fn objection(&self) -> Option<(ErrorKind, String)> {
        let advice = match self.advised_tolerance() {
            Some(tolerance) => format!("give it `tolerance = {tolerance}`"),
            None => "that is more than rounding explains, so look for a race, or for work-group \
                     memory that is read before it is written"
                .into(),
        };
        let fault = self.hidden_input().map(|why| (ErrorKind::KernelFault, why));
        self.failures.first().cloned().or(fault).or_else(|| {
            match self.is_covered(&self.between_runs) {
                false => Some((
                    ErrorKind::Nondeterministic,
                    format!("its answer changes from run to run; {advice}"),
                )),
                true if self.is_covered(&self.between_lanes) => None,
                true => Some((ErrorKind::Numerics, format!("the lanes' answers differ; {advice}"))),
            }
        })
    }

    /// `runs` is how often it runs within one attempt.
    fn advised_attempt(&self, runs: u64) -> String {
        format!(
            "{:.0}ms",
            (self.slowest_us * runs as f64 * MARGIN / 1000.0).max(LEAST_ATTEMPT_MS).ceil()
        )
    }

    pub fn document(&self, runs: u64) -> Value {
        json!({
            "ok": self.objection().is_none(),
            "lanes": self.lanes,
            "deterministic": self.between_runs.0.is_none(),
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
            "attempt": self.advised_attempt(runs),
        })
    }

    /// Questions and answers, for a person.
    pub fn rows(&self, runs: u64) -> Vec<(&'static str, String)> {
        let seen = |is_seen: bool| String::from(if is_seen { "yes" } else { "not seen" });
        let unwritten = self.unwritten.iter().map(|(name, Unwritten { count, of, first })| {
            format!("{count} of {of} in `{name}`, from element {first}")
        });
        let mut rows = vec![
            ("lanes", listed(self.lanes.clone(), "none")),
            ("writes to inputs", listed(quoted(&self.writes_inputs), "no")),
            (
                "out of bounds",
                if self.out_of_bounds { "yes, or it traps" } else { "not seen" }.into(),
            ),
        ];
        rows.extend(self.failures.first().map(|(_, message)| ("fails", message.clone())));
        if self.slowest_us > 0.0 && self.failures.is_empty() {
            let lanes = self.differing_lanes.join(", ");
            rows.extend([
                (
                    "deterministic",
                    self.between_runs.describe().map_or("yes".into(), |by| format!("no: {by}")),
                ),
                (
                    "lanes differ",
                    self.between_lanes
                        .describe()
                        .map_or("no".into(), |by| format!("{by}, on {lanes}")),
                ),
                ("reads outside", listed(quoted(&self.reads_outside), "not seen")),
                ("uncleared local", seen(self.reads_local_memory)),
                ("keeps state", seen(self.keeps_state)),
                ("left unwritten", listed(unwritten.collect(), "nothing")),
                ("relies on zeros in", listed(quoted(&self.reads_outputs), "nothing")),
                ("slowest run", format!("{:.0} µs", self.slowest_us)),
                ("would fit", format!("attempt = \"{}\"", self.advised_attempt(runs))),
            ]);
            rows.extend(
                self.advised_tolerance().map(|tolerance| ("", format!("tolerance = {tolerance}"))),
            );
        }
        rows
    }
}
