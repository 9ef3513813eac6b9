//! The queue of calls.
//!
//! One call is served at a time, in the order of submission, so each sees the effect of all earlier
//! ones. Every call ends exactly once, and by its deadline. A call that fails has changed nothing.
//!
//! | File | Job |
//! |---|---|
//! | `queue` | `Calls`: begins, serves and ends each call |
//! | `settling` | The launches whose callers have their result, and how long the next one waits |
//! | `load` | Plans where a kernel runs, and builds it there |
//! | `share` | Has a lane copy a value to the caller's memory on its device |
//! | `release` | Tests the units that an operator wants back in service |

mod load;
mod queue;
mod release;
mod settling;
mod share;

pub(crate) use queue::Calls;
