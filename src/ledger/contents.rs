//! Which lanes a ledger's entries hold for, and how the entries change.

use super::format::{Contents, Entry, FlawedKernel, Probation, Strike};
use jiff::Timestamp;
use std::collections::BTreeSet;
use tercet_core::{ProbationProgress, QuarantineBasis};
use tercet_policies::{MAX_DURATION, Quarantine};
use tercet_voter::Digest;

const MAX_STRIKES: usize = 1024;
const MAX_FLAWED_KERNELS: usize = 256;

/// A lane or device: its id, and the CPU cores that it runs on, if the entry is about those.
#[derive(Clone, Debug)]
pub(crate) struct LedgerName {
    pub id: String,
    /// Another id that entries may have for it.
    pub fallback_id: Option<String>,
    pub cores: Vec<usize>,
}

/// One change that a runtime makes.
#[derive(Clone, Debug)]
pub(crate) enum Edit {
    Strike(Strike),
    Quarantine(Entry),
    Probation(LedgerName, QuarantineBasis, Timestamp),
    /// It has earned its way back from a quarantine on these grounds.
    Release(LedgerName, QuarantineBasis),
    /// An operator has released all that has this id.
    Remove(String),
    /// The strikes for this kernel are void.
    TakeBack(Digest),
    FlawedKernel(FlawedKernel),
}

fn overlap(a: &[usize], b: &[usize]) -> bool {
    a.iter().any(|core| b.contains(core))
}

impl Entry {
    /// Whether it holds for whatever has this id.
    pub(crate) fn names(&self, id: &str) -> bool {
        self.id == id && (self.cores.is_empty() || self.by_operator)
    }

    fn concerns(&self, LedgerName { id, fallback_id, cores }: &LedgerName) -> bool {
        fallback_id.iter().chain([id]).any(|id| self.names(id)) || overlap(&self.cores, cores)
    }

    pub(crate) fn basis(&self) -> QuarantineBasis {
        let progress = |Probation { relapses, agreed, .. }| ProbationProgress { relapses, agreed };
        QuarantineBasis {
            kernel: self.kernel,
            refutable: self.refutable,
            probation: self.probation.map(progress),
        }
    }

    /// Whether a probation that is served on these grounds counts for it. Another runtime may have
    /// seen a relapse meanwhile, and a lane's cores may be in entries for other kernels too.
    fn is_served_by(&self, name: &LedgerName, basis: &QuarantineBasis) -> bool {
        let relapses = |basis: &QuarantineBasis| basis.probation.map(|it| it.relapses);
        self.concerns(name)
            && !self.by_operator
            && self.kernel.is_none_or(|kernel| basis.kernel == Some(kernel))
            && match relapses(&self.basis()) {
                None => basis.probation.is_none() && (self.kernel.is_some() || self.refutable),
                known => known <= relapses(basis),
            }
    }
}

impl Strike {
    /// Whether it counts against the lane with this id and these cores of its own.
    pub(crate) fn concerns(&self, LedgerName { id, fallback_id, cores }: &LedgerName) -> bool {
        match self.cores.is_empty() {
            true => fallback_id.iter().chain([id]).any(|id| self.id == *id),
            false => self.cores.iter().all(|core| cores.contains(core)),
        }
    }
}

impl Contents {
    /// The entry for `id`, if it is quarantined.
    pub fn entry(&self, id: &str) -> Option<&Entry> {
        self.quarantined.iter().find(|entry| entry.id == id)
    }

    /// The cores that the entries for `id` name, and that this machine still has.
    pub fn present_cores(&self, id: &str) -> BTreeSet<usize> {
        let entries = self.quarantined.iter().filter(|entry| entry.id == id);
        // Where the list of cores cannot be read, none is known to be gone.
        let folder = std::path::Path::new("/sys/devices/system/cpu");
        let is_present =
            |core: &usize| folder.join(format!("cpu{core}")).exists() || !folder.exists();
        entries.flat_map(|entry| &entry.cores).copied().filter(is_present).collect()
    }

    /// The CPU cores that are out of service.
    pub fn quarantined_cores(&self) -> BTreeSet<usize> {
        self.quarantined.iter().flat_map(|entry| &entry.cores).copied().collect()
    }

    /// The entries that keep a lane or device out of service. Give its cores only if all are
    /// quarantined.
    pub(crate) fn against(&self, name: &LedgerName) -> impl Iterator<Item = &Entry> {
        self.quarantined.iter().filter(|entry| entry.concerns(name))
    }

