//! Loaded kernels: where each is built, what it takes, and where it must not run.

use crate::placement::Plan;
use crate::{Built, Failure, KernelId, Lane, LaneId, Limits, Signature};
use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use smallvec::SmallVec;
use tercet_policies::{Blame, Rules};
use tercet_voter::{Digest, Tolerance};

/// What one kernel, or the kernels of one sequence, run under.
#[derive(Debug)]
pub(crate) struct Terms {
    pub kernels: SmallVec<[KernelId; 1]>,
    pub rules: Rules,
    pub plan: Plan,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Build {
    /// The lane's worker was replaced; build it again as soon as the new one is up.
    Due,
    Running,
    Ready,
    /// The next one to ask is told why, and the one after that may try again.
    Failed(Failure),
    /// The lane cannot run this kernel, or cannot be trusted to.
    Barred(Failure),
}

/// How far a kernel's floats are free to differ.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Numerics {
    /// How far its outputs may differ between lanes. `None` is an exact vote.
    pub tolerance: Option<Tolerance>,
    /// The compiler may contract its arithmetic, so only lanes of one model and compiler can agree.
    pub fast: bool,
}

/// Where a kernel can run, as far as that is known before it is built.
#[derive(Clone, Debug, Default)]
pub struct EligibleLanes {
    /// The lanes that take one of its forms, the best first.
    pub ranked: Vec<LaneId>,
    /// Why other lanes do not.
    pub unfit: Vec<(LaneId, String)>,
}

#[derive(Debug)]
pub(crate) struct Kernel {
    pub name: Arc<str>,
    pub digest: Digest,
    /// For each lane of the topology, its place among those that can run it.
    ranks: Vec<Option<u32>>,
    unfit: Vec<(LaneId, String)>,
    pub builds: BTreeMap<LaneId, Build>,
    /// Each distinct signature that its compilers reported.
    pub signatures: Vec<Signature>,
    /// What every lane that built it allows.
    pub limits: Limits,
    /// What each of them allows.
    pub lane_limits: BTreeMap<LaneId, Limits>,
    /// `None` until it is loaded.
    pub terms: Option<Arc<Terms>>,
    pub numerics: Numerics,
    /// See [`Built::uses_atomics`].
    pub uses_atomics: bool,
    /// See [`Built::uncleared_local`].
    pub uncleared_local: bool,
    /// One of its answers was shown to depend on memory that nothing wrote.
    pub reads_undefined: bool,
    pub has_won_a_vote: bool,
    /// Its lanes were given fresh workers for a split vote, and it has won none since.
    pub has_had_fresh_workers: bool,
    /// The caller's handle, open launches and logged ones.
    pub users: u32,
}

impl Kernel {
    pub fn new(name: Arc<str>, digest: Digest, eligible: EligibleLanes, lanes: &[Lane]) -> Self {
        let mut ranks = alloc::vec![None; lanes.len()];
        for (rank, lane) in (0..).zip(&eligible.ranked) {
            ranks.get_mut(lane.0 as usize).into_iter().for_each(|slot| *slot = Some(rank));
        }
        Self {
            name,
            digest,
            ranks,
            unfit: eligible.unfit,
            builds: BTreeMap::new(),
            signatures: Vec::new(),
            limits: Limits::NONE,
            lane_limits: BTreeMap::new(),
            terms: None,
            numerics: Numerics::default(),
            uses_atomics: false,
            uncleared_local: false,
            reads_undefined: false,
            has_won_a_vote: false,
            has_had_fresh_workers: false,
            users: 1,
        }
    }

    /// Ranks `new` lanes below all others, if they `suit` it.
    pub fn grow(&mut self, new: &[Lane], suit: impl Fn(&Lane) -> bool) {
        for lane in new {
            let at = lane.id.0 as usize;
            self.ranks.resize(self.ranks.len().max(at + 1), None);
            if let Some(rank @ None) = self.ranks.get_mut(at) {
                *rank = suit(lane).then_some(lane.id.0);
            }
        }
    }

    pub fn rank(&self, lane: &Lane) -> Option<u32> {
        *self.ranks.get(lane.id.0 as usize)?
    }

    pub fn runs_on(&self, lane: &Lane) -> bool {
        self.rank(lane).is_some() && self.bar(lane.id).is_none()
    }

    /// Whether plans count the lane. One whose host is at fault stays in them, as if it were
    /// quarantined, so that no separation is lowered.
    pub fn suits(&self, lane: &Lane) -> bool {
        self.rank(lane).is_some() && self.bar(lane.id).is_none_or(|bar| bar.blame == Blame::Host)
    }

    pub fn bar(&self, lane: LaneId) -> Option<&Failure> {
        match self.builds.get(&lane) {
            Some(Build::Barred(why)) => Some(why),
            _ => None,
        }
    }

    /// Why the lane cannot run it, whether that was known at once or found by trying.
    pub fn refusal(&self, lane: &Lane) -> Option<&str> {
        let unfit = || Some(&*self.unfit.iter().find(|(id, _)| *id == lane.id)?.1);
        self.bar(lane.id).map(|bar| &*bar.message).or_else(unfit)
    }

    pub fn learn(&mut self, lane: LaneId, built: Built) {
        self.limits = self.limits.and(&built.limits);
        self.lane_limits.insert(lane, built.limits);
        self.uncleared_local |= built.uncleared_local;
        self.uses_atomics |= built.uses_atomics;
        self.signatures.extend(built.signature.filter(|new| !self.signatures.contains(new)));
        self.builds.insert(lane, Build::Ready);
    }
}

/// The rules for a sequence: those of its most demanding kernel, with the widest separation and
/// the longest deadlines that any of them has.
pub(crate) fn strictest<'a>(all: impl Iterator<Item = &'a Rules> + Clone) -> Option<Rules> {
    let demand = |rules: &&Rules| (rules.redundancy.quorum(), rules.redundancy.replicas);
    let mut strictest = all.clone().max_by_key(demand)?.clone();
    for rules in all {
        let (redundancy, deadline) = (&mut strictest.redundancy, &mut strictest.deadline);
        redundancy.separation = redundancy.separation.max(rules.redundancy.separation);
        if redundancy.backends.is_empty() && rules.redundancy.replicas == redundancy.replicas {
            redundancy.backends.clone_from(&rules.redundancy.backends);
        }
        deadline.attempt = deadline.attempt.max(rules.deadline.attempt);
        deadline.launch = deadline.launch.max(rules.deadline.launch);
    }
    Some(strictest)
}
