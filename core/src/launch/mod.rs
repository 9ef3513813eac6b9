//! One launch, from its admission until its last lane has answered.
//!
//! A launch changes nothing that a caller can see until it commits, and it commits only an answer
//! that a quorum gave and the checker confirmed. The caller has its result at that moment. The
//! launch then settles, with its inputs and outputs still pinned, while late ballots are judged and
//! dissenters examined. `docs/reference/architecture.md` has the state diagram.
//!
//! Each file uses only those below it:
//!
//! | File | Job |
//! |---|---|
//! | `admission/` | Checks a sequence, and binds it to the values that its buffers hold |
//! | `machine` | `Launch`: the states up to the caller's result |
//! | `settlement` | `Settlement`: the states after that |
//! | `lane_work` | `LaneWork`: the runs and comparisons that `Launch` hands to `Settlement` |
//! | `judgement` | Finds the lanes that must be examined once the vote is decided |
//! | `probation_runs` | Lanes on probation, which run the launch without voting |
//! | `recovery` | Does what the policy says about a failed attempt |
//! | `placer` | Chooses an attempt's lanes, and adds more to break a tie |
//! | `reconciliation`, `comparison` | Votes with a tolerance; compares one lane's answer for that |
//! | `vote` | Counts the ballots, and logs the winner |
//! | `explain` | Puts a failure into words, and says who is to blame |
//! | `examination/` | Experiments that find out why a lane dissented |
//! | `attempts` | The record, and each placed lane's run |
//! | `transaction` | The writes and reads that commit with the launch |
//! | `outputs`, `criteria` | What a launch writes; how far that may differ between lanes |

mod admission;
mod attempts;
mod comparison;
mod criteria;
mod examination;
mod explain;
mod judgement;
mod lane_work;
mod machine;
mod outputs;
mod placer;
mod probation_runs;
mod reconciliation;
mod recovery;
mod settlement;
mod transaction;
mod vote;

pub(crate) use admission::{Admission, Placement};
pub(crate) use machine::{Commit, Launch};
pub(crate) use settlement::Settlement;