    pub(crate) fn apply(&mut self, edit: &Edit) {
        match edit {
            Edit::Strike(strike) => self.add_strike(strike.clone()),
            Edit::Quarantine(new) => {
                let is_same = |old: &&mut Entry| old.id == new.id && old.cores == new.cores;
                match self.quarantined.iter_mut().find(is_same) {
                    Some(old) => {
                        old.refutable &= new.refutable;
                        old.probation = old.probation.and(new.probation);
                    }
                    None => self.quarantined.push(new.clone()),
                }
            }
            Edit::Probation(name, basis, now) => {
                for entry in self.quarantined.iter_mut().filter(|it| it.is_served_by(name, basis)) {
                    entry.refutable &= basis.refutable;
                    if let Some((old, ProbationProgress { relapses, agreed })) =
                        entry.probation.as_mut().zip(basis.probation)
                    {
                        let since = if relapses > old.relapses { *now } else { old.since };
                        *old = Probation { since, relapses, agreed };
                    }
                }
            }
            Edit::Release(name, basis) => {
                self.quarantined.retain_mut(|entry| {
                    if !entry.is_served_by(name, basis) {
                        return true;
                    }
                    // Its other cores have yet to earn their own way back.
                    entry.cores.retain(|core| !name.cores.contains(core));
                    entry.probation.iter_mut().for_each(|it| it.agreed = 0);
                    !entry.cores.is_empty()
                });
                self.strikes.retain(|strike| !strike.concerns(name));
            }
            Edit::Remove(id) => {
                self.quarantined.retain(|entry| entry.id != *id);
                self.strikes.retain(|strike| strike.id != *id);
            }
            Edit::TakeBack(kernel) => self.strikes.retain(|strike| strike.kernel != Some(*kernel)),
            Edit::FlawedKernel(new) => {
                let known = &mut self.flawed_kernels;
                known.retain(|old| old.kernel != new.kernel);
                known.push(new.clone());
                known.drain(..known.len().saturating_sub(MAX_FLAWED_KERNELS));
            }
        }
    }

    /// Adds a strike, and drops those that no policy could count.
    fn add_strike(&mut self, new: Strike) {
        // A write may have failed only after it took effect.
        let strikes = &mut self.strikes;
        strikes.retain(|old| *old != new);
        strikes.retain(|old| new.at.duration_since(old.at).unsigned_abs() <= MAX_DURATION);
        let own: Vec<_> = (0..).zip(&*strikes).filter(|(_, old)| old.id == new.id).collect();
        if let Some(&(oldest, _)) = own.first().filter(|_| own.len() >= Quarantine::MAX_STRIKES) {
            strikes.remove(oldest);
        }
        strikes.push(new);
        strikes.drain(..strikes.len().saturating_sub(MAX_STRIKES));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn strike(id: impl ToString, second: i64) -> Strike {
        Strike {
            id: id.to_string(),
            at: Timestamp::from_second(second).unwrap(),
            ..Strike::default()
        }
    }

    #[test]
    fn a_release_ends_only_what_its_probation_was_served_for() {
        let basis = |kernel, relapses| QuarantineBasis {
            kernel: Some(Digest([kernel; 32])),
            refutable: true,
            probation: Some(ProbationProgress { relapses, agreed: 100 }),
        };
        let entry = |cores: &[usize], kernel| Entry {
            cores: cores.into(),
            kernel: Some(Digest([kernel; 32])),
            probation: Some(Probation { since: Timestamp::UNIX_EPOCH, relapses: 1, agreed: 100 }),
            ..Entry::default()
        };
        let after = |basis| {
            let quarantined = vec![entry(&[1, 2, 3], 7), entry(&[4], 8)];
            let mut contents = Contents { quarantined, ..Contents::default() };
            contents.apply(&Edit::Release(
                LedgerName { id: "lane".into(), fallback_id: None, cores: vec![2, 3, 4] },
                basis,
            ));
            let left = |it: Entry| (it.cores, it.probation.unwrap().agreed);
            contents.quarantined.into_iter().map(left).collect::<Vec<_>>()
        };
        assert_eq!(after(basis(7, 1)), [(vec![1], 0), (vec![4], 100)]);
        assert_eq!(after(basis(8, 1)), [(vec![1, 2, 3], 100)]);
        // Another runtime has seen a relapse.
        assert_eq!(after(basis(7, 0)), [(vec![1, 2, 3], 100), (vec![4], 100)]);
    }

    #[test]
    fn one_noisy_lane_does_not_push_out_the_strikes_of_others() {
        let mut contents = Contents::default();
        contents.add_strike(strike("quiet", 0));
        (1..=2000).for_each(|second| contents.add_strike(strike("noisy", second)));
        assert_eq!(contents.strikes.len(), 1 + Quarantine::MAX_STRIKES);
        assert_eq!(contents.strikes[..2], [strike("quiet", 0), strike("noisy", 1969)]);
    }

    #[test]
    fn strikes_are_bounded_in_number_and_age() {
        let mut contents = Contents::default();
        (0..2000).for_each(|id| contents.add_strike(strike(id, id)));
        assert_eq!(contents.strikes.len(), MAX_STRIKES);
        let next_year = strike("cpu", 2000 + MAX_DURATION.as_secs() as i64);
        contents.add_strike(next_year.clone());
        assert_eq!(contents.strikes, [next_year]);
    }
}
