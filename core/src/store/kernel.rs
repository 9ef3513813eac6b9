//! One kernel: where it is built, what it takes, and where it must not run.

use super::spec::SharedPolicy;
use crate::protocol::{Built, Failure, Lane, LaneId, Limits, QueueId, Reply, Signature};
use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use tercet_policies::Blame;
use tercet_voter::{Checksummed, Digest, Tolerance};

/// How many different launches of a function are run twice. A program's first often have only
/// zeros to work on.
const REPEATED_LAUNCHES: usize = 3;
/// The votes in a row with equal digests after which a kernel with a tolerance is replayed.
const EQUAL_VOTES_FOR_REPLAY: u8 = 8;
/// How many different launches of a kernel are remembered as quick.
const MOST_QUICK: usize = 64;

/// How far one queue of a lane has come with a kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Build {
    /// The lane has lost the code, and builds the kernel again as soon as it is up.
    Due,
    Running,
    Ready,
    /// The next request for the kernel gets this failure, and the one after that builds again.
    Failed(Failure),
    /// The lane cannot run this kernel, or cannot be trusted to.
    Barred(Failure),
}

/// How far a kernel's floats are free to differ.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Numerics {
    /// How far its outputs may differ between lanes. `None` is an exact vote.
    pub tolerance: Option<Tolerance>,
    /// The compiler may contract its arithmetic, so only lanes of one model and compiler can agree.
    pub fast: bool,
    /// A device may use its own arithmetic in place of strict floats, with the same consequence.
    pub device_floats: bool,
}

impl Numerics {
    pub(crate) fn needs_like_lanes(self) -> bool {
        self.fast || self.device_floats
    }
}

/// Where a kernel can run, as far as that is known before it is built.
#[derive(Clone, Debug, Default)]
pub struct EligibleLanes {
    /// The lanes that take one of its forms, the best first.
    pub ranked: Vec<LaneId>,
    /// Why other lanes do not.
    pub unfit: Vec<(LaneId, String)>,
}

/// A kernel's limits and signatures cover every lane that has ever built it, and the separation of
/// its plan is never lowered.
#[derive(Debug)]
pub(crate) struct Kernel {
    name: Arc<str>,
    digest: Checksummed<Digest>,
    numerics: Checksummed<Numerics>,
    /// For each lane of the topology, its place among those that can run the kernel.
    ranks: Vec<Option<u32>>,
    unfit: Vec<(LaneId, String)>,
    /// A bar holds for a whole lane, and is kept under its first queue.
    builds: BTreeMap<QueueId, Build>,
    signatures: Vec<Signature>,
    limits: Limits,
    lane_limits: BTreeMap<LaneId, Limits>,
    /// `None` until the kernel is loaded.
    policy: Option<SharedPolicy>,
    uses_atomics: bool,
    may_race: bool,
    is_function: bool,
    is_all_source: bool,
    is_closure: bool,
    /// The work of the launches that were run twice on each lane, and repeated themselves.
    repeated: Vec<Digest>,
    uncleared_local: bool,
    reads_undefined: bool,
    has_won_a_vote: bool,
    /// Votes with a tolerance, in a row, in which the lanes gave equal digests.
    equal_votes: u8,
    has_split_since_win: bool,
    /// The fingerprints of the latest launches that were quick, the newest last.
    quick_launches: Vec<u64>,
}

impl Kernel {
    pub fn new(name: Arc<str>, digest: Digest, eligible: EligibleLanes, lanes: &[Lane]) -> Self {
        let mut ranks = alloc::vec![None; lanes.len()];
        for (rank, lane) in (0..).zip(&eligible.ranked) {
            ranks.get_mut(lane.0 as usize).into_iter().for_each(|slot| *slot = Some(rank));
        }
        Self {
            name,
            digest: Checksummed::new(digest),
            numerics: Checksummed::new(Numerics::default()),
            ranks,
            unfit: eligible.unfit,
            builds: BTreeMap::new(),
            signatures: Vec::new(),
            limits: Limits::NONE,
            lane_limits: BTreeMap::new(),
            policy: None,
            uses_atomics: false,
            may_race: false,
            is_function: false,
            is_all_source: false,
            is_closure: false,
            repeated: Vec::new(),
            uncleared_local: false,
            reads_undefined: false,
            has_won_a_vote: false,
            equal_votes: 0,
            has_split_since_win: false,
            quick_launches: Vec::new(),
        }
    }

