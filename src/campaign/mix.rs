//! What faults are drawn from.

use super::Golden;
use crate::Error;
use crate::inject::{Fault, FaultKind, Recurrence, Target, Victim};
use tercet_worker::inject::random;

/// Of 10,000. Single flips are under 40% of the damage to outputs, and 10 faults cost a worker.
const SINGLE: &[(&str, u32)] = &[
    ("bitflip", 1700),
    ("bits", 1400),
    ("word", 1000),
    ("zero", 600),
    ("stuck", 400),
    ("stripe", 500),
    ("group", 400),
    ("skip", 200),
    ("stale", 200),
    ("intermediate", 100),
    ("input", 500),
    ("decay", 300),
    ("upload", 400),
    ("readback", 400),
    ("bitflip:rate=0.5", 200),
    ("input:rate=0.5", 100),
    ("word:data=0.5", 200),
    ("group:data=0.5", 100),
    ("stuck:persistent=true", 200),
    ("stripe:persistent=true", 100),
    ("upload:persistent=true", 50),
    ("readback:persistent=true", 50),
    ("hasher", 200),
    ("stuck_hasher", 200),
    ("hasher:persistent=true", 50),
    ("stuck_hasher:persistent=true", 50),
    ("slow:ms=2", 100),
    ("late_ballot:ms=2", 100),
    ("oom", 150),
    ("hot", 20),
    ("xid:code=13", 10),
    ("xid", 10),
    ("xid:code=94", 1),
    ("crash", 2),
    ("hang", 1),
    ("lost", 1),
    ("lost_ballot", 1),
    ("double_ballot", 1),
    ("garbled_ballot", 2),
    ("voter", 1),
];

/// One cause strikes two lanes or all, with the same damage or with its own for each.
const COMMON: &[(&str, u32)] = &[
    ("bitflip:lane=all,common=true", 1),
    ("bitflip:lane=0+1,common=true", 1),
    ("bitflip:lane=all", 1),
    ("bitflip:lane=0+1", 1),
    ("word:data=0.5,lane=all,common=true", 1),
    ("stuck:persistent=true,lane=0+1,common=true", 1),
    ("group:lane=all,common=true", 1),
    ("skip:lane=0+1", 1),
    ("input:lane=all,common=true", 1),
    ("decay:lane=all,common=true", 1),
    ("upload:lane=all,common=true", 1),
    ("readback:lane=all,common=true", 1),
    ("hasher:lane=0+1,common=true", 1),
    ("stuck_hasher:lane=all", 1),
];

/// Real flips in the job's processes and on its devices. A third of those in a heap are aimed at
/// small integers and ids.
const UPSETS: &[(&str, u32)] = &[
    ("coordinator_heap", 20),
    ("coordinator_integer", 10),
    ("coordinator_stack", 5),
    ("coordinator_code", 5),
    ("worker_heap", 20),
    ("worker_integer", 10),
    ("worker_stack", 5),
    ("worker_code", 5),
    ("link", 10),
    ("device_memory", 5),
    ("register", 5),
];

/// Faults with weights. Each trial takes one, and fills in the lane, the launch, the step and the
/// seed where it leaves them open.
#[derive(Clone, Debug, PartialEq)]
pub struct Mix(Vec<(Fault, u32)>);

impl Default for Mix {
    fn default() -> Self {
        Self::of(SINGLE)
    }
}

impl Mix {
    /// The mixes that [`named`](Self::named) knows.
    pub const NAMES: [&str; 4] = ["single", "data", "common", "upsets"];

    /// A mix of your own.
    pub fn new(faults: impl IntoIterator<Item = (Fault, u32)>) -> Result<Self, Error> {
        let faults: Vec<_> = faults.into_iter().filter(|&(_, weight)| weight > 0).collect();
        match faults.is_empty() {
            true => Err(Error::invalid("a mix needs a fault with a weight above 0")),
            false => Ok(Self(faults)),
        }
    }

