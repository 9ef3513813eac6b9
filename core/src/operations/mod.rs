//! Logic that spans several parts of the state, and that calls and launches share.
//!
//! Nothing here blocks. A `bring_*` function starts whatever is missing and says whether the goal
//! is reached, and a machine's `poll` does what is due; both are called again in each pass until
//! they are done. A step that gives work to a machine whose turn is over asks for another pass.
//!
//! Each file uses only those below it:
//!
//! | File | Job |
//! |---|---|
//! | `maintenance/` | Work that no call asks for: replay, checkpoints, scrubbing, probation, retests |
//! | `execution` | One run of a sequence on one lane |
//! | `known_answers` | One known-answer test |
//! | `replacement` | Replaces a worker that still runs |
//! | `supervision` | Checks replies, ends workers that fail, and restarts them |
//! | `replies` | What the end of each kind of task changes |
//! | `sanctions` | Acts on findings, and gives strikes |
//! | `kernel_blame` | Blames a kernel, and takes back the strikes that it caused |
//! | `quarantine` | Takes units out of service, and puts them back |
//! | `planning` | Which lanes a kernel may use, and why too few are left |
//! | `transfer` | Moves values between the host and the lanes |
//! | `builds` | Starts workers, and builds kernels on their lanes |
//! | `state` | `SchedulerState`: the parts, side by side |

pub(crate) mod builds;
pub(crate) mod execution;
pub(crate) mod kernel_blame;
pub(crate) mod known_answers;
pub(crate) mod maintenance;
pub(crate) mod planning;
pub(crate) mod quarantine;
pub(crate) mod replacement;
pub(crate) mod replies;
pub(crate) mod sanctions;
mod state;
pub(crate) mod supervision;
pub(crate) mod transfer;

pub(crate) use state::SchedulerState;
