//! Experiments that find out why a lane was outvoted, and whether the kernel is at fault instead.
//!
//! Experiments cast no ballots, and their runs keep no outputs. A lane that is being examined gets
//! no later launch, so its worker still holds the evidence. An experiment that cannot be finished
//! counts for nothing against the lane.
//!
//! | File | Job |
//! |---|---|
//! | `dissenter` | `Examination`: the order of the experiments, and the finding that follows |
//! | `repair` | Sends the lane the right outputs, which shows where its own were wrong |
//! | `controls` | Has the lanes that were right run the launch many times more |
//! | `experiment` | Finds out whether an answer depends on memory that nothing wrote |
//! | `nans` | Finds out whether an answer differs only in its NaNs |

mod controls;
mod dissenter;
mod experiment;
mod nans;
mod repair;

pub(super) use dissenter::{Examination, ExaminationOutcome};
pub(super) use experiment::{Conclusion, PaddingExperiment};
pub(super) use nans::{Differs, NanCheck};
