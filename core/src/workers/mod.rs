//! Workers and their lanes: which are up, what each lane has yet to answer, and which lanes may
//! vote together.
//!
//! Every task ends exactly once: by its reply, or with its worker, which is killed when a task runs
//! out of time. So nothing waits for a lane without a limit.
//!
//! | File | Holds |
//! |---|---|
//! | `worker` | Each worker's generation, its restarts, and whether it is lost |
//! | `lanes` | Each lane's readiness, padding and recent transfer failures |
//! | `queues` | The unanswered tasks of each lane's queues, and the replies that await collection |
//! | `suspects` | The launches that must run again alone, since they shared a worker that died |
//! | `replacements` | The running workers that are to be replaced |
//! | `placement` | The plan of which lanes a kernel may use |

mod lanes;
mod placement;
mod queues;
mod replacements;
mod suspects;
mod worker;

pub(crate) use lanes::{BusyQueues, LaneTable, QueueList};
pub(crate) use placement::{LaneList, Plan};
pub(crate) use queues::{Pending, Purpose, ReplyKey, TaskQueues};
pub(crate) use replacements::{Replacement, Replacements};
pub(crate) use suspects::Suspects;
pub(crate) use worker::WorkerTable;
