//! The committed launches that may have to run again.

use super::spec::LaunchSpec;
use crate::protocol::{Digests, LaneId, Work};
use crate::table::Table;
use alloc::vec::Vec;
use core::time::Duration;
use smallvec::SmallVec;
use tercet_voter::Checksummed;

#[derive(Debug)]
pub(crate) struct LoggedLaunch {
    pub spec: LaunchSpec,
    /// The answer that won.
    pub digests: Checksummed<Digests>,
    /// The lanes that gave it. Where NaNs differ between devices, only they may be able to again.
    pub winners: SmallVec<[LaneId; 3]>,
    /// The padding of one of them, on which the answer of a flawed kernel can depend.
    pub padding: u8,
    /// How long the launch takes to run.
    pub cost: Duration,
}

impl LoggedLaunch {
    /// An estimate of the memory that the entry and its outputs' entries take.
    fn bytes(&self) -> u64 {
        let Work { steps, operands, .. } = &*self.spec.work;
        let args: usize = steps.iter().map(|step| step.args.len()).sum();
        (1024 + 256 * steps.len() + 32 * args + 256 * operands.len()) as u64
    }
}

/// A launch is obsolete once no value names it as its producer. `cost` and `bytes` are the sums
/// over all entries, obsolete or not.
#[derive(Debug, Default)]
pub(super) struct ReplayLog {
    /// Each launch, by its number, with the count of values that name it as their producer.
    entries: Table<u64, (LoggedLaunch, u32)>,
    /// These are freed a few at a time, so that no call pays for all.
    obsolete: Vec<u64>,
    cost: Duration,
    bytes: u64,
    inserted: u64,
}

impl ReplayLog {
    pub fn insert(&mut self, launch: LoggedLaunch, dependants: u32) {
        self.cost = self.cost.saturating_add(launch.cost);
        self.bytes += launch.bytes();
        self.inserted += 1;
        self.entries.insert(launch.spec.number, (launch, dependants));
    }

    /// How many launches it has ever taken in.
    pub fn inserted(&self) -> u64 {
        self.inserted
    }

    pub fn get(&self, number: u64) -> Option<&LoggedLaunch> {
        self.entries.get(&number).map(|(launch, _)| launch)
    }

    pub fn remove_dependant(&mut self, number: u64) {
        if let Some((_, dependants)) = self.entries.get_mut(&number) {
            *dependants = dependants.saturating_sub(1);
            if *dependants == 0 {
                self.obsolete.push(number);
            }
        }
    }

    pub fn has_obsolete(&self) -> bool {
        !self.obsolete.is_empty()
    }

    pub fn pop_obsolete(&mut self) -> Option<LoggedLaunch> {
        let (launch, _) = self.entries.remove(&self.obsolete.pop()?)?;
        self.cost = self.cost.saturating_sub(launch.cost);
        self.bytes = self.bytes.saturating_sub(launch.bytes());
        Some(launch)
    }

    /// The log's launches, run time and bytes.
    pub fn size(&self) -> (usize, Duration, u64) {
        (self.entries.len(), self.cost, self.bytes)
    }
}