    /// `single` has every model, on one lane. `data` is its part that damages buffers. `common`
    /// strikes more lanes than a vote can mask. `upsets` flips real bits in the workload's own
    /// processes, and needs [`Workload::child`](super::Workload::child).
    pub fn named(name: &str) -> Result<Self, Error> {
        match name {
            "single" => Ok(Self::default()),
            "data" => {
                Self::new(Self::default().0.into_iter().filter(|(f, _)| f.kind.damages_data()))
            }
            "common" => Ok(Self::of(COMMON)),
            "upsets" => Ok(Self::of(UPSETS)),
            _ => {
                let names = Self::NAMES.join(", ");
                Err(Error::invalid(format!("`{name}` is not a mix; the mixes are {names}")))
            }
        }
    }

    fn of(table: &[(&str, u32)]) -> Self {
        Self(
            table.iter().filter_map(|&(text, weight)| Some((text.parse().ok()?, weight))).collect(),
        )
    }

    /// Its faults, and their weights.
    pub fn faults(&self) -> &[(Fault, u32)] {
        &self.0
    }

    /// Whether its trials must run in child processes, which they may crash.
    pub fn has_upsets(&self) -> bool {
        self.0.iter().any(|(fault, _)| fault.kind.is_upset())
    }

    pub(super) fn strikes_unprotected(&self) -> bool {
        self.0.iter().any(|(fault, _)| exists_unprotected(fault))
    }

    /// The row and the fault that `key` decides. `None` if the control has no such thing to break.
    pub(super) fn draw(
        &self,
        [seed, trial, draw]: [u64; 3],
        golden: &Golden,
        protected: bool,
    ) -> Option<(usize, Fault)> {
        let below =
            |limit, choice| random([seed, trial, draw, choice]).checked_rem(limit).unwrap_or(0);
        let weights = || self.0.iter().map(|&(_, weight)| u64::from(weight));
        let (ticket, mut sum) = (below(weights().sum(), 0), 0);
        let row = weights().position(|weight| {
            sum += weight;
            ticket < sum
        })?;
        let mut fault = self.0.get(row)?.0.clone();
        if fault.seed == 0 {
            fault.seed = below(1 << 32, 3);
        }
        if fault.kind.strikes_a_process() {
            return Some((row, fault));
        }
        if fault.kind.victim() == Victim::Output && golden.steps > 1 {
            fault.step.get_or_insert(below(golden.steps, 4));
        }
        if !matches!(fault.kind, FaultKind::Readback | FaultKind::Voter) {
            let position = below(golden.lanes.len() as u64, 1) as usize;
            fault.target.get_or_insert(Target::Lanes(vec![position]));
        }
        match (fault.kind, fault.recurrence) {
            (FaultKind::Upload | FaultKind::Readback, Recurrence::Transient)
                if fault.after == 0 =>
            {
                let is_upload = fault.kind == FaultKind::Upload;
                fault.after = below(if is_upload { golden.uploads } else { golden.read_backs }, 2);
            }
            (kind, Recurrence::Transient | Recurrence::Persistent)
                if kind.victim() != Victim::Transfer && golden.launches > 1 =>
            {
                fault.launch.get_or_insert(below(golden.launches, 2));
            }
            _ => {}
        }
        if !protected {
            fault.target = Some(Target::Lanes(vec![0]));
        }
        (protected || exists_unprotected(&fault)).then_some((row, fault))
    }
}

/// A program with no protection has no hasher, ballots or voter, and reads no sensors.
fn exists_unprotected(fault: &Fault) -> bool {
    fault.kind.damages_data() || fault.kind.is_upset() || fault.kind.victim() == Victim::Lane
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_parses_and_the_usual_mix_has_every_model() {
        for table in [SINGLE, COMMON, UPSETS] {
            let printed: Vec<_> = Mix::of(table).0.iter().map(|(f, _)| f.to_string()).collect();
            assert_eq!(printed, table.iter().map(|(text, _)| *text).collect::<Vec<_>>());
        }
        assert_eq!(SINGLE.iter().map(|(_, weight)| weight).sum::<u32>(), 10_000);
        for kind in FaultKind::ALL {
            let mix = Mix::of(if kind.is_upset() { UPSETS } else { SINGLE });
            assert!(mix.0.iter().any(|(fault, _)| fault.kind == *kind), "{kind}");
        }
    }
}