    pub fn name(&self) -> &Arc<str> {
        &self.name
    }

    pub fn digest(&self) -> Digest {
        *self.digest
    }

    pub fn numerics(&self) -> Numerics {
        *self.numerics
    }

    pub fn set_numerics(&mut self, numerics: Numerics) {
        self.numerics = Checksummed::new(numerics);
    }

    /// Whether all that decides a vote on it still has its checksum.
    pub fn is_intact(&self) -> bool {
        self.digest.is_intact()
            && self.numerics.is_intact()
            && self.policy.as_ref().is_none_or(|policy| policy.is_intact())
    }

    /// Ranks the `new` lanes below all others, if they `suit` the kernel.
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

    /// Whether plans count the lane. A lane whose host is at fault stays in them, as if it were
    /// quarantined, so that no separation is lowered.
    pub fn suits(&self, lane: &Lane) -> bool {
        self.rank(lane).is_some() && self.bar(lane.id).is_none_or(|bar| bar.blame == Blame::Host)
    }

    /// Why the kernel is barred from the lane, if it is.
    pub fn bar(&self, lane: LaneId) -> Option<&Failure> {
        match self.builds.get(&lane.into()) {
            Some(Build::Barred(why)) => Some(why),
            _ => None,
        }
    }

    /// Why the lane cannot run the kernel, whether that was known at once or found by trying.
    pub fn refusal(&self, lane: &Lane) -> Option<&str> {
        let unfit = || Some(&*self.unfit.iter().find(|(id, _)| *id == lane.id)?.1);
        self.bar(lane.id).map(|bar| &*bar.message).or_else(unfit)
    }

    pub fn bar_from(&mut self, lane: LaneId, why: Failure) {
        self.builds.insert(lane.into(), Build::Barred(why));
    }

    /// Lifts a bar for which the lane's host was to blame.
    pub fn lift_host_bar(&mut self, lane: &Lane) {
        if self.suits(lane) && !self.runs_on(lane) {
            self.builds.insert(lane.id.into(), Build::Due);
        }
    }

    pub fn build(&self, queue: QueueId) -> Option<&Build> {
        let is_barred = queue.index > 0 && self.bar(queue.lane).is_some();
        self.builds.get(&if is_barred { queue.lane.into() } else { queue })
    }

    /// The queues that may hold the kernel's code.
    pub fn queues(&self) -> impl Iterator<Item = QueueId> {
        self.builds.keys().copied()
    }

    pub fn begin_build(&mut self, queue: QueueId) {
        self.builds.insert(queue, Build::Running);
    }

    /// Takes in the lane's reply to a build.
    pub fn end_build(&mut self, queue: QueueId, reply: &Reply) {
        let build = match reply {
            Reply::Built(built) => {
                self.learn(queue.lane, built.clone());
                Build::Ready
            }
            Reply::Failed(failure) => Build::Failed(failure.clone()),
            _ => Build::Due,
        };
        self.builds.insert(queue, build);
    }

    fn learn(&mut self, lane: LaneId, built: Built) {
        self.limits = self.limits.and(&built.limits);
        self.lane_limits.insert(lane, built.limits);
        self.uncleared_local |= built.uncleared_local;
        self.uses_atomics |= built.uses_atomics;
        self.may_race |= built.may_race;
        self.is_closure |= built.signature.is_none() && !self.is_function;
        self.signatures.extend(built.signature.filter(|new| !self.signatures.contains(new)));
    }

    /// The lane's failed build has been reported, so the next request builds again.
    pub fn forget_failed_build(&mut self, queue: QueueId) {
        self.builds.remove(&queue);
    }

    pub(super) fn reload_on(&mut self, lane: LaneId) {
        let own = self.builds.iter_mut().filter(|(queue, _)| queue.lane == lane);
        own.filter(|(_, build)| **build == Build::Ready).for_each(|(_, it)| *it = Build::Due);
    }

    /// Forgets failed builds, and the bars that were sanctions.
    pub fn reset_builds(&mut self) {
        let failed = self.builds.values_mut().filter(|build| matches!(build, Build::Failed(_)));
        failed.for_each(|build| *build = Build::Due);
        // A lane that cannot build the kernel is in no plan, so a bar within the plan is a
        // sanction.
        for lane in self.policy.iter().flat_map(|policy| policy.plan.lanes()) {
            if let Some(build @ Build::Barred(_)) = self.builds.get_mut(&lane.id.into()) {
                *build = Build::Due;
            }
        }
    }

