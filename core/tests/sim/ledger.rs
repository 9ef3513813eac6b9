//! What outlives a runtime, and the checks on how the next one treats it.

use crate::kernel;
use std::collections::BTreeMap;
use std::time::Duration;
use tercet_core::{Event, Evidence, Lane, QuarantineBasis, Run, Unit};
use tercet_voter::Digest;

/// A quarantine that this runtime found in the ledger.
#[derive(Debug)]
struct Inherited {
    grounds: QuarantineBasis,
    /// Since then, the unit has run the kernel that it failed.
    has_run_its_kernel: bool,
}

#[derive(Debug, Default)]
pub struct Ledger {
    /// Strikes, quarantines and flawed kernels, each with its time.
    records: Vec<(Evidence, Duration)>,
    inherited: BTreeMap<Unit, Inherited>,
    /// A kernel was found to be flawed, which may end a quarantine without probation.
    has_flaw: bool,
}

impl Ledger {
    pub fn quarantined(&self) -> impl Iterator<Item = Unit> {
        self.records.iter().filter_map(|(evidence, _)| match evidence {
            Evidence::Quarantine(unit, ..) => Some(*unit),
            _ => None,
        })
    }

    pub fn is_inherited(&self, unit: Unit) -> bool {
        self.inherited.contains_key(&unit)
    }

    /// Takes in what the runtime itself has decided.
    pub fn record(&mut self, evidence: Evidence, now: Duration) {
        if let Evidence::Release(unit) = evidence
            && let Some(Inherited { grounds, has_run_its_kernel }) = self.inherited.get(&unit)
            && !(grounds.refutable && self.has_flaw)
        {
            assert!(grounds.probation.is_some(), "ledger: released without its operator");
            let is_earned = grounds.kernel.is_none() || *has_run_its_kernel;
            assert!(is_earned, "ledger: released with no run of the kernel that it failed");
        }
        self.write(evidence, now);
    }

    /// Takes in a change with no questions, as from an operator.
    pub fn write(&mut self, new: Evidence, now: Duration) {
        use Evidence::*;
        self.records.retain_mut(|(old, at)| match (old, &new) {
            (Strike(a, _) | Quarantine(a, ..), Release(b))
            | (Quarantine(a, ..), Quarantine(b, ..)) => a != b,
            (Strike(_, offence), TakeBack(kernel)) => offence.kernel != Some(*kernel),
            (Quarantine(a, _, old), Probation(b, new)) if a == b => {
                let relapses = |it: &QuarantineBasis| it.probation.map(|it| it.relapses);
                *at = if relapses(new) > relapses(old) { now } else { *at };
                *old = *new;
                true
            }
            _ => true,
        });
        self.has_flaw |= matches!(new, TakeBack(_));
        match new {
            Release(unit) => drop(self.inherited.remove(&unit)),
            Probation(..) | TakeBack(_) => {}
            _ => self.records.push((new, now)),
        }
    }

    /// What a runtime that starts at `now` is told.
    pub fn reopen(&mut self, now: Duration) -> Vec<Event> {
        self.inherited.clear();
        for (evidence, _) in &self.records {
            if let &Evidence::Quarantine(unit, _, grounds) = evidence {
                self.inherited.insert(unit, Inherited { grounds, has_run_its_kernel: false });
            }
        }
        self.records.sort_by_key(|(evidence, _)| matches!(evidence, Evidence::FlawedKernel(..)));
        let tell = |(evidence, at): &(Evidence, Duration)| Event::Inherited {
            evidence: evidence.clone(),
            age: now - *at,
        };
        self.records.iter().map(tell).collect()
    }

    pub fn sent(&mut self, lane: &Lane, run: &Run) {
        for (_, it) in self.inherited.iter_mut().filter(|(unit, _)| unit.covers(lane)) {
            assert!(run.attempt == 0, "ledger: a lane that is quarantined there was asked to vote");
            it.has_run_its_kernel |= it.grounds.kernel == Some(digest_of_kernels(run));
        }
    }
}

fn digest_of_kernels(run: &Run) -> Digest {
    let mut digests: Vec<_> = run.work.steps.iter().map(|it| kernel::source(it.kernel)).collect();
    digests.dedup();
    match digests[..] {
        [only] => only,
        _ => Digest::of(&digests.iter().flat_map(|it| it.0).collect::<Vec<_>>()),
    }
}

/// What the engine is told when an operator quarantines or releases a unit.
pub fn operator_evidence(unit: Unit, quarantined: bool) -> Evidence {
    match quarantined {
        true => Evidence::Quarantine(unit, "an operator".into(), QuarantineBasis::default()),
        false => Evidence::Release(unit),
    }
}
