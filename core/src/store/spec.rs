//! All that is needed to run a launch, now or again.

use crate::protocol::{KernelId, Lane, QueueId, Work};
use crate::workers::Plan;
use alloc::sync::Arc;
use smallvec::SmallVec;
use tercet_policies::Rules;
use tercet_voter::{Checksummed, Digest, Subject};

/// The rules and the plan for one kernel, or for the kernels of one sequence.
#[derive(Debug, Hash)]
pub(crate) struct LaunchPolicy {
    pub kernels: SmallVec<[KernelId; 1]>,
    pub rules: Rules,
    pub plan: Plan,
}

pub(crate) type SharedPolicy = Arc<Checksummed<LaunchPolicy>>;

/// A sequence that is bound to its values and its policy.
#[derive(Clone, Debug)]
pub(crate) struct LaunchSpec {
    /// The launch's number.
    pub number: u64,
    pub work: Arc<Work>,
    /// The digest of `work`, which ballots are bound to.
    pub digest: Digest,
    pub policy: SharedPolicy,
    /// Some output is voted on with a tolerance, so running the launch again proves nothing.
    pub tolerant: bool,
    /// Each lane that votes runs it twice.
    pub repeats: bool,
    /// The index of the queue that it runs on, on every lane.
    pub queue: u8,
    /// It was made while other calls were in flight, so a lane may be given it behind others.
    pub overlaps: bool,
}

impl LaunchSpec {
    pub fn kernels(&self) -> &[KernelId] {
        &self.policy.kernels
    }

    pub fn rules(&self) -> &Rules {
        &self.policy.rules
    }

    pub fn plan(&self) -> &Plan {
        &self.policy.plan
    }

    pub fn queue_on(&self, lane: &Lane) -> QueueId {
        lane.queue(self.queue)
    }

    pub fn subject(&self, attempt: u32) -> Subject {
        Subject { launch: self.number, attempt, work: self.digest }
    }

    /// The place of the status word among the outputs.
    pub fn status_output(&self) -> Option<usize> {
        let before = self.work.operands.get(..self.work.status? as usize)?;
        Some(before.iter().filter(|operand| operand.shadow.is_some()).count())
    }
}
