//! Trials that flip real bits. The workload runs over and over in a child process, which is stopped
//! at a random moment for one flip. The child only reports; this process judges.
//!
//! - `trials`: one trial, and how it is judged.
//! - `child`, `serve`: this process's end of the child, and the child's own.
//! - `messages`: what the two say to each other.
//! - `aim`: which bit is flipped.
//! - `process`: stopping another process, and reaching its memory.

mod aim;
mod child;
mod messages;
mod process;
mod serve;
mod trials;

pub(super) use child::no_child;
pub use serve::serve;
