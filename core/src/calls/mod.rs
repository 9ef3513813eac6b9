//! The queue of calls.
//!
//! A call begins once every earlier call that it depends on is over, so a program sees the same
//! results as if its calls had run one at a time. Every call ends exactly once, and by its deadline.
//! A call that fails has changed nothing.
//!
//! Each file uses only those below it:
//!
//! | File | Job |
//! |---|---|
//! | `queue` | `Calls`: begins, serves and ends each call |
//! | `pending` | The calls that are not over: their order, their priority, and room for more |
//! | `checker` | Checks each call that has succeeded against what its caller asked for |
//! | `call` | One call, and the stage that it has reached |
//! | `dispatch` | Chooses the task queue that a launch or a build runs on |
//! | `uses` | What a call reads and writes, and so which calls it depends on |
//! | `settling` | The launches whose callers have their result, and how long the next one waits |
//! | `load` | Plans where a kernel runs, and builds it there |
//! | `write` | Commits a write, and sends its contents to the lanes early |
//! | `share` | Has a lane copy a value to the caller's memory on its device |
//! | `release` | Tests the units that an operator wants back in service |

mod call;
mod checker;
mod dispatch;
mod load;
mod pending;
mod queue;
mod release;
mod settling;
mod share;
mod uses;
mod write;

pub(crate) use queue::Calls;
pub(crate) use uses::Resource;
