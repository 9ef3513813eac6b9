//! Finds out whether a lane's outputs differ from the winner only in the NaNs that its device makes.

use crate::execution::Job;
use crate::lanes::Claim;
use crate::record::Digests;
use crate::site::Site;
use crate::store::Holding;
use crate::{Command, Comparison, Lane, Reply, Task, ValueId, Version};
use alloc::vec::Vec;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Differs {
    OnlyInNans,
    Otherwise,
    /// A copy was lost before it could be compared.
    Unknown,
}

#[derive(Debug)]
pub(super) struct NanCheck {
    lane: Lane,
    own: Digests,
    criteria: Vec<Option<Comparison>>,
    /// The place of the output that is being compared.
    output: usize,
    /// The name under which the lane holds that output meanwhile, since the winner takes its own.
    moved: Option<ValueId>,
    claim: Option<Claim>,
}

impl NanCheck {
    pub fn new(lane: Lane, own: Digests, criteria: Vec<Option<Comparison>>) -> Self {
        Self { lane, own, criteria, output: 0, moved: None, claim: None }
    }

    pub fn poll(&mut self, site: &mut Site, job: &Job, winner: &Digests) -> Option<Differs> {
        for ((value, operand), &digest) in job.work.outputs().zip(winner).skip(self.output) {
            let own = self.own.get(self.output).copied().unwrap_or_default();
            if own == digest {
                site.store.prove(value, self.lane.id);
            } else {
                let (own, won) = (Version { value, digest: own }, Version { value, digest });
                match self.compare(site, own, won, operand.len)? {
                    Differs::OnlyInNans => {}
                    other => return Some(other),
                }
            }
            self.output += 1;
        }
        Some(Differs::OnlyInNans)
    }

    fn compare(
        &mut self,
        site: &mut Site,
        own: Version,
        won: Version,
        len: u64,
    ) -> Option<Differs> {
        let lane = self.lane.id;
        let holding = |site: &Site, id| site.store.get(id).and_then(|value| value.holding(lane));
        let Some(Some(comparison)) = self.criteria.get(self.output) else {
            return Some(Differs::Otherwise);
        };
        let moved = match self.moved {
            Some(moved) => moved,
            None if holding(site, own.value) == Some(Holding::Unproven(own.digest)) => {
                let moved = site.store.create(len);
                site.store.update(moved, |value| value.digest = Some(own.digest));
                site.rename(lane, &mut { own.value }, moved);
                *self.moved.insert(moved)
            }
            None => return Some(Differs::Unknown),
        };
        if self.claim.is_none()
            && holding(site, moved).is_some()
            && let Ok(there) = site.bring_to_lane(&self.lane, won)
        {
            there.then_some(())?;
            self.claim = Some(site.ask(lane, Task::Compare(moved, won.value, comparison.clone())));
        }
        let reply = self.claim.map_or(Some(Reply::Missing), |claim| site.lanes.collect(claim))?;
        let differs = match reply {
            // Whichever side lost a NaN's payload: the winner has its quorum already.
            Reply::Compared(difference) if difference.unbridgeable == 0 => Differs::OnlyInNans,
            Reply::Compared(_) => Differs::Otherwise,
            _ => Differs::Unknown,
        };
        if differs == Differs::Otherwise && holding(site, moved).is_some() {
            // Put back, so that its repair shows which bytes were wrong.
            site.store.update(moved, |value| value.set_holding(lane, None));
            site.out.push_back(Command::Send(lane, Task::Rename(moved, own.value)));
            site.store.written(own, lane, &mut site.out);
        }
        site.store.unpin(moved, &mut site.out);
        (self.moved, self.claim) = (None, None);
        Some(differs)
    }
}