    /// Each distinct signature that the kernel's compilers reported.
    pub fn signatures(&self) -> &[Signature] {
        &self.signatures
    }

    /// What every lane that has built the kernel allows.
    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// What one lane allows. `None` if the lane has never built the kernel.
    pub fn lane_limits(&self, lane: LaneId) -> Option<&Limits> {
        self.lane_limits.get(&lane)
    }

    pub fn policy(&self) -> Option<&SharedPolicy> {
        self.policy.as_ref()
    }

    pub fn mark_loaded(&mut self, policy: SharedPolicy) {
        self.policy = Some(policy);
    }

    /// Gives a loaded kernel a new plan, unless that would lower its separation.
    pub fn replan(&mut self, new: SharedPolicy) {
        let old = self.policy.as_mut();
        if let Some(old) = old.filter(|old| old.plan.separation() <= new.plan.separation()) {
            *old = new;
        }
    }

    pub fn set_function(&mut self) {
        self.is_function = true;
    }

    pub fn set_all_source(&mut self) {
        self.is_all_source = true;
    }

    /// Whether it is host code, which is called once on each lane and has no range.
    pub fn is_function(&self) -> bool {
        self.is_function
    }

    /// Whether some lane runs it as a closure.
    pub fn is_closure(&self) -> bool {
        self.is_closure
    }

    /// Whether it is a function that has yet to show that it repeats itself on this `work`. Lanes
    /// that get the same calls keep the same hidden state, so no vote would show that state.
    pub fn must_repeat(&self, work: Digest) -> bool {
        self.is_function
            && self.repeated.len() < REPEATED_LAUNCHES
            && !self.repeated.contains(&work)
    }

    pub fn note_repeated(&mut self, work: Digest) {
        if self.must_repeat(work) {
            self.repeated.push(work);
        }
    }

    /// Has the next launches run twice again.
    pub fn doubt_repeats(&mut self) {
        self.repeated.clear();
    }

    /// See [`Built::may_race`].
    pub fn may_race(&self) -> bool {
        self.may_race
    }

    /// See [`Built::uses_atomics`].
    pub fn uses_atomics(&self) -> bool {
        self.uses_atomics
    }

    /// See [`Built::uncleared_local`]. Work-group memory is shared with whatever else runs on the
    /// device, so one run of such a kernel proves little.
    pub fn has_uncleared_local(&self) -> bool {
        self.uncleared_local
    }

    /// Whether one of the kernel's answers was shown to depend on memory that nothing wrote.
    pub fn reads_undefined(&self) -> bool {
        self.reads_undefined
    }

    pub fn note_undefined_read(&mut self) {
        self.reads_undefined = true;
    }

    /// Whether the last launch with this fingerprint was quick.
    pub fn was_quick(&self, fingerprint: u64) -> bool {
        self.quick_launches.contains(&fingerprint)
    }

    pub fn note_speed(&mut self, fingerprint: u64, is_quick: bool) {
        self.quick_launches.retain(|&other| other != fingerprint);
        if is_quick {
            self.quick_launches.drain(..usize::from(self.quick_launches.len() == MOST_QUICK));
            self.quick_launches.push(fingerprint);
        }
    }

    pub fn has_won_a_vote(&self) -> bool {
        self.has_won_a_vote
    }

    pub fn note_won_vote(&mut self) {
        (self.has_won_a_vote, self.has_split_since_win) = (true, false);
    }

    /// Notes whether the lanes gave equal digests in a vote with a tolerance.
    pub fn note_tolerant_vote(&mut self, was_equal: bool) {
        self.equal_votes = if was_equal { self.equal_votes.saturating_add(1) } else { 0 };
    }

    /// Whether a replay can be trusted to repeat an answer that all lanes gave, though the kernel
    /// has a tolerance. Atomics can agree for long and then differ, and only source shows them.
    pub fn is_repeatable(&self) -> bool {
        self.equal_votes >= EQUAL_VOTES_FOR_REPLAY && self.is_all_source && !self.uses_atomics
    }

    /// Notes a launch that failed on a split vote. True for the first since the kernel last won.
    pub fn note_split_vote(&mut self) -> bool {
        !core::mem::replace(&mut self.has_split_since_win, true)
    }
}
