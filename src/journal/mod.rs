//! The journal: what a runtime did, in files that an assessor can check.
//!
//! A policy with `[journal] path` turns it on. [`summarize`] checks one, and says what it holds.

mod appender;
mod folder;
mod format;
mod reader;
mod summary;

pub(crate) use appender::Appender;
pub(crate) use format::{Body, CallError, Counts, Entry, Gap, Run};
pub use reader::{is_journal, summarize};
pub use summary::{Incident, Summary};

#[cfg(test)]
mod tests;
