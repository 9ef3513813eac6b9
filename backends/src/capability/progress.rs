//! Forward progress: whether one part of a launch may wait for another.

use serde::{Deserialize, Serialize};
use std::fmt;
use tercet_policies::named_enum;

named_enum! {
    /// A part of a launch, the narrowest first.
    #[non_exhaustive]
    pub enum Scope {
        /// One work-item, or CUDA thread.
        WorkItem = "work_item",
        /// A sub-group, or warp.
        SubGroup = "sub_group",
        /// A work-group, or block.
        WorkGroup = "work_group",
        /// The whole launch, or grid.
        RootGroup = "root_group",
    }
}

named_enum! {
    /// What is promised of parts that wait for each other, the weakest first.
    #[non_exhaustive]
    pub enum ProgressGuarantee {
        /// Nothing: a part that spins may keep all the others from running.
        WeaklyParallel = "weakly_parallel",
        /// A part that has started goes on, but may keep another from starting. Locks work.
        Parallel = "parallel",
        /// All start, and all go on. Barriers made by hand work too.
        Concurrent = "concurrent",
    }
}

/// The guarantee that each `scope` has among all those in one `within`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Progress {
    /// What is promised.
    pub guarantee: ProgressGuarantee,
    /// Of which parts.
    pub scope: Scope,
    /// The coordination scope, which is wider.
    pub within: Scope,
}

impl Progress {
    /// All work-groups of a launch run at once, as a grid-wide barrier needs.
    pub const CONCURRENT_WORK_GROUPS: Self = Self {
        guarantee: ProgressGuarantee::Concurrent,
        scope: Scope::WorkGroup,
        within: Scope::RootGroup,
    };

    /// The guarantee for every pair of scopes. `steps` has the guarantee of each scope within the
    /// next wider one; across several steps the weakest counts.
    pub(crate) fn table(steps: [ProgressGuarantee; Scope::ALL.len() - 1]) -> Vec<Self> {
        let mut table = Vec::new();
        for (at, &scope) in Scope::ALL.iter().enumerate() {
            let mut guarantee = ProgressGuarantee::Concurrent;
            for (&step, &within) in steps.iter().skip(at).zip(Scope::ALL.iter().skip(at + 1)) {
                guarantee = guarantee.min(step);
                table.push(Self { guarantee, scope, within });
            }
        }
        table
    }
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} in {}", self.guarantee, self.scope, self.within)
    }
}
