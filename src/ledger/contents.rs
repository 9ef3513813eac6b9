//! Which lanes a ledger's entries hold for, and how the entries change.

use super::{Contents, Entry, FlawedKernel, Probation, Strike};
use crate::Digest;
use crate::policy::{MAX_DURATION, Quarantine};
use jiff::Timestamp;
use std::collections::BTreeSet;
use tercet_core::Progress;

const MAX_STRIKES: usize = 1024;
const MAX_FLAWED_KERNELS: usize = 256;

/// A lane or device: its id, and the CPU cores that it runs on, if the entry is about those.
#[derive(Clone, Debug)]
pub(crate) struct Place {
    pub id: String,
    pub cores: Vec<usize>,
}

/// One change that a runtime makes.
#[derive(Clone, Debug)]
pub(crate) enum Edit {
    Strike(Strike),
    Quarantine(Entry),
    Probation(Place, Progress, Timestamp),
    /// It has earned its way back.
    Release(Place),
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

    fn concerns(&self, Place { id, cores }: &Place) -> bool {
        self.names(id) || overlap(&self.cores, cores)
    }
}

impl Strike {
    /// Whether it counts against the lane with this id and these cores of its own.
    pub(crate) fn concerns(&self, Place { id, cores }: &Place) -> bool {
        let within = |a: &[usize], b: &[usize]| !a.is_empty() && a.iter().all(|it| b.contains(it));
        (self.cores.is_empty() && self.id == *id)
            || within(&self.cores, cores)
            || within(cores, &self.cores)
    }
}

impl Contents {
    /// The entry for `id`, if it is quarantined.
    pub fn entry(&self, id: &str) -> Option<&Entry> {
        self.quarantined.iter().find(|entry| entry.id == id)
    }

    /// The CPU cores that are out of service.
    pub fn quarantined_cores(&self) -> BTreeSet<usize> {
        self.quarantined.iter().flat_map(|entry| &entry.cores).copied().collect()
    }

    /// The entries that keep a place out of service. Give its cores only if all are quarantined.
    pub(crate) fn against(&self, place: &Place) -> impl Iterator<Item = &Entry> {
        self.quarantined.iter().filter(|entry| entry.concerns(place))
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
            Edit::Probation(place, Progress { relapses, agreed }, now) => {
                let entries = self.quarantined.iter_mut().filter(|entry| entry.concerns(place));
                for old in entries.filter_map(|entry| entry.probation.as_mut()) {
                    // Another runtime may have seen a relapse that this one has not.
                    if *relapses >= old.relapses {
                        let since = if *relapses > old.relapses { *now } else { old.since };
                        *old = Probation { since, relapses: *relapses, agreed: *agreed };
                    }
                }
            }
            Edit::Release(place) => {
                self.quarantined.retain_mut(|entry| {
                    let may_end = entry.probation.is_some() || entry.id == place.id;
                    let ends = may_end && !entry.by_operator && entry.concerns(place);
                    entry.cores.retain(|core| !(ends && place.cores.contains(core)));
                    !(ends && entry.cores.is_empty())
                });
                self.strikes.retain(|strike| !strike.concerns(place));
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
        let strikes = &mut self.strikes;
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
